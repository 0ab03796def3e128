"""`capsule init` and `projects`: the workspaces that this user has, and which folders get none."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click

import capsulekit
from capsulekit.cli.shared import Verb, counted, given, opened, report
from capsulekit.config import user_data
from capsulekit.config.defaults import personal_config
from capsulekit.config.finding import known_workspaces, named_paths
from capsulekit.config.identity import identify, known_at
from capsulekit.config.paths import Paths
from capsulekit.errors import BadInput, CapsuleError
from capsulekit.runner.heartbeat import set_loop_count
from capsulekit.sources.approvals import approve_config
from capsulekit.system.files import read_handwritten, user_path
from capsulekit.text.lines import as_lines
from capsulekit.workspace import Workspace, start


@click.command(cls=Verb, example="capsule projects\ncapsule projects --join ~/old/place\ncapsule projects --exclude .")
@click.option("--join", metavar="FOLDER", help="Give this project the memory that it had when it was in FOLDER.")
@click.option("--exclude", metavar="FOLDER", help="Have the user-wide hooks do nothing in FOLDER and below it.")
@click.option("--include", metavar="FOLDER", help="Undo --exclude.")
def projects(join: str | None, exclude: str | None, include: str | None) -> None:
    """List your projects, each with its workspace."""
    lines = _join_any(opened(), user_path(join).resolve()) if join else []
    if exclude:
        user_data.set_excluded([*user_data.excluded(), user_path(exclude).resolve()])
        identify(user_path(exclude).resolve())  # so that it is known again after a move
    if include:
        if (folder := user_path(include).resolve()) not in user_data.excluded():
            raise BadInput(f"{folder} is not in the list of excluded folders. `capsule projects` shows it.")
        user_data.set_excluded([each for each in user_data.excluded() if each != folder])
    known = [named_paths(home) for home in known_workspaces()]
    for paths in known:
        gone = "" if paths.project.exists() else " (gone, or moved and not used since)"
        lines.append(f"{paths.project}{gone}: {paths.config}")
    lines += [f"Excluded: {folder}" for folder in user_data.excluded()]
    listed = [{"project": str(paths.project), "home": str(paths.home)} for paths in known]
    result = {"projects": listed, "excluded": list(map(str, user_data.excluded()))}
    report(result, as_lines(lines) or "No projects yet. `capsule connect CLIENT --user` gives each one a memory.")


def take_in_personal_memory(workspace: Workspace) -> list[str]:
    """For a project that now has a workspace of its own. Nothing goes to a shared store or another agent unasked."""
    paths = workspace.paths
    if paths.is_personal or not (old := user_data.personal_workspace(paths.known_as)):
        return []
    with Workspace(named_paths(old)) as personal:
        if workspace.config.store.workspace or personal.config.agent.name not in workspace.config.agent.names:
            return [f"Your earlier memory of this project stays in {old}. `capsule projects --join .` merges it in."]
    return _join(workspace, paths.known_as, old)


def _join_any(workspace: Workspace, folder: Path) -> list[str]:
    for known_as in known_at(folder):
        if (old := user_data.personal_workspace(known_as)) and old != workspace.paths.main:
            return _join(workspace, known_as, old)
    raise BadInput(f"no other memory is kept for {folder}. `capsule projects` lists the folders that have one.")


def _join(workspace: Workspace, known_as: Path, old: Path) -> list[str]:
    """A personal workspace moves, with its settings, and takes in what the new place has gathered."""
    paths, was_of = workspace.paths, user_data.project_of(old)
    if not paths.is_personal:
        return _merge(named_paths(old), workspace, lambda: user_data.forget_place(known_as))
    with Workspace(named_paths(old)) as moved:
        lines = _merge(paths, moved, lambda: user_data.move_place(known_as, identify(paths.project).known_as))
    return [f"This project now has the memory of {was_of}.", *lines[1:]]


def _merge(old: Paths, into: Workspace, switch: Callable[[], None]) -> list[str]:
    """Deletes the old one once all of it is in the other. Nobody can write to it in between."""
    with Workspace(old) as personal:
        personal.restore()
        with personal.context.db.writing():
            merged = into.restore(old.store)
            switch()
            lines = [f"Took in the memory that was kept for {old.project}: {counted(merged.new) or 'nothing new'}."]
            if merged.warnings:
                return [*lines, *merged.warnings, f"{old.main} is kept for that reason."]
            if read_handwritten(old.config) not in (personal_config(in_git=True), personal_config(in_git=False)):
                kept = old.config.rename(old.main.with_name(f"{old.main.name}.toml"))
                lines.append(f"The settings that you gave it no longer apply. They are kept in {kept}.")
            for folder in filter(Path.exists, filter(None, (old.main, old.safe))):
                shutil.rmtree(folder)
    return lines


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
        with capsulekit.open(Path(started.config).parent) as workspace:
            with suppress(CapsuleError, OSError):  # the user has no data folder
                approve_config(workspace.paths)
            lines += take_in_personal_memory(workspace)
    if loop is not None:
        with capsulekit.open(Path(started.config).parent, agent=given("agent")) as workspace:
            set_loop_count(workspace.context, loop)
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
