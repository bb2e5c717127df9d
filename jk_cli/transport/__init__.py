"""Where a kernel is, and how messages reach it."""
