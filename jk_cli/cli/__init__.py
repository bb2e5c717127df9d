"""The `jk` command: parse, call, present."""
