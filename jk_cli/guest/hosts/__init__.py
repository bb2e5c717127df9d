"""Connects the guest to an ipykernel, or to terminal IPython."""
