"""Atomic writes, output directories and hashing, independent of any result's content."""
