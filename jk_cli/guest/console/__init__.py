"""What the user's own cells do: their output, their frames and their time."""
