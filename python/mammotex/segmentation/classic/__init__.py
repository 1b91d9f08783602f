"""The segmenter and the dense-tissue estimator that released models name. They must not change."""
