"""Errors that end a request, each with its HTTP status."""

from tunehub_core.errors import TuneHubError


class NotFound(TuneHubError):
    status = 404


class Conflict(TuneHubError):
    status = 409


class TooMany(TuneHubError):
    status = 429


class TooLarge(TuneHubError):
    status = 413


class NoRoom(TuneHubError):
    status = 507


class StoreError(TuneHubError):
    """The store cannot be opened or copied."""


class StoreDamaged(StoreError):
    status = 500
