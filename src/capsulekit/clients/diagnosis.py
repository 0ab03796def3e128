"""The clients' part of `capsule doctor`."""

import time
from collections.abc import Iterator
from pathlib import Path

from capsulekit.clients import launcher
from capsulekit.clients.catalog import CLIENTS, client_named
from capsulekit.clients.client import Client, InstalledHook
from capsulekit.clients.events import Moment
from capsulekit.clients.installed import last_fired, unguarded
from capsulekit.internal_workspace import InternalWorkspace
from capsulekit.runner.doctor import Diagnosis
from capsulekit.system.clock import ago


def diagnose_hooks(workspace: InternalWorkspace) -> Iterator[Diagnosis]:
    connected = [client for client in map(client_named, CLIENTS) if _hooks(workspace, client)]
    if not connected:
        fix = "`capsule connect CLIENT --user` connects one."
        yield Diagnosis("hooks", True, "no client is connected in this folder", fix)
        return
    for client in connected:
        yield _diagnosis(workspace, client)
    for section in workspace.unapproved():
        state = f"the source of {section.title!r} is not approved, so hooks do not run it"
        yield Diagnosis("hooks", False, state, f"Read it, then run `{workspace.command('connect')}`.")
    if waiting := workspace.paths.waiting:
        yield Diagnosis("hooks", True, f"{waiting} is not approved", "Read it, then run `capsule connect`.")


def _hooks(workspace: InternalWorkspace, client: Client) -> list[InstalledHook]:
    return client.installed_hooks(workspace.home) or client.installed_hooks(None)


def _diagnosis(workspace: InternalWorkspace, client: Client) -> Diagnosis:
    part, hooks = f"hooks of {client.name}", _hooks(workspace, client)
    for_user = () if client.installed_hooks(workspace.home) else ("--user",)
    connect_again = f"Run `{workspace.command('connect', client.name, *for_user)}` again."
    if _has_moved(hooks[0].command, workspace.home):
        return Diagnosis(part, False, "they name a program or a workspace that has moved", connect_again)
    if missing := unguarded(client, workspace.home, [guard.tool for guard in workspace.config.guard]):
        return Diagnosis(part, False, f"the guard on {', '.join(missing)} is not registered", connect_again)
    ages = {event: ago(moment, time.time()) for event, moment in last_fired(workspace.paths, client).items()}
    fired = ", ".join(f"{hook.event} {ages.get(hook.event, 'never')}" for hook in hooks)
    if not any(hook.moment is Moment.PROMPT for hook in hooks):
        return Diagnosis(part, True, f"registered, but not for hints; last fired: {fired}", connect_again)
    to_approve = client.to_approve_for_user if for_user else client.to_approve
    return Diagnosis(part, True, f"registered; last fired: {fired}", "" if ages else to_approve)


def _has_moved(command: list[str], project: Path) -> bool:
    is_launched = command[0] in (launcher.IN_A_SHELL, "capsule") and ("--scope" in command or "/" in command[0])
    program_is_gone = not launcher.works() if is_launched else "/" in command[0] and not Path(command[0]).exists()
    return program_is_gone or ("--home" in command and str(project) not in command)
