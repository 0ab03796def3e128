"""The account of an earlier conversation: which one a prompt concerns, and how that came out. This only reads."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.recall.question import Question, question_of
from capsulekit.sessions.summary import Entry, Group, cited_lines, stored_summary, that_fit, with_short_ids
from capsulekit.store import memories, messages, passages, sessions, transcripts
from capsulekit.store.messages import MessageRow
from capsulekit.store.passages import Filter, PassageRow
from capsulekit.system.clock import day
from capsulekit.system.worktrees import MAIN_BRANCHES
from capsulekit.text.lines import as_lines, size
from capsulekit.text.markers import ACCOUNT_TITLE
from capsulekit.text.terms import terms_in

MOST_BYTES = 4000
_CANDIDATES, _BEST_PASSAGES, _MOST_CONVERSATIONS = 100, 3, 3
_FRAME, _LEAST = 130, 600  # bytes: around each conversation, and for each that the best leaves room for
# Set with `benchmarks/accounts.py` and on real weeks of work.
ENOUGH = 0.75  # of a lead
_USUAL_TERMS, _USUAL_TURNS, _SATURATION = 30, 20, 1.5
_RARE = 5  # passages that have a word
_BY_CHANCE = 0.65  # times the score of the best conversation for which an account has no place


class Match(NamedTuple):
    lead: float  # how far it stands out
    transcript_id: int
    message_ids: list[int]  # the best first


def matches(context: Context, question: Question, only: Filter, present: Collection[int] = ()) -> list[Match]:
    """The best first. One that the `present` transcripts match half as well is no news."""
    db, talk = context.db, only._replace(is_talk=True)
    ids = db.best_by_words(question.rarest, *talk.sql(), _CANDIDATES) if question.rarest else []
    weights = question.rarities
    best: defaultdict[int, list[PassageRow]] = defaultdict(list)
    rows = passages.with_ids(db, ids, talk) if ids else []
    for row in sorted(rows, key=lambda row: -sum(weights.get(term, 0) for term in set(row.terms.split()))):
        best[row.transcript_id or 0].append(row)
    scores = Counter({each: _score(rows[:_BEST_PASSAGES], weights) for each, rows in best.items()})
    leading = dict(scores.most_common(_MOST_CONVERSATIONS + 1))
    rest = min(leading.values()) if len(leading) > _MOST_CONVERSATIONS else 0
    usual = max([_BY_CHANCE * rest, *(2 * scores[each] for each in present)])
    found = []
    for each in leading.keys() - present:
        # A long conversation has more chances to match, and a long prompt more words.
        score = scores[each] * min(_USUAL_TURNS / passages.last_turn(db, each), 1) ** 0.25
        lead = (score - usual) / math.sqrt(sum(weights.values()) + 1)
        found.append(Match(lead, each, [row.message_id or 0 for row in best[each][:_BEST_PASSAGES]]))
    return sorted(found, reverse=True)


def _score(rows: Sequence[PassageRow], weights: dict[str, float]) -> float:
    """BM25 of the passages together. A single word says nothing."""
    counts: defaultdict[str, float] = defaultdict(float)
    for terms in (row.terms.split() for row in rows):
        for term in weights.keys() & terms:
            counts[term] += min(_USUAL_TERMS / len(terms), 1)
    parts = [weights[term] * count * (1 + _SATURATION) / (count + _SATURATION) for term, count in counts.items()]
    return sum(parts) if len(parts) > 1 else 0


def on_the_matter(
    context: Context, question: Question, found: Sequence[Match], only: Filter, present: Collection[int] = ()
) -> list[Match]:
    """The best, and those that amend it or that it amends. They may share only its words, and not the prompt's."""
    best, *others = found
    rows = messages.with_ids(context.db, best.message_ids)
    said = " ".join(row.to_volunteer().text[:600] for row in rows)
    related = matches(context, question_of(context.db, said, context.db.now()), only)
    chosen = {each.transcript_id: each for each in _in_passing(context, question, rows, only)}
    chosen |= {each.transcript_id: each for each in reversed([*others, *related]) if each.lead >= ENOUGH}
    kin = (each for each in chosen.values() if each.transcript_id not in (best.transcript_id, *present))
    return [best, *sorted(kin, reverse=True)][:_MOST_CONVERSATIONS]


def _in_passing(context: Context, question: Question, rows: Sequence[MessageRow], only: Filter) -> list[Match]:
    """Where the user later came back to a rare word of both the prompt and these rows, amid talk of other things."""
    db, typed = context.db, {term for row in rows if row.role == "user" for term in terms_in(row.text[:600])}
    counts = db.frequencies([term for term in question.found if term in typed])
    rare = {term: question.found[term] for term, count in counts.items() if count <= _RARE}
    later = only._replace(is_talk=True, speaker="user", since=max(row.dated for row in rows))
    found = passages.with_ids(db, db.best_by_words(rare, *later.sql(), _RARE), later) if rare else []
    return [Match(0, row.transcript_id or 0, [row.message_id or 0]) for row in found]


def account(context: Context, chosen: Sequence[Match], room: int) -> str:
    """In order of time, so that a later word visibly overrules an earlier one. The best has first claim."""
    from capsulekit.sessions.entries import account_of  # slow to load, and most prompts get no account

    room, told = room - size(ACCOUNT_TITLE) - 1, []
    for place, match in enumerate(chosen):
        rows = messages.spoken(context.db, match.transcript_id)
        share = room - min(_LEAST, room // 4) * (len(chosen) - place - 1)
        kept = list(_without_old_values(context, rows))
        if not any(row.id in match.message_ids for row in kept):
            continue
        rows, replaced = kept, len(rows) - len(kept)
        lines = [row.line for row in rows if row.id in match.message_ids]
        entries, total = account_of(rows, lines, share - _FRAME)
        if entries:
            dated = max((row.dated for row in rows if row.line in lines), default=rows[0].dated)
            opening = f"On {day(dated)}{_on_branch(context, rows[0].transcript)}"
            told.append((dated, _told(context, rows[0].transcript, opening, entries, total + replaced, share)))
            room -= size(told[-1][1])
    return "".join([f"{ACCOUNT_TITLE}\n", *(text for _, text in sorted(told))]) if told else ""


def _without_old_values(context: Context, rows: list[MessageRow]) -> Iterator[MessageRow]:
    """Of a turn whose memory was replaced, only what the user said besides is left, where that can be told apart."""
    from capsulekit.text.likeness import without_fact

    sound = {row.id for row in messages.without_replaced(context.db, rows)}
    cited = memories.citing(context.db, context.agent, [row.original for row in rows if row.id not in sound])
    for row in rows:
        if row.id in sound:
            yield row
        elif row.role == "user":
            said = row.to_volunteer().text
            rest = reduce(without_fact, (old.essence for _, old in cited if old.replaced_by), said)
            yield from [row._replace(quotable=f"{rest} […]")] if rest not in ("", said) else ()


def _on_branch(context: Context, transcript: str) -> str:
    file = transcripts.named(context.db, transcript)
    branch = file and sessions.find(context.db, context.agent, file.session).branch
    return f", on branch {branch}" if branch and branch not in MAIN_BRANCHES else ""


def asked_for(context: Context, query: str, since: float | None, until: float | None) -> str:
    """The account of the best conversation, though it may not stand out enough for a hint."""
    only, question = Filter(context.agent, since=since, until=until), question_of(context.db, query, context.db.now())
    found = [each for each in matches(context, question, only) if each.lead > 0]
    return account(context, on_the_matter(context, question, found, only), MOST_BYTES) if found else ""


def rest_of_thread(context: Context, session: str, room: int) -> str:
    """Its handoff, of which the start gave only the gist."""
    from capsulekit.sessions.threads import in_git

    summary = stored_summary(context, session)
    entries = [
        each._replace(text=f"{each.group.value}: {each.text}") if each.group in (Group.ACTIONS, Group.CHANGED) else each
        for each in summary.lines
    ]
    opening = f"The latest work here. {in_git(context, session, summary).text}".strip()
    total, room = len(entries) + sum(summary.unlisted.values()), room - size(ACCOUNT_TITLE) - 1
    return f"{ACCOUNT_TITLE}\n{_told(context, summary.transcript, opening, entries, total, room)}" if entries else ""


def _told(context: Context, transcript: str, opening: str, entries: list[Entry], total: int, room: int) -> str:
    def head(left_out: int) -> str:
        name, more = with_short_ids(transcript), f"{left_out} more in " if left_out else ""
        if context.paths.is_an_audiences:  # its agent has no shell there
            return f"- {opening} [{more}{name}]"
        return f"- {opening} [{more}`{context.command('show', name)}`; L7 is {name}#line_7]"

    shown = that_fit(cited_lines(context, entries, transcript), room - size(head(total)) - 2)
    return as_lines([head(total - len(shown)), *(each.text for each in shown)]) + "\n"
