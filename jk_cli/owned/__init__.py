"""Kernels that jk starts itself."""
