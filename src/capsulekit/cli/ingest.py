"""`capsule ingest`, `show` and `sessions`."""

import sys
from pathlib import Path

import click

from capsulekit.cli.memory import model_use
from capsulekit.cli.shared import Verb, opened, progress_bar, report, warn
from capsulekit.errors import BadInput
from capsulekit.sessions.session_list import given_text, sessions_text
from capsulekit.sessions.show import passage_text
from capsulekit.text.lines import count


@click.command(cls=Verb, example="capsule ingest ~/.claude/projects chatgpt-export.zip")
@click.argument("paths", metavar="PATH...", nargs=-1, type=click.Path(readable=False, path_type=Path))
@click.option("--day-first/--month-first", default=None, help="How to read a date such as 01/02/2026.")
@click.option("--no-embed", is_flag=True, help="Leave the slow part to `consolidate`; words find the text meanwhile.")
@click.option("--earlier", is_flag=True, help="Take in the sessions of this project that your clients have kept.")
def ingest(paths: tuple[Path, ...], earlier: bool, day_first: bool | None, no_embed: bool) -> None:
    """Store, distil and index transcripts, from files and folders.

    Exits 1 if a file was refused or the chat model left work queued, and 2 if nothing could be read.
    """
    from capsulekit.clients.connect import earlier_sessions

    if not (paths or earlier):
        raise BadInput("name the files or folders to read, or give --earlier for this project's past sessions.")
    workspace = opened()
    found = earlier_sessions(workspace.paths) if earlier else []
    with progress_bar() as progress:
        added = workspace.ingest(*paths, *found, day_first=day_first, embed=not no_embed, progress=progress)
    warn(*map(str, added.problems), *added.warnings)
    news = f"New: {count(added.transcripts, 'transcript')}, {count(added.messages, 'message')}, "
    news += f"{count(added.memories, 'memory', 'memories')}.{model_use(added.tokens, added.dropped)}"
    report(added, news + (f" Skipped: {count(added.skipped_lines, 'broken line')}." if added.skipped_lines else ""))
    sys.exit(bool(added.queued) or any(problem.refused for problem in added.problems))


@click.command(cls=Verb, example="capsule show sea_trial#line_41\ncapsule show sea_trial@2026-03-02T14:05")
@click.argument("ref")
@click.option("--around", default=3, show_default=True, metavar="N", help="Messages before and after it.")
@click.option("--full", is_flag=True, help="Shorten no message.")
@click.option("--given", is_flag=True, help="For a session: each start, hint, cue and held call that it got.")
def show(ref: str, around: int, full: bool, given: bool) -> None:
    """Print the transcript around a pointer, or the outline of a session.

    REF is a session's or a memory's id, NAME#line_N, NAME@TIME, or the start of the SHA-256 of a message's text.
    """
    if given:
        report({"given": (found := opened().given(ref))}, given_text(found))
    else:
        report(passage := opened().show(ref, around=around), passage_text(passage, full=full))


@click.command(cls=Verb, example="capsule sessions --since yesterday\ncapsule sessions --file src/cart.py")
@click.option("--branch", metavar="NAME", help="Only those that worked on this branch; a part of its name will do.")
@click.option("--file", metavar="PATH", help="Only those that changed this file, or one in this folder.")
@click.option("--since", metavar="TIME", help="Only those that were at work from this time on.")
@click.option("--until", metavar="TIME", help="Only those that were at work up to this time.")
@click.option("--limit", default=30, show_default=True, metavar="N", help="The most to list.")
def sessions(branch: str | None, file: str | None, since: str | None, until: str | None, limit: int) -> None:
    """List what was worked on, the latest first."""
    found = opened().sessions(branch=branch, file=file, since=since, until=until, limit=limit)
    report(found, sessions_text(found))
