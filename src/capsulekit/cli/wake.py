"""`capsule wake`, `handoff` and `check`."""

import sys

import click

from capsulekit.cli.console import warn
from capsulekit.cli.shared import Verb, opened, report
from capsulekit.clients.caller import calling_session
from capsulekit.text.lines import count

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
    woken = (
        workspace.look(section, session=session)
        if section or full
        else workspace.wake(record=not no_record, session=session)
    )
    for warning in woken.warnings:
        warn(warning)
    report(woken, woken.text)


@click.command(cls=Verb, example="capsule handoff --transcript session.jsonl")
@click.option("--transcript", metavar="FILE", help="Add what this transcript says, and keep it for later wakes.")
@_session
def handoff(transcript: str | None, session: str | None) -> None:
    """Write and print the handoff."""
    workspace = opened()
    session = session and workspace.session_named(session)
    written = workspace.handoff(transcript, session=session or (None if transcript else calling_session(workspace)))
    for warning in written.warnings:
        warn(warning)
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
