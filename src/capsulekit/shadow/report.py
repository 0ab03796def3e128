"""An audit and a trace as text."""

from textwrap import indent

from capsulekit.shadow.audit import WORTH_SAYING
from capsulekit.shadow.results import Opinion, Shadow, ShadowItem
from capsulekit.shadow.survey import NotSurveyed
from capsulekit.shadow.trace import Trace
from capsulekit.text.lines import count, flatten

_SHOWN, _WITH_A_FIX = 7, 3


def shadow_text(shadow: Shadow, *, everything: bool = False) -> str:
    risky = [item for item in shadow.items if item.automated != "seen" and item.risk >= WORTH_SAYING]
    listed = (
        shadow.items
        if everything
        else (risky or [item for item in shadow.items if item.automated != "seen" and item.risk][:3])[:_SHOWN]
    )
    lines = [*shadow.warnings, "Blind spots, by risk:" if listed else "No blind spot was found."]
    lines += [
        _item(number, item, with_fix=everything or (number <= _WITH_A_FIX and item in risky))
        for number, item in enumerate(listed, 1)
    ]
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
    lines += [f"Found in {flatten(each.location)}: {each.text}" for each in trace.found[:5]]
    lines += [f"({len(trace.found) - 5} more places: add --json)"] if len(trace.found) > 5 else []
    if trace.fixed:
        lines.append("Written to capsule.toml, and saved as an incident that `capsule check` tests:")
    else:
        lines.append("Fix (--fix adds it to capsule.toml):" if trace.fixable else "Fix:")
    return "\n".join([*lines, indent(trace.fix.rstrip(), "  "), *_not_surveyed(trace.not_surveyed, everything=False)])


def _item(number: int, item: ShadowItem, *, with_fix: bool) -> str:
    head = (
        f"{number}. {flatten(item.location)} (risk {item.risk:.2f}; capsule: {item.automated}, handoff: "
        f"{item.deliberate})"
    )
    body = [
        f"Accepted: {flatten(item.accepted)}" if item.accepted else item.why,
        *([item.fix.rstrip()] if with_fix and item.fix else []),
    ]
    return "\n".join([head, *(indent(part, "   ") for part in body)])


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
