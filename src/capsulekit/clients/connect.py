"""A client's connection, for one project or for the user: `connect` makes or removes it, and `doctor` checks it."""

import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from capsulekit.clients import launcher
from capsulekit.clients.catalog import CLIENTS, client_named, connected_here, lacks_newer_hooks, matcher_for, unguarded
from capsulekit.clients.client import Client, Installation, last_fired
from capsulekit.config import user_data
from capsulekit.config.essentials import last_valid
from capsulekit.config.finding import known_workspaces, named_paths
from capsulekit.config.identity import root_of, top_of
from capsulekit.config.paths import Paths
from capsulekit.errors import CapsuleError
from capsulekit.runner.doctor import Diagnosis
from capsulekit.system.capture import capture
from capsulekit.system.clock import ago
from capsulekit.system.files import replace
from capsulekit.system.worktrees import in_main_worktree
from capsulekit.workspace import Workspace

_SECONDS_TO_ANSWER = 20
_ATTEMPTS = 20
_MADE_FOR_OURS = ("capsule", "hooks", "extensions", "plugins", "agent", "opencode")  # folders, as are hidden ones


def project_files(workspace: Workspace, client: Client, project: Path) -> dict[Path, str]:
    """Only a workspace that a hook would not find from the project is named, by its full path."""
    is_found = project.resolve().is_relative_to(workspace.home)
    place = ("--scope", "project") if is_found else ("--home", str(workspace.home))
    options = [*place, *workspace.context.agent_option]
    return client.new_files(project, _installation(client, options, [guard.tool for guard in workspace.config.guard]))


def user_files(client: Client) -> dict[Path, str]:
    """The tool hooks fire for what any of the user's projects guards."""
    guarded = [tool for home in known_workspaces() for tool in last_valid(named_paths(home)).guarded_tools]
    return client.new_files(None, _installation(client, ["--scope", "user"], guarded))


def server_for_any_client(workspace: Workspace) -> dict[str, object]:
    words = [*launcher.program(), "mcp", "--home", str(workspace.paths.home), *workspace.context.agent_option]
    state = os.environ.get("XDG_STATE_HOME")  # where the approvals are; clients pass on little of the environment
    return {"command": words[0], "args": words[1:], **({"env": {"XDG_STATE_HOME": state}} if state else {})}


def write(plan: Callable[[], dict[Path, str]]) -> list[Path]:
    """Writes the files of the plan. If a running client writes to one meanwhile, the plan is made again."""
    planned = dict.fromkeys(plan())
    for _ in range(_ATTEMPTS):
        versions, texts = {path: _version(path) for path in planned}, plan()
        planned |= dict.fromkeys(texts)
        if not (left := [path for path, text in texts.items() if not _is_written(path, text, versions.get(path))]):
            return list(planned)
    raise CapsuleError(f"{left[0]} keeps changing, so it was left as it is. Close the client, and try again.")


def _is_written(path: Path, text: str, version: object) -> bool:
    """It is written only while it is still at this version."""
    if text.strip() or path.is_symlink():  # the file that a link leads to is not ours to delete
        text = text if text.strip() else "{}\n" if path.suffix == ".json" else ""
        replace(path.resolve(), text, provided=lambda: _version(path) == version)
        return path.is_file() and path.read_bytes() == text.encode()
    if _version(path) == version:
        path.unlink(missing_ok=True)
        _remove_empty_folders(path.parent)
    return not path.exists()


def _version(path: Path) -> object:
    status = path.stat() if path.exists() else None
    return status and (status.st_ino, status.st_size, status.st_mtime_ns)


def earlier_sessions(paths: Paths) -> list[Path]:
    """The transcripts that any client keeps of this project, its subfolders and its worktrees."""
    root = in_main_worktree(paths.project)

    def belongs(folder: Path) -> bool:
        if (top_of(folder) / ".git").exists() or (paths.is_personal and folder.is_dir()):
            is_same_project = root_of(folder) == root_of(root)
            return is_same_project and in_main_worktree(folder).is_relative_to(root)
        return folder.is_relative_to(root)

    found = {path: Path(folder) for name in CLIENTS for path, folder in client_named(name).transcripts() if folder}
    ours = {folder for folder in set(found.values()) if belongs(folder) and not user_data.is_excluded(folder)}
    return [transcript for transcript, folder in found.items() if folder in ours]


def _installation(client: Client, options: list[str], guarded: list[str]) -> Installation:
    return Installation(["hook", client.name, *options], ["mcp", *options], matcher_for(client, guarded))


def _remove_empty_folders(folder: Path) -> None:
    with suppress(OSError):  # it is not empty
        while folder.name[:1] == "." or folder.name in _MADE_FOR_OURS:
            folder.rmdir()
            folder = folder.parent


def diagnose_hooks(workspace: Workspace) -> Iterator[Diagnosis]:
    connected = connected_here(workspace.home)
    if not connected:
        fix = "`capsule connect CLIENT --user` connects one."
        yield Diagnosis("hooks", True, "no client is connected in this folder", fix)
        return
    for client in connected:
        yield _diagnosis(workspace, client)
        yield from _age(client)
    approve = f"Read it, then run `{workspace.command('connect')}`."
    for section in workspace.unapproved():
        state = f"the source of {section.title!r} is not approved, so hooks do not run it"
        yield Diagnosis("hooks", False, state, approve)
    for table in workspace.context.unapproved:
        yield Diagnosis("hooks", False, f"a change to [{table}] is not approved", approve)
    if waiting := workspace.paths.waiting:
        yield Diagnosis("hooks", True, f"{waiting} is not approved", approve)


def _diagnosis(workspace: Workspace, client: Client) -> Diagnosis:
    part, own = f"hooks of {client.name}", client.installed_hooks(workspace.home)
    hooks, for_user = own or client.installed_hooks(None), () if own else ("--user",)
    connect_again = f"Run `{workspace.command('connect', client.name, *for_user)}` again."
    if _has_moved(hooks[0].command, workspace.home):
        return Diagnosis(part, False, "they name a program or a workspace that has moved", connect_again)
    if missing := unguarded(client, workspace.home, [guard.tool for guard in workspace.config.guard]):
        return Diagnosis(part, False, f"the guard on {', '.join(missing)} is not registered", connect_again)
    ages = {event: ago(moment, time.time()) for event, moment in last_fired(workspace.paths, client).items()}
    fired = ", ".join(f"{hook.event} {ages.get(hook.event, 'never')}" for hook in hooks)
    if lacks_newer_hooks(client, hooks):
        return Diagnosis(part, True, f"registered, but newer ones are missing; last fired: {fired}", connect_again)
    to_approve = client.to_approve_for_user if for_user else client.to_approve
    return Diagnosis(part, True, f"registered; last fired: {fired}", "" if ages else to_approve)


def _age(client: Client) -> Iterator[Diagnosis]:
    """A client that is not on the PATH may be an app or an editor's extension, which cannot be asked."""
    part, oldest = f"release of {client.name}", client.oldest_release
    if not (oldest and (program := shutil.which(client.program or client.name))):
        return
    try:
        said = capture((program, "--version"), Path.home(), _SECONDS_TO_ANSWER)
        release = None if said.status else re.search(r"\d+\.\d+\.\d+", said.output + said.errors)
    except OSError:
        release = None
    if release is None:
        fix = f"Check that it runs, and is {oldest} or later."
        yield Diagnosis(part, False, f"`{program} --version` names none", fix)
    elif [*map(int, release[0].split("."))] < [*map(int, oldest.split("."))]:
        yield Diagnosis(part, False, f"{release[0]} is too old for our hooks", f"Update it to {oldest} or later.")


def _has_moved(command: list[str], project: Path) -> bool:
    is_launched = command[0] == launcher.IN_A_SHELL or "--scope" in command
    return (is_launched and not launcher.works()) or ("--home" in command and str(project) not in command)
