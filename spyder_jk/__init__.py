"""The Spyder plugin."""
