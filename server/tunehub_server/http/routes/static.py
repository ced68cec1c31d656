"""The dashboard's static files. They hold no data, so they are served without a token."""

from pathlib import Path

from fastapi import APIRouter, Request, Response

from tunehub_server.errors import NotFound
from tunehub_server.http.downloads import with_etag
from tunehub_server.http.gate import STATIC_PREFIX

router = APIRouter(include_in_schema=False)

# Not from `mimetypes`: it trusts the system's tables, and browsers refuse a module of another type.
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FOLDER = Path(__file__).parents[2] / "dashboard"
_FILES = {path.name: path for path in _FOLDER.iterdir() if path.suffix in _MEDIA_TYPES}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    # Always ask, or an upgraded server would meet the old page.
    "Cache-Control": "no-cache",
}


def _file(request: Request, path: Path, media_type: str) -> Response:
    file = Response(path.read_bytes(), media_type=media_type)
    response = with_etag(file, request.headers.get("if-none-match"))
    response.headers.update(_HEADERS)
    return response


@router.api_route("/", methods=["GET", "HEAD"])
def get_page(request: Request) -> Response:
    return _file(request, _FOLDER / "index.html", "text/html")


@router.api_route(STATIC_PREFIX + "/{name}", methods=["GET", "HEAD"])
def get_page_file(request: Request, name: str) -> Response:
    if name not in _FILES:
        raise NotFound("The dashboard has no such file. Load the page again.")
    return _file(request, _FILES[name], _MEDIA_TYPES[_FILES[name].suffix])
