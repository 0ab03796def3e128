"""Our part of the project's `AGENTS.md`, in which memories reach the team."""

import os
import re
from collections.abc import Callable, Collection, Sequence

from capsulekit.config.context import Context
from capsulekit.errors import BadInput, CapsuleError
from capsulekit.memory.giving import told
from capsulekit.memory.records import Memories, Memory, complete, history, holder_of, named, with_id
from capsulekit.store import memories
from capsulekit.store.memories import DISTILLER, PERSON, MemoryRow
from capsulekit.system.files import replace
from capsulekit.text.lines import bullet, clip, flatten
from capsulekit.text.redact import redact

TEAMS_FILE = "AGENTS.md"
_OPENING, _CLOSING = "<!-- capsule share: begin -->", "<!-- capsule share: end -->"
_MOST_BYTES, _MOST_CHECKED = 2**20, 200


def share(context: Context, memory_ids: Sequence[str]) -> Memories:
    """Each takes the line of any earlier version of itself."""
    before, lines, after = _read(context)
    shared: list[Memory] = []
    for memory_id in memory_ids:
        holder = holder_of(context, memory_id)
        row = _fit_to_share(context, named(holder, memory_id))
        versions = {each.capsule_id[:8] for each in history(holder, memory_id) if each.state == "superseded"}
        others = _without(lines, {row.capsule_id[:8], *versions})
        place = next((place for place, line in enumerate(lines) if line not in others), len(lines))
        lines = [*others[:place], _line(row) + _newline(before + "".join(lines)), *others[place:]]
        shared += complete(holder.db, [row])
    if shared:
        _write(context, before, lines, after)
    return Memories(shared, len(shared))


def outdated_lines(context: Context, text: str) -> list[str]:
    """A remark for each line that we wrote into this text, and whose memory has been replaced."""
    shared = (with_id(context, each) for each in re.findall(r"<!-- memory (\S+) -->", text)[:_MOST_CHECKED])
    chains = (memories.versions(context.db, context.agent, row.capsule_id) for row in shared if row and row.replaced_by)
    return [
        f'{TEAMS_FILE} still says "{clip(old.essence, 80)}", which memory {new.capsule_id[:8]} replaces. '
        f"`{context.command('share', new.capsule_id[:8])}` mends that line."
        for old, *_, new in (chain for chain in chains if chain[1:])
    ]


def remarks_on_sharing(context: Context) -> list[str]:
    file = context.paths.project / TEAMS_FILE
    is_readable = file.is_file() and file.stat().st_size <= _MOST_BYTES and os.access(file, os.R_OK)
    return outdated_lines(context, file.read_text("utf-8", errors="replace")) if is_readable else []


def unshare(context: Context, forgotten: Sequence[Memory]) -> list[str]:
    ids = {each.capsule_id[:8] for each in forgotten}
    return clean_shared(context, lambda line: "".join(_without([line], ids)))


def clean_shared(context: Context, clean: Callable[[str], str]) -> list[str]:
    """Changes each of our lines. Returns what the user has to be told."""
    file = context.paths.project / TEAMS_FILE
    try:
        text = file.read_text("utf-8", errors="replace") if file.is_file() else ""
        if all(clean(line) == line for line in text.splitlines() if "<!-- memory " in line):
            return []
        before, lines, after = _read(context)
        _write(context, before, list(map(clean, lines)), after)
    except (CapsuleError, OSError) as error:
        return [f"{file} may still hold it: {error}"]
    return [f"it was taken out of {file}. Git's history keeps what was committed."]


def _fit_to_share(context: Context, row: MemoryRow) -> MemoryRow:
    short = row.capsule_id[:8]
    if row.state == "superseded":
        raise BadInput(f"memory {short} was replaced, so nothing was shared. Share the one that took its place.")
    if row.author == DISTILLER or (row.source and row.pinned_by != PERSON):
        raise BadInput(
            f"memory {short} quotes a transcript or outside text, so nothing was shared. "
            f'Put it in your own words with `capsule remember "…" --replaces {short}`, and share that.'
        )
    if any(each.other_branch for each in told(context, [row])):
        raise BadInput(
            f"memory {short} was learnt on {row.branch}, which is not merged, so nothing was shared. "
            f'If it holds here too, write it again with `capsule remember "…" --replaces {short}`, and share that.'
        )
    return row


def _line(row: MemoryRow) -> str:
    """Without pointers, and with nothing that a client would take for an import or a comment."""
    cue = f" (When: `{row.cue.replace('`', '')}`)" if row.cue else ""
    text = flatten(re.sub(r"\S+#line_\d+[)\]]?", "", redact(row.essence + cue)))
    inert = re.sub(r"(`[^`<]*`)|(?<!\S)@|(?<=<)!--", lambda found: found[1] or f"\\{found[0]}", text)
    return f"{bullet(inert)} <!-- memory {row.capsule_id[:8]} -->"


def _without(lines: list[str], ids: Collection[str]) -> list[str]:
    return [line for line in lines if not any(line.rstrip().endswith(f"<!-- memory {each} -->") for each in ids)]


def _read(context: Context) -> tuple[str, list[str], str]:
    """The text up to our lines, those, and the text after them. A file without our part gets it at its end."""
    file = context.paths.project / TEAMS_FILE
    if not file.resolve().is_relative_to(context.paths.project.resolve()):
        raise BadInput(f"{file} leads out of the project, so nothing was changed. Make it a file of the project.")
    if file.exists() and (not file.is_file() or file.stat().st_size > _MOST_BYTES):
        raise BadInput(f"{file} is no regular file, or is over 1 MiB, so nothing was changed. Move it aside.")
    try:
        text = file.read_bytes().decode() if file.exists() else ""
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise BadInput(f"{file} is not UTF-8, so nothing was changed. Save it as that.")
    newline = _newline(text)
    if _OPENING not in text and _CLOSING not in text:
        gap = "" if not text else newline if text.endswith(newline) else newline * 2
        text += gap + newline.join((_OPENING, "## Learnt while working here", "", _CLOSING, ""))
    start, end = text.find(_OPENING) + len(_OPENING), text.find(_CLOSING)
    if (text.count(_OPENING), text.count(_CLOSING)) != (1, 1) or end < start:
        raise BadInput(f"{file} needs one {_OPENING} and then one {_CLOSING}, so nothing was changed. Repair it.")
    return text[:start], text[start:end].splitlines(keepends=True), text[end:]


def _write(context: Context, before: str, lines: list[str], after: str) -> None:
    replace((context.paths.project / TEAMS_FILE).resolve(), "".join([before, *lines, after]))


def _newline(text: str) -> str:
    return found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"
