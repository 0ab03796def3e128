"""Our entries in a client's settings. Everything else in those files is kept, and kept in its order."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from capsulekit.clients import Client
from capsulekit.errors import BadInput
from capsulekit.system.files import read_handwritten

SERVER_NAME = "capsule"
_HOOK_SECONDS = 60


def read_settings(path: Path) -> Any:
    text = read_handwritten(path) if path.exists() else ""
    settings: Any
    try:
        if path.suffix == ".toml":
            import tomlkit

            settings = tomlkit.parse(text)
        else:
            settings = json.loads(text) if text.strip() else {}
        groups = [group for each in settings.get("hooks", {}).values() if isinstance(each, list) for group in each]
        if not all(isinstance(group.get("hooks", []), list) for group in groups) or not isinstance(
            settings.get(_servers_key(path), {}), dict
        ):
            raise ValueError("its hooks or servers have an unexpected shape")
    except (ValueError, AttributeError, RecursionError) as error:
        raise BadInput(
            f"cannot parse {path}, so nothing was changed: {error}. Repair it; JSON allows no comments."
        ) from None
    return settings


def set_hooks(settings: Any, client: Client, command: str | None, guarded: Sequence[str]) -> None:
    """With no `command`, removes ours. Codex approves a hook by its position, so ours is changed where it stands."""
    hooks = settings.setdefault("hooks", {})
    wanted = _groups(client, command, guarded) if command else {}
    for event in {**hooks, **wanted}:
        groups = hooks.setdefault(event, [])
        if not isinstance(groups, list):
            continue
        own = [group for group in groups if _handlers(client, group)]
        if event in wanted and own and own[0]["hooks"] == _handlers(client, own[0]):
            groups[groups.index(own.pop(0))] = wanted[event]
        elif event in wanted:
            groups.append(wanted[event])
        for group in own:
            group["hooks"] = [handler for handler in group["hooks"] if handler not in _handlers(client, group)]
        groups[:] = [group for group in groups if group.get("hooks") or group not in own]
        if own and not groups:
            del hooks[event]
    if not hooks:
        del settings["hooks"]


def set_server(settings: Any, path: Path, server: dict[str, object] | None) -> None:
    servers = settings.get(_servers_key(path), {})
    if server is None:
        if servers.pop(SERVER_NAME, None) is not None and not servers:
            del settings[_servers_key(path)]
    elif not servers:
        settings[_servers_key(path)] = {SERVER_NAME: server}
    elif any(servers.get(SERVER_NAME, {}).get(key) != value for key, value in server.items()):
        servers[SERVER_NAME] = {**servers.get(SERVER_NAME, {}), **server}


def registered(client: Client, project: Path) -> Iterator[tuple[str, str, str]]:
    """The event, matcher and command of each of our hooks."""
    for event, groups in read_settings(project / client.hooks_file).get("hooks", {}).items():
        for group in groups if isinstance(groups, list) else ():
            yield from ((event, group.get("matcher", ""), handler["command"]) for handler in _handlers(client, group))


def unregistered(client: Client, project: Path, tools: Sequence[str]) -> list[str]:
    """Guarded tools that the client would not call us for. None if our hooks are not in this project's settings."""
    ours = list(registered(client, project))
    matchers = [matcher for event, matcher, _ in ours if client.events.get(event) == "before"]
    return [tool for tool in tools if ours and not any(_matches(each, client.spelled(tool)) for each in matchers)]


def _matches(matcher: str, tool: str) -> bool:
    try:
        return matcher == "*" or bool(re.search(matcher, tool))
    except re.error:  # then the client matches nothing either
        return False


def _groups(client: Client, command: str, guarded: Sequence[str]) -> dict[str, dict[str, object]]:
    names = sorted(
        {
            re.sub(r"[\W_]", "[-_.]", client.spelled(tool)) if re.search(r"\W", tool) else client.spelled(tool)
            for tool in guarded
        }
    )
    groups: dict[str, dict[str, object]] = {}
    for event, job in client.events.items():
        handlers = {
            "hooks": [{"type": "command", "command": command, "timeout": _HOOK_SECONDS * client.ticks_a_second}]
        }
        if event == "PreCompress":  # "auto" fires before every request, with nothing compressed
            groups[event] = {"matcher": "manual", **handlers}
        elif job not in ("before", "after") or event == "AfterTool":  # which also brings the text back in mid-turn
            groups[event] = {**handlers}
        elif names:
            groups[event] = {"matcher": f"^({'|'.join(names)})$", **handlers}
    return groups


def _handlers(client: Client, group: Any) -> list[Any]:
    ours = rf"capsule(?:kit)?'? hook {client.name}\b"
    return [
        each for each in group.get("hooks", []) if isinstance(each, dict) and re.search(ours, str(each.get("command")))
    ]


def _servers_key(path: Path) -> str:
    return "mcp_servers" if path.suffix == ".toml" else "mcpServers"
