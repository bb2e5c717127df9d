"""The Agent pane and the status bar's item."""
