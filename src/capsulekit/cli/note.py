"""`capsule note`."""

import click

from capsulekit.cli.shared import Verb, completing, opened, report
from capsulekit.clients.caller import calling_session
from capsulekit.errors import BadInput
from capsulekit.memory.notes import KINDS, Note, with_reason
from capsulekit.text.lines import as_lines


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
    return f"{entry.id} {entry.kind}: {with_reason(entry)}" + (f" [shows from {entry.on[:10]}]" if entry.on else "")
