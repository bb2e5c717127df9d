"""Looks at the user's objects without changing them."""
