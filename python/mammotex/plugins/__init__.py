"""Hook specifications and the registry. The contract checks are in `mammotex.testing`."""
