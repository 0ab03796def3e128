"""Our entries in a client's JSON or TOML settings. Everything else in those files is kept, and kept in its order."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

from capsulekit.errors import BadInput

SERVER_NAME = "capsule"
_MOST_BYTES = 2**26  # Claude Code keeps its history in the same file


class SettingsFiles:
    """Edits in memory, so that a file that cannot be parsed leaves all of them as they are."""

    def __init__(self) -> None:
        self._edited: dict[Path, Any] = {}

    def set_hooks(self, path: Path, client: str, wanted: Mapping[str, dict[str, object]]) -> None:
        """`wanted` has our group of hooks for each event. Ours are removed from all other events."""
        settings = self._settings(path)
        if not (wanted or settings.get("hooks")):
            return
        hooks = settings.setdefault("hooks", {})
        for event in {**hooks, **wanted}:
            groups = hooks.setdefault(event, [])
            if isinstance(groups, list) and (event in wanted or any(_ours(group, client) for group in groups)):
                hooks[event] = _with_only(groups, client, wanted.get(event))
                if not hooks[event]:
                    del hooks[event]
        if not hooks:
            del settings["hooks"]

    def set_server(self, path: Path, server: dict[str, Any] | None) -> None:
        key = _servers_key(path)
        present = self._settings(path).get(key, {}).get(SERVER_NAME, {})
        if server and "env_vars" in server:  # the user's own stay
            server = server | {"env_vars": list(dict.fromkeys([*present.get("env_vars", []), *server["env_vars"]]))}
        self.set_entry(path, (key,), server)

    def set_entry(self, path: Path, keys: Sequence[str], entry: Mapping[str, Any] | None) -> None:
        """Ours, in the table under these keys. What the user has added to it stays until it is removed."""
        _set(self._settings(path), [*keys, SERVER_NAME], entry, path)

    def changed(self) -> dict[Path, str]:
        """The new text of each file that differs; none for a file with nothing left in it."""
        return {
            path: _text(path, settings) for path, settings in self._edited.items() if settings != read_settings(path)
        }

    def _settings(self, path: Path) -> Any:
        if path not in self._edited:
            self._edited[path] = read_settings(path)
        return self._edited[path]


def _set(table: Any, keys: list[str], entry: Mapping[str, Any] | None, path: Path) -> None:
    key, *rest = keys
    if not isinstance(table.get(key, {}), dict):
        raise BadInput(f"{key!r} in {path} has an unexpected shape, so nothing was changed. Repair it.")
    if key not in table:
        if entry is not None:
            table[key] = reduce(lambda inner, name: {name: inner}, reversed(rest), dict(entry))
    elif rest:
        had_any = bool(table[key])
        _set(table[key], rest, entry, path)
        if had_any and not table[key]:
            del table[key]
    elif entry is None:
        del table[key]
    else:
        table[key].update({name: value for name, value in entry.items() if table[key].get(name) != value})


def our_hooks(path: Path, client: str) -> Iterator[tuple[str, str, str]]:
    """The event, matcher and command of each."""
    for event, groups in read_settings(path).get("hooks", {}).items():
        for group in groups if isinstance(groups, list) else ():
            for handler in _ours(group, client):
                yield event, group.get("matcher", ""), handler["command"]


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


def read_settings(path: Path) -> Any:
    try:
        settings = _parsed(path, _raw(path).removeprefix("\ufeff"))
        groups = [group for each in settings.get("hooks", {}).values() if isinstance(each, list) for group in each]
        has_sound_hooks = all(isinstance(group.get("hooks", []), list) for group in groups)
        if not has_sound_hooks or not isinstance(settings.get(_servers_key(path), {}), dict):
            raise ValueError("its hooks or servers have an unexpected shape")
    except (ValueError, AttributeError, RecursionError) as error:
        raise BadInput(f"cannot parse {path}, so nothing was changed: {error}. Repair it.") from None
    return settings


def _parsed(path: Path, text: str) -> Any:
    if path.suffix == ".toml":
        import tomlkit

        return tomlkit.parse(text)
    with suppress(ValueError):  # most are plain JSON, which is quicker to read so
        return json.loads(text if text.strip() else "{}")
    from capsulekit.clients.commented_json import loads

    return loads(text)


def _raw(path: Path) -> str:
    """With its line ends as they are."""
    if path.exists() and (not path.is_file() or path.stat().st_size > _MOST_BYTES):
        raise BadInput(f"{path} is no regular file, or is over 64 MiB, so nothing was changed. Move it aside.")
    return path.read_bytes().decode() if path.exists() else ""


def _text(path: Path, settings: Any) -> str:
    from capsulekit.clients.commented_json import edited

    before = _raw(path)
    if path.suffix == ".toml":
        mark, ending = "\ufeff" * before.startswith("\ufeff"), before[len(before.rstrip()) :] if before else "\n"
        return f"{mark}{settings.as_string().rstrip()}{ending}"
    text = edited(before if before.strip("\ufeff \r\n") else "{}\n", settings)
    return "" if text.strip() == "{}" else text


def _servers_key(path: Path) -> str:
    return "mcp_servers" if path.suffix == ".toml" else "mcpServers"
