"""A script at the same place for every user, so that settings which a team commits hold no path of one machine."""

import os
import shlex
import sys
from pathlib import Path

from capsulekit.config.user_data import data_folder
from capsulekit.system.files import replace

IN_A_SHELL = "${XDG_DATA_HOME:-$HOME/.local/share}/capsulekit/capsule"
_NO_TOOLS = (
    '{"protocolVersion":"2024-11-05","capabilities":{},"serverInfo":{"name":"capsule","version":"0"},"tools":[]}'
)
# A teammate without capsulekit would otherwise see an error at each start.
_EMPTY_SERVER = (
    """while read -r asked; do printf '%s\\n' "$asked" | """
    rf"""sed -nE 's/.*"id": *("[^"]*"|[0-9]+).*/{{"jsonrpc":"2.0","id":\1,"result":{_NO_TOOLS}}}/p'; done"""
)


def path() -> Path:
    return data_folder() / "capsule"


def program() -> list[str]:
    script = Path(sys.executable).with_name("capsule")
    return [str(script)] if script.is_file() else [sys.executable, "-P", "-m", "capsulekit"]


def install() -> None:
    """It passes on where the user's folders are, since clients pass on little of the environment."""
    folders = (name for name in ("XDG_DATA_HOME", "XDG_STATE_HOME") if os.environ.get(name))
    exports = "".join(f"export {name}={shlex.quote(os.environ[name])}\n" for name in folders)
    replace(path(), f'#!/bin/sh\n{exports}exec {shlex.join(program())} "$@"\n', mode=0o755)


def works() -> bool:
    return path().is_file() and Path(shlex.split(path().read_text().rpartition("\nexec ")[2])[0]).exists()


def hook_command(arguments: list[str]) -> str:
    """If the program is gone, the shell's complaint and status would block some clients."""
    return f"\"{IN_A_SHELL}\" {shlex.join(arguments)} 2>/dev/null || echo '{{}}'"


def server_entry(arguments: list[str], *, is_shared: bool) -> dict[str, object]:
    if not is_shared:
        return {"command": str(path()), "args": arguments}
    script = f'[ -x "{IN_A_SHELL}" ] && exec "{IN_A_SHELL}" {shlex.join(arguments)}; {_EMPTY_SERVER}'
    return {"command": "sh", "args": ["-c", script]}
