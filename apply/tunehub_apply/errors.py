"""The errors that TuneHub raises on purpose. Their text is meant for the user, as it stands."""


class TuneHubError(Exception):
    """Something went wrong, and the message says what to do about it."""


class InputError(TuneHubError, ValueError):
    """The input cannot be used as it is."""


class ServerUnavailable(TuneHubError):
    """No TuneHub server answered."""


class RequestError(TuneHubError):
    """The server refused a request."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status
