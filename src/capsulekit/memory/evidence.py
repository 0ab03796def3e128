"""What is worked out when a memory is written, so that hooks only have to read: its cues, and its family."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile

from capsulekit.config.context import Context
from capsulekit.store import cues, memories, messages, tables
from capsulekit.store.memories import DISTILLER, MemoryRow
from capsulekit.store.messages import MessageRow
from capsulekit.text.cues import cue_of_file, cues_of_error, cues_of_statement, names_in, paths_in
from capsulekit.text.likeness import likeness
from capsulekit.text.terms import terms_in

ONE_MATTER = 0.4  # fitted by benchmarks/standing.py
_RELATED = 0.25
_MOST_COMPARED, _USUAL_TERMS = 12, 16
_MOST_FILES, _MOST_ERRORS = 2, 3


def prepare(context: Context, row: MemoryRow) -> MemoryRow:
    """Call it inside `writing`."""
    if row.author == DISTILLER:
        return row
    if row.family is None:
        row = _in_its_family(context, row)
        tables.update(context.db, "memories", {"family": row.family, "repeats": row.repeats}, {"id": row.id})
    cues.add(context.db, row.id, cues_of(context, row) | words_of(row.essence))
    return row


def prepare_the_rest(context: Context) -> None:
    while ids := cues.not_indexed(context.db, context.agent, 200):
        with context.writing():
            for row in sorted(memories.with_ids(context.db, ids), key=lambda row: row.id):
                prepare(context, *memories.with_ids(context.db, [row.id]))


def cues_of(context: Context, row: MemoryRow) -> set[str]:
    """From its own words, and from the turn that taught it. A rule is also due at a task that it names, as `push`."""
    turn, verbs = _turn_of(context, row), {f"verb {term}" for term in terms_in(row.essence) if row.is_rule}
    calls = {each.call_id: each.text[:500] for each in turn if each.role == "call"}
    failures = [
        (likeness(row.essence, f"{calls.get(each.call_id, '')} {each.text[:2000]}"), each.text)
        for each in turn
        if each.role == "result" and each.kind == "error"
    ]
    best, *others = sorted(failures, reverse=True)[:_MOST_ERRORS] or [(0, "")]
    errors = [text for score, text in (best, *others) if score >= _RELATED or (text == best[1] and not row.is_rule)]
    edited = [path for each in turn if (each.role, each.kind) == ("call", "edit") for path in each.text.splitlines()]
    files = sorted(set(edited), key=lambda path: (-likeness(row.essence, path), -edited.count(path), path))
    found = cues_of_statement(row.essence).union(*map(cues_of_error, errors), map(cue_of_file, files[:_MOST_FILES]))
    return found | verbs


def words_of(text: str) -> set[str]:
    """Kept beside the cues, to find the memories that are like a text. No call has them."""
    return {f"word {term}" for term in terms_in(text[:2000])}


def kinship(one: str, other: str) -> float:
    """The share of their words that they have in common. Those that name different things have none."""
    (words, things), (other_words, other_things) = _parts_of(one), _parts_of(other)
    is_apart = things and other_things and things.isdisjoint(other_things)
    return 0 if is_apart else 2 * len(words & other_words) / (len(words) + len(other_words) or 1)


@lru_cache(maxsize=2048)
def _parts_of(text: str) -> tuple[frozenset[str], frozenset[str]]:
    """Its words, and the things that it names."""
    files = (path.rstrip("/").rpartition("/")[2] for path in paths_in(text))
    return frozenset(terms_in(text)), frozenset((*names_in(text), *files))


def fit(statement: str, family: Sequence[str]) -> float:
    """With its latest members as a whole, since one like member after another would lead anywhere."""
    return sum(kinship(statement, each) for each in family[-_MOST_COMPARED:]) / len(family[-_MOST_COMPARED:])


def most_alike(context: Context, text: str) -> list[MemoryRow]:
    """The written memories that have a fair share of its words."""
    words = words_of(text)
    ids = cues.sharing_most(context.db, words, max(2, min(len(words), _USUAL_TERMS) * _RELATED), _MOST_COMPARED)
    return memories.current(context.db, context.agent, "id", ids)


def _in_its_family(context: Context, row: MemoryRow) -> MemoryRow:
    """A keyed value and a matter of one day have their own ways to be told from others. No lesson speaks for a rule."""
    others = [each for each in most_alike(context, row.essence) if each.id != row.id]
    free = (each for each in others if not (each.key or row.key) and each.shows_from == row.shows_from)
    peers = (each for each in free if bool(each.is_rule or each.pinned) == bool(row.is_rule or row.pinned))
    near = {each.family for each in peers if each.family and kinship(row.essence, each.essence) >= ONE_MATTER}
    members = memories.current(context.db, context.agent, "family", near)
    scores = {name: fit(row.essence, [each.essence for each in members if each.family == name]) for name in near}
    family = max(sorted(near), key=scores.__getitem__, default=None)
    return row._replace(
        family=family if family and scores[family] >= ONE_MATTER else row.capsule_id,
        repeats=row.repeats + len(others),
    )


def _turn_of(context: Context, row: MemoryRow) -> Sequence[MessageRow]:
    db = context.db
    cited = [pointer.message_id for _, pointer in memories.pointers_of(db, [row.id]) if pointer.message_id]
    line = next(iter(messages.with_ids(db, cited[-1:])), None)
    return list(takewhile(lambda each: each.line <= line.line, messages.of_turn(db, line))) if line else []
