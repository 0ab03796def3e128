"""Serves the views on loopback, to whoever has the token."""

import secrets
import socket
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from importlib.resources import files
from urllib.parse import urlencode

import jinja2
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from capsulekit.errors import BadInput, CapsuleError, unknown
from capsulekit.text.lines import count
from capsulekit.text.redact import redact
from capsulekit.web import views
from capsulekit.workspace import InternalWorkspace

VIEWS = {
    "wake": views.wake,
    "shadow": views.shadow,
    "actions": views.actions,
    "memories": views.memories,
    "agents": views.agents,
    "line": views.line,
}


class Site:
    def __init__(self, workspace: InternalWorkspace) -> None:
        self._workspace, self.token = workspace, secrets.token_urlsafe(24)
        style = (files("capsulekit.web") / "templates" / "style.css").read_text(encoding="utf-8")
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("capsulekit.web"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.globals |= {
            "style": style,
            "token": self.token,
            "count": count,
            "folder": redact(workspace.home.name),
        }
        style_hash = b64encode(sha256(style.encode()).digest()).decode()
        self._headers = {
            "Content-Security-Policy": (
                f"default-src 'none'; style-src 'sha256-{style_hash}'; img-src data:; form-action 'self'; "
                "frame-ancestors 'none'; base-uri 'none'"
            ),
            "Referrer-Policy": "no-referrer",
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
        }

    def page(self, request: Request) -> Response:
        """The token travels in every link: a cookie would go to all other ports of this machine as well."""
        if request.headers.get("host", "").lower().partition(":")[0] not in ("127.0.0.1", "localhost"):
            return PlainTextResponse("This page answers only to 127.0.0.1 and localhost.", 403, self._headers)
        if not secrets.compare_digest(request.query_params.get("token", "").encode(), self.token.encode()):
            return PlainTextResponse("Open the whole address that `capsule ui` printed.", 403, self._headers)
        view, agent = request.path_params["view"] or "wake", request.query_params.get("agent", "")
        try:
            declared = self._workspace.config.agent.names
            if view not in VIEWS:
                return self._render("error", "", 404, {"problem": unknown("view", view, VIEWS)})
            if agent and agent not in declared:
                return self._render("error", "", 404, {"problem": unknown("agent", agent, declared)})
            workspace = self._workspace.as_agent(agent) if agent else self._workspace
            return self._render(view, workspace.agent, 200, VIEWS[view](workspace, request.query_params))
        except (CapsuleError, OSError) as error:
            return self._render("error", agent, 400 if isinstance(error, BadInput) else 503, {"problem": error})

    def _render(self, view: str, agent: str, status: int, values: views.Values) -> Response:
        page = self._templates.get_template(f"{view}.html").render(
            view=view, agent=agent, link=partial(self._link, agent=agent), redact=redact, **values
        )
        return HTMLResponse(page.encode(errors="replace"), status, self._headers)

    def _link(self, view: str, **query: object) -> str:
        return f"/{view}?" + urlencode({"token": self.token, **{name: value for name, value in query.items() if value}})


def serve(workspace: InternalWorkspace, port: int, announce: Callable[[str], None]) -> None:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise BadInput(f"cannot listen on port {port}: {error.strerror}. Name another, or leave --port out.") from None
    site = Site(workspace)
    announce(f"http://127.0.0.1:{listener.getsockname()[1]}/?token={site.token}")
    application = Starlette(routes=[Route("/{view:path}", site.page)])
    uvicorn.Server(uvicorn.Config(application, log_level="error", lifespan="off", timeout_graceful_shutdown=2)).run(
        [listener]
    )
