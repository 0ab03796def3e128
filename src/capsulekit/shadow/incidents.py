"""Closing a traced blind spot, and checking ever after that it stays closed."""

from collections.abc import Iterator, Sequence

from capsulekit.config.context import Context
from capsulekit.config.snippets import section_toml
from capsulekit.errors import SourceError
from capsulekit.shadow import config_edits, databases
from capsulekit.shadow.coverage import automated, readers, shown_text
from capsulekit.shadow.fact_search import Sighting
from capsulekit.shadow.survey import store_at
from capsulekit.shadow.user_stores import Store, mentions
from capsulekit.sources.sql import is_postgres, quoted
from capsulekit.store import incidents
from capsulekit.store.incidents import Incident
from capsulekit.system.clock import iso
from capsulekit.text.redact import redact
from capsulekit.wake.cold_boot import Finding
from capsulekit.wake.deliveries import Delivery
from capsulekit.wake.gather import rehearse

_MOST_CLOSED = 10


def section_for(context: Context, sighting: Sighting) -> dict[str, str | int]:
    """The store's usual section, widened or with the row pinned if that would not show it."""
    store, row = sighting.store, sighting.row
    assert store
    if row is None:
        return store.section
    if store.kind != "table":
        closed = [list(each) for each in reversed(store.rows) if not store.is_open(each)]
        depth = closed.index(list(row)) + 1 if list(row) in closed else 0
        if 3 < depth <= _MOST_CLOSED:
            return store.section | {"closed": depth, "limit": 2 * depth + 4}
        return store.section | ({"limit": min(max(store.open_count + 3, 12), 40)} if store.open_count else {})
    with databases.opened(store.place, store.path, seconds=3) as database:
        table = database.describe(store.table or "", dict(database.table_names())[store.table or ""])
        shown = database.run(f"SELECT * FROM ({store.section['query']}) AS shown LIMIT {store.section['limit']}")
        if any(str(each[1]) == str(row[0]) for each in shown):
            return store.section
        return databases.watching(
            store, table, f"CAST({quoted(table.columns[0])} AS TEXT) = {databases.literal(row[0])}"
        )


def close(context: Context, sighting: Sighting, section: dict[str, str | int] | None, fact: str, cause: str) -> bool:
    """Adds the section and saves the incident. Returns whether `capsule.toml` changed."""
    store = sighting.store
    if store is None:
        return False
    is_changed = section is not None and config_edits.add_section(context, section)
    lost = (
        "any" if sighting.row is None or not store.obligation else "open" if store.is_open(sighting.row) else "closed"
    )
    incident = Incident(store.location, lost, redact(store.place), store.table, fact, cause, context.db.now())
    incidents.save(context.db, context.agent, incident)
    return is_changed


def reopened(context: Context) -> Iterator[Finding]:
    saved = [
        each for each in incidents.of(context.db, context.agent) if each.location not in context.config.shadow.accepted
    ]
    deliveries = rehearse(context) if saved else []
    for incident in saved:
        accept = f"If it no longer matters: `{context.command('shadow', '--accept', incident.location)} --why REASON`."
        try:
            store = store_at(context, _place(context, incident), incident.table)
            if store is None:
                raise SourceError("it no longer exists")
            gap = _gap(context, store, incident.lost, deliveries)
            fix = f"Add this to capsule.toml. {accept}\n{redact(section_toml(**store.section))}"
        except (SourceError, OSError) as error:
            gap, fix = f"It cannot be checked: {error}", accept
        if gap:
            problem = (
                f"The blind spot at {incident.location} has reopened. {gap}. On {iso(incident.saved_at)[:10]} it "
                f"lost: {incident.fact}"
            )
            yield Finding("incident_reopened", problem, fix)


def _place(context: Context, incident: Incident) -> str:
    """A URL was saved without its password."""
    named = [*context.config.shadow.places, *(str(each.options.get("database", "")) for each in context.config.section)]
    return next((each for each in named if is_postgres(each) and redact(each) == incident.place), incident.place)


def _gap(context: Context, store: Store, lost: str, deliveries: Sequence[Delivery]) -> str | None:
    view = automated(context.paths.project, store, deliveries)
    own = readers(context.paths.project, store.place, store.table, deliveries)
    if view.sight == "blind" or (lost == "open" and view.exposure > 0.5):
        return view.remark
    rows = store.marks(lost) if lost != "any" and not any(each.runs_code for each in own) else []
    return (
        f"Wake shows none of its {lost} rows"
        if rows and not any(mentions(shown_text(own), marks) for marks in rows)
        else None
    )
