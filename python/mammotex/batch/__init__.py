"""Running pipelines over many images: executors, the cache, result tables and run records."""
