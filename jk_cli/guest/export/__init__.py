"""Writes an object in a file format, exactly or not at all."""
