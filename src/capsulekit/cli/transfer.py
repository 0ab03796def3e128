"""`capsule export`, `import`, `restore` and `redact`."""

import sys

import click

from capsulekit.cli.shared import Verb, counted, opened, progress_bar, report, warn
from capsulekit.errors import BadInput
from capsulekit.system.files import MAX_HANDWRITTEN_BYTES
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
    warn(*imported.warnings)
    known = f" The store knew {count(imported.known, 'record')}." if imported.known else ""
    report(imported, f"Imported {counted(imported.new) or 'nothing new'}.{known}")


@click.command(cls=Verb, example="capsule restore")
@click.argument("file", required=False)
@click.option("--afresh", is_flag=True, help="Do without what is missing. Its actions may then run again.")
def restore(file: str | None, afresh: bool) -> None:
    """Bring back a store that has vanished or was left behind.

    What is missing is merged into the store in use: from the copies in your state folder, or from the SQLite store
    that a server has replaced. FILE names one snapshot or store.db to merge instead.
    """
    restored = opened().restore(file, afresh=afresh)
    warn(*restored.warnings)
    added = [f"Added {counted(restored.new)}."] if restored.new else []
    report(restored, "\n".join([*restored.steps, *added]) or "Nothing is missing, so nothing was changed.")


@click.command(cls=Verb, example="capsule redact - < leaked.txt\ncapsule redact")
@click.argument("text", required=False)
def redact(text: str | None) -> None:
    """Erase a secret that is already stored.

    TEXT is masked in messages, notes, memories, the ledger, the index and the snapshots. With - it is read from
    standard input, which keeps it out of the shell's history. With no TEXT, today's rules are applied to all old data.
    """
    if text == "-":
        if len(piped := sys.stdin.buffer.read(MAX_HANDWRITTEN_BYTES + 1)) > MAX_HANDWRITTEN_BYTES:
            raise BadInput("the input is over the limit of 2 MiB, so nothing was changed. Give only the secret.")
        text = piped.decode("utf-8-sig", "replace")
    redacted = opened().redact(text)
    warn(*redacted.warnings)
    advice = "The clients' own transcripts and your exports are untouched, so change the secret too."
    report(
        redacted, f"Masked it in {counted(redacted.changed)}. {advice}" if redacted.changed else "No record holds it."
    )
