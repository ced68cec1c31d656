"""Who may use which route."""

import re
import socket
import stat

import httpx
import pytest

from tests.faults.scripted import ScriptedWorker
from tunehub_core.errors import InputError
from tunehub_server import serving
from tunehub_server.settings import ServerSettings


def routes(cluster):
    """The method and a path of every route in the OpenAPI spec, and of the spec itself."""
    spec = cluster.http.get("/openapi.json").json()
    found = [
        (method.upper(), re.sub(r"{\w+}", "1", path))
        for path, methods in spec["paths"].items()
        for method in methods
    ]
    assert {("POST", "/v1/jobs"), ("POST", "/v1/work/tasks/1/trials")} <= set(found)
    return {*found, ("POST", "/"), ("GET", "/openapi.json"), ("GET", "/metrics")}


def let_in(cluster, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with httpx.Client(base_url=cluster.url, headers=headers, trust_env=False) as http:
        return {route for route in routes(cluster) if http.request(*route).status_code != 401}


def for_workers(cluster):
    return {route for route in routes(cluster) if route[1].startswith("/v1/work/")}


def test_every_route_but_health_needs_a_token(guarded):
    for token in (None, "wrong", guarded.token[:-1], guarded.token + "x"):
        assert let_in(guarded, token) == {("GET", "/healthz")}


def test_the_two_tokens_open_different_routes(guarded):
    assert let_in(guarded, guarded.token) == routes(guarded) - for_workers(guarded)
    assert let_in(guarded, guarded.worker_token) == for_workers(guarded) | {("GET", "/healthz")}


@pytest.mark.parametrize("path", ["/v1//work/workers", "/v1/%77ork/workers", "/v1/work/workers/"])
def test_no_spelling_of_a_workers_route_takes_the_users_token(guarded, path):
    hello = ScriptedWorker(guarded, token=guarded.worker_token).hello

    assert guarded.http.post(path, json=hello, follow_redirects=True).status_code in (401, 404)


def test_open_reading_opens_nothing_else_and_never_shows_the_queue(cluster):
    cluster.env["TUNEHUB_TOKEN"] = "users-5ecret"
    cluster.start_server(TUNEHUB_OPEN_READING=1)
    made = cluster.data_dir / "worker-token"
    worker = ScriptedWorker(cluster, token=made.read_text().strip())

    reading = {route for route in routes(cluster) - for_workers(cluster) if route[0] == "GET"}
    assert let_in(cluster) == reading
    assert stat.S_IMODE(made.stat().st_mode) == 0o600
    password = httpx.URL(worker.redis_url).password
    assert [path for _, path in reading if password in cluster.http.get(path).text] == []


def test_a_page_from_another_site_cannot_change_anything(guarded):
    def statuses(headers):
        changes = [("POST", "/v1/jobs/1/cancel"), ("DELETE", "/v1/jobs/1")]
        return {guarded.http.request(*change, headers=headers).status_code for change in changes}

    assert statuses({"Sec-Fetch-Site": "cross-site"}) == {403}
    for origin in ("https://other.example", "http://127.0.0.1:1", f"{guarded.url}.example", "null"):
        assert statuses({"Origin": origin}) == {403}
    assert statuses({"Origin": guarded.url}) == statuses({}) == {404}
    # Without this consent, a browser lets no other site's page send the dashboard's header.
    asked = {"Origin": "https://other.example", "Access-Control-Request-Headers": "tunehub-page"}
    assert guarded.http.options("/v1/jobs", headers=asked).status_code == 403


def test_the_two_tokens_must_differ(cluster):
    done = cluster.run("serve", "--port", 0, TUNEHUB_TOKEN="same", TUNEHUB_WORKER_TOKEN="same")

    assert done.returncode == 2
    assert "must differ" in done.stderr


class WouldBind(Exception):
    pass


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
@pytest.mark.parametrize(
    ("access", "outcome"),
    [({}, InputError), ({"worker_token": "w"}, InputError), ({"token": "u"}, WouldBind)],
)
def test_beyond_loopback_is_refused_without_a_token(monkeypatch, tmp_path, host, access, outcome):
    # In this process and with no real socket, so that not even a failing test listens there.
    def bind(*_, **__):
        raise WouldBind

    monkeypatch.setattr(socket.socket, "bind", bind)
    settings = ServerSettings.load(host=host, port=0, data_dir=tmp_path / "data", **access)

    with pytest.raises(outcome):
        serving.serve(settings)
    assert not settings.data_dir.exists()


def test_with_no_token_only_a_loopback_name_is_answered(cluster):
    cluster.start_server()

    def status(host):
        return cluster.http.get("/v1/jobs", headers={"Host": host}).status_code

    assert [status(host) for host in ("localhost:8000", "127.0.0.1", "[::1]:1")] == [200] * 3
    assert [status(host) for host in ("rebound.test", "localhost.rebound.test")] == [403] * 2
