"""`capsule shadow` and `trace`."""

import sys
from typing import Any

import click

from capsulekit.cli.shared import Verb, find_or_borrow, opened, report, warn
from capsulekit.shadow.results import shadow_text, trace_text


@click.command(
    cls=Verb, example='capsule shadow\ncapsule shadow --script "python refresh.py"\ncapsule shadow --fail-at 0.5'
)
@click.argument("places", metavar="[PLACE]...", nargs=-1)
@click.option("--script", metavar="COMMAND", help="Audit your own Python encoder. This RUNS it, side effects included.")
@click.option("--transcript", metavar="FILE", help="Report what the client's summary lost at each compaction.")
@click.option("--drill", is_flag=True, help="Plant a change in a copy of each store, and see whether it arrives.")
@click.option(
    "--fail-at",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="RISK",
    help="Exit 1 if an item has this risk or more.",
)
@click.option("--all", "everything", is_flag=True, help="List every item, with its fix.")
@click.option("--accept", metavar="LOCATION", help="Record in capsule.toml that this shadow is known. Needs --why.")
@click.option("--why", default="", metavar="REASON", help="For --accept.")
def shadow(
    places: tuple[str, ...], fail_at: float | None, everything: bool, accept: str | None, why: str, **options: Any
) -> None:
    """Show where the encoders are blind.

    Surveys the workspace, or with no capsule.toml this folder, and each further PLACE: a path or a postgresql:// URL.
    """
    if accept:
        accepting = opened()
        accepting.accept_shadow(accept, why)
        if accept not in {item.location for item in accepting.shadow().items}:
            warn(f"the audit lists no {accept}. If that was a typo, correct it under [shadow.accepted].")
        report({"accepted": accept, "why": why}, f"Accepted {accept}.")
        return
    with find_or_borrow() as audited:
        found = audited.shadow(*places, **options)
    report(found, shadow_text(found, everything=everything))
    sys.exit(fail_at is not None and any(item.risk >= fail_at for item in found.items))


@click.command(cls=Verb, example='capsule trace "ticket 4471 was already answered" --fix')
@click.argument("words", metavar="FACT", nargs=-1, required=True)
@click.option("--at", metavar="TIME|LOOP", help="Judge that wake, and not the last.")
@click.option("--fix", is_flag=True, help="Add the section to capsule.toml, and save the incident for `check`.")
def trace(words: tuple[str, ...], at: str | None, fix: bool) -> None:
    """Find why a fact did not survive."""
    traced = opened().trace(" ".join(words), at=at, fix=fix)
    report(traced, trace_text(traced))
