"""How much of a store each encoder delivered."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from capsulekit.config.context import Context
from capsulekit.shadow.user_stores import Store
from capsulekit.text.lines import count
from capsulekit.text.redact import redact
from capsulekit.wake.deliveries import Delivery

Sight = Literal["seen", "partial", "blind"]

DELIBERATE_PARTS = ("handoff", "actions", "mood")
# The share of a store's risk that is left. Of what is missing, wake may say how much it is, or nothing.
SEEN, COUNTED, LEFT_OUT, BLIND = 0.1, 0.3, 0.75, 1


class View(NamedTuple):
    exposure: float
    remark: str
    section: Delivery | None = None  # one that reads it, and could be mended

    @property
    def sight(self) -> Sight:
        return "seen" if self.exposure == SEEN else "blind" if self.exposure == BLIND else "partial"


def sections_reading(context: Context, store: Store, deliveries: Iterable[Delivery]) -> list[Delivery]:
    path = context.path(store.place).resolve()

    def reads(delivery: Delivery) -> bool:
        named = [each for each in delivery.reads if not each.startswith(("git:", "notes:", "ledger:"))]
        paths = {context.path(each).resolve() for each in named if "://" not in each}
        has_table = store.table is None or _has_table(delivery, store.table)
        if redact(store.place) in named or path in paths or (delivery.runs_code and paths & set(path.parents)):
            return has_table or (delivery.runs_code and not _names(delivery.window, "from"))
        return has_table and delivery.runs_code and _names(delivery.window, Path(store.place).name)

    return list(filter(reads, deliveries))


def automated(store: Store, sections: Sequence[Delivery]) -> View:
    """`sections` are those that read it."""
    if not sections:
        return View(BLIND, "No section reads it")
    working = [each for each in sections if not each.failure]
    titles = " and ".join(repr(each.title) for each in (working or sections)[:2])
    if not working:
        return View(BLIND, f"{titles} reads it, but failed ({sections[0].failure})", sections[0])
    arrived = [each for each in working if each.has_space and (each.shown or not each.total)]
    if not arrived:
        return View(BLIND, f"{titles} reads it, but the budget left none of it in wake", working[0])
    exposure, remark = _by_rows(store, arrived)
    return View(exposure, f"{titles} {remark}", arrived[0])


def _by_rows(store: Store, arrived: Sequence[Delivery]) -> tuple[float, str]:
    text, dropped = shown_text(arrived), sum(each.over_budget + each.over_limit for each in arrived)
    is_age_only = any(each.is_age_only for each in arrived)
    if any(each.runs_code for each in arrived) and not is_age_only:
        return SEEN, "reads it"
    if any(each.waiting and each.waiting >= store.open_count > 0 for each in arrived):
        return SEEN, "shows or counts all its open rows"
    if is_age_only and not text:
        return LEFT_OUT, "gives only its age"
    if not store.open_count:
        return SEEN, "reads it"
    waiting = store.rows_that_are("open")
    named = store.named_in(text, waiting)
    # Rows may be shown by columns that mark none of them. Then their number has to tell.
    is_by_number = store.kind == "table" and not dropped and not store.named_in(text, store.rows)
    if (sum(len(each.shown) for each in arrived) if is_by_number else named) >= store.open_count:
        return SEEN, "shows its open rows"
    if dropped and not any(each.source == "file" for each in arrived):
        return COUNTED, f"counts {dropped:,} more than it shows"
    return LEFT_OUT, f"reads it, but leaves out {count(store.open_count - named, 'open row')}"


def deliberate(store: Store, text: str) -> Sight:
    """`text` is what the deliberate encoder delivered."""
    named = store.named_in(text, store.rows_that_are("open" if store.open_count else "any")[-50:])
    if named >= store.open_count > 0:
        return "seen"
    is_named = _names(text, Path(store.place).name) and (store.table is None or _names(text, store.table))
    return "partial" if named or is_named else "blind"


def encoder_of(delivery: Delivery) -> str:
    return "deliberate" if delivery.part in DELIBERATE_PARTS else "automated"


def shown_text(deliveries: Iterable[Delivery], encoder: str | None = None) -> str:
    return "\n".join(line for each in deliveries if encoder in (None, encoder_of(each)) for line in each.shown).lower()


def _has_table(delivery: Delivery, table: str) -> bool:
    """The database says which tables a query read. For a command or a query that failed, the text has to."""
    if delivery.source == "sql" and not delivery.failure:
        return any(each.lower().startswith(f"{table.lower()}.") for each in delivery.touched)
    return _names(delivery.code or delivery.window, table.rpartition(".")[2])


def _names(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text, re.IGNORECASE))
