"""Finds the column of a table that says which rows are still open, from its name and its values."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Row = Sequence[object]

OPEN_WORDS = (
    r"open(?:ed)?|new|pending|to_?do|wait\w*|awaiting\w*|queued?|received|requested|submitted|scheduled|active|draft|due"
    r"|overdue|outstanding|in_?progress|processing|doing|started|blocked|on_?hold|retry\w*|needs?_\w+|backlog|triage"
    r"|escalated|assigned|placed|inbox|un(?:paid|read|sent|answered|resolved|processed|handled|assigned|confirmed|\w+ed)"
)
CLOSED_WORDS = (
    r"done|closed|complete[d]?|finished|resolved|answered|responded|replied|sent|paid|settled|processed|handled|shipped"
    r"|fulfill?ed|delivered|dispatched|refunded|approved|rejected|declined|confirmed|ack(?:ed|nowledged)?|notified"
    r"|reviewed|signed|fixed|cancell?ed|succe(?:ss|eded)|returned|contacted|collected|published|billed|invoiced|solved"
)
# As a status in German, Dutch, the Nordic and Romance languages, Polish, Russian, Chinese and Japanese.
_OPEN_ELSEWHERE = (
    r"offen|neu|ausstehend|wartend|in_(?:bearbeitung|arbeit|behandeling)|unbe\w+t|nieuw|åben|öppen|ouverte?|nouve(?:au|lle)"
    r"|en_(?:attente|cours|curso|espera|proceso)|à_faire|abiert[oa]|abert[oa]|apert[oa]|pend[ie]+nte|n(?:uev|ov|uov)[oa]"
    r"|in_(?:attesa|corso)|em_andamento|otwart\w|now[ey]|открыт\w?|нов\w\w|в_работе|ожида\w+|[未待]\w+|\w+中"
)
_CLOSED_ELSEWHERE = (
    r"erledigt|(?:ab)?geschlossen|"
    r"be(?:antwortet|zahlt)|fertig|ver(?:sendet|sandt)|storniert|gesloten|afgerond|klaar|betaald"
    r"|lukket|stängd|(?:ferm|termin|trait|pay|envoy|annul)ée?|résolue?|clos|fait|(?:cerrad|resuelt|pagad|enviad|cancelad"
    r"|completad|respondid|hech|fechad|concluíd|resolvid|pag|chius|completat|risolt|pagat|fatt)[oa]|zamknięt\w|zakończon\w"
    r"|закрыт\w?|выполнен\w?|готов\w?|оплачен\w?|已\w+|完[了成]|\w+済み?"
)
_UNFINISHED = r"running|sending|fail\w*|error\w*|stuck|timed_?out"
TIME_WORDS = "at|on|date|time|ts"
_STATUS = (
    r"status|state|stage|phase|progress|disposition|lifecycle|step"
    r"|statut|état|estado|stato|zustand|situação|статус|状态|状態"
)
_ANSWER = r"reply|response|answer|resolution|outcome|result|decision|verdict|receipt|tracking"
# These look like a step in a row's life, and are none.
_NO_OBLIGATION = (
    r"(?:^|_)(?:creat|updat|modifi|delet|remov|archiv|enabl|disabl|lock|hid|verifi|edit|pinn|starr|featur|cach|expir|add"
    r"|insert|bann|access|encrypt|compress|suspend|deprecat|unsubscrib|subscrib|requir|fail|join|view|load|fetch|record)(?:ed|den|es)"
    r"|(?:^|_)(?:speed|seed|feed|red|need|shared|used|last)(?:$|_)"
)
_YES, _NO = (
    ("1", "true", "t", "yes", "y", "ja", "oui", "sí", "sim"),
    ("0", "false", "f", "no", "n", "", "nein", "non", "nee"),
)


class Obligation(NamedTuple):
    """A row is open if its `column` is among `values`; with `inverted`, if it is not. An empty value is ""."""

    column: int
    values: frozenset[str]
    inverted: bool
    confidence: float

    def is_open(self, row: Row) -> bool:
        return (plain(row[self.column]) in self.values) != self.inverted


def plain(value: object) -> str:
    return "" if value is None else str(value).strip().lower()


def words_of(name: str) -> str:
    """ "isDone" and "Is done" both as "is_done"."""
    return re.sub(r"\W+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()).strip("_")


def has_word(name: str, words: str) -> bool:
    return bool(re.search(rf"(?:^|_)(?:{words})(?:e?s)?(?:$|_)", words_of(name)))


def obligation_in(columns: Sequence[str], rows: Sequence[Row]) -> Obligation | None:
    """`rows` are oldest first."""
    found = (
        each
        for number, name in enumerate(columns)
        for each in _readings(number, name, [plain(row[number]) for row in rows])
    )

    def likelihood(each: Obligation) -> float:
        return each.confidence + (0.15 if any(map(each.is_open, rows)) else 0)

    return max(found, key=likelihood, default=None)


def _readings(column: int, name: str, values: list[str]) -> Iterator[Obligation]:
    if re.search(_NO_OBLIGATION, words_of(name)):
        return
    distinct = set(values)
    says_closed, is_participle = (
        has_word(name, f"{CLOSED_WORDS}|{_CLOSED_ELSEWHERE}"),
        has_word(name, r"[a-z]{3,}ed|read|seen"),
    )
    if distinct <= {*_YES, *_NO}:
        if has_word(
            name, rf"(?!active|new|draft|opened|received|started|assigned)(?:{OPEN_WORDS})|needs?|requires?|not"
        ):
            yield Obligation(column, frozenset(_YES), False, 0.9)
        elif says_closed or is_participle:
            yield Obligation(column, frozenset(_NO), False, 1 if says_closed else 0.7)
    elif len(distinct) <= 12:
        yield from _statuses(column, name, distinct)
    is_dated = has_word(name, f"{TIME_WORDS}|by|when")
    is_filled_on_closing = says_closed or has_word(name, _ANSWER) or (is_participle and is_dated)
    if is_filled_on_closing and not distinct & {"1", *filter(None, _NO)}:
        yield Obligation(column, frozenset({""}), False, 0.9 if says_closed else 0.65)
    if fresh := _only_in_the_latest(values):
        yield Obligation(column, frozenset({fresh[0]}), False, 0.75 if has_word(name, _STATUS) or says_closed else 0.5)


def _statuses(column: int, name: str, distinct: set[str]) -> Iterator[Obligation]:
    opened = {value for value in distinct if re.fullmatch(f"{OPEN_WORDS}|{_OPEN_ELSEWHERE}", words_of(value))}
    closed = {value for value in distinct if re.fullmatch(f"{CLOSED_WORDS}|{_CLOSED_ELSEWHERE}", words_of(value))}
    closed -= opened
    is_named = has_word(name, _STATUS)
    if closed and (opened or is_named):
        yield Obligation(column, frozenset(closed), True, 1 if opened else 0.8)
    elif opened - {"active", "new", "draft"} or (opened - {"active"} and is_named):
        unfinished = {value for value in distinct if re.fullmatch(_UNFINISHED, words_of(value))}
        yield Obligation(column, frozenset(opened | unfinished), False, 0.9 if is_named else 0.6)


def _only_in_the_latest(values: list[str]) -> list[str]:
    """In any language, a queue shows as a value that the latest rows have and the older ones have left behind."""
    older, counts = values[: len(values) // 2], Counter(values)
    if len(values) < 6 or values[-1] in older or not (len(counts) <= 4 or values[-1] == ""):
        return []
    return [values[-1]] if counts[values[-1]] > 1 or len(counts) == 2 else []
