"""A client that is connected for the user and for the project may call us twice with each event. One call answers.

Settings cannot tell which, since a client skips a project's hooks in a subfolder, or until the folder is trusted.
"""

import os
import time
import zlib
from contextlib import suppress
from pathlib import Path

from capsulekit.clients.client import Client
from capsulekit.config import user_data
from capsulekit.errors import BadInput

_PAIRED_SECONDS = 70  # a little over a hook's time limit


def is_our_turn(client: Client, folder: Path, scope: str | None, payload: bytes) -> bool:
    if scope == "user" and (user_data.is_excluded(folder.resolve()) or _is_led_elsewhere(client, folder)):
        return False
    if not (user_data.data_folder() / "connected" / client.name).exists():
        return True
    return _is_first("user" if scope == "user" else "project", payload)


def _is_led_elsewhere(client: Client, folder: Path) -> bool:
    """The project's own hooks name an agent or a workspace that we would not find."""
    with suppress(BadInput):  # the client cannot read those settings either
        for hook in client.installed_hooks(folder)[:1]:
            named = hook.command[hook.command.index("--home") + 1] if "--home" in hook.command else None
            return "--agent" in hook.command or bool(named and Path(named).is_dir() and not folder.samefile(named))
    return False


def _is_first(side: str, payload: bytes) -> bool:
    """The first call leaves a mark with its side, and the other side's call takes it away."""
    marks = user_data.data_folder() / "heard"
    mark = marks / f"{zlib.crc32(payload):08x}{zlib.adler32(payload):08x}"
    with suppress(OSError):  # then both answer
        marks.mkdir(exist_ok=True)
        for old in os.scandir(marks):
            with suppress(FileNotFoundError):
                if time.time() - old.stat(follow_symlinks=False).st_mtime > _PAIRED_SECONDS:
                    Path(old).unlink()
        with suppress(FileExistsError):
            mark.symlink_to(side)
            return True
        if mark.readlink().name != side:
            mark.unlink()
            return False
    return True
