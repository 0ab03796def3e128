"""`capsule init` and `projects`: the workspaces that this user has, and which folders get none."""

from contextlib import suppress
from pathlib import Path

import click

import capsulekit
from capsulekit.cli.shared import Verb, counted, given, opened, report
from capsulekit.config import user_data
from capsulekit.config.finding import named_paths
from capsulekit.config.paths import STATE_FOLDER, STORE_FILE
from capsulekit.config.user_data import approve_config
from capsulekit.errors import BadInput
from capsulekit.system.files import user_path
from capsulekit.text.lines import as_lines
from capsulekit.workspace import Workspace, start


@click.command(cls=Verb, example="capsule projects\ncapsule projects --join ~/old/place\ncapsule projects --exclude .")
@click.option("--join", metavar="FOLDER", help="Give this project the memory that it had when it was in FOLDER.")
@click.option("--exclude", metavar="FOLDER", help="Have the user-wide hooks do nothing in FOLDER and below it.")
@click.option("--include", metavar="FOLDER", help="Undo --exclude.")
def projects(join: str | None, exclude: str | None, include: str | None) -> None:
    """List your projects, each with its workspace."""
    lines = _join(opened(), user_path(join).resolve()) if join else []
    if exclude:
        user_data.set_excluded([*user_data.excluded(), user_path(exclude).resolve()])
    if include:
        if (folder := user_path(include).resolve()) not in user_data.excluded():
            raise BadInput(f"{folder} is not in the list of excluded folders. `capsule projects` shows it.")
        user_data.set_excluded([each for each in user_data.excluded() if each != folder])
    known = [named_paths(home) for home in user_data.known_workspaces()]
    for paths in known:
        gone = "" if paths.project.exists() else " (gone; if it has moved, --join it from its new place)"
        lines.append(f"{paths.project}{gone}: {paths.config}")
    lines += [f"Excluded: {folder}" for folder in user_data.excluded()]
    listed = [{"project": str(paths.project), "home": str(paths.home)} for paths in known]
    result = {"projects": listed, "excluded": list(map(str, user_data.excluded()))}
    report(result, as_lines(lines) or "No projects yet. `capsule connect CLIENT --user` gives each one a memory.")


def take_in_personal_memory(workspace: Workspace) -> list[str]:
    """For a project that now has a workspace of its own. Nothing goes to a shared store or another agent unasked."""
    root = user_data.root_of(workspace.home)
    if workspace.paths.is_personal or workspace.paths.main != root or not (old := user_data.personal_workspace(root)):
        return []
    with Workspace(named_paths(old)) as personal:
        if workspace.config.store.workspace or personal.config.agent.name not in workspace.config.agent.names:
            return [f"Your earlier memory of this project stays in {old}. `capsule projects --join .` merges it in."]
    return _join(workspace, root)


def _join(workspace: Workspace, old_root: Path) -> list[str]:
    """A personal workspace moves, with its settings, and takes in what the new place has gathered."""
    old, paths = user_data.personal_workspace(old_root), workspace.paths
    if old is None or old == paths.main:
        raise BadInput(f"no other memory is kept for {old_root}. `capsule projects` lists the folders that have one.")
    if paths.is_personal:
        with Workspace(named_paths(old)) as moved:
            _merge(paths.main, moved)
        user_data.move_place(old_root, user_data.root_of(paths.project))
        return [f"This project now has the memory of {old_root}."]
    new = _merge(old, workspace)
    user_data.forget_place(old_root)
    return [f"Took in the memory that was kept for {old_root}: {new or 'nothing new'}. {old} can be deleted."]


def _merge(home: Path, into: Workspace) -> str:
    store = home / STATE_FOLDER / STORE_FILE
    return counted(into.restore(store).new) if store.exists() else ""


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
        with capsulekit.open(Path(started.config).parent) as workspace, suppress(OSError):
            approve_config(workspace.paths.main)
            lines += take_in_personal_memory(workspace)
    if loop is not None:
        with capsulekit.open(Path(started.config).parent, agent=given("agent")) as workspace:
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
