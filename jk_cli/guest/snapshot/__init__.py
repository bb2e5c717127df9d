"""Notices what some code changed, and takes it back."""
