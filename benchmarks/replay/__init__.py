"""Replays trials that were measured elsewhere, to compare searches with no device at hand."""
