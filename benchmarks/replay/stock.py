"""Stock XGBTuner's choices. They are kept, as its features need every config lowered."""

import json
from pathlib import Path

from benchmarks.replay.logs import tvm_scripts
from benchmarks.replay.pools import Pool
from tunehub_core.identity import digest

_POOLS_A_PROCESS = 8
_SCRIPT = Path(__file__).parent / "in_tvm" / "stock.py"


def orders(pools: list[Pool], cache: Path, enough: float) -> list[list[list[int]]]:
    """For each pool and seed, the positions in the order of trial, until one is fast `enough`."""
    questions = [
        {
            "target": pool.workload.target,
            "key": pool.workload.template.key,
            "indices": pool.indices,
            "seconds": pool.seconds.tolist(),
            "seeds": pool.seeds,
            "enough": enough,
        }
        for pool in pools
    ]
    files = [cache / f"stock-{digest([_SCRIPT.read_text(), q])}.json" for q in questions]
    missing = [n for n, file in enumerate(files) if not file.exists()]
    for start in range(0, len(missing), _POOLS_A_PROCESS):
        batch = missing[start : start + _POOLS_A_PROCESS]
        asked = json.dumps([questions[n] for n in batch])
        for n, answer in zip(
            batch, tvm_scripts(cache).script(_SCRIPT.name, stdin=asked), strict=True
        ):
            files[n].write_text(json.dumps(answer))
    return [json.loads(file.read_text()) for file in files]
