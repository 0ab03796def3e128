"""`capsule connect`: installs the hooks and the MCP server, for one project or for the user, or removes them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from capsulekit.clients import launcher
from capsulekit.clients.catalog import CLIENTS, client_named, watched_tools
from capsulekit.clients.client import Client, Installation
from capsulekit.config import user_data
from capsulekit.config.essentials import last_valid
from capsulekit.config.finding import named_paths
from capsulekit.config.paths import Paths
from capsulekit.internal_workspace import InternalWorkspace
from capsulekit.system.files import replace
from capsulekit.system.worktrees import in_main_worktree


def project_files(workspace: InternalWorkspace, client: Client, project: Path) -> dict[Path, str]:
    """Only a workspace that a hook would not find from the project is named, by its full path."""
    is_found = project.resolve().is_relative_to(workspace.home)
    options = [*(("--scope", "project") if is_found else ("--home", str(workspace.home))), *workspace.agent_option]
    return client.new_files(project, _installation(client, options, [guard.tool for guard in workspace.config.guard]))


def user_files(client: Client) -> dict[Path, str]:
    """The tool hooks fire for what any of the user's projects guards."""
    guarded = [tool for home in user_data.known_workspaces() for tool in last_valid(named_paths(home)).guarded_tools]
    return client.new_files(None, _installation(client, ["--scope", "user"], guarded))


def server_for_any_client(workspace: InternalWorkspace) -> dict[str, object]:
    words = [*launcher.program(), "mcp", "--home", str(workspace.paths.home), *workspace.agent_option]
    state = os.environ.get("XDG_STATE_HOME")  # where the approvals are; clients pass on little of the environment
    return {"command": words[0], "args": words[1:], **({"env": {"XDG_STATE_HOME": state}} if state else {})}


def write(texts: dict[Path, str]) -> None:
    for path, text in texts.items():
        if text.strip():
            replace(path.resolve(), text)
        elif path.is_symlink():  # the file that it leads to is not ours to delete
            replace(path.resolve(), "{}\n" if path.suffix == ".json" else "")
        else:
            path.unlink()
            _remove_empty_folders(path.parent)


def earlier_sessions(paths: Paths) -> list[Path]:
    """The transcripts that any client keeps of this project, its subfolders and its worktrees."""
    root, verdicts = in_main_worktree(paths.project), {}

    def belongs(folder: Path) -> bool:
        if (user_data.top_of(folder) / ".git").exists() or (paths.is_personal and folder.is_dir()):
            return user_data.root_of(folder) == user_data.root_of(root) and in_main_worktree(folder).is_relative_to(
                root
            )
        return folder.is_relative_to(root)

    for _, folder in (found := list(_all_transcripts())):
        if folder not in verdicts:
            verdicts[folder] = bool(folder) and belongs(Path(folder)) and not user_data.is_excluded(Path(folder))
    return [transcript for transcript, folder in found if verdicts[folder]]


def _all_transcripts() -> Iterator[tuple[Path, str]]:
    for name in CLIENTS:
        yield from client_named(name).transcripts()


def _installation(client: Client, options: list[str], guarded: list[str]) -> Installation:
    return Installation(["hook", client.name, *options], ["mcp", *options], watched_tools(client, guarded))


def _remove_empty_folders(folder: Path) -> None:
    with suppress(OSError):  # it is not empty
        while folder.name[:1] == "." or folder.name in ("capsule", "extensions", "plugins", "agent", "opencode"):
            folder.rmdir()
            folder = folder.parent
