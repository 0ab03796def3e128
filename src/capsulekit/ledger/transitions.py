"""Every change of an action's state. Each is one transaction, and is on disk when it returns."""

from dataclasses import replace

from capsulekit.config.context import Context
from capsulekit.errors import ActionDone, ActionInDoubt, ActionRunning, BadInput, CapsuleError, StaleClaim
from capsulekit.ledger.gaps import doubted, gap_in, mark_acted_on, require_whole
from capsulekit.ledger.keys import key_named
from capsulekit.ledger.listing import ALL, Action, as_it_stands, attempt_of, describe, owner_of, settling
from capsulekit.store import actions
from capsulekit.store.actions import ActionRow, Event
from capsulekit.system.clock import Duration, seconds
from capsulekit.system.owners import Owner, Owners, new_token
from capsulekit.text.lines import clip
from capsulekit.text.markers import without_private
from capsulekit.text.redact import redact

RESULT_LENGTH = 500


def claim(context: Context, key: str, owner: Owner, lease: float, every: float | None = None) -> ActionRow:
    """The new claim, or the row that stands in its way: tell them apart by the token."""
    with context.writing():
        row, now = doubted(context, key, current(context, key)), context.db.now()
        if row is None or row.state == "released" or (every and row.state == "done" and now - row.changed_at >= every):
            require_whole(context)
            claimed = ActionRow(key, "running", context.agent, now, "", *owner, now + lease)
            return actions.change(context.db, row, claimed)
    return row


def claim_by_lease(context: Context, key: str, lease: Duration, every: Duration | None) -> Action:
    owner = Owner(new_token())
    row = claim(context, key_named(context, key), owner, seconds(lease), None if every is None else seconds(every))
    if row.token != owner.token:
        raise refusal(context, row)
    return replace(Action.of(row), token=row.token)


def refusal(context: Context, row: ActionRow) -> CapsuleError:
    errors = {"done": ActionDone, "running": ActionRunning, "in_doubt": ActionInDoubt}
    return errors[row.state](describe(context, row), row.key)


def done(context: Context, key: str, result: str, token: str | None, attempt: str | None = None) -> Action:
    """Records that it happened. The first such record stands."""
    db, result = context.db, _short(result)
    with context.writing():
        row = current(context, key)
        if row is None and token is None and attempt is None:
            if not gap_in(context):
                mark_acted_on(context)
            row = actions.change(db, None, ActionRow(key, "done", context.agent, db.now(), result, "", None, None, 0))
        if row and _is_named(row, token, attempt):
            return Action.of(row if row.state == "done" else _move(context, row, "done", result))
        if row:
            late = f"an earlier owner reported it done, too late to count: {result}"
            actions.add_event(db, key, Event(row.state, context.agent, db.now(), late))
    raise _stale(context, key)


def release(context: Context, key: str, why: str, token: str | None, attempt: str | None, *, force: bool) -> Action:
    """Records that it did not happen, which lets it run again."""
    key = key_named(context, key)
    with context.writing():
        row = current(context, key)
        if row is None:
            raise BadInput(f"the ledger has no key {key!r}. `{context.command('ledger', 'list')}` shows the keys.")
        if not _is_named(row, token, attempt):
            raise _stale(context, key)
        again = settling(context.command, "release", Action.of(row), "--force")
        if row.state == "done" and not force:
            raise ActionDone(f"{describe(context, row)}\nTo let it happen a second time, use `{again}`.", key)
        if row.state != "done":
            _refuse_while_alive(context, row)
        if row.state == "running" and row.host and not (force or token):
            raise ActionRunning(f"{describe(context, row)} If that process is gone, use `{again}`.", key)
        return Action.of(row if row.state == "released" else _move(context, row, "released", why))


def let_go(context: Context, key: str, token: str, state: str, why: str) -> None:
    """The owner's own word that the action failed or never started. It changes nothing that someone has settled."""
    with context.writing():
        row = actions.find(context.db, key)
        if row and row.token == token and row.state in ("running", "in_doubt"):
            _move(context, row, state, why)


def end_lease(context: Context, key: str, token: str, why: str) -> None:
    """Puts a running claim in doubt now, since no word of it will come."""
    with context.writing():
        row, now = actions.find(context.db, key), context.db.now()
        if row and row.token == token and row.state == "running":
            actions.change(context.db, row, row._replace(state="in_doubt", detail=why, changed_at=now, lease_until=now))


def abandoned(context: Context, key: str) -> str | None:
    """The token of the key's claim, if that is in doubt and none of its processes lives."""
    with context.writing():
        row = current(context, key)
        if row is None or row.state != "in_doubt":
            return None
        _refuse_while_alive(context, row)
        return row.token


def record_doubts(context: Context) -> None:
    """Writes down the claims that have lapsed, so that later readers need not look for their owners again."""
    owners, now = Owners(context.paths.state), context.db.now()
    lapsed = [row for row in actions.latest(context.db, "running", ALL) if as_it_stands(row, owners, now) != row]
    for row in lapsed:
        with context.writing():
            if actions.find(context.db, row.key) == row:
                current(context, row.key, owners)


def current(context: Context, key: str, owners: Owners | None = None) -> ActionRow | None:
    """The key's row, with a lapsed claim recorded as in doubt. Call it inside `writing`."""
    stored = actions.find(context.db, key)
    if stored is None:
        return None
    owners = owners or Owners(context.paths.state)
    row = as_it_stands(stored, owners, context.db.now())
    if row != stored:
        actions.change(context.db, stored, row)
        owners.bury(owner_of(row))
    return row


def _is_named(row: ActionRow, token: str | None, attempt: str | None) -> bool:
    return token in (None, row.token) and attempt in (None, attempt_of(row.token))


def _move(context: Context, row: ActionRow, state: str, detail: str) -> ActionRow:
    new = row._replace(state=state, agent=context.agent, changed_at=context.db.now(), detail=_short(detail), pid=None)
    return actions.change(context.db, row, new)


def _refuse_while_alive(context: Context, row: ActionRow) -> None:
    owners = Owners(context.paths.state)
    if owners.lives(owner_of(row)):
        which = f" (it began as process {row.pid})" if row.pid else ""
        raise ActionRunning(
            f"a process of {row.key} still lives{which}, so the action may yet happen. Wait for it or end it; "
            f"if it has happened, run `{settling(context.command, 'done', Action.of(row))}`.",
            row.key,
        )
    owners.bury(owner_of(row))


def _stale(context: Context, key: str) -> StaleClaim:
    history = context.command("ledger", "list", "--key", key)
    return StaleClaim(f"that is not the present claim on {key}, so nothing was changed. See `{history}`.", key)


def _short(text: str) -> str:
    return clip(redact(without_private(text[:100_000])).strip(), RESULT_LENGTH)
