"""The clients by name, and what needs to know all of them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from capsulekit.clients.client import LEDGER_TOOL, Client, InstalledHook, Moment
from capsulekit.errors import StoreError, choose
from capsulekit.ledger.calls import Call, Ending
from capsulekit.readers import places
from capsulekit.system import class_at
from capsulekit.system.processes import ancestors
from capsulekit.text.markers import DENIED
from capsulekit.workspace import Workspace

# A name is stored with each guarded call, so a released one never changes.
CLIENTS = {
    "claude-code": "capsulekit.clients.claude_code:ClaudeCode",
    "codex": "capsulekit.clients.codex:Codex",
    "gemini": "capsulekit.clients.gemini:Gemini",
    "opencode": "capsulekit.clients.opencode:OpenCode",
    "pi": "capsulekit.clients.pi:Pi",
    "openclaw": "capsulekit.clients.openclaw:OpenClaw",
    "copilot": "capsulekit.clients.copilot:Copilot",
}


def client_named(name: str) -> Client:
    name = choose("client", name, CLIENTS)
    client: Client = class_at(CLIENTS[name])()
    client.name = name
    return client


def connected_here(project: Path) -> list[Client]:
    return [each for each in map(client_named, CLIENTS) if each.installed_hooks(project) or each.installed_hooks(None)]


def hook_caller(name: str) -> Client | None:
    """Copilot CLI also runs a repository's hooks for Claude Code. They serve it only if it has none of its own."""
    if name != "claude-code" or not (project := os.environ.get("COPILOT_PROJECT_DIR")):
        return client_named(name)
    copilot = client_named("copilot")
    return None if copilot.installed_hooks(None) or copilot.installed_hooks(Path(project)) else copilot


def spellings(client: Client, tool: str) -> list[str]:
    """This client's names for a guard's tool. Any client's name for its shell means all that run a command."""
    if named := re.fullmatch("mcp__(.+?)__(.+)", tool):
        return [client.mcp_tool(named[1], named[2])]
    if tool.lower() == "shell" or any(tool == client_named(name).shell_tool for name in CLIENTS):
        return [client.shell_tool, *client.other_shell_tools]
    return [tool]


def matcher_for(client: Client, guarded: Sequence[str]) -> str:
    """The tools for which the tool hooks have to fire. With our own ledger tool, they see which session claims."""
    names = {_pattern(name) for tool in (*guarded, LEDGER_TOOL) for name in spellings(client, tool)}
    return f"^({'|'.join(sorted(names))})$" if guarded else ""


def _pattern(tool: str) -> str:
    """Clients replace the characters in a name that their model's API refuses."""
    return re.sub(r"[^a-zA-Z0-9]", "[-_.:]", tool) if re.search(r"(?a)\W", tool) else tool


def unguarded(client: Client, project: Path, tools: Sequence[str]) -> list[str]:
    """Guarded tools that the client would not call us for. None if our hooks are not installed."""
    hooks = client.installed_hooks(project) + client.installed_hooks(None)
    matchers = [hook.matcher for hook in hooks if hook.moment is Moment.BEFORE_CALL]
    names = (name for tool in tools for name in spellings(client, tool))
    return [name for name in names if hooks and not any(_matches(each, name) for each in matchers)]


def lacks_newer_hooks(client: Client, hooks: Sequence[InstalledHook]) -> bool:
    """Before there were cues, our tool hooks fired only for guarded tools."""
    matchers = [hook.matcher for hook in hooks if hook.moment is Moment.BEFORE_CALL and hook.matcher]
    return bool(hooks) and not any(_matches(each, client.edit_tools[0]) for each in matchers)


def _matches(matcher: str, tool: str) -> bool:
    try:
        return bool(re.search(matcher, tool))
    except re.error:  # then the client matches nothing either
        return False


def recorded_ending(call: Call) -> Ending | None:
    """How a call ended, according to the transcript of the client that made it."""
    if call.client not in CLIENTS or not places.exists(Path(call.transcript)):
        return None
    told = [each for each in client_named(call.client).recorded_endings(call) if DENIED not in each.output]
    return min(told, key=lambda each: each.outcome == "started", default=None)


def calling_session(workspace: Workspace, *, is_long_lived: bool = False) -> str | None:
    """None outside any client. A process that outlives `/clear` keeps the id of the session that started it."""
    clients = [client_named(name) for name in CLIENTS]
    named = [session for client in clients if (session := os.environ.get(client.session_variable or ""))]
    is_marked = any(client.marker_variable in os.environ for client in clients if client.marker_variable)
    processes = [process.identity for process in ancestors()] if is_marked else []
    if not (named or processes):
        return None
    from capsulekit.sessions import threads

    try:
        return threads.calling_session(workspace.context, named, processes, may_be_stale=is_long_lived)
    except StoreError:  # the verb itself says what is wrong with the store
        return next(iter(named), None)
