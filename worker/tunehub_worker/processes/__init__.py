"""The processes that a worker starts: its engine's fork server and children, and the search."""
