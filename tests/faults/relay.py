"""Stands between workers and the server: it can cut them off, and notes what was acknowledged."""

import contextlib
import http.client
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Relay:
    def __init__(self, server_url: str) -> None:
        self.cut = False
        self.cut_at: str | None = None
        """The line is cut by the first request whose path ends like this."""
        self.refuse_result: int | None = None
        """The next result gets 413, as from a proxy, or is spoilt so that the server gives 422."""
        self.acknowledged: set[tuple[int, str, str]] = set()
        """The task, template and config of each trial that the server said it had stored."""
        self._upstream = urlsplit(server_url).netloc
        relay = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                # With no answer, the worker sees a broken connection, as it would without us.
                with contextlib.suppress(OSError, http.client.HTTPException):
                    relay._pass_on(self)

            do_DELETE = do_POST

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def _pass_on(self, request: BaseHTTPRequestHandler) -> None:
        body = request.rfile.read(int(request.headers.get("content-length", 0)))
        if self.cut_at and request.path.endswith(self.cut_at):
            self.cut, self.cut_at = True, None
        if self.cut:
            return
        if self.refuse_result and request.path.endswith("/result"):
            status, self.refuse_result = self.refuse_result, None
            if status == http.HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                request.send_error(status)
                return
            body = b'{"kind": "plan"}'.ljust(len(body))
        with contextlib.closing(http.client.HTTPConnection(self._upstream)) as server:
            server.request(request.command, request.path, body, dict(request.headers))
            answer = server.getresponse()
            content = answer.read()
        if request.path.endswith("/trials") and answer.status == http.HTTPStatus.NO_CONTENT:
            task = int(request.path.split("/")[-2])
            for candidate in (trial["candidate"] for trial in json.loads(body)["trials"]):
                self.acknowledged.add(identity(task, json.dumps(candidate)))
        request.send_response_only(answer.status)
        request.send_header("Content-Type", answer.getheader("content-type", "text/plain"))
        request.send_header("Content-Length", str(len(content)))
        request.end_headers()
        request.wfile.write(content)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


def identity(task: int, candidate: str) -> tuple[int, str, str]:
    """What makes a trial the same one, worked out without the store's own digest."""
    fields = json.loads(candidate)
    return task, fields["template"], json.dumps(fields["config"])
