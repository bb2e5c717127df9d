"""What an agent may see and do in Spyder's editor."""
