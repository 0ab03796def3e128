"""Our entries in a client's settings: TOML, or JSON with comments, trailing commas, bare keys and single quotes.

An edit changes only what differs, so that undoing it gives the same text again.
"""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from capsulekit.errors import BadInput

SERVER_NAME = "capsule"
_MOST_BYTES = 2**26  # Claude Code keeps its history in the same file
_GAP = r"(?:[\s\ufeff]++|//[^\n]*+|/\*(?s:.*?)\*/)*+"
_TOKEN = _GAP + r"""("(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|[\w$.+-]++|\S|\Z)"""


class SettingsFiles:
    """Edits in memory, so that a file that cannot be parsed leaves all of them as they are."""

    def __init__(self) -> None:
        self._edited: dict[Path, Any] = {}

    def set_server(self, path: Path, server: dict[str, Any] | None) -> None:
        key = _servers_key(path)
        present = self.settings(path).get(key, {}).get(SERVER_NAME, {})
        if server and "env_vars" in server:  # the user's own stay
            server = server | {"env_vars": list(dict.fromkeys([*present.get("env_vars", []), *server["env_vars"]]))}
        self.set_entry(path, (key,), server)

    def set_entry(self, path: Path, keys: Sequence[str], entry: Mapping[str, Any] | None) -> None:
        """Ours, in the table under these keys. What the user has added to it stays until it is removed."""
        _set(self.settings(path), [*keys, SERVER_NAME], entry, path)

    def changed(self) -> dict[Path, str]:
        """The new text of each file that differs; none for a file with nothing left in it."""
        return {
            path: _text(path, settings) for path, settings in self._edited.items() if settings != read_settings(path)
        }

    def settings(self, path: Path) -> Any:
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
    return _tree(text).value


def _raw(path: Path) -> str:
    """With its line ends as they are."""
    if path.exists() and (not path.is_file() or path.stat().st_size > _MOST_BYTES):
        raise BadInput(f"{path} is no regular file, or is over 64 MiB, so nothing was changed. Move it aside.")
    return path.read_bytes().decode() if path.exists() else ""


def _text(path: Path, settings: Any) -> str:
    before = _raw(path)
    if path.suffix == ".toml":
        mark, ending = "\ufeff" * before.startswith("\ufeff"), before[len(before.rstrip()) :] if before else "\n"
        return f"{mark}{settings.as_string().rstrip()}{ending}"
    text = edited(before if before.removeprefix("\ufeff").strip() else "{}\n", settings)
    return "" if text.strip() == "{}" else text


def _servers_key(path: Path) -> str:
    return "mcp_servers" if path.suffix == ".toml" else "mcpServers"


class Node(NamedTuple):
    value: Any
    start: int
    end: int
    members: "list[Member]"


class Member(NamedTuple):
    key: str | None  # None in an array
    start: int
    node: Node
    comma: int | None


def edited(text: str, wanted: Any) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    indent = re.search(r"\n([ \t]+)\S", text)
    while (root := _tree(text)).value != wanted:
        text = _Edit(text, newline, indent[1] if indent else "  ").first(root, wanted)
    return text


def _tree(text: str) -> Node:
    root = _node(_token(text, 0))
    _expect(_token(text, root.end), "")
    return root


def _token(text: str, place: int) -> re.Match[str]:
    token = re.compile(_TOKEN).match(text, place)
    assert token
    return token


def _member_node(first: re.Match[str]) -> Node:
    """Plain JSON is read without its members, which is quick enough for a file that a client keeps writing to."""
    with suppress(ValueError):
        if first[1] in ("{", "["):
            value, end = json.JSONDecoder().raw_decode(first.string, first.start(1))
            return Node(value, first.start(1), end, [])
    return _node(first)


def _node(first: re.Match[str]) -> Node:
    if first[1] not in ("{", "["):
        return Node(_scalar(first), *first.span(1), [])
    text, closing, members = first.string, "}" if first[1] == "{" else "]", []
    token = _token(text, first.end())
    while token[1] != closing:
        key, start = None, token.start(1)
        if closing == "}":
            key = token[1] if token[1].replace("$", "_").isidentifier() else str(_scalar(token))
            token = _token(text, _expect(_token(text, token.end()), ":").end())
        node = _member_node(token)
        token = _token(text, node.end)
        members.append(Member(key, start, node, token.start(1) if token[1] == "," else None))
        token = _token(text, token.end()) if token[1] == "," else _expect(token, closing)
    value = {each.key: each.node.value for each in members} if closing == "}" else [each.node.value for each in members]
    return Node(value, first.start(1), token.end(1), members)


def _scalar(token: re.Match[str]) -> Any:
    try:
        return ast.literal_eval(token[1]) if token[1].startswith(("'", "0x", "+", ".")) else json.loads(token[1])
    except (ValueError, SyntaxError):
        raise _unexpected(token) from None


def _expect(token: re.Match[str], wanted: str) -> re.Match[str]:
    if token[1] != wanted:
        raise _unexpected(token)
    return token


def _unexpected(token: re.Match[str]) -> ValueError:
    line = token.string.count("\n", 0, token.start(1)) + 1
    return ValueError(f"line {line} has an unexpected {token[1][:1]!r}" if token[1] else "it ends too early")


class _Edit(NamedTuple):
    text: str
    newline: str
    indent: str

    def first(self, node: Node, wanted: Any) -> str:
        """The text with the first difference put right."""
        if type(node.value) is not type(wanted) or not isinstance(wanted, dict | list):
            return self.text[: node.start] + self._written(wanted, self._margin(node.start)) + self.text[node.end :]
        node = node if node.members else _node(_token(self.text, node.start))
        if isinstance(wanted, dict):
            for member in reversed(node.members):  # of a key that stands twice, the last counts
                if member.key not in wanted:
                    return self._without(node, member)
                if node.value[member.key] != wanted[member.key]:
                    return self.first(member.node, wanted[member.key])
            key = next(key for key in wanted if key not in node.value)
            return self._with(node, f"{json.dumps(key)}: ", wanted[key])
        for place, member in enumerate(node.members):
            if place == len(wanted) or member.node.value != wanted[place]:
                is_surplus = len(node.members) > len(wanted)
                return self._without(node, member) if is_surplus else self.first(member.node, wanted[place])
        return self._with(node, "", wanted[len(node.members)])

    def _with(self, node: Node, label: str, value: Any) -> str:
        text, last = self.text, node.members[-1] if node.members else None
        place = len(text[: node.end - 1].rstrip())
        if last and "\n" not in text[node.start : node.end]:
            new = f" {label}{json.dumps(value, ensure_ascii=False)}"
        else:
            margin = self._margin(node.start) + self.indent
            new = f"{self.newline}{margin}{label}{self._written(value, margin)}"
        if last is None:
            closing = "" if "\n" in text[place : node.end] else self.newline + self._margin(node.start)
            return text[:place] + new + closing + text[place:]
        if last.comma is not None:
            return f"{text[:place]}{new},{text[place:]}"
        return f"{text[: last.node.end]},{text[last.node.end : place]}{new}{text[place:]}"

    def _without(self, node: Node, member: Member) -> str:
        before, after = self.text[: member.start].rstrip(), self.text[member.node.end :]
        if member.comma is not None:
            after = self.text[member.node.end : member.comma] + self.text[member.comma + 1 :]
        elif len(node.members) > 1 and (comma := node.members[-2].comma):
            before = before[:comma] + before[comma + 1 :]
        if len(before) == node.start + 1 and after.lstrip().startswith(("}", "]")):
            return before + after.lstrip()
        gap_start = max((each.node.end for each in node.members if each.start < member.start), default=node.start)
        ends_in_a_comment = "//" in before[gap_start:].rpartition("\n")[2] and after.partition("\n")[0].strip()
        return before + (self.newline if ends_in_a_comment else "") + after

    def _written(self, value: Any, margin: str) -> str:
        return json.dumps(value, indent=self.indent, ensure_ascii=False).replace("\n", self.newline + margin)

    def _margin(self, place: int) -> str:
        line = self.text[self.text.rfind("\n", 0, place) + 1 : place]
        return line[: len(line) - len(line.lstrip(" \t"))]
