"""`try`: runs code in a copy of the session, and throws the copy away."""
