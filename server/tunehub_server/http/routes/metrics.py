"""The route that Prometheus scrapes."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

router = APIRouter(tags=["fleet"])


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(request: Request) -> Response:
    """Metrics in Prometheus's text format, all named `tunehub_*`."""
    text = generate_latest(request.app.state.metrics)
    return Response(text, media_type="text/plain; version=0.0.4")
