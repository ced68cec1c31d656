"""One handler for each kind of round."""
