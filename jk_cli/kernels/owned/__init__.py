"""Kernels that jk starts."""
