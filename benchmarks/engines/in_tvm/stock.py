"""Tunes one operator with `tune_tir` as it comes: stock.py TARGET OPERATOR_JSON TRIALS FOLDER.

Prints its seconds and its number of sound trials, as JSON.
"""

import json
import sys
import time

from tvm.s_tir import meta_schedule as ms

from tunehub_engines.apache_tvm import targets
from tunehub_engines.metaschedule import functions


def main(target_text: str, operator: str, trials: str, folder: str) -> None:
    target = targets.parse(target_text)
    module, start = functions.bare(json.loads(operator), target), time.monotonic()
    # On a GPU each builder must first register the intrinsics.
    builder = ms.builder.LocalBuilder(timeout_sec=120) if targets.is_gpu(target) else "local"
    database = ms.tune_tir(module, target, folder, int(trials), builder=builder, seed=0)
    seconds = time.monotonic() - start
    sound = database.get_top_k(database.commit_workload(module), int(trials))
    print(json.dumps([seconds, len(sound)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
