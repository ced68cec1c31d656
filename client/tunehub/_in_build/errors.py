class TuneHubError(Exception):
    """Something went wrong, and the message says what to do about it."""
