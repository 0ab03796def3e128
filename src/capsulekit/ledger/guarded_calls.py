"""The ledger's side of a guard. Success is done, a recorded refusal releases the key, and anything else is in doubt.

A call that goes on in the background keeps its claim until word comes, or its lease or its session ends.
"""

import json

from capsulekit.config.context import Context
from capsulekit.ledger import transitions
from capsulekit.ledger.calls import Call, Ending, Holds, LookUp
from capsulekit.ledger.keys import key_named
from capsulekit.ledger.listing import describe
from capsulekit.store import actions, agents, wakes
from capsulekit.store.actions import ActionRow
from capsulekit.system.clock import DAY, MINUTE
from capsulekit.system.owners import Owner, new_token

LEASE_SECONDS = 15 * MINUTE
_STARTED = "it went on in the background"


def call_of(row: ActionRow) -> Call | None:
    return Call(*json.loads(row.call)) if row.call else None


def claim(context: Context, keys: list[str], call: Call, look_up: LookUp, holds: Holds) -> str | None:
    """Claims all of the keys or none. Returns why not."""
    db, stored = context.db, [key_named(context, key) for key in keys]
    if len(set(stored)) < len(stored):
        return f"it would do {max(stored, key=stored.count)} twice. Do it once."
    for key in stored:
        if row := actions.find(db, key):
            _settle_from_transcript(context, row, look_up)
    with context.writing():
        rows = {key: transitions.current(context, key) for key in stored}
        for row in rows.values():
            if row and not _may_pass(context, row, call, holds):
                return _reason(context, row)
        for key, row in rows.items():
            if row is None or row.state != "running":
                transitions.claim(context, key, Owner(new_token()), LEASE_SECONDS)
            actions.attach_call(db, key, json.dumps(call), db.now() + LEASE_SECONDS)
    return None


def finish(context: Context, keys: list[str], call: Call, ending: Ending | None, look_up: LookUp) -> None:
    """Settles the keys that this call claimed. Where the client tells no `ending`, its transcript may."""
    for key in keys:
        row = actions.find(context.db, key_named(context, key))
        if row and (claimed := call_of(row)) and claimed.id == call.id:
            if ending:
                _settle(context, row, ending)
            else:
                _settle_from_transcript(context, row, look_up)


def token_of_claim_in_steps(context: Context, key: str) -> str | None:
    row = actions.find(context.db, key_named(context, key))
    return row.token if row and row.state == "running" and row.host is None and row.call is None else None


def settle_open(context: Context, ended_transcript: str | None, look_up: LookUp, *, is_last_turn: bool) -> None:
    """Looks up every recent open claim. One from a turn that has ended with no outcome on record is in doubt."""
    recent = context.db.now() - DAY
    for row in (*actions.latest(context.db, "running", 50), *actions.latest(context.db, "in_doubt", 10)):
        call = call_of(row)
        if call is None or row.changed_at <= recent or _settle_from_transcript(context, row, look_up):
            continue
        is_awaited = (actions.find(context.db, row.key) or row).detail == _STARTED and not is_last_turn
        if call.transcript == ended_transcript and not is_awaited:
            transitions.end_lease(context, row.key, row.token, "the call left no result")


def _may_pass(context: Context, row: ActionRow, call: Call, holds: Holds) -> bool:
    if row.state != "running":
        return row.state == "released"
    if earlier := call_of(row):
        return earlier.id == call.id and call.is_unique  # a hook that is registered twice
    if row.host is not None or row.agent != context.agent or row.changed_at > context.db.now():
        return False
    woken_at = wakes.last_time(context.db, context.agent) or agents.find(context.db, context.agent).heartbeat_at or 0
    return holds(row.token, row.changed_at >= woken_at)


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


def _settle_from_transcript(context: Context, row: ActionRow, look_up: LookUp) -> bool:
    """Only while nothing is known. A call that has failed may have acted, whatever the transcript calls it later."""
    call = call_of(row)
    if call is None or not (row.state == "running" or row.has_lapsed):
        return False
    if ending := look_up(call):
        _settle(context, row, ending)
    return ending is not None and ending.outcome != "started"


def _settle(context: Context, row: ActionRow, ending: Ending) -> None:
    if ending.outcome == "started":
        with context.writing():
            if row.state == "running" and row.detail != _STARTED and actions.find(context.db, row.key) == row:
                actions.change(context.db, row, row._replace(detail=_STARTED))
        return
    if ending.outcome == "ok" and (call := call_of(row)) and call.hides_status:
        state, detail = "in_doubt", f"a pipe, `;` or `&` hid its exit status. The output: {ending.output}"
    elif ending.outcome == "ok":
        state, detail = "done", ending.output
    elif ending.outcome == "refused":
        state, detail = "released", "the client refused the call"
    else:
        state, detail = "in_doubt", f"the call failed: {ending.output}"
    transitions.let_go(context, row.key, row.token, state, detail)
