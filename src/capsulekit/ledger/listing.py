"""Reading the ledger. A claim whose owner is dead or late reads as in doubt, whether or not that is recorded yet."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from capsulekit.config.context import Context
from capsulekit.errors import BadInput, choose
from capsulekit.ledger.keys import key_named
from capsulekit.store import actions
from capsulekit.store.actions import ActionRow
from capsulekit.system.clock import ago, iso, stamp
from capsulekit.system.owners import Owner, Owners
from capsulekit.text.lines import as_lines, clip, flatten
from capsulekit.text.redact import redact

STATES = ("in_doubt", "running", "done", "released")
ALL = 2**31


@dataclass(frozen=True)
class Change:
    state: str
    agent: str
    time: str
    detail: str


@dataclass(frozen=True)
class Action:
    key: str
    state: str
    agent: str
    time: str
    detail: str  # the result, or why it is in doubt or released
    token: str | None = None  # only for the one who claimed it
    history: list[Change] = field(default_factory=list)
    attempt: str = ""  # give it to `done` or `release`, which then change nothing if the key was claimed again

    @classmethod
    def of(cls, row: ActionRow) -> "Action":
        return cls(row.key, row.state, row.agent, iso(row.changed_at), row.detail, attempt=attempt_of(row.token))


@dataclass(frozen=True)
class Ledger:
    actions: list[Action]
    total: int


def attempt_of(token: str) -> str:
    """A name for one claim of a key. Anyone may see it, whereas the token proves who made the claim."""
    return f"{zlib.crc32(token.encode()):08x}"


def owner_of(row: ActionRow) -> Owner:
    return Owner(row.token, row.host, row.pid)


def as_it_stands(row: ActionRow, owners: Owners, now: float) -> ActionRow:
    if row.state != "running":
        return row
    if owners.lives(owner_of(row)) is False:
        return row._replace(state="in_doubt", detail="its owner died", pid=None)
    if row.lease_until < now:
        return row._replace(state="in_doubt", detail="its lease ran out", changed_at=row.lease_until)
    return row


def by_state(
    context: Context, limit: int, prefix: str = "", states: Sequence[str] = STATES
) -> dict[str, tuple[list[ActionRow], int]]:
    """For each state, its latest actions and how many it has in all."""
    db, owners, now = context.db, Owners(context.paths.state), context.db.now()
    standing = ((row, as_it_stands(row, owners, now)) for row in actions.latest(db, "running", ALL, prefix))
    # An owner that finished while we looked is gone, but has not died.
    claimed = [row for stored, row in standing if row == stored or actions.find(db, row.key) == stored]
    found = {}
    for state in states:
        rows = [row for row in claimed if row.state == state]
        total = len(rows)
        if state != "running":
            rows += actions.latest(db, state, limit, prefix)
            total += actions.count(db, state, prefix)
        found[state] = sorted(rows, key=lambda row: -row.changed_at)[:limit], total
    return found


def listing(context: Context, state: str | None, prefix: str, limit: int | None) -> Ledger:
    if limit is not None and limit < 1:
        raise BadInput("the limit must be 1 or more.")
    states = [choose("state", state.replace("-", "_"), STATES)] if state else STATES
    found = by_state(context, min(limit or ALL, ALL), redact(prefix))
    rows = [row for each in states for row in found[each][0]][:limit]
    return Ledger([Action.of(row) for row in rows], sum(found[each][1] for each in states))


def with_history(context: Context, key: str) -> Action | None:
    stored = actions.find(context.db, key_named(context, key))
    if stored is None:
        return None
    row = as_it_stands(stored, Owners(context.paths.state), context.db.now())
    events = actions.events(context.db, row.key)
    if row != stored:
        events.append(actions.Event(row.state, row.agent, row.changed_at, row.detail))
    history = [Change(event.state, event.agent, iso(event.changed_at), event.detail) for event in events]
    return replace(Action.of(row), history=history)


def describe(context: Context, row: ActionRow) -> str:
    """Why the key cannot be claimed, and the way on."""
    row = row._replace(agent=flatten(row.agent), host=row.host and flatten(row.host))
    when = f"{stamp(row.changed_at)} ({ago(row.changed_at, context.db.now())})"
    if row.state == "done":
        result = f"Result: {flatten(row.detail)}" if row.detail else "It left no result."
        return f"{row.key} was already done by {row.agent} at {when}, so it was not run again. {result}"
    if row.state == "running":
        process = f", in process {row.pid} on {row.host}" if row.pid else ""
        return f"{row.key} is running: {row.agent} claimed it at {when}{process}. Do not repeat it; look again later."
    return (
        f"{row.key} is in doubt: {row.agent} started it, and nobody knows whether it happened "
        f"({flatten(row.detail)}; {when}). Do not repeat it. Find out, then run "
        f"`{settling(context.command, 'done', Action.of(row))}` if it happened, "
        f"or `{settling(context.command, 'release', Action.of(row))}` if not."
    )


def settling(command: Callable[..., str], step: str, action: Action, *options: str) -> str:
    claim = ("--token", action.token) if action.token else ("--attempt", action.attempt)
    key, options = action.key, (*claim, *options)
    return command("ledger", step, *((*options, "--", key) if key.startswith("-") else (key, *options)))


def ledger_text(ledger: Ledger) -> str:
    lines = [_line(action) for action in ledger.actions]
    if ledger.total > len(lines):
        lines.append(f"({ledger.total - len(lines):,} more: narrow the list, or add --limit {ledger.total})")
    return as_lines(lines) or "No actions."


def _line(action: Action) -> str:
    about = f"{action.agent}, {action.time}, attempt {action.attempt}"
    return f"{action.state:8}  {action.key}  [{about}] {clip(flatten(action.detail), 100)}".rstrip()
