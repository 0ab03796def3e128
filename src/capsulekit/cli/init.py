"""`capsule init`."""

from contextlib import suppress
from pathlib import Path

import click

from capsulekit.cli.projects import take_in_personal_memory
from capsulekit.cli.shared import Verb, given, report
from capsulekit.config.user_data import approve_config
from capsulekit.internal_workspace import InternalWorkspace
from capsulekit.workspace import start


@click.command(cls=Verb, example="capsule init --from HANDOFF.md")
@click.option(
    "--from", "state_file", type=Path, metavar="FILE", help="Start from a hand-kept state file, which is left alone."
)
@click.option("--loop", type=click.IntRange(0, 2**40), metavar="N", help="The loops that the agent has behind it.")
def init(state_file: Path | None, loop: int | None) -> None:
    """Start a workspace in this folder."""
    started = start(given("home"), given("agent"), state_file)
    verb = "Wrote" if started.created else "Added to" if state_file else "Kept the existing"
    lines = [f"{verb} {started.config}."]
    if started.created:  # so it is the user's own
        with InternalWorkspace.open(Path(started.config).parent, None) as workspace, suppress(OSError):
            approve_config(workspace.paths.main)
            lines += take_in_personal_memory(workspace)
    if loop is not None:
        with InternalWorkspace.open(Path(started.config).parent, given("agent")) as workspace:
            workspace.set_loop_count(loop)
        lines.append(f"The next loop is number {loop + 1}.")
    if state_file:
        lines.append(f"Taken from {state_file}, which is unchanged:")
        lines += [f"  {title}" for title in started.taken]
        lines.append("Left out (the capsule points to the file):" if started.left_out else "Nothing was left out.")
        lines += [
            f"  lines {each.first_line}-{each.last_line}, {each.title}: {each.reason}" for each in started.left_out
        ]
    lines.append('Next: `capsule note priority "WHAT" --why "REASON"`, then `capsule wake` and `capsule check`.')
    report(started, "\n".join(lines))
