"""How much of a store each encoder delivered."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from capsulekit.shadow.user_stores import Store, mentions
from capsulekit.system.files import user_path
from capsulekit.text.lines import count
from capsulekit.text.redact import redact
from capsulekit.wake.deliveries import Delivery

Sight = Literal["seen", "partial", "blind"]

DELIBERATE_PARTS = ("handoff", "actions", "mood")


class View(NamedTuple):
    sight: Sight
    remark: str
    exposure: float  # the share of the store's risk that is left
    section: Delivery | None = None  # one that reads it, and could be mended


def readers(home: Path, place: str, table: str | None, deliveries: Iterable[Delivery]) -> list[Delivery]:
    """The sections that read this file, folder or table."""
    path = (home / user_path(place)).resolve()

    def reads(delivery: Delivery) -> bool:
        named = [each for each in delivery.reads if not each.startswith(("git:", "notes:", "ledger:"))]
        paths = [(home / user_path(each)).resolve() for each in named if "://" not in each]
        is_command = delivery.runs_code
        if redact(place) in named or path in paths or (is_command and any(each in path.parents for each in paths)):
            return (
                table is None
                or _has_table(delivery, table)
                or (is_command and not re.search(r"(?i)\bfrom\b", delivery.window))
            )
        return (
            is_command and _names(delivery.window, Path(place).name) and (table is None or _has_table(delivery, table))
        )

    return list(filter(reads, deliveries))


def automated(home: Path, store: Store, deliveries: Sequence[Delivery]) -> View:
    sections = readers(home, store.place, store.table, deliveries)
    if not sections:
        return View("blind", "No section reads it", 1)
    working = [each for each in sections if not each.failure]
    titles = " and ".join(repr(each.title) for each in (working or sections)[:2])
    if not working:
        return View("blind", f"{titles} reads it, but failed ({sections[0].failure})", 1, sections[0])
    arrived = [each for each in working if each.has_space and (each.shown or not each.total)]
    if not arrived:
        return View("blind", f"{titles} reads it, but the budget left none of it in wake", 1, working[0])
    if any(not each.total or each.runs_code for each in arrived) and not any(each.is_age_only for each in arrived):
        return View("seen", f"{titles} reads it", 0.1)
    if any(each.waiting and each.waiting >= store.open_count > 0 for each in arrived):
        return View("seen", f"{titles} shows or counts all its open rows", 0.1)
    return _by_rows(store, arrived, titles)._replace(section=arrived[0])


def deliberate(store: Store, deliveries: Sequence[Delivery]) -> Sight:
    text = shown_text(each for each in deliveries if each.part in DELIBERATE_PARTS)
    rows = store.marks("open" if store.open_count else "any")[-50:]
    named = sum(mentions(text, marks) for marks in rows)
    if store.open_count and named >= store.open_count:
        return "seen"
    is_named = _names(text, Path(store.place).name) and (store.table is None or _names(text, store.table))
    return "partial" if named or is_named else "blind"


def shown_text(deliveries: Iterable[Delivery]) -> str:
    return "\n".join(line for each in deliveries for line in each.shown).lower()


def _by_rows(store: Store, arrived: Sequence[Delivery], titles: str) -> View:
    text, dropped = shown_text(arrived), sum(each.over_budget + each.over_limit for each in arrived)
    if any(each.is_age_only for each in arrived) and not text:
        return View("partial", f"{titles} gives only its age", 0.8)
    if not store.open_count:
        return (
            View("partial", f"{titles} shows all but {dropped:,}", 0.2)
            if dropped and store.obligation and store.kind == "queue"
            else View("seen", f"{titles} reads it", 0.1)
        )
    missing = sum(not mentions(text, marks) for marks in store.marks("open"))
    # Rows may be shown by columns that mark none of them. Then their number has to tell.
    is_by_number = (
        missing == len(store.marks("open"))
        and store.kind == "table"
        and not any(mentions(text, marks) for marks in store.marks("closed"))
    )
    if (not missing and store.open_count <= len(store.marks("open"))) or (
        is_by_number and not dropped and sum(len(each.shown) for each in arrived) >= store.open_count
    ):
        return View("seen", f"{titles} shows its open rows", 0.1)
    if dropped and store.kind != "text" and not any(each.source == "file" for each in arrived):
        return View("partial", f"{titles} counts {dropped:,} more than it shows", 0.3)
    return View("partial", f"{titles} reads it, but leaves out {count(missing, 'open row')}", 0.75)


def _has_table(delivery: Delivery, table: str) -> bool:
    """The database says which tables a query read. For a command or a query that failed, the text has to."""
    if delivery.source == "sql" and not delivery.failure:
        return any(each.lower().startswith(f"{table.lower()}.") for each in delivery.touched)
    return _names(delivery.code or delivery.window, table.rpartition(".")[2])


def _names(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text, re.IGNORECASE))
