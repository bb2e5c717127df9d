"""Which kernels there are, which one the caller means, and sharing them."""
