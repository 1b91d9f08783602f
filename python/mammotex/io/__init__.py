"""Readers of image files, arrays and mask files."""
