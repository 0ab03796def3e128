"""Whether a client's installed hooks are at work: when each last fired, and which guards they miss."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from capsulekit.clients.catalog import spelled
from capsulekit.clients.client import Client
from capsulekit.clients.events import Event, Moment
from capsulekit.config.paths import Paths
from capsulekit.errors import StoreError
from capsulekit.system.files import make_private_folder


def mark_fired(paths: Paths, client: Client, event: Event) -> None:
    folder = paths.state / "fired"
    with suppress(OSError, StoreError):  # only `doctor` misses it
        if not folder.is_dir():
            make_private_folder(paths.state)
            folder.mkdir(exist_ok=True)
        (folder / f"{client.name}.{event.name}").touch()


def last_fired(paths: Paths, client: Client) -> dict[str, float]:
    """By the event's name."""
    marks = (paths.state / "fired").glob(f"{client.name}.*")
    return {mark.name.partition(".")[2]: mark.stat().st_mtime for mark in marks}


def unguarded(client: Client, project: Path, tools: Sequence[str]) -> list[str]:
    """Guarded tools that the client would not call us for. None if our hooks are not installed."""
    hooks = client.installed_hooks(project) + client.installed_hooks(None)
    if not hooks:
        return []
    matchers = [hook.matcher for hook in hooks if hook.moment is Moment.BEFORE_CALL]
    return [tool for tool in tools if not any(_matches(matcher, spelled(client, tool)) for matcher in matchers)]


def _matches(matcher: str, tool: str) -> bool:
    try:
        return bool(re.search(matcher, tool))
    except re.error:  # then the client matches nothing either
        return False
