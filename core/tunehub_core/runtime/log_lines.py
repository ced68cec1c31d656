"""Log lines of servers and workers, which carry the job and the task that they are about."""

import contextlib
import contextvars
import json
import logging
from collections.abc import Iterator
from datetime import UTC, datetime

_IDS = ("job", "task")
_about: contextvars.ContextVar[dict[str, object] | None] = contextvars.ContextVar(
    "about", default=None
)


@contextlib.contextmanager
def log_context(**ids: object) -> Iterator[None]:
    previous = _about.set(ids)
    try:
        yield
    finally:
        _about.reset(previous)


class _Formatter(logging.Formatter):
    def __init__(self, style: str) -> None:
        super().__init__()
        self._kind = style

    def format(self, record: logging.LogRecord) -> str:
        ids = (_about.get() or {}) | {
            name: getattr(record, name) for name in _IDS if hasattr(record, name)
        }
        moment, message = datetime.fromtimestamp(record.created, UTC), super().format(record)
        if self._kind == "json":
            level = record.levelname.lower()
            return json.dumps(
                {"time": moment.isoformat(), "level": level, "message": message, **ids}
            )
        if self._kind == "bare":
            return message
        about = "".join(f"{name}={value} " for name, value in ids.items())
        return f"{moment:%Y-%m-%dT%H:%M:%SZ} {record.levelname:<7} {about}{message}"


def configure(style: str, embedded: bool) -> None:
    """In embedded mode the terminal is the user's, so only trouble and installing are shown."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("bare" if embedded else style))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for name in ["tunehub_worker.toolchains"] if embedded else ["tunehub_server", "tunehub_worker"]:
        logging.getLogger(name).setLevel(logging.INFO)
