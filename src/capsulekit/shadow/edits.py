"""Changes to `capsule.toml` that keep its comments."""

import tomlkit

from capsulekit import config
from capsulekit.context import Context
from capsulekit.errors import BadInput
from capsulekit.files import read_handwritten, replace
from capsulekit.starter.template import section_toml
from capsulekit.text import one_line


def add_section(context: Context, section: dict[str, str | int]) -> None:
    """Does nothing if the agent has that section already."""
    added = config.parse(section_toml(**section)).section[0]
    if any(each.options == added.options for each in context.config.sections_of(context.agent)):
        return
    keys: dict[str, object] = {**section, **({"agents": [context.agent]} if context.config.agent.others else {})}
    if any(each.title == added.title for each in context.config.section):
        keys["title"] = f"{added.title[:180]} ({len(context.config.section)})"
    document = _read(context)
    table = tomlkit.parse(section_toml(**keys)).item("section")[0]  # type: ignore[index]
    document.setdefault(_spelled(document, "section"), tomlkit.aot()).append(table)
    _write(context, document)


def accept(context: Context, location: str, why: str) -> None:
    if not why.strip():
        raise BadInput("say why this shadow is acceptable, with --why.")
    document = _read(context)
    shadow = document.setdefault(_spelled(document, "shadow"), tomlkit.table(is_super_table=True))
    shadow.setdefault("accepted", tomlkit.table())[one_line(location, 500)] = one_line(why, 500)
    _write(context, document)


def _spelled(document: tomlkit.TOMLDocument, key: str) -> str:
    return next((each for each in document if each.lower() == key), key)


def _read(context: Context) -> tomlkit.TOMLDocument:
    return tomlkit.parse(read_handwritten(context.home / config.FILE_NAME))


def _write(context: Context, document: tomlkit.TOMLDocument) -> None:
    text = tomlkit.dumps(document)
    config.parse(text)
    replace((context.home / config.FILE_NAME).resolve(), text)
