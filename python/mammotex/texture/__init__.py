"""Topologies, encodings, mappings and descriptors, independent of anatomy and file formats."""
