"""JSON as other tools write and send it."""

import codecs
import contextlib
import json
import re
from pathlib import Path

import pytest

from tests.support.processes import Cluster
from tunehub_core import limits

REQUEST = {"workloads": [{"op": "dense", "input": [4, 8], "weight": [8, 8]}], "trials": 7}
TEXT = json.dumps(REQUEST, indent=4).replace("\n", "\r\n")
SAVED = {
    "UTF-8": TEXT.encode(),
    "UTF-8 with a mark": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
    "big-endian UTF-16": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("json"))) as cluster:
        cluster.start_server()
        yield cluster


@pytest.fixture
def post(cluster):
    return lambda body, media_type, path="/v1/jobs": cluster.http.post(
        path, content=body, headers={"Content-Type": media_type}
    )


@pytest.mark.parametrize("body", SAVED.values(), ids=SAVED)
def test_it_is_taken_as_json_and_refused_as_plain_text(post, body):
    job, refusal = post(body, "application/json").json(), post(body, "text/plain")

    assert (job["trials"], job["workloads"][0]["label"]) == (7, "dense:4x8,8x8")
    assert refusal.status_code == 422
    assert "Content-Type: application/json" in refusal.json()["detail"]


def test_the_same_holds_for_other_routes(post):
    path, body = "/v1/work/workers/nobody/heartbeat", "{}".encode("utf-16")

    assert "not registered" in post(body, "application/json", path).json()["detail"]
    assert "application/json" in post(body, "text/plain", path).json()["detail"]


def test_a_mark_does_not_lift_the_limits(post):
    nested = "[" * (limits.JSON_NESTING + 1)

    assert post(nested.encode("utf-16"), "application/json").status_code == 413


def test_bytes_that_are_no_text_are_refused(post):
    assert post(b'{"target": "\xff"}', "application/json").status_code == 422


@pytest.mark.parametrize(
    ("start", "unit", "end"),
    [
        (b'{"workloads": [{"op": "dense", "weight": [8, 8], "input": [', b"1,", b"1]}]}"),
        (b'{"name": "', b"\\n", b'"}'),
    ],
    ids=["a shape", "escapes"],
)
def test_refusing_16_mb_takes_little_memory(cluster, post, start, unit, end):
    process = Path(f"/proc/{cluster.server.pid}")

    def peak_mb():
        return int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1]) // 1024

    (process / "clear_refs").write_text("5")  # Resets the peak.
    before = peak_mb()
    refusal = post(start + unit * (16_000_000 // len(unit)) + end, "application/json")

    assert peak_mb() - before < 160
    assert refusal.status_code in (413, 422)
