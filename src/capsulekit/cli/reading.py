"""Commands that store transcripts and open them."""

import sys
from pathlib import Path

import click

from capsulekit.archive.show import Line
from capsulekit.cli.progress import progress_bar
from capsulekit.cli.remembering import model_use
from capsulekit.cli.shared import Verb, opened, report, warn
from capsulekit.text import count, flatten

_NEIGHBOUR_LENGTH, _CITED_LENGTH = 500, 6000


@click.command(cls=Verb, example="capsule ingest ~/.claude/projects chatgpt-export.zip")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False, path_type=Path))
@click.option("--day-first/--month-first", default=None, help="How to read a date such as 01/02/2026.")
@click.option("--no-embed", is_flag=True, help="Leave the slow part to `consolidate`; words find the text meanwhile.")
def ingest(paths: tuple[Path, ...], day_first: bool | None, no_embed: bool) -> None:
    """Store, distil and index transcripts, from files and folders.

    Exits 1 if a file was refused or the chat model left work queued, and 2 if nothing could be read.
    """
    with progress_bar() as progress:
        added = opened().ingest(*paths, day_first=day_first, embed=not no_embed, progress=progress)
    for problem in (*added.problems, *added.warnings):
        warn(str(problem))
    news = f"New: {count(added.transcripts, 'transcript')}, {count(added.messages, 'message')}, "
    news += f"{count(added.memories, 'memory', 'memories')}.{model_use(added.tokens, added.dropped)}"
    report(added, news + f" Skipped: {count(added.skipped_lines, 'broken line')}." * bool(added.skipped_lines))
    sys.exit(bool(added.queued) or any(problem.refused for problem in added.problems))


@click.command(cls=Verb, example="capsule show sea_trial#line_41\ncapsule show sea_trial@2026-03-02T14:05")
@click.argument("ref")
@click.option("--around", default=3, show_default=True, metavar="N", help="Messages before and after it.")
@click.option("--full", is_flag=True, help="Shorten no message.")
def show(ref: str, around: int, full: bool) -> None:
    """Print the transcript around a pointer.

    REF is a memory's id, NAME#line_N, NAME@TIME, or the start of the SHA-256 of a message's text.
    """
    passage = opened().show(ref, around=around)
    report(
        passage, "\n".join(_shown(line, line.transcript_ref == passage.transcript_ref, full) for line in passage.lines)
    )


def _shown(line: Line, is_cited: bool, full: bool) -> str:
    length = len(line.text) if full else _CITED_LENGTH if is_cited else _NEIGHBOUR_LENGTH
    body = [flatten(part) for part in line.text[:length].splitlines() if part.strip()]
    if len(line.text) > length:
        body.append(f"({len(line.text) - length:,} more characters: add --full)")
    facts = (line.transcript_ref, line.speaker, line.time, "taken back by a rewind" if line.rewound else None)
    return "\n    ".join([f"{'>' if is_cited else ' '} {' | '.join(filter(None, facts))}", *body])
