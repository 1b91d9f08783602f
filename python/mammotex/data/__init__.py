"""Manifests, tables, labels and data set layouts: the input files and their metadata."""
