"""Changes to `capsule.toml` that keep its comments."""

from collections.abc import Iterable
from typing import Any

import tomlkit

from capsulekit.config.parsing import parse
from capsulekit.config.snippets import section_toml
from capsulekit.errors import BadInput
from capsulekit.store.context import Context
from capsulekit.system.files import read_handwritten, replace
from capsulekit.text.lines import one_line


def add_section(context: Context, section: dict[str, str | int]) -> bool:
    """If the agent has that section already, at most its limit rises. Returns whether the file changed."""
    added, document = parse(section_toml(**section)).section[0], _read(context)
    for number, each in enumerate(context.config.section):
        if each.options == added.options and each in context.config.sections_of(context.agent):
            if is_raised := (added.limit or 0) > (each.limit or 0):
                table = document[_spelled(document, "section")][number]
                table[_spelled(table, "limit")] = added.limit
                _write(context, document)
            return is_raised
    keys: dict[str, object] = {**section, **({"agents": [context.agent]} if context.config.agent.others else {})}
    if any(each.title == added.title for each in context.config.section):
        keys["title"] = f"{added.title[:180]} ({len(context.config.section)})"
    table = tomlkit.parse(section_toml(**keys)).item("section")[0]  # type: ignore[index]
    document.setdefault(_spelled(document, "section"), tomlkit.aot()).append(table)
    _write(context, document)
    return True


def accept(context: Context, location: str, why: str) -> None:
    if not why.strip():
        raise BadInput("say why this shadow is acceptable, with --why.")
    document = _read(context)
    shadow = document.setdefault(_spelled(document, "shadow"), tomlkit.table(is_super_table=True))
    shadow.setdefault("accepted", tomlkit.table())[one_line(location, 500)] = one_line(why, 500)
    _write(context, document)


def _spelled(table: Iterable[str], key: str) -> str:
    return next((each for each in table if each.lower() == key), key)


def _read(context: Context) -> Any:
    return tomlkit.parse(read_handwritten(context.paths.config))


def _write(context: Context, document: tomlkit.TOMLDocument) -> None:
    text = tomlkit.dumps(document)
    parse(text)
    replace((context.paths.config).resolve(), text)
