"""The image type, its masks and transform, resampling, morphology, fingerprints and phantoms."""
