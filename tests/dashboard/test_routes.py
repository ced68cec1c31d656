"""The page's files and its own routes, without a browser."""

import contextlib

import httpx
import pytest

from tests.support.processes import Cluster


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    tokens = {"TUNEHUB_TOKEN": "users-5ecret", "TUNEHUB_WORKER_TOKEN": "workers-5ecret"}
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("routes"), **tokens)) as cluster:
        cluster.start_server(TUNEHUB_LEASE_SECONDS=600)
        yield cluster


def test_the_static_files_need_no_token_and_nothing_else_is_among_them(server):
    with httpx.Client(base_url=server.url, trust_env=False) as stranger:
        page, script = stranger.get("/"), stranger.get("/dashboard/main.js")
        known = {"If-None-Match": script.headers["etag"]}

        assert "default-src 'none'" in page.headers["content-security-policy"]
        assert "unsafe" not in page.headers["content-security-policy"]
        assert script.headers["content-type"].startswith("text/javascript")
        assert stranger.get("/dashboard/main.js", headers=known).status_code == 304
        for path in ("/dashboard/..%2Fapp.py", "/dashboard/%2E%2E/metrics", "/dashboard/%00"):
            assert stranger.get(path).status_code == 404
        for path in ("/metrics", "/openapi.json", "/v1/dashboard/library"):
            assert stranger.get(path).status_code == 401


def test_each_route_is_listed_once_and_the_public_ones_come_first(server):
    spec = server.http.get("/openapi.json").json()
    sections = [tag["name"] for tag in spec["tags"]]

    listed = {tuple(route["tags"]) for path in spec["paths"].values() for route in path.values()}
    assert listed == {(section,) for section in sections}
    assert sections[-2:] == ["work", "dashboard"]


@pytest.mark.parametrize(
    ("text", "target", "words"),
    [
        (b"", None, "nothing to tune"),
        (b"\xff\xfe\x00", None, "nothing to tune"),
        (b"dense:4x8,8x9", None, "8 features"),
        (b"dense:4x8,8x8\nsoftmax:4x8,8x8", None, "not an operator"),
        (b"dense:4x8,8x8", "abacus", "abacus"),
        (
            b"".join(b"dense:%dx8,8x8\n" % n for n in range(1, 1002)),
            None,
            "more than 1000 workloads",
        ),
        (b"dense:" + b"1x" * 1000, None, "too long"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_text_that_makes_no_job_gets_its_reason(server, text, target, words):
    query = {"target": target} if target else {}

    answer = server.http.post("/v1/dashboard/inspection", content=text, params=query)

    assert answer.status_code == 422
    assert words in answer.json()["detail"]


def test_a_waiting_workload_has_no_trials_and_a_missing_one_is_not_found(server):
    job = server.client.submit(["dense:4x8,8x8"], target="cuda")
    trials = f"/v1/dashboard/jobs/{job.id}/workloads/%d/trials"

    assert server.http.get(trials % 0).json()["ms"] == []
    assert server.http.get(trials % 1).status_code == 404
