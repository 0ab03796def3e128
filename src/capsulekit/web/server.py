"""Serves the views on loopback to whoever has the token, and with `--edit` the edits, each of which is one verb."""

import secrets
import socket
from base64 import b64encode
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import NamedTuple
from urllib.parse import parse_qsl

import jinja2
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from capsulekit.config import user_data
from capsulekit.config.finding import known_workspaces, named_paths
from capsulekit.errors import BadInput, CapsuleError, choose, unknown
from capsulekit.system.clock import day, local, span
from capsulekit.text.lines import count
from capsulekit.text.redact import redact
from capsulekit.web import views
from capsulekit.web.visit import PAGE, Query, Values, Visit, number
from capsulekit.workspace import Workspace


class Edit(NamedTuple):
    verb: Callable[[Workspace, Query], object]
    report: str
    question: str = ""  # asked first, of what cannot be taken back


def _correct(workspace: Workspace, form: Query) -> None:
    old = workspace.history(form.get("id", ""))[0]
    workspace.remember(
        form.get("text", ""), replaces=old.capsule_id, trajectory=old.trajectory, tags=old.tags, shared=old.shared
    )


def _forget(workspace: Workspace, form: Query) -> None:
    """Only a memory: the verb would take a transcript's name too."""
    workspace.forget(workspace.history(form.get("id", ""))[0].capsule_id)


EDITS = {
    "pin": Edit(lambda workspace, form: workspace.pin(form.get("id", "")), "Pinned. Every wake gives it now."),
    "unpin": Edit(lambda workspace, form: workspace.unpin(form.get("id", "")), "Unpinned. The memory stays."),
    "correct": Edit(_correct, "Corrected. The new memory has taken the place of this one."),
    "forget": Edit(_forget, "The memory is erased.", "Erase this memory for good? The line that it cites stays."),
    "close": Edit(lambda workspace, form: workspace.close_notes(number(form, "id")), "The note is closed."),
    "done": Edit(
        lambda workspace, form: workspace.done(form.get("id", ""), "settled on the page", attempt=form.get("attempt")),
        "Recorded as done.",
    ),
    "release": Edit(
        lambda workspace, form: workspace.release(
            form.get("id", ""), "released on the page", attempt=form.get("attempt")
        ),
        "Released. It may run again.",
        "Let this action run again? If it did happen, it will then happen twice.",
    ),
}

VIEWS = {
    "status": views.status,
    "wake": views.wake,
    "sessions": views.sessions,
    "memories": views.memories,
    "notes": views.notes,
    "actions": views.actions,
    "shadow": views.shadow,
    "agents": views.status,
    "session": views.session,
    "memory": views.memory,
    "line": views.line,
}
_MOST_FORM_BYTES = 2**16


class Site:
    def __init__(self, workspace: Workspace, *, may_edit: bool) -> None:
        self._own, self.token = workspace, secrets.token_urlsafe(24)
        self._opened = cache(Workspace)  # by paths and agent, since each keeps its connections
        style = (files("capsulekit.web") / "templates" / "style.css").read_text(encoding="utf-8")
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("capsulekit.web"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters |= {"day": day, "local": local}
        self._templates.globals |= {
            "style": style,
            "may_edit": may_edit,
            "page": PAGE,
            "count": count,
            "span": span,
            "redact": redact,
        }
        style_hash = b64encode(sha256(style.encode()).digest()).decode()
        self._headers = {
            "Content-Security-Policy": (
                f"default-src 'none'; style-src 'sha256-{style_hash}'; img-src data:; form-action 'self'; "
                "frame-ancestors 'none'; base-uri 'none'"
            ),
            "Referrer-Policy": "same-origin",  # with none at all, a browser hides a form's origin too
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
        }

    def page(self, request: Request) -> Response:
        view = request.path_params["view"] or "status"

        def shown(visit: Visit) -> Response:
            if view not in VIEWS:
                return self._render("error", visit, {"problem": unknown("view", view, VIEWS)}, 404)
            return self._render(view, visit, VIEWS[view](visit.workspace, visit.query))

        return self._refusal(request, request.query_params) or self._answer(request.query_params, shown)

    async def edit(self, request: Request) -> Response:
        length = request.headers.get("content-length", "")
        if not length.isdecimal() or int(length[:12]) > _MOST_FORM_BYTES:
            return PlainTextResponse("A form may have 64 KiB. Shorten the text.", 413, self._headers)
        if request.headers.get("origin") != f"http://{request.headers.get('host')}":
            return PlainTextResponse("Only this page's own forms may change anything.", 403, self._headers)
        form = dict(parse_qsl((await request.body()).decode(errors="replace")))
        return self._refusal(request, form) or await run_in_threadpool(self._answer, form, self._edited)

    def _edited(self, visit: Visit) -> Response:
        step = choose("edit", visit.query.get("step", ""), EDITS)
        if EDITS[step].question and not visit.query.get("confirmed"):
            return self._render("confirm", visit, {"question": EDITS[step].question})
        EDITS[step].verb(visit.workspace, visit.query)
        return RedirectResponse(visit.link_back(did=step), 303, self._headers)

    def _refusal(self, request: Request, query: Query) -> Response | None:
        """The token travels in every link: a cookie would go to all other ports of this machine as well."""
        if request.headers.get("host", "").lower().partition(":")[0] not in ("127.0.0.1", "localhost"):
            return PlainTextResponse("This page answers only to 127.0.0.1 and localhost.", 403, self._headers)
        if not secrets.compare_digest(query.get("token", "").encode(), self.token.encode()):
            return PlainTextResponse("Open the whole address that `capsule ui` printed.", 403, self._headers)
        return None

    def _answer(self, query: Query, respond: Callable[[Visit], Response]) -> Response:
        visit = Visit(self._own, "", {"token": self.token}, query, {})
        try:
            projects = {user_data.key_of(home): named_paths(home) for home in known_workspaces()}
            project = query.get("project", "")
            if project and project not in projects:
                raise BadInput("that project has no workspace any more. Choose another.")
            declared = (self._opened(projects[project]) if project else self._own).agents()
            agent = query.get("agent") or declared[0]
            if agent not in declared:
                return self._render("error", visit, {"problem": unknown("agent", agent, declared)}, 404)
            place = {"token": self.token, "project": project, "agent": agent}
            visit = Visit(
                self._opened(projects[project] if project else self._own.paths, agent), agent, place, query, projects
            )
            return respond(visit)
        except (CapsuleError, OSError) as error:
            return self._render("error", visit, {"problem": error}, 400 if isinstance(error, BadInput) else 503)

    def _render(self, view: str, visit: Visit, values: Values, status: int = 200) -> Response:
        did = EDITS.get(visit.query.get("did", ""))
        page = self._templates.get_template(f"{view}.html").render(
            view=view, visit=visit, agent=visit.agent, link=visit.link, did=did and did.report, **values
        )
        return HTMLResponse(page.encode(errors="replace"), status, self._headers)


def serve(workspace: Workspace, port: int, announce: Callable[[str], None], *, may_edit: bool) -> None:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise BadInput(f"cannot listen on port {port}: {error.strerror}. Name another, or leave --port out.") from None
    site = Site(workspace, may_edit=may_edit)
    announce(f"http://127.0.0.1:{listener.getsockname()[1]}/?token={site.token}")
    edits = [Route("/edit", site.edit, methods=["POST"])] if may_edit else []
    application = Starlette(routes=[*edits, Route("/{view:path}", site.page)])
    uvicorn.Server(uvicorn.Config(application, log_level="error", lifespan="off", timeout_graceful_shutdown=2)).run(
        [listener]
    )
