"""The ledger keys that the guards give a tool call."""

import json
import re

from capsulekit.clients.catalog import spellings
from capsulekit.clients.client import Client
from capsulekit.clients.events import ToolCall
from capsulekit.config.essentials import Essentials
from capsulekit.ledger.calls import BadCall, filled


def keys_for(essentials: Essentials, client: Client, call: ToolCall) -> list[str]:
    """Those that the guard has to claim. Raises `BadCall` if a guard applies and the call cannot be let through."""
    fields, matches = call.arguments if isinstance(call.arguments, dict) else {}, []
    text = json.dumps(call.arguments, ensure_ascii=False) if call.command is None else joined_lines(call.command)
    for tool, template, pattern in essentials.guards:
        if is_call_of(client, tool, call):
            for found in re.finditer(pattern or "^", text):
                matches.append((filled(template, fields | found.groupdict()), found.start()))
    if call.command is None or not matches or "capsule" not in text:
        return [key for key, _ in matches]
    return _not_claimed_by(text, matches)


def is_call_of(client: Client, tool: str, call: ToolCall) -> bool:
    if call.full_name and tool.startswith("mcp__"):
        return _plain(tool) == _plain(call.full_name)
    return _plain(call.tool) in map(_plain, spellings(client, tool))


def joined_lines(command: str) -> str:
    """Without the backslashes that continue a line."""
    return re.sub(r"(?<![ \t])[ \t]*+\\\r?\n[ \t]*", " ", command) if "\\" in command else command


def _plain(tool: str) -> str:
    """Clients replace the characters in a name that their model's API refuses."""
    return re.sub(r"[^a-z0-9]", "_", tool.lower())


def _not_claimed_by(command: str, matches: list[tuple[str, int]]) -> list[str]:
    """A command that claims a key itself would find our claim in its way."""
    from capsulekit.hooks.shell_script import Protection, Script

    script, keys, claimed = Script(command), [], set()
    for key, place in matches:
        protection = script.protection(key, place)
        if protection is Protection.UNSURE:
            raise BadCall(
                f"it claims {key} itself, but could act even if that claim is refused. Run the action alone, since "
                f"the guard claims the key for it, or write `capsule once {key} -- COMMAND`."
            )
        if protection is Protection.NO_ACTION:
            continue
        if key in claimed:
            raise BadCall(f"it would do {key} twice. Do it once.")
        claimed.add(key)
        if protection is Protection.NONE:
            keys.append(key)
    return keys
