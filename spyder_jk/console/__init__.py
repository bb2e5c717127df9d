"""Follows what an agent does in each of Spyder's consoles."""
