"""Serves the views on loopback to whoever has the token, and with `--edit` the edits, each of which is one verb."""

import secrets
import socket
from base64 import b64encode
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import NamedTuple

import jinja2
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from capsulekit.config import user_data
from capsulekit.config.finding import find_paths, known_workspaces, named_paths
from capsulekit.config.paths import Paths
from capsulekit.errors import BadInput, CapsuleError, NoWorkspace, choose, unknown
from capsulekit.memory.sharing import TEAMS_FILE
from capsulekit.system.clock import day, local, span
from capsulekit.text.lines import count
from capsulekit.text.redact import redact
from capsulekit.web import views
from capsulekit.web.visit import PAGE, Query, Values, Visit, number
from capsulekit.workspace import Workspace


class Did(NamedTuple):
    """How an edit ended, for the page that follows it."""

    said: Sequence[str] = ()
    refusal: str = ""
    typed: Query = Query()
    memory: str = ""  # the id of the one to show in place of the one that was edited


def _edit(workspace: Workspace, step: str, form: Query) -> Did:
    ids, attempt = list(dict.fromkeys(form.getlist("id"))), form.get("attempt")
    if step == "close":
        return Did([f"Closed note {each.id}." for each in workspace.close_notes(number(form, "id"))])
    if step == "done":
        return Did([f"Recorded {workspace.done(ids[0], 'settled on the page', attempt=attempt).key} as done."])
    if step == "release":
        return Did([f"Released {workspace.release(ids[0], 'released on the page', attempt=attempt).key}."])
    chosen = [workspace.history(each)[0] for each in ids]  # `forget` would take a transcript's name too
    ids, these = [each.capsule_id for each in chosen], count(len(chosen), "memory", "memories")
    if step == "forget":
        return Did([f"Erased {these}.", *workspace.forget(*ids).warnings])
    if step == "correct":
        new = workspace.remember(form.get("text", ""), replaces=ids[0], trajectory=chosen[0].trajectory)
        said = "The text is the same, so there is no new version." if new.capsule_id == ids[0] else "Corrected."
        return Did([said, *workspace.remarks_on(new)], memory=new.capsule_id)
    if step == "cue":
        cue = workspace.set_cue(ids[0], form.get("cue")).cue
        return Did([f"It is due at {cue}." if cue else "It has no stated cue now."])
    if step == "share":
        return Did([f"Shared {workspace.share(*ids).total} in {workspace.home / TEAMS_FILE}. Review and commit it."])
    changed = list(map(workspace.pin if step == "pin" else workspace.unpin, ids))
    return Did([f"{step.capitalize()}ned {these}.", *workspace.remarks_on_pins(*changed)])


_STEPS = ("pin", "unpin", "correct", "cue", "share", "forget", "close", "done", "release")
_ASKED_FIRST = ("forget", "release")  # they cannot be taken back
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
    "confirm": views.confirm,
}
_MOST_FORM_BYTES, _EDITS_KEPT = 2**20, 50


class Site:
    def __init__(self, paths: Paths, agent: str | None, *, may_edit: bool) -> None:
        self._paths, self._agent, self.token = paths, agent, secrets.token_urlsafe(24)
        self._done: dict[str, Did] = {}  # an address names one, so that Back and reloading repeat no edit
        self._opened = cache(Workspace)  # by paths and agent, since each keeps its connections
        edits = [Route("/edit", self.edit, methods=["POST"])] if may_edit else []
        self.application = Starlette(routes=[*edits, Route("/{view:path}", self.page)])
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
            return PlainTextResponse("A form may have 1 MiB. Shorten the text.", 413, self._headers)
        if request.headers.get("origin") != f"http://{request.headers.get('host')}":
            return PlainTextResponse("Only this page's own forms may change anything.", 403, self._headers)
        form = Query((await request.body()).decode(errors="replace"))
        return self._refusal(request, form) or await run_in_threadpool(self._answer, form, self._edited)

    def _edited(self, visit: Visit) -> Response:
        form, name = visit.query, secrets.token_hex(6)
        step, back = choose("edit", form.get("step", ""), _STEPS), form.get("back")
        if step in _ASKED_FIRST and form.get("id") and not form.get("confirmed"):
            asked = {"step": step, "id": form.getlist("id"), "attempt": form.get("attempt"), "back": back}
            return RedirectResponse(visit.link("confirm", **asked), 303, self._headers)
        try:
            did = _edit(visit.workspace, step, form) if form.get("id") else Did(refusal="Select a memory first.")
        except (CapsuleError, OSError) as error:
            did = Did(refusal=str(error), typed=form)
        earlier = [] if step == "forget" else list(self._done.items())[-_EDITS_KEPT:]  # they may quote what is erased
        self._done = dict([*earlier, (name, did)])
        shown = {"id": did.memory} if did.memory else {}
        return RedirectResponse(visit.link_back(did=name, **shown), 303, self._headers)

    def _refusal(self, request: Request, query: Query) -> Response | None:
        """The token travels in every link: a cookie would go to all other ports of this machine as well."""
        if request.headers.get("host", "").lower().partition(":")[0] not in ("127.0.0.1", "localhost"):
            return PlainTextResponse("This page answers only to 127.0.0.1 and localhost.", 403, self._headers)
        if not secrets.compare_digest(query.get("token", "").encode(), self.token.encode()):
            return PlainTextResponse("Open the whole address that `capsule ui` printed.", 403, self._headers)
        return None

    def _answer(self, query: Query, respond: Callable[[Visit], Response]) -> Response:
        visit = Visit(self._opened(self._paths), "", {"token": self.token}, query, {})
        try:
            projects = {user_data.key_of(home): named_paths(home) for home in known_workspaces()}
            project = query.get("project", "")
            if project and project not in projects:
                raise BadInput("that project has no workspace any more. Choose another.")
            paths = find_paths(projects[project].home) if project else self._found_again()
            declared = self._opened(paths, None if project else self._agent).agents()
            agent = query.get("agent") or declared[0]
            if agent not in declared:
                return self._render("error", visit, {"problem": unknown("agent", agent, declared)}, 404)
            place = {"token": self.token, "project": project, "agent": agent}
            return respond(visit := Visit(self._opened(paths, agent), agent, place, query, projects))
        except (CapsuleError, OSError) as error:
            return self._render("error", visit, {"problem": error}, 400 if isinstance(error, BadInput) else 503)

    def _found_again(self) -> Paths:
        """An approval may have changed which workspace a command would use."""
        with suppress(NoWorkspace):  # its capsule.toml is gone, which the views tell of
            return find_paths(None if self._paths.is_personal else self._paths.home, self._paths.project)
        return self._paths

    def _render(self, view: str, visit: Visit, values: Values, status: int = 200) -> Response:
        did = self._done.get(visit.query.get("did", ""), Did())
        page = self._templates.get_template(f"{view}.html").render(
            view=view, visit=visit, agent=visit.agent, link=visit.link, did=did, **values
        )
        return HTMLResponse(page.encode(errors="replace"), status, self._headers)


def serve(paths: Paths, agent: str | None, port: int, announce: Callable[[str], None], *, may_edit: bool) -> None:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise BadInput(f"cannot listen on port {port}: {error.strerror}. Name another, or leave --port out.") from None
    site = Site(paths, agent, may_edit=may_edit)
    announce(f"http://127.0.0.1:{listener.getsockname()[1]}/?token={site.token}")
    config = uvicorn.Config(site.application, log_level="error", lifespan="off", timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([listener])
