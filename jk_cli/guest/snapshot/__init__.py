"""Notices what some code changed."""
