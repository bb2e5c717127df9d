"""What jk can do, written once for every front end."""
