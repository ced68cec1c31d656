"""Chooses the channel blocks of a job's convolutions together, for the least total time."""
