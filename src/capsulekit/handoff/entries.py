"""A digest as the lines of a handoff, each with the rank by which it gets space."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from capsulekit.handoff.digest import Digest
from capsulekit.handoff.outward_actions import outward_actions
from capsulekit.handoff.remark_ranking import by_merit
from capsulekit.handoff.summary import Entry, Group, Summary
from capsulekit.handoff.tool_activity import Work
from capsulekit.text.lines import clip, flatten
from capsulekit.text.prose import content_words

# Remarks are ranked 1, 2, 3 and so on; the other entries take their places among them.
_FIRST, _SOON, _LATER = 0, 8.5, 25.5
_NAMES_IN_A_LINE = 8
_NAMES_IN_USE = 25
_ACTIONS_IN_FULL = 4
_WORDS_OF_A_BARE_YES = 3


def summary_of(digest: Digest, transcript: str, most_remarks: int | None) -> Summary:
    work = digest.work
    fixed = [*_request(digest), *_standing(digest), *_actions(work), *_changed(work)]
    told = [entry.text for entry in fixed if entry.group in (Group.REQUEST, Group.STANDING)]
    fresh = [each for each in digest.remarks if each.turn < digest.turn - 50 or not _is_told(each.text, told)]
    best = islice(by_merit(fresh, digest.topics, told), most_remarks) if most_remarks else fresh
    ranks = {id(remark): rank for rank, remark in enumerate(best, 1)}
    remarks = [Entry(each.group, each.text, (each.ref,), ranks.get(id(each), 0)) for each in fresh]
    listed = [*fixed, *(entry for entry in remarks if entry.rank)]
    sure = " ".join(entry.text for entry in listed if entry.rank <= _SOON + 4)
    unlisted = Counter(digest.dropped) + Counter(entry.group for entry in remarks if not entry.rank)
    entries = sorted([*listed, *_in_use(work, sure)], key=lambda entry: list(Group).index(entry.group))
    return Summary(transcript, entries, dict(unlisted))


def _is_told(text: str, told: list[str]) -> bool:
    ending = text[-8:].strip(".;…")
    return any(ending in each and re.sub(r"\W", "", text) in re.sub(r"\W", "", each) for each in told)


def _request(digest: Digest) -> Iterator[Entry]:
    if request := digest.request:
        yield Entry(Group.REQUEST, f'"{clip(request.text, 700)}"', (request.ref,), _FIRST - 1)
        if digest.proposal and len(content_words(request.text)) <= _WORDS_OF_A_BARE_YES:
            yield Entry(
                Group.REQUEST, f"In answer to: {_end_of(digest.proposal.text, 300)}", (digest.proposal.ref,), _FIRST
            )


def _standing(digest: Digest) -> Iterator[Entry]:
    work = digest.work
    if digest.latest:
        yield Entry(Group.STANDING, f"Last said: {clip(digest.latest.text, 300)}", (digest.latest.ref,), _FIRST)
    if work.last_step:
        yield Entry(Group.STANDING, f"Last step: `{work.last_step[1]}`", work.last_step[:1], _SOON)
    for number, todo in enumerate(todo for todo in work.todos.values() if todo.text):
        label = {"in_progress": "In progress", "blocked": "Blocked"}.get(todo.status, "To do")
        yield Entry(Group.STANDING, f"{label}: {clip(todo.text, 150)}", (todo.ref,), _FIRST if number < 6 else _LATER)
    if failure := work.unresolved():
        yield Entry(
            Group.STANDING, f"Unresolved error, from `{failure.subject}`: {failure.words}", (failure.ref,), _FIRST
        )
    for call in work.pending.values():
        for action in islice(outward_actions(call.tool, call.kind, call.text, "", succeeded=True), 1):
            yield Entry(
                Group.STANDING, f"No result on record, so check before repeating: {action.name}", (call.ref,), _FIRST
            )


def _actions(work: Work) -> Iterator[Entry]:
    """The latest in full. Of the older, commits and pull requests keep their ids, several to a line."""
    actions = list(work.actions.items())
    older, latest = actions[:-_ACTIONS_IN_FULL], actions[-_ACTIONS_IN_FULL:]
    numbered = [(name, action) for name, action in older if action.kind in ("commit", "pull_request", "issue")]
    for start in range(0, len(numbered), _NAMES_IN_A_LINE):
        names, group = zip(*numbered[start : start + _NAMES_IN_A_LINE], strict=True)
        text = re.sub(r"(?<=[0-9a-f]{7}), commit ", ", ", ", ".join(names))
        yield Entry(
            Group.ACTIONS, text, tuple(dict.fromkeys((group[0].ref, group[-1].ref))), _FIRST + 0.5 - start / 1000
        )
    for age, (name, action) in zip(range(len(actions), 0, -1), actions, strict=True):
        if (name, action) not in numbered:
            detail = f": {action.detail}" if action.detail else ""
            times = f" ({action.times} times)" if action.times > 1 else ""
            text = f"{name}{detail}{times}"
            yield Entry(
                Group.ACTIONS, flatten(text), (action.ref,), _FIRST if (name, action) in latest else _SOON + age
            )


def _changed(work: Work) -> Iterator[Entry]:
    """A line for each folder, the latest first."""
    folders: dict[str, dict[str, str]] = {}
    for path, ref in reversed(work.changed.items()):
        folder, _, name = flatten(path).rpartition("/")
        folders.setdefault(folder, {})[name] = ref
    lines = 0
    for folder, files in folders.items():
        names = list(files)
        shown = _short_folder(folder)
        for start in range(0, len(names), 2 * _NAMES_IN_A_LINE):
            text = (f"{shown}/: " if folder else "") + ", ".join(names[start : start + 2 * _NAMES_IN_A_LINE])
            lines += 1
            yield Entry(Group.CHANGED, text, (files[names[start]],), _FIRST + 0.6 if lines <= 12 else _SOON + lines)


def _short_folder(folder: str) -> str:
    parts = folder.split("/")
    return folder if len(parts) <= 3 else "…/" + "/".join(parts[-2:])


def _in_use(work: Work, told: str) -> Iterator[Entry]:
    hottest = sorted(work.names.items(), key=lambda name: -work.heat(name[1]))
    untold = [(name, use) for name, use in hottest if name not in told][:_NAMES_IN_USE]
    for label, pattern in (("Files", r".*\..*"), ("Code", r"(?![0-9a-f]+$)\w+"), ("Hashes", r"[0-9a-f]+")):
        if group := [(name, use) for name, use in untold if re.fullmatch(pattern, name)]:
            yield Entry(Group.IN_USE, f"{label}: {', '.join(name for name, _ in group)}", (group[0][1].ref,), _SOON)


def _end_of(text: str, length: int) -> str:
    return text if len(text) <= length else "…" + text[-length:].partition(" ")[2]
