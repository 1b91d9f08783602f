"""Finding the breast, the muscle and the dense tissue."""
