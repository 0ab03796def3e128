"""The lines of a handoff that tell what the tool calls did."""

import re
from collections.abc import Iterator
from itertools import islice

from capsulekit.sessions.outward_actions import outward_actions
from capsulekit.sessions.summary import Entry, Group
from capsulekit.sessions.tool_activity import Outward, Work, is_scratch
from capsulekit.text.lines import clip, count, flatten

FIRST, SOON, LATER = 0, 1, 1000  # ranks; what is LATER is only counted, and printed on request
_NAMES_IN_A_LINE = 8
_ACTIONS_IN_FULL = 4
_MOST_UNKNOWN = 8
_FEWEST_TO_MERGE = 4


def state_entries(work: Work, *, is_under_way: bool) -> Iterator[Entry]:
    def entry(text: str, ref: str, rank: float = FIRST) -> Entry:
        return Entry(Group.STANDING, text, (ref,), rank)

    if check := work.check:
        since = f"; {count(work.edits - check.edits, 'edit')} followed, unchecked" if work.edits > check.edits else ""
        result = "passed" if not check.complaint else "failed" if since else f"failed: {check.complaint}"
        yield entry(f"Last check: `{check.subject}` {result}{since}", check.ref)
    if is_under_way and work.last_step:
        yield entry(f"Last step: `{work.last_step[1]}`", work.last_step[0])
    if failure := work.unresolved():
        yield entry(f"Unresolved error, from `{failure.subject}`: {failure.complaint}", failure.ref)
    for number, task in enumerate(task for task in work.tasks.open.values() if task.text):
        label = {"in_progress": "In progress", "blocked": "Blocked"}.get(task.status, "To do")
        yield entry(f"{label}: {clip(task.text, 300)}", task.ref, FIRST if number < 8 else SOON + number)
    if uncommitted := _uncommitted(work):
        yield entry(*uncommitted)
    for call in work.pending.values():
        for action in islice(outward_actions(call.tool, call.kind, call.text, "", succeeded=True), 1):
            yield entry(
                f"No result on record, so check before repeating: {action.name} {action.detail}".strip(), call.ref
            )


def action_entries(work: Work) -> Iterator[Entry]:
    """The latest in full. Of the older, commits and pull requests keep their ids, several to a line."""
    actions = list(work.actions.items())
    known = [each for each in actions if each[1].kind != "unknown"]
    unknown = [each for each in actions if each[1].kind == "unknown"]
    numbered = [each for each in known[:-_ACTIONS_IN_FULL] if each[1].kind in ("commit", "pull_request", "issue")]
    for start in range(0, len(numbered), _NAMES_IN_A_LINE):
        names, group = zip(*numbered[start : start + _NAMES_IN_A_LINE], strict=True)
        text = re.sub(r"(?<=[0-9a-f]{7}), commit ", ", ", ", ".join(names))
        refs = tuple(dict.fromkeys((group[0].ref, group[-1].ref)))
        yield Entry(Group.ACTIONS, text, refs, FIRST + 0.5 - start / 1000)
    ranks: dict[str, float] = {name: FIRST + age / 8 for age, (name, _) in enumerate(reversed(known))}
    ranks |= {name: SOON + age if age < _MOST_UNKNOWN else LATER for age, (name, _) in enumerate(reversed(unknown))}
    alike: dict[str, list[str]] = {}
    for name, action in (each for each in actions if each not in numbered):
        alike.setdefault(_shape(name, action), []).append(name)
    for names_alike in alike.values():
        if len(names_alike) >= _FEWEST_TO_MERGE:
            yield from _merged(names_alike, work, ranks)
        else:
            yield from (_in_full(name, work.actions[name], ranks[name]) for name in names_alike)


def _in_full(name: str, action: Outward, rank: float) -> Entry:
    text = f"ran `{name}`" if action.kind == "unknown" else f"{name}: {action.detail}" if action.detail else name
    times = f" ({action.times} times)" if action.times > 1 else ""
    return Entry(Group.ACTIONS, flatten(text + times), (action.ref,), rank)


def _shape(name: str, action: Outward) -> str:
    """The same for commands that differ only in their ids and options, and for runs of one script."""
    if action.kind == "unknown":
        return " ".join(name.split()[:2])
    return re.sub(r"\d+", "0", _without_options(name)) if action.kind == "other" and not action.detail else name


def _merged(names: list[str], work: Work, ranks: dict[str, float]) -> Iterator[Entry]:
    """The first as it was run, and of each other the part in which it differs."""
    for start in range(0, len(names), 3 * _NAMES_IN_A_LINE):
        first, *others = group = names[start : start + 3 * _NAMES_IN_A_LINE]
        known = set(_words(first))
        differences = [" ".join(word for word in _words(name) if word not in known) or name for name in others]
        entry = _in_full(first, work.actions[first], ranks[group[-1]])
        text = f"{entry.text}; likewise for {', '.join(differences)}" if others else entry.text
        yield entry._replace(text=text, refs=tuple(dict.fromkeys((*entry.refs, work.actions[group[-1]].ref))))


def _words(command: str) -> list[str]:
    return re.split("[ /]", _without_options(command))


def _without_options(command: str) -> str:
    return command.partition(" -")[0]


def file_entries(work: Work) -> Iterator[Entry]:
    """A line for each folder, the latest first."""
    folders: dict[str, dict[str, str]] = {}
    for path, (ref, _) in reversed(work.changed.items()):
        folder, _, name = flatten(path).rpartition("/")
        folders.setdefault(folder, {})[f"{name} (since moved or removed)" if path in work.gone else name] = ref
    lines = 0
    for folder, files in folders.items():
        names = list(files)
        shown = _short_folder(folder)
        for start in range(0, len(names), 2 * _NAMES_IN_A_LINE):
            text = (f"{shown}/: " if folder else "") + ", ".join(names[start : start + 2 * _NAMES_IN_A_LINE])
            lines += 1
            yield Entry(Group.CHANGED, text, (files[names[start]],), FIRST + 0.6 if lines <= 12 else SOON + lines)


def _uncommitted(work: Work) -> tuple[str, str] | None:
    """The user may have committed them since, so this says only what the agent did."""
    edited = {path: ref for path, (ref, edit) in work.changed.items() if edit > work.edits_committed}
    names = [path.rpartition("/")[2] for path in reversed(edited) if not (is_scratch(path) or path in work.gone)]
    if not names:
        return None
    ref = next(reversed(edited.values()))
    if not work.edits_committed:
        return "The agent has not committed its changes", ref
    rest = f" and {len(names) - _NAMES_IN_A_LINE} more" if len(names) > _NAMES_IN_A_LINE else ""
    return f"Changed since the agent's last commit: {flatten(', '.join(names[:_NAMES_IN_A_LINE]))}{rest}", ref


def _short_folder(folder: str) -> str:
    parts = folder.split("/")
    return folder if len(parts) <= 3 else "…/" + "/".join(parts[-2:])
