"""What the steps share. A step is short, and one that is cut off is done again from its start."""

import contextlib
import functools
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.tuning.runs import StockTvm
from benchmarks.tuning.toolchain import ScriptFailed, kind_of
from tests.support.processes import Cluster
from tunehub_core.errors import TuneHubError
from tunehub_core.messages import Job

Step = Callable[[dict[str, Any]], Any]
"""Takes the results of the steps before it, and gives its own as JSON."""


class Failed(Exception):
    pass


def needed(results: dict[str, Any], name: str) -> Any:
    if name not in results:
        raise Failed(f"it needs the step {name!r}")
    return results[name]


class Machine:
    def __init__(self, target: str, folder: Path) -> None:
        self.target, self.kind, self.folder = target, kind_of(target), folder

    @functools.cached_property
    def _tvm(self) -> StockTvm:
        return StockTvm(self.target, self.folder)

    def text_of(self, name: str | Path, *arguments: object, stdin: str = "") -> str:
        """Run a script in the toolchain, with no TuneHub process on the device."""
        try:
            return self._tvm.text_of(name, *arguments, stdin=stdin)
        except ScriptFailed as error:
            raise Failed(error) from None

    def script(self, name: str, *arguments: object, stdin: str = "") -> Any:
        return json.loads(self.text_of(name, *arguments, stdin=stdin).splitlines()[-1])

    def doctor(self, engine: str) -> Any:
        with contextlib.closing(Cluster(self.folder / "doctor")) as cluster:
            done = cluster.run("doctor", "--json", "--target", self.target, "--engine", engine)
        if not done.stdout:
            raise Failed(done.stderr)
        return json.loads(done.stdout)

    def tune(self, name: str, *layers: str, **options: Any) -> tuple[Job, bytes]:
        """A job and its log, on a new store. That and the processes' logs stay under `name`."""
        folder, engine = self.folder / name, options.get("engine", "autotvm")
        shutil.rmtree(folder, ignore_errors=True)
        with contextlib.closing(Cluster(folder)) as cluster:
            try:
                cluster.start_server()
                cluster.start_worker("--kind", self.kind, "--engine", engine)
                job = cluster.tune(*layers, target=self.target, **options)
            except (AssertionError, TuneHubError) as error:
                raise Failed(error) from None
            if job.state != "succeeded":
                reasons = [f"{w.label}: {w.reason}" for w in job.workloads if w.status == "failed"]
                raise Failed(f"the job ended as {job.state}. {' '.join(reasons)}")
            if engine == "autotvm":
                (folder / "trials.log").write_text(cluster.client.job_log(job.id, all_trials=True))
            return job, cluster.http.get(f"/v1/jobs/{job.id}/log").content
