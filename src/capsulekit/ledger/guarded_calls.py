"""The ledger's side of a guard. Success is done, a recorded refusal releases the key, and anything else is in doubt."""

import json
from pathlib import Path
from typing import NamedTuple

from capsulekit.clients import Client, Payload
from capsulekit.ledger import transitions
from capsulekit.ledger.keys import key_named
from capsulekit.ledger.listing import describe
from capsulekit.store import actions, agents, wakes
from capsulekit.store.actions import ActionRow
from capsulekit.store.context import Context
from capsulekit.system.clock import DAY, MINUTE
from capsulekit.system.owners import Owner, new_token

LEASE_SECONDS = 15 * MINUTE
_FAILED = "the call failed"
_STATES = {"ok": "done", "refused": "released"}


class Call(NamedTuple):
    """Kept with the claim, so that any later hook can look up its outcome."""

    id: str
    client: str
    tool: str
    transcript: str
    offset: int

    @classmethod
    def of(cls, client: Client, payload: Payload, identity: str) -> "Call":
        path = Path(payload.get("transcript_path") or "")
        return cls(identity, client.name, payload["tool_name"], str(path), path.stat().st_size if path.is_file() else 0)


def call_of(row: ActionRow) -> Call | None:
    return Call(*json.loads(row.call)) if row.call else None


def claim(context: Context, keys: list[str], call: Call) -> str | None:
    """Claims all of the keys or none. Returns why not."""
    db, stored = context.db, [key_named(context, key) for key in keys]
    if len(set(stored)) < len(stored):
        return f"it would do {max(stored, key=stored.count)} twice. Do it once."
    for row in filter(None, (actions.find(db, key) for key in stored)):
        _settle_from_transcript(context, row)
    with db.writing():
        rows = {key: transitions.current(context, key) for key in stored}
        if blocking := [row for row in rows.values() if row and not _may_pass(context, row, call)]:
            return _reason(context, blocking[0])
        for key, earlier in rows.items():
            mine = (
                earlier
                if earlier and earlier.state == "running"
                else transitions.claim(context, key, Owner(new_token()), LEASE_SECONDS)
            )
            actions.attach_call(db, mine.key, json.dumps(call), db.now() + LEASE_SECONDS)
    return None


def after(context: Context, keys: list[str], call: Call, payload: Payload) -> None:
    for row in filter(None, (actions.find(context.db, key_named(context, key)) for key in keys)):
        if (claimed := call_of(row)) and claimed.id == call.id:
            if ending := _ending_in(payload, call):
                _settle(context, row, *ending)
            else:
                _settle_from_transcript(context, row)


def settle_open(context: Context, ended_transcript: str | None) -> None:
    """Looks up every recent open claim. One from a turn that has ended with no outcome on record is in doubt."""
    recent = context.db.now() - DAY
    for row in (*actions.latest(context.db, "running", 50), *actions.latest(context.db, "in_doubt", 10)):
        call = call_of(row)
        is_open = call and row.changed_at > recent and not _settle_from_transcript(context, row)
        if is_open and call and row.state == "running" and call.transcript == ended_transcript:
            _settle(context, row, "unknown", "")


def _may_pass(context: Context, row: ActionRow, call: Call) -> bool:
    if row.state != "running":
        return row.state == "released"
    if earlier := call_of(row):
        return earlier.id == call.id and not call.id.startswith("input-")  # a hook that is registered twice
    # The instance's own claim in steps. One from before its wake is an earlier instance's, which may have acted.
    woken_at = wakes.last_time(context.db, context.agent) or agents.find(context.db, context.agent).heartbeat_at or 0
    return row.host is None and row.agent == context.agent and row.changed_at >= woken_at


def _reason(context: Context, row: ActionRow) -> str:
    if row.state == "in_doubt":  # unlike on the command line, without the way to release it
        return (
            f"{row.key} was tried before, and nobody knows whether it happened ({row.detail}). Do not repeat it in "
            "any form. Check whether it happened. If so, record it as done in the ledger; if not, ask the user to "
            "release the key."
        )
    if row.state == "done":
        return f"{describe(context, row)}\nDo not repeat it in other words; go on with the next step."
    return describe(context, row)


def _ending_in(payload: Payload, call: Call) -> tuple[str, str] | None:
    """None for Codex's shell, whose event has no exit code."""
    from capsulekit.readers.content import gemini_ending, text_of

    response = payload.get("tool_response")
    facts = response if isinstance(response, dict) else {}
    if payload["hook_event_name"] == "PostToolUseFailure":
        return "error", str(payload.get("error"))
    if call.client == "gemini":
        outcome, output = gemini_ending(call.tool == "run_shell_command", "success", text_of(facts.get("llmContent")))
        return "error" if facts.get("error") or not facts else outcome, output
    if call.client == "codex" and not facts:
        return None
    has_failed = facts.get("isError") or facts.get("interrupted") or facts.get("backgroundTaskId")
    return "error" if has_failed else "ok", text_of(facts.get("stdout") or facts.get("content") or response)


def _settle_from_transcript(context: Context, row: ActionRow) -> bool:
    """Not once a failure is on record, which a transcript cannot improve on."""
    call = call_of(row)
    if not call or row.state not in ("running", "in_doubt") or row.detail.startswith(_FAILED):
        return False
    from capsulekit.clients.outcomes import recorded_ending

    if ending := recorded_ending(call.client, call.id, call.tool, Path(call.transcript), call.offset):
        _settle(context, row, *ending)
    return ending is not None


def _settle(context: Context, row: ActionRow, outcome: str, output: str) -> None:
    details = {"ok": output, "refused": "the client refused the call", "error": f"{_FAILED}: {output}"}
    transitions.let_go(
        context, row.key, row.token, _STATES.get(outcome, "in_doubt"), details.get(outcome, "the call left no result")
    )
