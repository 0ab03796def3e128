"""The ledger keys that the guards give a tool call."""

import json
import re
from typing import Any

from capsulekit.clients.catalog import spelled
from capsulekit.clients.client import Client
from capsulekit.clients.events import ToolCall
from capsulekit.config.essentials import Essentials
from capsulekit.errors import BadInput


def keys_for(essentials: Essentials, client: Client, call: ToolCall) -> list[str]:
    """Raises `BadInput` if a guard applies and the call lacks a field of its key."""
    fields, keys = call.arguments if isinstance(call.arguments, dict) else {}, []
    for tool, template, pattern in essentials.guards:
        if not _is_same_tool(spelled(client, tool), call.tool):
            continue
        text = json.dumps(call.arguments, ensure_ascii=False) if call.command is None else call.command
        for found in re.finditer(pattern or "^", text):
            key = _filled(template, fields | found.groupdict())
            if call.command is None or not _claims_it_itself(text, key, found.start()):
                keys.append(key)
    return keys


def _is_same_tool(one: str, other: str) -> bool:
    """Clients replace the characters in a name that their model's API refuses."""
    return re.sub(r"\W", "_", one).lower() == re.sub(r"\W", "_", other).lower()


def _claims_it_itself(command: str, key: str, place: int) -> bool:
    """Whether that place in the command runs only under its own claim of the key, which would find ours in its way."""
    program, named = r"capsule(?:kit)?\b[^;&|\n]*", rf"(?:[^;&|\n]* )?['\"]?{re.escape(key)}['\"]? "
    once, in_steps = rf"{program} once {named}[^;&|\n]*", rf"{program} ledger claim {named}[^;&|\n]*&&[^;&|\n]*"
    return any(each.start() <= place < each.end() for each in re.finditer(f"{once}|{in_steps}", command))


def _filled(template: str, fields: dict[str, Any]) -> str:
    def value_of(field: re.Match[str]) -> str:
        value: Any = fields
        for name in field[1].split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if value is None or value == [] or not str(value).strip():
            raise BadInput(
                f"it is guarded by the key {template}, and the call gives no {field[1]!r}. Call it again with that."
            )
        if isinstance(value, list):
            return ",".join(sorted(map(str, value)))
        return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()

    return re.sub(r"\{([\w.-]+)\}", value_of, template)
