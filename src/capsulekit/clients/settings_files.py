"""Our entries in a client's JSON or TOML settings. Everything else in those files is kept, and kept in its order."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from capsulekit.errors import BadInput
from capsulekit.system.files import read_handwritten

SERVER_NAME = "capsule"


class SettingsFiles:
    """Edits in memory, so that a file that cannot be parsed leaves all of them as they are."""

    def __init__(self) -> None:
        self._edited: dict[Path, Any] = {}

    def set_hooks(self, path: Path, client: str, wanted: Mapping[str, dict[str, object]]) -> None:
        """`wanted` has our group of hooks for each event. Ours are removed from all other events."""
        settings = self._settings(path)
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
        settings, key = self._settings(path), _servers_key(path)
        servers = settings.get(key, {})
        if server and "env_vars" in server:  # the user's own stay
            listed = servers.get(SERVER_NAME, {}).get("env_vars", [])
            server = server | {"env_vars": [*listed, *(name for name in server["env_vars"] if name not in listed)]}
        if server is None:
            if servers.pop(SERVER_NAME, None) is not None and not servers:
                del settings[key]
        elif not servers:
            settings[key] = {SERVER_NAME: server}
        elif any(servers.get(SERVER_NAME, {}).get(name) != value for name, value in server.items()):
            servers[SERVER_NAME] = {**servers.get(SERVER_NAME, {}), **server}

    def changed(self) -> dict[Path, str]:
        """The new text of each file that differs; none for a file with nothing left in it."""
        return {path: _text(path, settings) for path, settings in self._edited.items() if settings != _read(path)}

    def _settings(self, path: Path) -> Any:
        if path not in self._edited:
            self._edited[path] = _read(path)
        return self._edited[path]


def our_hooks(path: Path, client: str) -> Iterator[tuple[str, str, str]]:
    """The event, matcher and command of each."""
    for event, groups in _read(path).get("hooks", {}).items():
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
    command = rf"capsule(?:kit)?'? hook {client}\b"
    handlers = (handler for handler in group.get("hooks", []) if isinstance(handler, dict))
    return [handler for handler in handlers if re.search(command, str(handler.get("command")))]


def _read(path: Path) -> Any:
    text = read_handwritten(path) if path.exists() else ""
    try:
        settings = _parsed(path, text)
        groups = [group for each in settings.get("hooks", {}).values() if isinstance(each, list) for group in each]
        has_sound_hooks = all(isinstance(group.get("hooks", []), list) for group in groups)
        if not has_sound_hooks or not isinstance(settings.get(_servers_key(path), {}), dict):
            raise ValueError("its hooks or servers have an unexpected shape")
    except (ValueError, AttributeError, RecursionError) as error:
        raise BadInput(
            f"cannot parse {path}, so nothing was changed: {error}. Repair it; JSON allows no comments."
        ) from None
    return settings


def _parsed(path: Path, text: str) -> Any:
    if path.suffix == ".toml":
        import tomlkit

        return tomlkit.parse(text)
    return json.loads(text) if text.strip() else {}


def _text(path: Path, settings: Any) -> str:
    if path.suffix == ".toml":
        return str(settings.as_string())
    return json.dumps(settings, indent=2, ensure_ascii=False) + "\n" if settings else ""


def _servers_key(path: Path) -> str:
    return "mcp_servers" if path.suffix == ".toml" else "mcpServers"
