"""`capsule connect`: registers the hooks and the MCP server in a project's settings, or removes them."""

import json
import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from capsulekit.clients import CLIENTS, Client, settings_files
from capsulekit.hooks import guard_keys
from capsulekit.sources import approvals
from capsulekit.store.context import Context
from capsulekit.system.files import replace
from capsulekit.text.lines import one_line

ANY_MCP_CLIENT = "mcp"


@dataclass(frozen=True)
class Connected:
    changed: list[str]  # files; in a dry run, those that would be
    sources: list[str]  # that run code, and are now approved
    server: dict[str, object]
    to_approve: str


def check_settings(name: str, project: Path) -> None:
    for file in (CLIENTS[name].hooks_file, CLIENTS[name].mcp_file) if name in CLIENTS else ():
        settings_files.read_settings(project / file)


def connect(context: Context, name: str, project: Path, *, remove: bool, dry_run: bool) -> Connected:
    program = _program()
    tied = ["--home", str(context.home), *(() if context.is_first_agent else ("--agent", context.agent))]
    server: dict[str, object] = {"command": program[0], "args": [*program[1:], "mcp", *tied]}
    if state := os.environ.get("XDG_STATE_HOME"):  # where the approvals are; clients pass on little of the environment
        server["env"] = {"XDG_STATE_HOME": state}
    # If the program is gone, the shell's complaint and status would block some clients.
    command = f"{shlex.join([*program, 'hook', name, *tied])} 2>/dev/null || echo '{{}}'"
    client = CLIENTS.get(name)
    texts = _new_texts(context, client, project, None if remove else (command, server)) if client else {}
    sections = [] if remove else approvals.running_code(context.config)
    if not dry_run:
        for path, text in texts.items():
            _write(path, text)
        if not remove:
            approvals.approve(context.home, sections)
            guard_keys.in_force(context.home)
    sources = [one_line(f"{section.title}: {approvals.code_of(section)}", 2000) for section in sections]
    return Connected(list(map(str, texts)), sources, server, client.to_approve if client and not remove else "")


def _program() -> list[str]:
    script = Path(sys.executable).with_name("capsule")
    return [str(script)] if script.is_file() else [sys.executable, "-P", "-m", "capsulekit"]


def _new_texts(
    context: Context, client: Client, project: Path, entries: tuple[str, dict[str, object]] | None
) -> dict[Path, str]:
    """For each file that changes."""
    hooks_path, mcp_path = project / client.hooks_file, project / client.mcp_file
    settings = {path: settings_files.read_settings(path) for path in (hooks_path, mcp_path)}
    command, server = entries or (None, None)
    settings_files.set_hooks(settings[hooks_path], client, command, [guard.tool for guard in context.config.guard])
    settings_files.set_server(settings[mcp_path], mcp_path, server)
    return {
        path: tomlkit.dumps(new) if path.suffix == ".toml" else json.dumps(new, indent=2, ensure_ascii=False) + "\n"
        for path, new in settings.items()
        if new != settings_files.read_settings(path)
    }


def _write(path: Path, text: str) -> None:
    if text.strip() in ("", "{}") and not path.is_symlink():
        path.unlink()
    else:
        replace(path.resolve(), text)
