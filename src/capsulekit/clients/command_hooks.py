"""The base of clients whose hooks are shell commands in a JSON settings file."""

import json
import os
import re
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from capsulekit.clients import launcher
from capsulekit.clients.client import Answer, Client, Event, Installation, InstalledHook, Moment, Payload
from capsulekit.config.paths import Paths
from capsulekit.errors import BadInput
from capsulekit.sessions.instances import Start

HOOK_SECONDS = 60
_SESSIONS_TRACKED = 50
_LONGEST_SUMMARY = 2**22  # bytes


class CommandHookClient(Client):
    project_files: tuple[str, str]  # for hooks and for MCP servers
    user_files: tuple[str, str]  # the same, within its own folder
    timeout: int = HOOK_SECONDS  # in the client's own unit

    def new_files(self, project: Path | None, installation: Installation | None) -> dict[Path, str]:
        from capsulekit.clients.settings_files import SettingsFiles  # a tool hook does without it

        files, (hooks, servers) = SettingsFiles(), self.files(project)
        _set_hooks(files.settings(hooks), self.name, self._groups(installation) if installation else {})
        files.set_server(servers, self.server(installation, is_shared=bool(project)) if installation else None)
        return files.changed()

    def installed_hooks(self, project: Path | None) -> list[InstalledHook]:
        if not (file := self.files(project)[0]).exists():
            return []
        from capsulekit.clients.settings_files import read_settings

        found = []
        for event, groups in read_settings(file).get("hooks", {}).items():
            for group in groups if isinstance(groups, list) else ():
                matcher = "" if group.get("matcher") == "*" else group.get("matcher", "")
                commands = (shlex.split(handler["command"]) for handler in _ours(group, self.name))
                found += [InstalledHook(event, self.moments.get(event), command, matcher) for command in commands]
        return found

    def server(self, installation: Installation, *, is_shared: bool) -> dict[str, object]:
        return launcher.server_entry(installation.server, is_shared=is_shared)

    def matcher(self, event: str, guarded_tools: str) -> str | None:
        """When the event's hook fires: always if this is empty, and never if it is None."""
        return self.before_which(guarded_tools) if self.moments[event] is Moment.BEFORE_CALL else ""

    def reply(self, event: Event, answer: Answer) -> str:
        if answer.denial:
            specific = {"permissionDecision": "deny", "permissionDecisionReason": answer.denial}
        elif answer.for_model:
            specific = {"additionalContext": answer.for_model}
        else:
            return json.dumps({"systemMessage": answer.for_user} if answer.for_user else {})
        return json.dumps({"hookSpecificOutput": {"hookEventName": event.name, **specific}})

    def start_by_transcript(
        self, event: Event, paths: Paths, mark: bytes, is_summary: Callable[[Payload], bool]
    ) -> Start | None:
        """Where no event follows a compaction: a new session, or a new line with `mark` that is a summary."""
        if event.helper or event.moment in (Moment.COMPACTION, Moment.END_OF_TURN):  # no text would reach the agent
            return None
        session = "".join(filter(str.isalnum, str(event.session)))[:64]
        bookmark = paths.cache / self.name / f"s{session}"
        is_new = not bookmark.exists()
        marked, read = list[Payload](), 0
        if event.transcript and event.transcript.is_file():
            start = event.transcript.stat().st_size if is_new else int(bookmark.read_text() or 0)
            marked, read = _records_with(mark, event.transcript, start)
        with suppress(OSError):  # then the text is given again
            if is_new:
                _make_room(bookmark.parent)
            bookmark.write_text(str(read))
        return Start.NEW_OR_CLEARED if is_new else Start.COMPACTED if any(map(is_summary, marked)) else None

    def files(self, project: Path | None) -> list[Path]:
        folder, names = (project, self.project_files) if project else (self.folder, self.user_files)
        return [folder / name for name in names]

    def _groups(self, installation: Installation) -> dict[str, dict[str, object]]:
        handler = {"type": "command", "command": launcher.hook_command(installation.hook), "timeout": self.timeout}
        matchers = {event: self.matcher(event, installation.matcher) for event in self.moments}
        return {
            event: {"matcher": matcher, "hooks": [handler]} if matcher else {"hooks": [handler]}
            for event, matcher in matchers.items()
            if matcher is not None
        }


def _set_hooks(settings: Any, client: str, wanted: Mapping[str, dict[str, object]]) -> None:
    """`wanted` has our group of hooks for each event. Ours are removed from all other events."""
    if not (wanted or settings.get("hooks")):
        return
    hooks = settings.setdefault("hooks", {})
    for event in {**hooks, **wanted}:
        groups = hooks.setdefault(event, [])
        if event in wanted and not isinstance(groups, list):
            raise BadInput(f"hooks.{event} in {client}'s settings is no list, so nothing was changed. Put it in [ ].")
        if isinstance(groups, list) and (event in wanted or any(_ours(group, client) for group in groups)):
            hooks[event] = _with_only(groups, client, wanted.get(event))
            if not hooks[event]:
                del hooks[event]
    if not hooks:
        del settings["hooks"]


def _with_only(groups: list[Any], client: str, wanted: dict[str, object] | None) -> list[Any]:
    """Codex approves a hook by its position, so a group that is all ours is replaced where it stands."""
    kept = []
    for group in groups:
        ours = _ours(group, client)
        others = [handler for handler in group.get("hooks", []) if handler not in ours]
        if not ours:
            kept.append(group)
        elif others:
            kept.append({**group, "hooks": others})
        elif wanted:
            kept.append(wanted)
            wanted = None
    return [*kept, wanted] if wanted else kept


def _ours(group: Any, client: str) -> list[Any]:
    command = rf"capsule(?:kit)?['\"]? hook {client}\b"
    handlers = (handler for handler in group.get("hooks", []) if isinstance(handler, dict))
    return [handler for handler in handlers if re.search(command, str(handler.get("command")))]


def _records_with(mark: bytes, transcript: Path, start: int) -> tuple[list[Payload], int]:
    """Of the whole lines after `start`, and where the last whole line ends."""
    marked, end = [], start
    with transcript.open("rb") as file:
        file.seek(start)
        while line := file.readline(_LONGEST_SUMMARY):
            if line.endswith(b"\n"):
                is_whole, end = file.tell() - len(line) == end, file.tell()
                marked += [json.loads(line)] if is_whole and mark in line else []
    return marked, end


def _make_room(bookmarks: Path) -> None:
    bookmarks.mkdir(parents=True, exist_ok=True)
    for old in sorted(bookmarks.iterdir(), key=os.path.getmtime)[:-_SESSIONS_TRACKED]:
        old.unlink()
