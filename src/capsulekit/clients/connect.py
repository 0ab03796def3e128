"""`capsule connect`: installs the hooks and the MCP server in a project, or removes them."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from capsulekit.clients.catalog import watched_tools
from capsulekit.clients.client import Client, Installation
from capsulekit.sources import approvals
from capsulekit.system.files import replace
from capsulekit.text.lines import one_line
from capsulekit.workspace import InternalWorkspace


@dataclass(frozen=True)
class Connected:
    changed: list[str]  # files; in a dry run, those that would be
    sources: list[str]  # that need approval, and now have it
    server: dict[str, object]
    to_approve: str


def connect(
    workspace: InternalWorkspace, client: Client | None, project: Path, *, remove: bool, dry_run: bool
) -> Connected:
    """With no client, it only approves the sources and describes the server."""
    program, options = _program(), ["--home", str(workspace.home), *workspace.agent_option]
    server: dict[str, object] = {"command": program[0], "args": [*program[1:], "mcp", *options]}
    if state := os.environ.get("XDG_STATE_HOME"):  # where the approvals are; clients pass on little of the environment
        server["env"] = {"XDG_STATE_HOME": state}
    texts = {}
    if client:
        tools = watched_tools(client, [guard.tool for guard in workspace.config.guard])
        installation = Installation([*program, "hook", client.name, *options], server, tools)
        texts = client.new_files(project, None if remove else installation)
    sections = [] if remove else approvals.needing_approval(workspace.config)
    if not dry_run:
        for path, text in texts.items():
            _write(path, text)
        if not remove:
            workspace.approve(sections)
    sources = [one_line(f"{section.title}: {approvals.code_of(section)}", 2000) for section in sections]
    return Connected(list(map(str, texts)), sources, server, client.to_approve if client and not remove else "")


def _program() -> list[str]:
    script = Path(sys.executable).with_name("capsule")
    return [str(script)] if script.is_file() else [sys.executable, "-P", "-m", "capsulekit"]


def _write(path: Path, text: str) -> None:
    if text.strip():
        replace(path.resolve(), text)
    elif path.is_symlink():  # the file that it leads to is not ours to delete
        replace(path.resolve(), "{}\n" if path.suffix == ".json" else "")
    else:
        path.unlink()
