"""What an audit and a trace report, and the same as text."""

from dataclasses import dataclass, field
from textwrap import indent
from typing import Literal

from capsulekit.shadow.coverage import Sight
from capsulekit.text.lines import count, flatten

Cause = Literal[
    "never_read", "filtered_out", "cut_by_budget", "source_failed", "stale", "not_recorded", "delivered", "unclear"
]

WORTH_SAYING = 0.25  # a risk
_SHOWN, _WITH_A_FIX, _PLACES_SHOWN = 7, 3, 5


@dataclass(frozen=True)
class ShadowItem:
    location: str
    automated: Sight
    deliberate: Sight
    why: str
    fix: str  # where a section can close it, a [[section]] to paste
    risk: float  # from 0 to 1
    accepted: str | None = None  # the user's reason


@dataclass(frozen=True)
class Opinion:
    """One section: what it reads, and what it dropped."""

    encoder: str
    title: str
    reads: list[str]
    window: str
    shown: int
    over_limit: int
    over_budget: int
    failure: str | None


@dataclass(frozen=True)
class NotSurveyed:
    location: str
    reason: str


@dataclass(frozen=True)
class Shadow:
    items: list[ShadowItem]  # by risk
    total: int
    not_surveyed: list[NotSurveyed] = field(default_factory=list)
    opinions: list[Opinion] = field(default_factory=list)
    boot_order: list[str] = field(default_factory=list)
    overlap: float | None = None  # the share of the handoff that the capsule says too
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Found:
    location: str
    text: str


@dataclass(frozen=True)
class Trace:
    cause: Cause
    found: list[Found]
    encoder: str | None  # automated or deliberate
    fix: str
    why: str
    wake: str  # which wake was judged
    position: str | None  # for a fact that was delivered, its place in the boot order
    not_surveyed: list[NotSurveyed]
    fixed: bool = False
    fixable: bool = False  # `fix` is a section that tracing with `fix` would add


def shadow_text(shadow: Shadow, *, everything: bool = False) -> str:
    gaps = [item for item in shadow.items if item.automated != "seen" and item.risk]
    risky = [item for item in gaps if item.risk >= WORTH_SAYING]
    listed = shadow.items if everything else risky[:_SHOWN] or gaps[:3]
    lines = [*shadow.warnings, "Blind spots, by risk:" if listed else "No blind spot was found."]
    for number, item in enumerate(listed, 1):
        sights = f"capsule: {item.automated}, handoff: {item.deliberate}"
        lines.append(f"{number}. {flatten(item.location)} (risk {item.risk:.2f}; {sights})")
        lines.append(indent(f"Accepted: {flatten(item.accepted)}" if item.accepted else item.why, "   "))
        if item.fix and (everything or item in risky[:_WITH_A_FIX]):
            lines.append(indent(item.fix.rstrip(), "   "))
    if shadow.total > len(listed):
        lines.append(f"({shadow.total - len(listed):,} more, seen, accepted or of less risk: add --all)")
    lines += _not_surveyed(shadow.not_surveyed, everything)
    if shadow.opinions:
        lines += ["", "What the encoders read, and drop:", *map(_opinion, shadow.opinions)]
    if shadow.boot_order:
        lines += ["", f"Boot order: {', '.join(shadow.boot_order)}. What comes first frames the rest."]
    if shadow.overlap is not None:
        lines.append(f"Overlap: {shadow.overlap:.0%} of the handoff is in the capsule too.")
    return "\n".join(lines)


def trace_text(trace: Trace) -> str:
    lines = [f"Cause: {trace.cause}. {trace.why}", f"Encoder: {trace.encoder}. Wake: {trace.wake}."]
    lines += [f"Found in {flatten(each.location)}: {each.text}" for each in trace.found[:_PLACES_SHOWN]]
    if rest := trace.found[_PLACES_SHOWN:]:
        lines.append(f"({count(len(rest), 'more place')}: add --json)")
    if trace.fixed:
        lines.append("Written to capsule.toml, and saved as an incident that `capsule check` tests:")
    else:
        lines.append("Fix (--fix adds it to capsule.toml):" if trace.fixable else "Fix:")
    return "\n".join([*lines, indent(trace.fix.rstrip(), "  "), *_not_surveyed(trace.not_surveyed, everything=False)])


def _opinion(opinion: Opinion) -> str:
    drops = (
        f"FAILED: {opinion.failure}" if opinion.failure else f"{opinion.shown} shown" if opinion.shown else "",
        f"{opinion.over_limit:,} over its limit" if opinion.over_limit else "",
        f"{opinion.over_budget:,} cut by the budget" if opinion.over_budget else "",
    )
    facts = (flatten(", ".join(opinion.reads[:12])), opinion.window, ", ".join(filter(None, drops)))
    return f"- {opinion.title} ({opinion.encoder}): {'; '.join(filter(None, facts))}"


def _not_surveyed(places: list[NotSurveyed], everything: bool) -> list[str]:
    listed = places if everything else places[:_SHOWN]
    rest = [f"({count(len(places) - len(listed), 'more place')}: add --json)"] if len(places) > len(listed) else []
    return ["", "Not surveyed:", *(f"- {each.location}: {each.reason}" for each in listed), *rest] if places else []
