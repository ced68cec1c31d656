"""The AutoTVM engine, as `protocol.EngineCalls` describes an engine."""

from __future__ import annotations

from pathlib import Path

from tunehub_engines.autotvm import candidates, gpu, planning, preparation, records
from tunehub_engines.confinement import confined
from tunehub_engines.protocol import Board, BuiltRecord, EngineCalls, Json, Program, Setup


class Calls(EngineCalls):
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        preparation.prepare()
        if setup.kind != "cpu":
            gpu.enable(setup.kind, Path(setup.addons) if setup.addons else None)

    def plan(self, operator: Json, target: str) -> Json:
        return planning.plan(operator, target)

    def build(
        self, operator: Json, key: Json, config: Json, target: str, limits: Json, path: str
    ) -> Program:
        return candidates.build(operator, key, config, target, limits, path)

    def build_record(
        self, operator: Json, key: Json, config: Json, target: str, fused: bool, path: str
    ) -> BuiltRecord:
        return {"program": records.build(operator, key, config, target, fused, path), "entry": None}

    def extract_model(self, path: str, shapes: Json, target: str, board: Board | None) -> Json:
        # Imported late, so that a user's own TVM with another ONNX importer still tunes operators.
        from tunehub_engines.autotvm import models

        return confined(lambda: models.extract(self._setup, path, shapes, target, board))

    def check_model(
        self, path: str, shapes: Json, target: str, log: Json, board: Board | None
    ) -> Json:
        from tunehub_engines.autotvm import models

        return confined(lambda: models.check(self._setup, path, shapes, target, log, board))
