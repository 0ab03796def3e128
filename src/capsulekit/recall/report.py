"""What recall found, as dated and cited text within a budget."""

from capsulekit.recall.hits import Hit, Recalled
from capsulekit.text.lines import as_lines, clip, count, flatten, size
from capsulekit.text.prose import sentences
from capsulekit.text.terms import terms_in

BUDGET_BYTES = 4000
_EXCERPT = 360


def recall_text(recalled: Recalled, query: str, budget: int = BUDGET_BYTES) -> str:
    head = [
        f"{name} appears nowhere in memory. Do not take another's record for it." for name in recalled.unmatched[:5]
    ]
    head += [*recalled.notices, *([recalled.answer] if recalled.answer else [])]
    if not recalled.hits:
        return "\n".join([*head, "Nothing found."])
    asked, entries = set(terms_in(query)), []
    room = budget - size("\n".join(head)) - 60
    for hit in recalled.hits:
        entry = _entry(hit, asked)
        if (room := room - size(entry) - 1) < 0:
            break
        entries.append(entry)
    rest = len(recalled.hits) - len(entries)
    return "\n".join(
        [*head, *entries, *([f"({count(rest, 'more hit')}: raise --bytes or add --json)"] if rest else [])]
    )


def _entry(hit: Hit, asked: set[str]) -> str:
    memory = hit.memory if hit.memory and hit.memory.essence == hit.text else None
    who = f"{memory.trajectory}, memory {memory.capsule_id[:8]}" if memory else hit.speaker
    if hit.quotes and not memory:
        who = f"{who}, quoting or pasting"
    facts = ", ".join(
        filter(None, ((hit.time or "undated")[:10], who, hit.transcript_ref, hit.project and f"from {hit.project}"))
    )
    lines = [f"- {'SUPERSEDED: ' if hit.superseded else ''}{_excerpt(flatten(hit.text), asked)} [{facts}]"]
    others = hit.other_memories[:4] if memory else []
    lines += [f"  - {clip(other.essence, 200)} [{other.trajectory}, memory {other.capsule_id[:8]}]" for other in others]
    if hit.why is not None:
        lines.append(f"  score {hit.score}: " + ", ".join(f"{name} {amount:+.2f}" for name, amount in hit.why.items()))
    return as_lines(lines)


def _excerpt(text: str, asked: set[str]) -> str:
    """From the sentence that has most of the query."""
    if len(text) <= _EXCERPT:
        return text
    best = max(sentences(text), key=lambda sentence: len(asked.intersection(terms_in(sentence))))
    start = text.index(best) if text.index(best) + len(best) > _EXCERPT else 0
    return ("…" if start else "") + clip(text[start:], _EXCERPT)
