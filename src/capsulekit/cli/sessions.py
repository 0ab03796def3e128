"""`capsule sessions`."""

import click

from capsulekit.cli.shared import Verb, opened, report
from capsulekit.sessions.session_list import sessions_text


@click.command(cls=Verb, example="capsule sessions --since yesterday\ncapsule sessions --file src/cart.py")
@click.option("--branch", metavar="NAME", help="Only those that last worked on this branch.")
@click.option("--file", metavar="PATH", help="Only those that changed this file, or one in this folder.")
@click.option("--since", metavar="TIME", help="Only those that were at work from this time on.")
@click.option("--until", metavar="TIME", help="Only those that were at work up to this time.")
@click.option("--limit", default=30, show_default=True, metavar="N", help="The most to list.")
def sessions(branch: str | None, file: str | None, since: str | None, until: str | None, limit: int) -> None:
    """List what was worked on, the latest first."""
    found = opened().sessions(branch=branch, file=file, since=since, until=until, limit=limit)
    report(found, sessions_text(found))
