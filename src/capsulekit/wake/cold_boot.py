"""The cold-boot test: could an instance with no history start work from the wake text alone?"""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass

from capsulekit.config.context import Context
from capsulekit.config.paths import CONFIG_FILE, HANDOFF_FILE
from capsulekit.config.schema import PARTS
from capsulekit.store import agents, digests, notes
from capsulekit.system.clock import DAY, ago
from capsulekit.system.files import MAX_HANDWRITTEN_BYTES
from capsulekit.text.redact import redact
from capsulekit.wake.blocks import Block, Tier
from capsulekit.wake.budget import Fit
from capsulekit.wake.capsule import Capsule
from capsulekit.wake.gather import gather, lay_out
from capsulekit.wake.sections.hand_written import LIST_MARKER
from capsulekit.wake.sections.notes import TITLES

MOST_RULES = 10
MOST_PEOPLE = 6
_PLACEHOLDER = (
    r"\b(?:TODO|TBD|FIXME|XXX|CHANGE_?ME)\b(?![./]\w)|(?i:lorem ipsum|\b(?:fill (?:this|me) in|replace (?:this|me))\b)"
    r"|(?i:[<\[](?:your|insert|describe|agent name|name|placeholder)\b[^>\]\n]{0,60}[>\]](?!\())"
)
_POINTER = (
    r"(?<![\w/:.@~*{<-])(?:[\w.~-]*/)+[\w.-]+\.(?:md|txt|rst|toml|ya?ml|jsonl?|csv|db|sqlite3?|py|sh)\b"
    r"|(?<![\w/:.@~*{<-])[\w.-]+\.md\b"
)


@dataclass(frozen=True)
class Finding:
    code: str
    problem: str
    fix: str


@dataclass(frozen=True)
class Check:
    findings: list[Finding]


def cold_boot(context: Context) -> list[Finding]:
    gathered = gather(context, Capsule(context))
    blocks = gathered.blocks
    return [
        *_essentials(context, blocks, needs_priority=not (gathered.store_failure or _takes_prompts(context))),
        *_crowding(context, blocks),
        *_failures(blocks),
        *_written_text(context, blocks),
        *_secrets(context),
        *([] if gathered.store_failure else _staleness(context)),
        *of_the_layout(context, lay_out(context, gathered)),
    ]


def of_the_layout(context: Context, layout: Fit) -> list[Finding]:
    return [*_boot_order(context), *_budget(context, layout)]


def _items(blocks: list[Block], tier: Tier) -> list[str]:
    return [item.text for block in blocks for item in block.items if item.tier == tier]


def _essentials(context: Context, blocks: list[Block], *, needs_priority: bool) -> Iterator[Finding]:
    if not _items(blocks, Tier.IDENTITY):
        fix = 'Add a [[section]] with role = "identity" and a sentence or two of text.'
        yield Finding("no_identity", "There is no identity: nothing says who the agent is.", fix)
    if not any(re.match(r"(?i)[\s*]*(?:step )?\d+[.):]", step) for step in _items(blocks, Tier.PROCEDURE)):
        fix = 'Add a [[section]] with role = "procedure" whose lines start with 1., 2., 3.'
        yield Finding("no_procedure", "There is no numbered procedure: nothing says how to work.", fix)
    if needs_priority and not _items(blocks, Tier.PRIORITY):
        fix = f'Run `{context.command("note", "priority")} "WHAT" --why "REASON"`.'
        yield Finding("no_priority", "There is no priority: nothing says what matters now.", fix)


def _takes_prompts(context: Context) -> bool:
    """In a connected client the user says what matters now."""
    is_connected = context.paths.is_personal or context.paths.approved_sources.exists()
    return is_connected and not agents.find(context.db, context.agent).ended_loop


def _crowding(context: Context, blocks: list[Block]) -> Iterator[Finding]:
    if (rules := _entries(_items(blocks, Tier.RULES))) > MOST_RULES:
        fix = f"Keep those that matter most. Move the rest to a file, or `{context.command('note', 'close')} ID`."
        yield Finding("too_many_rules", f"There are {rules} rules; a reader holds about {MOST_RULES}.", fix)
    people = [block for block in blocks if block.role == "people"]
    listed = _entries([item.text for block in people for item in block.items]) + sum(block.unlisted for block in people)
    if listed > MOST_PEOPLE:
        fix = f"Keep the {MOST_PEOPLE} that the agent deals with most, and name a file with the rest under [index]."
        yield Finding("too_many_people", f"There are {listed} people; a reader holds about {MOST_PEOPLE}.", fix)


def _entries(items: list[str]) -> int:
    """Counts a list's entries, without the headings and lead-ins among them."""
    return sum(bool(re.match(LIST_MARKER, item)) or not (item[0] == "#" or item.endswith(":")) for item in items)


def _failures(blocks: list[Block]) -> Iterator[Finding]:
    for block in blocks:
        if block.failure:
            problem = f"The source of {block.title!r} failed: {block.failure.rstrip('.')}."
            yield Finding("source_failed", problem, f"Repair what it reads, or correct its entry in {CONFIG_FILE}.")


def _written_text(context: Context, blocks: list[Block]) -> Iterator[Finding]:
    written = {section.title for section in context.config.sections_of(context.agent) if section.source is None}
    pointers = {path: "[index]" for path in context.config.index if "://" not in path}
    for block in blocks:
        if block.part == "capsule" and block.title in written:
            text = "\n".join(item.text for item in block.items)
            if found := re.search(_PLACEHOLDER, re.sub(r"`[^`]*`", "", text)):
                problem = f"{block.title!r} still holds the placeholder text {found[0]!r}."
                yield Finding("placeholder", problem, "Write the real text, or delete the line.")
            pointers |= dict.fromkeys(re.findall(_POINTER, re.sub(r"\w+://\S+", "", text)), repr(block.title))
    for path, where in pointers.items():
        if not context.path(path).exists():
            fix = f"Create the file, or correct the path; it is relative to {CONFIG_FILE}."
            yield Finding("missing_file", f"{where} points to {path}, which is missing.", fix)


def _secrets(context: Context) -> Iterator[Finding]:
    sections = context.config.sections_of(context.agent)
    in_boot_order = (entry for entry in context.config.boot.order if entry not in PARTS)
    for name in dict.fromkeys((CONFIG_FILE, *(section.file for section in sections if section.file), *in_boot_order)):
        if context.path(name).is_file() and context.path(name).stat().st_size <= MAX_HANDWRITTEN_BYTES:  # else refused
            lines = context.path(name).read_text(encoding="utf-8", errors="replace").splitlines()
            for number, line in enumerate(lines, 1):
                if redact(line) != line.replace("\0", ""):
                    fix = "Move it to an environment variable, and change it if the file was ever shared."
                    yield Finding("secret", f"{name} holds a secret on line {number}.", fix)


def _staleness(context: Context) -> Iterator[Finding]:
    now, file = time.time(), context.generated(HANDOFF_FILE)
    newest = [note for kind in TITLES for note in notes.newest_open(context.db, context.agent, kind, now, 1)[0]]
    derived_at = [row.written_at for row in digests.latest(context.db, context.agent, 1)]
    written = max([*derived_at, *(note.written_at for note in newest)], default=now)
    if now - written > DAY:
        fix = f'Run `{context.command("note", "doing")} "WHAT"` as the work moves on.'
        yield Finding("stale_handoff", f"The handoff is stale: its newest entry is from {ago(written, now)}.", fix)
    elif file.exists() and now - file.stat().st_mtime > DAY:
        problem = f"{HANDOFF_FILE} is stale: it was written {ago(file.stat().st_mtime, now)}."
        yield Finding("stale_handoff", problem, f"Run `{context.command('wake', '--no-record')}`, best on a timer.")


def _boot_order(context: Context) -> Iterator[Finding]:
    order = context.config.boot.order
    if "mood" in order[:-1]:
        problem = f"Mood loads before facts ({order[order.index('mood') + 1]}), and colours how they are read."
        yield Finding("mood_first", problem, 'Put "mood" last in [boot] order.')
    for part in ("capsule", "actions", "handoff"):
        if part not in order:
            yield Finding("part_left_out", f"Wake leaves out its {part} part.", f'Add "{part}" to [boot] order.')


def _budget(context: Context, layout: Fit) -> Iterator[Finding]:
    budget = context.config.budget
    limits = f"{budget.lines} lines and {budget.bytes:,} bytes"
    # The handoff takes whatever is left, so a cut there is no fault.
    cut = [
        each.block.title
        for each in layout.shown
        if each.block.part not in ("handoff", "actions")
        and (len(each.chosen) < len(each.block.items) or not each.is_open)
    ]
    if layout.overflows:
        fix = "Shorten them, and move the detail to files named under [index]."
        yield Finding("over_budget", f"Rules, identity and procedure alone are over the budget of {limits}.", fix)
    elif cut:
        problem = f"Wake is over the budget of {limits}, which cuts: {', '.join(cut)}."
        yield Finding("over_budget", problem, "Give those sections a lower limit, shorten others, or raise [budget].")
