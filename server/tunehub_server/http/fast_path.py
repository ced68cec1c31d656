"""Calls the workers' frequent routes directly.

FastAPI's routing and injection are a large part of what such a request costs. One that is in any
way unusual goes on to FastAPI, which has the same routes and says what is wrong with it.
"""

import inspect
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from starlette.types import ASGIApp, Receive, Scope, Send

from tunehub_server.http import problems
from tunehub_server.http.gate import BODY, route_path
from tunehub_server.scheduling.scheduler import Scheduler

_JSON = "application/json"


class _Shortcut:
    """For an endpoint that takes the scheduler, one part of its path, and its body."""

    def __init__(self, route: APIRoute) -> None:
        self._route = route
        _, part, body = inspect.signature(route.endpoint).parameters.values()
        self._part: TypeAdapter[Any] = TypeAdapter(part.annotation)
        self._body: TypeAdapter[Any] = TypeAdapter(body.annotation)

    async def answer(self, scheduler: Scheduler, path: str, body: bytes) -> Response | None:
        if not (match := self._route.path_regex.match(path)):
            return None
        try:
            arguments = self._part.validate_python(match[1]), self._body.validate_json(body)
        except ValidationError:
            return None
        reply = await self._route.endpoint(scheduler, *arguments)
        if reply is None:
            return Response(status_code=self._route.status_code or 204)
        return Response(reply.model_dump_json(), media_type=_JSON)


class FastPath:
    """Serves the router's `async` routes. It stands behind the gate, which has read the body."""

    def __init__(self, app: ASGIApp, scheduler: Scheduler, router: APIRouter) -> None:
        self._app, self._scheduler = app, scheduler
        self._shortcuts = [
            _Shortcut(route)
            for route in router.routes
            if isinstance(route, APIRoute) and inspect.iscoroutinefunction(route.endpoint)
        ]

    async def _answer(self, scope: Scope) -> Response | None:
        if scope.get("method") != "POST" or BODY not in scope:
            return None
        if (b"content-type", _JSON.encode()) not in scope["headers"]:
            return None
        path = route_path(scope)
        try:
            for shortcut in self._shortcuts:
                if response := await shortcut.answer(self._scheduler, path, scope[BODY]):
                    return response
        except problems.EXPECTED as error:
            return problems.answer(Request(scope), error)
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (await self._answer(scope) or self._app)(scope, receive, send)
