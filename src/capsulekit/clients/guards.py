"""A guarded tool call claims its key before it runs, and its outcome settles the claim."""

import json
import os
import zlib
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, cast

from capsulekit.clients import Client, Payload, rules
from capsulekit.errors import BadInput

if TYPE_CHECKING:
    from capsulekit.config import Config
    from capsulekit.context import Context

DENIED = "capsule denied this call: "
PATIENCE_SECONDS = 3


def on_tool(client: Client, home: Path, agent: str | None, payload: Payload, *, is_before: bool) -> str | None:
    """The reason for denying the call, if there is one."""
    in_force = rules.in_force(home)
    try:
        keys = rules.keys_for(in_force, client, payload["tool_name"], payload.get("tool_input"))
    except BadInput as error:
        return f"{DENIED}{error}" if is_before else None
    if not keys:
        return None
    from capsulekit import faults
    from capsulekit.clients import claims

    try:
        context, call = _context(home, agent, in_force), claims.Call.of(client, payload, _identity(payload))
        if is_before:
            refusal = claims.claim(context, keys, call)
            return refusal and DENIED + refusal
        claims.after(context, keys, call, payload)
    except Exception as error:  # noqa: BLE001 - the one place where we fail closed
        faults.log(home, f"a guard could not use the ledger: {error}")
        if is_before:
            from capsulekit.text import one_line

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


def _context(home: Path, agent: str | None, in_force: rules.Rules) -> "Context":
    from capsulekit.context import Context
    from capsulekit.store import URL_VARIABLE, SQLite

    if in_force.has_store or os.environ.get(URL_VARIABLE):
        from capsulekit.workspace import Workspace

        return Workspace(home, agent, patience=PATIENCE_SECONDS).context
    # Of the configuration, the ledger needs only the first agent's name.
    config = cast("Config", SimpleNamespace(agent=SimpleNamespace(name=in_force.first_agent)))
    return Context(home, config, agent or in_force.first_agent, SQLite(home, PATIENCE_SECONDS))
