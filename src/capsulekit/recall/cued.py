"""Which memories a tool call meets, by their numbers alone. Most calls meet none, and their hook then ends here."""

from collections import Counter

from capsulekit.config.context import Context
from capsulekit.store import cues
from capsulekit.text.cues import Deed, cues_of_deed, runs, touches

_MOST_FOR_A_CUE = 12  # a file that hundreds of memories name brings only the latest
_MOST_WEIGHED = 40

Cued = list[tuple[Context, list[int]]]  # for each store that has any, the best first


def before(context: Context, deed: Deed) -> Cued:
    """Those whose stated cue the call would meet. To read a file is harmless."""
    found = ((store, _stated(store, deed, by_files=deed.is_edit)) for store in context.and_everywhere())
    return [(store, ids) for store, ids in found if ids]


def after(context: Context, deed: Deed) -> Cued:
    """Those with a stated cue come before those whose cues were found."""
    asked, stores = cues_of_deed(deed), context.and_everywhere()
    found = ((store, [*_stated(store, deed, by_files=True), *with_cues(store, asked)]) for store in stores)
    return [(store, ids) for store, ids in found if ids]


def with_cues(context: Context, asked: set[str]) -> list[int]:
    """First those with the most cues that few others have, and of equals the latest."""
    scores: Counter[int] = Counter()
    for ids in cues.holders(context.db, asked).values():
        scores.update(dict.fromkeys(ids[:_MOST_FOR_A_CUE], 1 + 100 // len(ids)))
    return sorted(scores, key=lambda each: (-scores[each], -each))[:_MOST_WEIGHED]


def _stated(context: Context, deed: Deed, *, by_files: bool) -> list[int]:
    return [each for each, cue in cues.stated(context.db) if runs(deed, cue) or (by_files and touches(deed, cue))]
