"""The HTTP API: who may ask, the routes, and how errors are answered."""
