"""`capsule export` and `import`."""

import sys

import click

from capsulekit.cli.console import warn
from capsulekit.cli.progress import progress_bar
from capsulekit.cli.shared import Verb, opened, report
from capsulekit.text.lines import count


@click.command(cls=Verb, reports=False, example="capsule export > backup.jsonl")
def export() -> None:
    """Print all that is stored, for every agent, as JSON Lines."""
    sys.stdout.buffer.writelines(line.encode() for line in opened().export())
    sys.stdout.flush()


@click.command("import", cls=Verb, example="capsule import backup.jsonl")
@click.argument("file")
@click.option("--no-embed", is_flag=True, help="Leave the embedding to a later `consolidate`.")
def import_(file: str, no_embed: bool) -> None:
    """Add an export, or bare memories, to the store.

    FILE may be - for standard input. A damaged file changes nothing, and a second import adds nothing.
    """
    with progress_bar() as progress:
        imported = opened().import_(file, embed=not no_embed, progress=progress)
    for warning in imported.warnings:
        warn(warning)
    new = ", ".join(
        count(number, kind.replace("_", " "), ("memories" if kind == "memory" else ""))
        for kind, number in imported.new.items()
    )
    report(
        imported,
        f"Imported {new or 'nothing new'}."
        + (f" The store knew {count(imported.known, 'record')}." if imported.known else ""),
    )
