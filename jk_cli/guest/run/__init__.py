"""Runs the agent's code, and keeps what it prints."""
