"""A guarded tool call claims its key before it runs, and its outcome settles the claim."""

import json
import os
import zlib
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, cast

from capsulekit.clients import Client, Payload
from capsulekit.errors import BadInput
from capsulekit.hooks import guard_keys

if TYPE_CHECKING:
    from capsulekit.config.schema import Config
    from capsulekit.store.context import Context

DENIED = "capsule denied this call: "
PATIENCE_SECONDS = 3


def on_tool(client: Client, home: Path, agent: str | None, payload: Payload, *, is_before: bool) -> str | None:
    """The reason for denying the call, if there is one."""
    in_force = guard_keys.in_force(home)
    try:
        keys = guard_keys.keys_for(in_force, client, payload["tool_name"], payload.get("tool_input"))
    except BadInput as error:
        return f"{DENIED}{error}" if is_before else None
    if not keys:
        return None
    from capsulekit.ledger import guarded_calls
    from capsulekit.system import faults

    try:
        context, call = _context(home, agent, in_force), guarded_calls.Call.of(client, payload, _identity(payload))
        if is_before:
            refusal = guarded_calls.claim(context, keys, call)
            return refusal and DENIED + refusal
        guarded_calls.after(context, keys, call, payload)
    except Exception as error:  # noqa: BLE001 - the one place where we fail closed
        faults.log(home, f"a guard could not use the ledger: {error}")
        if is_before:
            from capsulekit.text.lines import one_line

            cause = one_line(str(error), 300)
            return (
                f"{DENIED}the ledger cannot say whether it has happened ({cause}). Try again later, or tell the user."
            )
    return None


def fingerprint(tool: str, given: object) -> str:
    """Stands in for the call id that Gemini does not give."""
    return f"input-{zlib.crc32(json.dumps([tool, given], sort_keys=True).encode()):08x}"


def _identity(payload: Payload) -> str:
    return str(payload.get("tool_use_id") or fingerprint(payload["tool_name"], payload.get("tool_input")))


def _context(home: Path, agent: str | None, in_force: guard_keys.Rules) -> "Context":
    from capsulekit.store.context import Context
    from capsulekit.store.opening import URL_VARIABLE
    from capsulekit.store.sqlite import SQLite

    if in_force.has_store or os.environ.get(URL_VARIABLE):
        from capsulekit.workspace import Workspace

        return Workspace(home, agent, patience=PATIENCE_SECONDS).context
    # Of the configuration, the ledger needs only the first agent's name.
    config = cast("Config", SimpleNamespace(agent=SimpleNamespace(name=in_force.first_agent)))
    return Context(home, config, agent or in_force.first_agent, SQLite(home, PATIENCE_SECONDS))
