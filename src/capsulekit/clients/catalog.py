"""The clients by name, and what needs to know all of them."""

import re
from collections.abc import Sequence
from pathlib import Path

from capsulekit.clients.client import Client
from capsulekit.clients.events import LEDGER_TOOL, Moment
from capsulekit.errors import choose
from capsulekit.ledger.calls import Call, Ending
from capsulekit.readers import places
from capsulekit.system import class_at
from capsulekit.text.markers import DENIED

# A name is stored with each guarded call, so a released one never changes.
CLIENTS = {
    "claude-code": "capsulekit.clients.claude_code:ClaudeCode",
    "codex": "capsulekit.clients.codex:Codex",
    "gemini": "capsulekit.clients.gemini:Gemini",
    "opencode": "capsulekit.clients.opencode:OpenCode",
    "pi": "capsulekit.clients.pi:Pi",
    "openclaw": "capsulekit.clients.openclaw:OpenClaw",
}


def client_named(name: str) -> Client:
    name = choose("client", name, CLIENTS)
    client: Client = class_at(CLIENTS[name])()
    client.name = name
    return client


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
