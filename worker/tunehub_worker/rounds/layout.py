"""A layout round: one pass of choosing the channel blocks of a job's convolutions together."""

import tempfile
from pathlib import Path

from tunehub_core.rounds import LayoutRound, RoundResult
from tunehub_worker import hardware
from tunehub_worker.layouts.conversions import Conversions
from tunehub_worker.layouts.layer import Layer
from tunehub_worker.layouts.passes import Pass
from tunehub_worker.processes.watchdog import Watchdog
from tunehub_worker.runner import Runner


def run(spec: LayoutRound, runner: Runner, watchdog: Watchdog) -> RoundResult:
    machine, layers = hardware.for_search(runner.description, spec.target), {}
    for layer in spec.layers:
        watchdog.feed()
        layers[layer.id] = Layer(layer.templates, layer.trials, machine)
    with tempfile.TemporaryDirectory() as folder:
        target = runner.build_target(spec.target)
        conversions = Conversions(spec.conversions, runner, target, Path(folder))
        wishes = Pass(spec, layers, conversions).wishes()
    return RoundResult(wishes=wishes, conversions=conversions.measured)
