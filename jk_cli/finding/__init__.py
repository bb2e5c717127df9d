"""Which kernels there are, and which one the caller means."""
