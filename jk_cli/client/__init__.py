"""One conversation with one kernel, and the result that comes of it."""
