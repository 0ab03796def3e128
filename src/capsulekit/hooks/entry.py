"""`capsule hook CLIENT`: from a payload on stdin to a reply on stdout. Whatever happens, it exits 0 with one."""

import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from capsulekit.clients.catalog import hook_caller
from capsulekit.clients.client import Client
from capsulekit.clients.events import Answer, Event, Moment
from capsulekit.config.finding import Seeker, find_paths
from capsulekit.config.paths import Paths
from capsulekit.config.user_data import has_left_for_an_excluded_folder
from capsulekit.errors import CapsuleError, NoWorkspace
from capsulekit.hooks.both_ways import is_our_turn
from capsulekit.hooks.guards import failed_closed, is_guarded
from capsulekit.hooks.moments import answer
from capsulekit.system import faults
from capsulekit.system.processes import DISTILLING
from capsulekit.workspace import Workspace

MAX_PAYLOAD_BYTES = 2**26
PATIENCE_SECONDS = 3  # with a busy store
GUARD_SECONDS = 10


def run(client_name: str, home: str | None = None, agent: str | None = None, scope: str | None = None) -> None:
    reply, seeker = "{}", Seeker.CLIENT if scope else Seeker.COMMAND
    folder = Path()  # until the event tells where its session works
    try:
        client, given = hook_caller(client_name), _input()
        if client and (event := client.event(json.loads(given))) and DISTILLING not in os.environ:
            folder = client.started_in(event) or folder
            if is_our_turn(client, folder, scope, given) and not _is_private(event, folder):
                paths = find_paths(home, folder, seeker)
                reply = _reply(client, event, paths.seen_from(event.folder) if event.folder else paths, agent)
    except NoWorkspace:
        pass  # the session is none of our business
    except Exception as error:  # noqa: BLE001 - a fault of ours must not cost the agent its turn
        with suppress(CapsuleError, OSError, ValueError):  # there is nowhere to tell of it
            faults.log(
                find_paths(home, folder, seeker).state, f"`capsule hook` failed: {type(error).__name__}: {error}"
            )
    _print(reply)


def _is_private(event: Event, started_in: Path) -> bool:
    """Only the guards of its project go with a session into an excluded folder."""
    if event.folder in (None, started_in) or event.moment is Moment.BEFORE_CALL:
        return False
    return has_left_for_an_excluded_folder(started_in.resolve(), (event.folder or started_in).resolve())


def _reply(client: Client, event: Event, paths: Paths, agent: str | None) -> str:
    workspace = Workspace(paths, agent, patience=PATIENCE_SECONDS, approved_only=True)
    with _denying_when_late(client, event, workspace):
        return client.reply(event, answer(client, event, workspace))


@contextmanager
def _denying_when_late(client: Client, event: Event, workspace: Workspace) -> Iterator[None]:
    """A client lets a call through when its hook runs out of time."""

    def deny(*_: object) -> None:
        cause = f"it gave no answer in {GUARD_SECONDS} seconds"
        denial = failed_closed(workspace, cause) if is_guarded(client, event, workspace) else ""
        _print(client.reply(event, Answer(denial=denial)))
        os._exit(0)  # an orderly exit would wait for the store again

    if event.moment is not Moment.BEFORE_CALL:
        yield
        return
    before = signal.signal(signal.SIGALRM, deny)
    signal.alarm(GUARD_SECONDS)
    try:
        yield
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
