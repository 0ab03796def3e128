"""`capsule wake`, `handoff`, `check` and `note`."""

import sys

import click

from capsulekit.cli.shared import Verb, completing, opened, report, warn
from capsulekit.clients.catalog import calling_session
from capsulekit.errors import BadInput
from capsulekit.memory.notes import KINDS, Note, with_reason
from capsulekit.system.clock import day
from capsulekit.text.lines import as_lines, count

_session = click.option(
    "--session", metavar="ID", help="Use this session's handoff, if it has one, and not this branch's latest."
)


@click.command(cls=Verb, example='capsule wake\ncapsule wake --section "Unanswered tickets"')
@click.option("--no-record", is_flag=True, help="Refresh the files, but count no loop and leave the heartbeat.")
@click.option("--section", metavar="TITLE", help="Print one section with nothing cut. Changes nothing.")
@click.option("--full", is_flag=True, help="Print every section with nothing cut. Changes nothing.")
@_session
def wake(no_record: bool, section: str | None, full: bool, session: str | None) -> None:
    """Print the boot text and rebuild both generated files."""
    workspace = opened()
    session = workspace.session_named(session) if session else calling_session(workspace)
    if section or full:
        woken = workspace.look(section, session=session)
    else:
        woken = workspace.wake(record=not no_record, session=session)
    warn(*woken.warnings)
    report(woken, woken.text)


@click.command(cls=Verb, example="capsule handoff --transcript session.jsonl")
@click.option("--transcript", metavar="FILE", help="Add what this transcript says, and keep it for later wakes.")
@_session
def handoff(transcript: str | None, session: str | None) -> None:
    """Write and print the handoff."""
    workspace = opened()
    session = session and workspace.session_named(session)
    written = workspace.handoff(transcript, session=session or (None if transcript else calling_session(workspace)))
    warn(*written.warnings)
    report(written, written.text)


@click.command(cls=Verb, example="capsule check")
def check() -> None:
    """Test whether a new instance could start from wake alone.

    Exits 1 if there is a finding.
    """
    result = opened().check()
    lines = [f"- {finding.problem}\n  Fix: {finding.fix}" for finding in result.findings]
    verdict = f"{count(len(lines), 'finding')}." if lines else "No findings: a new instance can start from wake alone."
    report(result, "\n".join([*lines, verdict]))
    sys.exit(bool(result.findings))


@click.command(
    cls=Verb,
    example='capsule note decision "Refund in full" --why "Lost by the carrier"\n'
    "capsule note list next\ncapsule note close 12",
)
@click.argument("kind", shell_complete=completing((*KINDS, "list", "close")))
@click.argument("words", metavar="TEXT", nargs=-1)
@click.option("--why", metavar="REASON", help="The reason, which the next instance cannot work out.")
@click.option("--ttl", metavar="DURATION", help="Fade after this long, such as 2h.")
@click.option("--on", metavar="DAY", help="First show it on this day, such as 2026-03-03, 3 March or Friday.")
def note(kind: str, words: tuple[str, ...], why: str | None, ttl: str | None, on: str | None) -> None:
    """Write, list or close notes.

    KIND is doing, next, done, blocked, decision, priority, rule, mood or observation.
    `note list [KIND]` shows the open notes, and `note close ID...` closes some.
    """
    if kind.lower() == "list":
        notes = opened().notes(" ".join(words) or None)
        report({"notes": notes}, as_lines(map(_line, notes)) or "No open notes.")
    elif kind.lower() == "close":
        if not words or not all(word.isdecimal() and len(word) < 19 for word in words):
            raise BadInput("name the notes by number, as in `capsule note close 12`. `capsule note list` shows them.")
        notes = opened().close_notes(*map(int, words))
        report({"notes": notes}, as_lines(f"Closed {_line(each)}" for each in notes))
    else:
        workspace = opened()
        written = workspace.note(kind, " ".join(words), why=why, ttl=ttl, on=on, session=calling_session(workspace))
        report(written, f"Noted {_line(written)}")


def _line(entry: Note) -> str:
    return f"{entry.id} {entry.kind}: {with_reason(entry)}" + (f" [shows from {day(entry.on)}]" if entry.on else "")
