"""What the client's own summary lost at each compaction of a transcript."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from capsulekit.config.context import Context
from capsulekit.config.paths import Paths
from capsulekit.sessions.digest import Digest, is_bare
from capsulekit.sessions.from_transcript import unread
from capsulekit.sessions.outward_actions import IN_GIT
from capsulekit.shadow.results import Shadow, ShadowItem
from capsulekit.store import transcripts
from capsulekit.store.sqlite import SQLite
from capsulekit.text.excerpts import users_words
from capsulekit.text.likeness import ALIKE, likeness
from capsulekit.text.lines import clip, count
from capsulekit.wake.preparing import hand_off

_FIX = "Run `capsule connect CLIENT`, so that the handoff follows each compaction."


def audit_transcript(context: Context, path: Path) -> Shadow:
    """The transcript goes to a scratch store, so that looking at one does not ingest it."""
    items: list[ShadowItem] = []
    compactions, digest = 0, Digest()
    with tempfile.TemporaryDirectory() as folder:
        paths = Paths.apart(context.paths.project, Path(folder))
        scratch = context._replace(paths=paths, db=SQLite(paths.store))
        session, ingest = hand_off(scratch, path, None)
        files = [
            file for file in transcripts.of_session(scratch.db, scratch.agent, session or "") if not file.is_helper
        ]
        for row, _ in unread(scratch, files, {}):
            if row.role == "summary" and row.text:
                compactions += 1
                for what, ref, risk in _lost(digest, row.text):
                    why = f"The summary of compaction {compactions} lost {what} ({ref})."
                    items.append(ShadowItem(row.ref, "blind", "blind", why, _FIX, risk))
            digest.take(row, by_helper=False)
            digest.trim()
        scratch.db.close()
    told = f"{count(compactions, 'compaction')} with a readable summary; {count(len(items), 'loss', 'losses')}."
    return Shadow(sorted(items, key=lambda item: -item.risk), len(items), warnings=[told, *map(str, ingest.problems)])


def _lost(digest: Digest, summary: str) -> Iterator[tuple[str, str, float]]:
    lowered = summary.lower()
    for request in digest.requests:
        words = users_words(request.text, 200)
        if not is_bare(request.text) and likeness(words, summary) < ALIKE:
            yield f'the user\'s words "{words}"', request.ref, 0.7
    for ref, action, _ in digest.work.actions.values():
        number = re.search(r"^commit (\w+)|#(\d+)$", action.name)
        is_told = (
            re.search(rf"\b{number[1] or number[2]}", lowered) if number else likeness(str(action), summary) >= ALIKE
        )
        if action.kind != "unknown" and not is_told:
            yield f"the action {action}", ref, 0.5 if action.kind in IN_GIT else 0.8
    for task in digest.work.tasks.values():
        if likeness(task.text, summary) < ALIKE:
            yield f'the open to-do "{clip(task.text, 120)}"', task.ref, 0.6
    for path, ref in digest.work.changed.items():
        if path.rpartition("/")[2].lower() not in lowered:
            yield f"the changed file {path}", ref, 0.4
