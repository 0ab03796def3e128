"""Closing or accepting a blind spot in `capsule.toml`, whose comments stay, and checking that it stays closed."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import tomlkit

from capsulekit.config.context import Context
from capsulekit.config.parsing import parse
from capsulekit.config.schema import Section
from capsulekit.config.snippets import section_toml
from capsulekit.errors import BadInput, SourceError
from capsulekit.shadow.coverage import LEFT_OUT, automated, sections_reading, shown_text
from capsulekit.shadow.databases import UserTable, opened
from capsulekit.shadow.survey import store_at
from capsulekit.shadow.user_stores import SectionKeys, Store
from capsulekit.sources import LATEST_CLOSED
from capsulekit.sources.obligations import Row
from capsulekit.sources.sql import is_postgres
from capsulekit.store import incidents
from capsulekit.store.incidents import Incident
from capsulekit.system.clock import day
from capsulekit.system.files import read_handwritten, replace
from capsulekit.text.lines import one_line
from capsulekit.text.redact import redact
from capsulekit.wake.cold_boot import Finding
from capsulekit.wake.deliveries import Delivery
from capsulekit.wake.gather import rehearse

_MOST_CLOSED = 10


def section_for(store: Store, row: Row | None) -> SectionKeys:
    """The store's usual section, widened if that would not show the row."""
    if row is None:
        return store.section
    if store.table is not None:
        with opened(store.place, store.path, seconds=3) as database:
            return UserTable(database, store.table, database.table_names()[store.table]).section_showing(store, row)
    closed = store.rows_that_are("closed")[::-1][:_MOST_CLOSED]
    if row in closed[LATEST_CLOSED:]:
        depth = closed.index(row) + 1
        return store.section | {"closed": depth, "limit": 2 * depth + 4}
    return store.section | ({"limit": min(max(store.open_count + 3, 12), 40)} if store.open_count else {})


def save(context: Context, store: Store, row: Row | None, fact: str, cause: str) -> None:
    lost = "any" if row is None or not store.obligation else "open" if store.is_open(row) else "closed"
    incident = Incident(store.location, lost, redact(store.place), store.table, fact, cause, context.db.now())
    incidents.save(context.db, context.agent, incident)


def reopened(context: Context) -> Iterator[Finding]:
    accepted = context.config.shadow.accepted
    saved = [each for each in incidents.of(context.db, context.agent) if each.location not in accepted]
    deliveries = rehearse(context) if saved else []
    for incident in saved:
        fix = f"If it no longer matters: `{context.command('shadow', '--accept', incident.location)} --why REASON`."
        try:
            store = store_at(context, _place(context, incident), incident.table_name)
            gap = _gap(store, incident.lost, sections_reading(context, store, deliveries))
            fix = f"Add this to capsule.toml. {fix}\n{redact(section_toml(**store.section))}"
        except (SourceError, OSError) as error:
            gap = f"It cannot be checked: {error}"
        if gap:
            loss = f"On {day(incident.saved_at)} it lost: {incident.fact}"
            problem = f"The blind spot at {incident.location} has reopened. {gap}. {loss}"
            yield Finding("incident_reopened", problem, fix)


def _place(context: Context, incident: Incident) -> str:
    """A URL was saved without its password."""
    named = [*context.config.shadow.places, *(str(each.options.get("database", "")) for each in context.config.section)]
    return next((each for each in named if is_postgres(each) and redact(each) == incident.place), incident.place)


def _gap(store: Store, lost: str, sections: Sequence[Delivery]) -> str | None:
    view = automated(store, sections)
    if view.sight == "blind" or (lost == "open" and view.exposure == LEFT_OUT):
        return view.remark
    rows = store.rows_that_are(lost) if lost != "any" and not any(each.runs_code for each in sections) else []
    return f"Wake shows none of its {lost} rows" if rows and not store.named_in(shown_text(sections), rows) else None


def add_section(context: Context, section: SectionKeys) -> bool:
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
    replace(context.paths.config.resolve(), text)
