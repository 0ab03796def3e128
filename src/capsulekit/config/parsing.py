"""From the text of `capsule.toml` to a `Config`, with errors that say where it is wrong."""

import re
import tomllib
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from capsulekit.config import schema
from capsulekit.config.paths import CONFIG_FILE
from capsulekit.config.schema import SECTION_KEYS, Agents, Config, Section
from capsulekit.errors import BadInput, unknown

Shape = TypeVar("Shape", bound=Struct)
MAX_SECTIONS = 500


def parse(text: str) -> Config:
    try:
        document = _lowered(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(
            f"{CONFIG_FILE} is not valid TOML: {error}. Correct that line; a comment starts with #."
        ) from None
    except RecursionError:
        raise BadInput(f"{CONFIG_FILE} is nested too deeply. No setting needs more than a list in a table.") from None
    if (key := min(document.keys() - Config.__struct_fields__, default=None)) is not None:
        raise BadInput(f"{CONFIG_FILE}: {unknown('key', key, Config.__struct_fields__)}")
    agents = convert(document.get("agent", {}), Agents, "[agent]")
    guards = enumerate(_tables(document, "guard"), 1)
    return Config(
        agent=agents,
        budget=convert(document.get("budget", {}), schema.Budget, "[budget]"),
        boot=convert(document.get("boot", {}), schema.Boot, "[boot]"),
        index=_index(document.get("index", {})),
        section=[_section(table, agents) for table in _tables(document, "section")],
        guard=[convert(table, schema.Guard, f"[[guard]] number {n}") for n, table in guards],
        store=convert(document.get("store", {}), schema.StoreSettings, "[store]"),
        memory=convert(document.get("memory", {}), schema.MemorySettings, "[memory]"),
        recall=convert(document.get("recall", {}), schema.RecallSettings, "[recall]"),
        shadow=convert(document.get("shadow", {}), schema.ShadowSettings, "[shadow]"),
        llm=convert(document["llm"], schema.Llm, "[llm]") if "llm" in document else None,
        alert=convert(document.get("alert", {}), schema.Alert, "[alert]"),
    )


def convert(table: object, shape: type[Shape], where: str, beside: tuple[str, ...] = ()) -> Shape:
    """A TOML table as a `shape`. `beside` names further keys that are valid there, for the hint on a typo."""
    try:
        if not isinstance(table, dict):
            raise BadInput("this must be a table: its name in one pair of brackets, then key = value lines.")
        table = _lowered(table)
        if (key := min(table.keys() - shape.__struct_fields__, default=None)) is not None:
            raise unknown("key", key, (*shape.__struct_fields__, *beside))
        return msgspec.convert(table, shape, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"{CONFIG_FILE}, {where}: {_reworded(str(error))}") from None
    except BadInput as error:
        raise BadInput(f"{CONFIG_FILE}, {where}: {error}") from None


def place_of(title: object) -> str:
    return f"[[section]] {str(title)[:80]!r}"


def _lowered(table: dict[str, Any]) -> dict[str, Any]:
    lowered = {key.lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        twice = next(key for key in lowered if sum(other.lower() == key for other in table) > 1)
        raise BadInput(f"the key {twice!r} is in {CONFIG_FILE} twice, in different letter case. Spell it one way.")
    return lowered


def _reworded(problem: str) -> str:
    if missing := re.search(r"missing required field `(\w+)`", problem):
        return f"the key {missing[1]!r} is missing. Add it."
    expectation, _, key = problem.replace("`", "").replace(" | null", "").partition(" - at $.")
    return f"the value of {key!r} is wrong: {expectation[0].lower()}{expectation[1:]}. Correct it."


def _tables(document: dict[str, Any], name: str) -> list[dict[str, Any]]:
    tables = document.get(name, [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise BadInput(f"{CONFIG_FILE}: each {name} starts with [[{name}]], in two pairs of brackets.")
    if len(tables) > MAX_SECTIONS:
        raise BadInput(f"{CONFIG_FILE} has {len(tables)} [[{name}]] tables. The limit is {MAX_SECTIONS}; remove some.")
    return [_lowered(table) for table in tables]


def _index(table: object) -> dict[str, str]:
    if not isinstance(table, dict) or not all(isinstance(about, str) for about in table.values()):
        raise BadInput(f'{CONFIG_FILE}, [index]: write each entry as "path/in/quotes.md" = "what is there".')
    return table


def _section(table: dict[str, Any], agents: Agents) -> Section:
    where = place_of(table.get("title", "without a title"))
    options = {key: value for key, value in table.items() if key not in SECTION_KEYS}
    if options and not ("source" in table and "title" in table):
        from difflib import get_close_matches

        # With `source` or `title` misspelt, the source's own keys look unknown too: blame the likeliest typo.
        typo = min(options, key=lambda key: not get_close_matches(key, ("source", "title"), cutoff=0.7))
        if "source" not in table or get_close_matches(typo, ["title"]):
            raise BadInput(f"{CONFIG_FILE}, {where}: {unknown('key', typo, SECTION_KEYS)}")
    section = convert({key: table[key] for key in table.keys() - options} | {"options": options}, Section, where)
    if (name := min(set(section.agents) - set(agents.names), default=None)) is not None:
        raise BadInput(f"{CONFIG_FILE}, {where}: {unknown('agent', name, agents.names)} Declare it in [agent] others.")
    return section
