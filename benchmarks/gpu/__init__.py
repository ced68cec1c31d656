"""The checks and timings that need a real GPU. They need neither pytest nor a network."""
