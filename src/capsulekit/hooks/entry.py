"""`capsule hook CLIENT`: from a payload on stdin to a reply on stdout. Whatever happens, it exits 0 with one."""

import json
import os
import signal
import sys
import time
import zlib
from contextlib import suppress
from pathlib import Path

from capsulekit.clients.catalog import hook_caller
from capsulekit.clients.client import Answer, Client, Event, Moment
from capsulekit.config import user_data
from capsulekit.config.finding import Seeker, find_paths
from capsulekit.config.paths import Paths
from capsulekit.errors import BadInput, CapsuleError, NoWorkspace
from capsulekit.hooks.guards import failed_closed, is_guarded
from capsulekit.hooks.moments import answer
from capsulekit.system import faults
from capsulekit.system.processes import DISTILLING
from capsulekit.workspace import Workspace

MAX_PAYLOAD_BYTES = 2**26
PATIENCE_SECONDS = 3  # with a busy store
GUARD_SECONDS = 10
_PAIRED_SECONDS = 70  # a little over a hook's time limit


def run(client_name: str, home: str | None = None, agent: str | None = None, scope: str | None = None) -> None:
    reply, seeker = "{}", Seeker.CLIENT if scope else Seeker.COMMAND
    folder = Path()  # until the event tells where its session works
    try:
        client, given = hook_caller(client_name), _input()
        if client and (event := client.event(json.loads(given))) and DISTILLING not in os.environ:
            folder = client.started_in(event) or folder
            if _is_our_turn(client, folder, scope, given) and not _is_private(event, folder):
                paths = find_paths(home, folder, seeker)
                reply = _reply(client, event, paths.seen_from(event.folder) if event.folder else paths, agent)
    except NoWorkspace:
        pass  # the session is none of our business
    except Exception as error:  # noqa: BLE001 - a fault of ours must not cost the agent its turn
        with suppress(CapsuleError, OSError, ValueError):  # there is nowhere to tell of it
            state = find_paths(home, folder, seeker).state
            faults.log(state, f"`capsule hook` failed: {type(error).__name__}: {error}")
    _print(reply)


def _is_private(event: Event, started_in: Path) -> bool:
    """Only the guards of its project go with a session into an excluded folder."""
    if event.folder in (None, started_in) or event.moment is Moment.BEFORE_CALL:
        return False
    return user_data.has_left_for_an_excluded_folder(started_in.resolve(), (event.folder or started_in).resolve())


def _reply(client: Client, event: Event, paths: Paths, agent: str | None) -> str:
    workspace = Workspace(paths, agent, patience=PATIENCE_SECONDS, approved_only=True)
    if event.moment is not Moment.BEFORE_CALL:
        return client.reply(event, answer(client, event, workspace))

    def deny(*_: object) -> None:
        """A client lets a call through when its hook runs out of time."""
        cause = f"it gave no answer in {GUARD_SECONDS} seconds"
        denial = failed_closed(workspace, cause) if is_guarded(client, event, workspace) else ""
        _print(client.reply(event, Answer(denial=denial)))
        os._exit(0)  # an orderly exit would wait for the store again

    before = signal.signal(signal.SIGALRM, deny)
    signal.alarm(GUARD_SECONDS)
    try:
        return client.reply(event, answer(client, event, workspace))
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)


def _print(reply: str) -> None:
    with suppress(OSError):
        sys.stdout.buffer.write(reply.encode(errors="replace") + b"\n")
        sys.stdout.flush()


def _input() -> bytes:
    given = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(MAX_PAYLOAD_BYTES + 1)
    if len(given) > MAX_PAYLOAD_BYTES:
        raise ValueError("its input is over the limit of 64 MiB")
    return given


def _is_our_turn(client: Client, folder: Path, scope: str | None, payload: bytes) -> bool:
    """A client that is connected for the user and for the project may call us twice with each event. One call answers.

    Settings cannot tell which, since a client skips a project's hooks in a subfolder, or until the folder is trusted.
    """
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
