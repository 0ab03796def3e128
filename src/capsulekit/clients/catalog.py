"""The clients by name, and what needs to know all of them."""

import re
from collections.abc import Sequence
from pathlib import Path

from capsulekit.clients.client import Client
from capsulekit.clients.events import LEDGER_TOOL
from capsulekit.errors import choose
from capsulekit.ledger.calls import Call, Ending
from capsulekit.readers import places
from capsulekit.system.registry import class_at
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
_MCP_TOOL = "mcp__(.+?)__(.+)"


def client_named(name: str) -> Client:
    name = choose("client", name, CLIENTS)
    client: Client = class_at(CLIENTS[name])()
    client.name = name
    return client


def spelled(client: Client, tool: str) -> str:
    """A guard's tool as this client names it. Any client's name for its shell means the shell."""
    if named := re.fullmatch(_MCP_TOOL, tool):
        return client.mcp_tool(named[1], named[2])
    if tool.lower() == "shell" or any(tool == client_named(name).shell_tool for name in CLIENTS):
        return client.shell_tool
    return tool


def watched_tools(client: Client, guarded: Sequence[str]) -> list[str]:
    """The names for which the tool hooks have to fire. With our own ledger tool, they see which session claims."""
    names = []
    for tool in (*guarded, LEDGER_TOOL) if guarded else ():
        names.append(spelled(client, tool))
        if tool != LEDGER_TOOL and (named := re.fullmatch(_MCP_TOOL, tool)):
            names += client.other_spellings(named[1], named[2])
    return names


def recorded_ending(call: Call) -> Ending | None:
    """How a call ended, according to the transcript of the client that made it."""
    if call.client not in CLIENTS or not places.exists(Path(call.transcript)):
        return None
    for ending in client_named(call.client).recorded_endings(call):
        if DENIED not in ending.output:
            return ending
    return None
