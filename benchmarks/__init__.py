"""Benchmarks. Run them from the repository's root; see docs/development.md."""
