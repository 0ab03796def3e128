"""Changes to `capsule.toml` that keep its comments."""

from collections.abc import Iterable
from typing import Any

import tomlkit

from capsulekit.config.context import Context
from capsulekit.config.parsing import parse
from capsulekit.config.schema import Section
from capsulekit.config.snippets import section_toml
from capsulekit.errors import BadInput
from capsulekit.system.files import read_handwritten, replace
from capsulekit.text.lines import one_line


def add_section(context: Context, section: dict[str, str | int]) -> bool:
    """If the agent has a form of that section already, it is edited. Returns whether the file changed."""
    added, document = parse(section_toml(**section)).section[0], _read(context)
    for number, each in enumerate(context.config.section):
        if _is_a_form_of(each, added) and each in context.config.sections_of(context.agent):
            table, limit = document[_spelled(document, "section")][number], max(added.limit or 0, each.limit or 0)
            for key, value in (added.options | ({"limit": limit} if limit else {})).items():
                table[_spelled(table, key)] = tomlkit.parse(section_toml(value=value))["section"][0]["value"]
            if is_changed := parse(tomlkit.dumps(document)).section[number] != each:
                _write(context, document)
            return is_changed
    keys: dict[str, object] = {**section, **({"agents": [context.agent]} if context.config.agent.others else {})}
    if any(each.title == added.title for each in context.config.section):
        keys["title"] = f"{added.title[:180]} ({len(context.config.section)})"
    table = tomlkit.parse(section_toml(**keys)).item("section")[0]  # type: ignore[index]
    document.setdefault(_spelled(document, "section"), tomlkit.aot()).append(table)
    _write(context, document)
    return True


def _is_a_form_of(present: Section, new: Section) -> bool:
    """By the same query, or by the title that we gave it."""
    is_alike = all(present.options.get(key) == new.options.get(key) for key in ("database", "path"))
    return present.options == new.options or (is_alike and (present.title, present.source) == (new.title, new.source))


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
