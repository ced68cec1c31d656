"""Fuzzes one of our parsers with atheris. docs/testing.md says how to run it."""

import argparse
import os
import resource
import time
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tunehub_core", "tunehub_engines", "tarfile"]):
    from tests.fuzz.parsers import PARSERS

MEMORY_BYTES = 2**30
SLOW_SECONDS = 1
HANG_SECONDS = 60

options = argparse.ArgumentParser(description=__doc__)
options.add_argument("parser", choices=PARSERS)
options.add_argument("folder", type=Path, help="keeps the corpus and the findings")
options.add_argument("--seconds", type=int, default=300, help="of CPU time")
given = options.parse_args()
parse, seeds, words = PARSERS[given.parser]
findings = set()
executions = 0


def note(finding, data):
    """The run goes on, so that one fault does not hide the next."""
    if finding not in findings:
        findings.add(finding)
        (given.folder / finding).write_bytes(data)
        print(f"Found {finding}", flush=True)


def run_one(data):
    global executions
    executions += 1
    started = time.process_time()
    try:
        parse(data)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        note(f"{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}", data)
    if (now := time.process_time()) - started > SLOW_SECONDS:
        note(f"slow-{now - started:.0f}s", data)
    # libFuzzer's own limit is on the clock, which says little on a busy machine.
    if now > given.seconds:
        print(f"{executions} executions, {now:.0f} s of CPU, {len(findings)} findings", flush=True)
        os._exit(bool(findings))


corpus, dictionary = given.folder / "corpus", given.folder / "words.txt"
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(seeds()):
    (corpus / f"seed-{number}").write_bytes(seed)
escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in words)
dictionary.write_text("".join(f'"{word}"\n' for word in escaped))

resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
flags = [f"-dict={dictionary}", f"-timeout={HANG_SECONDS}", f"-artifact_prefix={given.folder}/"]
atheris.Setup(["fuzz", str(corpus), "-max_len=8192", "-print_final_stats=1", *flags], run_one)
atheris.Fuzz()
