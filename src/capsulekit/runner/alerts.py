"""Tells each channel of `[alert]` once of a problem, and once of its end. What could not be sent waits."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from hashlib import sha256

from capsulekit.config.context import Context
from capsulekit.config.schema import Alert
from capsulekit.errors import CapsuleError
from capsulekit.runner.status import NO_STORE, Trouble
from capsulekit.sources.approvals import NOT_APPROVED, has_changed_scripts
from capsulekit.store import alerts
from capsulekit.store.alerts import AlertRow
from capsulekit.system.capture import capture
from capsulekit.system.files import replace
from capsulekit.text.lines import one_line

_SECONDS_TO_SEND = 30
_SENT_ONE_BY_ONE = 5  # more go in one message
_HELD_SECONDS = 2 * _SENT_ONE_BY_ONE * _SECONDS_TO_SEND

Send = Callable[[str], None]  # raises `CapsuleError`


def send_alerts(context: Context, settings: Alert, problems: Sequence[Trouble]) -> list[str]:
    """Returns why any could not be sent."""
    failures, outage = [], next((each for each in problems if each.code == NO_STORE), None)
    for channel, send in _channels(context, settings):
        try:
            _tell_of_outage(context, channel, send, outage)
            if outage is None:
                for _ in range(2):  # a problem may be over before it could be sent
                    _tell(context, channel, send, _taken(context, channel, problems))
        except CapsuleError as error:
            failures.append(f"an alert was not sent, and will be tried again: {one_line(str(error), 300)}")
    return failures


def _tell_of_outage(context: Context, channel: str, send: Send, outage: Trouble | None) -> None:
    """The store cannot keep this one."""
    mark = context.paths.state / f"alerted-{channel}"
    if outage and not mark.exists():
        send(_message(context, [AlertRow("", outage.text)]))
        replace(mark, outage.text)
    elif not outage and mark.exists():
        send(_message(context, [AlertRow("", mark.read_text(), is_sent=1)]))
        mark.unlink(missing_ok=True)


def _taken(context: Context, channel: str, problems: Sequence[Trouble]) -> list[AlertRow]:
    """What is to be told, held against other senders. A row that was sent is told again because it has ended."""
    db, present = context.db, {_identity(each): each.text for each in problems}

    def due() -> list[AlertRow]:
        rows = {key: AlertRow(key, text) for key, text in present.items()} | alerts.of_channel(db, channel)
        ours = (row for row in rows.values() if row.problem.partition("@")[2] in ("", os.uname().nodename))
        return [row for row in ours if not (row.is_sent and row.problem in present) and row.held_until <= now]

    now = db.now()
    if not due():
        return []
    with db.writing():
        for row in (taken := due()):
            alerts.put(db, channel, row._replace(held_until=now + _HELD_SECONDS))
    return taken


def _tell(context: Context, channel: str, send: Send, rows: list[AlertRow]) -> None:
    db, waiting = context.db, [[row] for row in rows] if len(rows) <= _SENT_ONE_BY_ONE else [rows]
    try:
        while waiting:
            send(_message(context, waiting[0]))
            with db.writing():
                for row in waiting.pop(0):
                    if row.is_sent:
                        alerts.remove(db, channel, row.problem)
                    else:
                        alerts.put(db, channel, row._replace(is_sent=1, held_until=0))
    finally:
        for row in (row for message in waiting for row in message):
            with db.writing():
                alerts.put(db, channel, row._replace(held_until=0))


def _identity(problem: Trouble) -> str:
    """Only the host that sees a problem can see its end."""
    return _digest(f"{problem.code} {problem.agent} {problem.subject}") + (f"@{problem.host}" if problem.host else "")


def _message(context: Context, rows: list[AlertRow]) -> str:
    place = one_line(context.paths.project.name, 60)
    lines = (
        f"Over in {place}, so this earlier alert no longer holds: " if row.is_sent else f"Problem in {place}: "
        for row in rows
    )
    return "".join(f"{line}{row.text}\n" for line, row in zip(lines, rows, strict=True))


def _channels(context: Context, settings: Alert) -> Iterator[tuple[str, Send]]:
    if settings.command:
        yield "command", partial(_by_command, context, settings.command)
    for number, url in enumerate(settings.urls, 1):
        yield _digest(url), partial(_by_apprise, number, os.path.expandvars(url))


def _by_command(context: Context, command: str, message: str) -> None:
    if has_changed_scripts(context, command):
        raise CapsuleError(f"the [alert] command has a script, and {NOT_APPROVED}")
    try:
        result = capture(("/bin/sh", "-c", command), context.paths.project, _SECONDS_TO_SEND, given=message)
    except OSError as error:
        raise CapsuleError(f"the [alert] command failed: {error.strerror or 'it took too long'}") from None
    if result.status:
        raise CapsuleError(f"the [alert] command failed with {result.complaint}")


def _by_apprise(number: int, url: str, message: str) -> None:
    """A URL holds a password, so messages name it by its number."""
    try:
        import apprise
    except ImportError:
        raise CapsuleError("[alert] urls need the extra. Install capsulekit[alerts].") from None
    service = apprise.Apprise()
    if not service.add(url):
        raise CapsuleError(f"Apprise does not understand URL {number} of [alert]. Correct it.")
    for target in service:
        if target.overflow_mode == apprise.OverflowMode.UPSTREAM:  # the service would refuse a long message
            target.overflow_mode = apprise.OverflowMode.SPLIT
    title = f"capsule: {message.partition(',' if message.startswith('Over') else ':')[0]}"
    if not service.notify(title=title, body=message, body_format=apprise.NotifyFormat.TEXT):
        raise CapsuleError(f"the service at URL {number} of [alert] did not take it")


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:16]
