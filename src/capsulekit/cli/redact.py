"""`capsule redact`."""

import sys

import click

from capsulekit.cli.console import warn
from capsulekit.cli.shared import Verb, counted, opened, report


@click.command(cls=Verb, example="capsule redact - < leaked.txt\ncapsule redact")
@click.argument("text", required=False)
def redact(text: str | None) -> None:
    """Erase a secret that is already stored.

    TEXT is masked in messages, notes, memories, the ledger, the index and the snapshots. With - it is read from
    standard input, which keeps it out of the shell's history. With no TEXT, today's rules are applied to all old data.
    """
    redacted = opened().redact(sys.stdin.buffer.read().decode("utf-8-sig", "replace") if text == "-" else text)
    for warning in redacted.warnings:
        warn(warning)
    advice = "The clients' own transcripts and your exports are untouched, so change the secret too."
    report(
        redacted, f"Masked it in {counted(redacted.changed)}. {advice}" if redacted.changed else "No record holds it."
    )
