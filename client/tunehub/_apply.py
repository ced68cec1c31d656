"""`tunehub.apply`. It runs in the user's build script, and so may import TVM."""

import contextlib
import datetime
import json
import logging
from collections.abc import Iterator
from typing import Any

from tunehub._client import Client
from tunehub._errors import RequestError, ServerUnavailable
from tunehub._settings import Settings
from tunehub._shared_log import PATIENCE_SECONDS, shared_log
from tunehub_core.competing_keys import CompetingKeys
from tunehub_core.errors import InputError
from tunehub_core.identity import digest
from tunehub_core.targets import parse_target

logger = logging.getLogger("tunehub")


def _import_tvm() -> tuple[Any, Any]:
    try:
        import tvm
        from tvm import autotvm
    except ImportError as error:
        raise InputError(
            f"tunehub.apply needs a TVM that has AutoTVM, 0.19 or before ({error}). "
            "Install TuneHub beside it, or fetch the log with `tunehub log pull`."
        ) from None
    return tvm, autotvm


def _as_key(workload: Any) -> list[Any]:
    key: list[Any] = json.loads(json.dumps(workload, default=str))
    return key


def _dispatcher(autotvm: Any, log: str, kind: str, fallbacks: set[str]) -> Any:
    """A context that answers from the log, and notes in `fallbacks` what nothing answers."""
    records = [autotvm.record.decode(line) for line in log.splitlines()]
    covered = CompetingKeys(_as_key(given.task.workload) for given, _ in records)
    below_tophub = autotvm.DispatchContext.current

    class SharedLog(autotvm.task.ApplyHistoryBest):  # type: ignore[misc]
        def query(self, target: Any, workload: Any) -> Any:
            config = self._query_inside(target, workload)
            if config is None:
                # TopHub's record for a sibling template would win by another machine's time.
                outer = below_tophub if _as_key(workload) in covered else self._old_ctx
                config = outer.query(target, workload)
            # Relay is silent while it compares templates, and not while it applies its choice.
            if config.is_fallback and not autotvm.GLOBAL_SCOPE.silent and target.kind.name == kind:
                fallbacks.add(f"Cannot find config for target={target}, workload={workload}.\n")
            return config

    return SharedLog(records)


def _submit(server: str, token: str | None, device: str | None, fallbacks: set[str]) -> None:
    text = "".join(sorted(fallbacks))
    # Builds that are repeated share a job, and one that failed is tried again the next day.
    key = digest([text, device, str(datetime.date.today())])
    try:
        with Client(server, token=token, timeout=PATIENCE_SECONDS) as client:
            job = client.submit(build_output=text, device=device, idempotency_key=key)
    except (RequestError, ServerUnavailable) as error:
        logger.warning("What fell back was not submitted to TuneHub. %s", error)
    else:
        logger.warning("What fell back is in a TuneHub job. See `tunehub status %s`.", job.id)


@contextlib.contextmanager
def apply(
    target: object,
    *,
    device: str | None = None,
    submit: bool = False,
    server: str | None = None,
    token: str | None = None,
) -> Iterator[None]:
    """Build with a device's shared log, and with TopHub for the operators that it lacks.

    `target` is a string or a `tvm.target.Target`. `device` is needed if several can run it.
    With `submit`, what still falls back becomes a job at the end of the block. While the server
    is away, the copy that was last fetched is used.
    """
    tvm, autotvm = _import_tvm()
    if isinstance(target, str):
        parse_target(target)  # TVM aborts on some targets, and is terse about others.
    tvm_target = target if isinstance(target, tvm.target.Target) else tvm.target.Target(target)
    wanted = parse_target(str(tvm_target))
    settings = Settings.load(server=server, token=token)
    if submit and not settings.server:
        raise InputError("submit=True needs a server. Pass its address, or set TUNEHUB_SERVER.")
    device, log = shared_log(settings, wanted, device)

    fallbacks: set[str] = set()
    dispatcher = _dispatcher(autotvm, log, wanted.kind, fallbacks)
    # relay.build loads TopHub only where no log is applied, so that falls to us.
    alone = isinstance(autotvm.DispatchContext.current, autotvm.FallbackContext)
    with autotvm.tophub.context(tvm_target) if alone else contextlib.nullcontext(), dispatcher:
        yield
    if submit and fallbacks and settings.server:
        _submit(settings.server, settings.secret("token"), device, fallbacks)
