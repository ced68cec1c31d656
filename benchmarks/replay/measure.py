"""Measures the trials for the x86 priors, as no public log with a free licence has any.

python -m benchmarks.replay.measure LOG

It needs an idle machine with AVX-512, on which every second layer is built for AVX2.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.replay import logs
from benchmarks.tuning.toolchain import Scripts
from tunehub_core.operators.layers import parse_layer
from tunehub_core.trials import Template
from tunehub_worker.search.hints import hints_for
from tunehub_worker.search.messages import Hardware
from tunehub_worker.search.space import Space

_TARGETS = ["llvm -mcpu=skylake-avx512", "llvm -mcpu=haswell"]
_CONFIGS, _SAMPLE = 104, 6000
# Twice the search's own, so that there are also configs that the hints underrate.
_LUCK = 0.6

# No benchmark has any of these layers.
_LAYERS = {
    "dense_pack.x86": [
        *("dense:1x640,960x640", "dense:1x384,1200x384", "dense:1x896,320x896"),
        *("dense:1x1536,448x1536", "dense:4x576,640x576", "dense:16x320,1280x320"),
        *("dense:32x640,480x640", "dense:64x448,448x448", "dense:96x320,640x320"),
        *("dense:50x576,288x576", "dense:192x160,576x160", "dense:80x896,224x896"),
    ],
    "dense_nopack.x86": [
        *("dense:1x640,960x640", "dense:1x384,1200x384", "dense:2x896,320x896"),
        *("dense:4x576,640x576", "dense:16x320,160x320", "dense:48x448,96x448"),
    ],
    "conv2d_NCHWc.x86": [
        "conv2d:1x48x24x24,96x48x3x3,padding=1",
        "conv2d:1x80x20x20,64x80x3x3,padding=1",
        "conv2d:1x96x30x30,128x96x3x3,stride=2,padding=1",
        "conv2d:1x32x48x48,96x32x3x3,stride=2,padding=1",
        "conv2d:1x192x16x16,256x192x1x1",
        "conv2d:1x112x28x28,160x112x1x1",
    ],
    "depthwise_conv2d_NCHWc.x86": [
        "conv2d:1x160x30x30,160x1x3x3,padding=1,groups=160",
        "conv2d:1x48x48x48,48x1x3x3,padding=1,groups=48",
        "conv2d:1x224x40x40,224x1x3x3,stride=2,padding=1,groups=224",
    ],
    "batch_matmul.x86": [
        *("batch_matmul:6x48x64,6x48x64", "batch_matmul:4x96x32,4x96x32"),
        *("batch_matmul:3x80x160,3x48x160", "batch_matmul:5x64x96,5x32x96"),
    ],
}


def _promising(template: Template, hardware: Hardware) -> list[Any]:
    space, random = Space(template), np.random.default_rng(0)
    points = np.unique(space.sample(random, _SAMPLE), axis=0)
    hints = hints_for(template.key, space.sizes(points), len(points), hardware)
    order = np.argsort(-hints.speed - random.normal(0, _LUCK, len(points)))
    chosen = random.permutation(order[hints.viable[order]][:_CONFIGS])
    return [space.candidate(point).config for point in points[chosen]]


def _lines(tvm: Scripts, name: str, layer: str, target: str, described: Any) -> Iterator[str]:
    template = Template.model_validate(next(t for t in described["all"] if t["key"][0] == name))
    configs = _promising(template, Hardware(**described["hardware"]))
    asked = [parse_layer(layer).model_dump(), template.key, target, configs]
    times = tvm.script("measure.py", stdin=json.dumps(asked))
    for config, seconds in zip(configs, times, strict=True):
        if seconds:
            record = {"input": [target, name, template.key[1:], {}], "config": {"entity": config}}
            yield json.dumps(record | {"result": [[seconds], 0, 0, 0]}) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("log", type=Path)
    options, tvm = parser.parse_args(), logs.tvm_scripts(logs.FOLDER)
    work = [
        (name, layer, _TARGETS[n % 2])
        for name, layers in _LAYERS.items()
        for n, layer in enumerate(layers)
    ]
    asked = [[target, parse_layer(layer).model_dump()] for _, layer, target in work]
    plans = tvm.script("describe.py", stdin=json.dumps(asked))
    with options.log.open("w") as log:
        for (name, layer, target), described in zip(work, plans, strict=True):
            print(name, layer, target, file=sys.stderr)
            log.writelines(_lines(tvm, name, layer, target, described))


if __name__ == "__main__":
    main()
