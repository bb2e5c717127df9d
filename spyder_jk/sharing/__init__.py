"""The shortcuts, and what they put on the clipboard."""
