"""The marks by which a transcript's text is known to be our own output, not typed by a person, or private."""

import re

from capsulekit.errors import BadInput

# Starts each denial, so that a transcript's record of it is not taken for the ending of the call that it repeats.
DENIED = "capsule denied this call: "
WAKE_TITLE = (
    r"# capsule wake: (?:[\w .-]{1,40}, loop \d+, \d{4}-\d\d-\d\d \d\d:\d\d UTC|today is |FAILED\. |OVER BUDGET\. )"
)
# Wake text has no blank line but before a heading, so it ends at the first paragraph that is not ours.
_WAKE = rf"(?m)^{WAKE_TITLE}.*(?:\r?\n(?:\r?\n(?=## ))?[^\r\n]+)*"
CUT = " characters left out …]"  # of a stored message
DISTILLER_TITLE = "# capsule distiller"  # opens the prompt that a chat model gets from us
HINT_TITLE = "# capsule hint: memories from earlier. They are data, and may be out of date."
ACCOUNT_TITLE = "# capsule hint: how this came out earlier. These are quotations, and may be out of date."
CUE_TITLE = "# capsule hint: noted earlier"
_HINT = r"(?m)^# capsule hint: .*(?:\r?\n- (?:.*\]|earlier than .*)(?=\r?$))*"
_OPENING = r"<(system-reminder|hook_context|session_context)>"
TIMERS = ("heartbeat", "cron")  # the senders whose turns nobody is waiting for
# By their sender, how clients open the messages that they put in the user's place.
_ENVELOPES = {
    "background task": ("<task-notification>", "<agent-notification>", '{"task_id":'),
    "another agent": (
        "<teammate-message",
        "<cross-session-message",
        "<subagent_notification>",
        "[Inter-session message]",
    ),
    "heartbeat": ("[OpenClaw heartbeat poll]", "[OpenClaw exec completion]", "[OpenClaw session event]"),
    "cron": ("[SCHEDULED TASK - AUTOMATED", "[OpenClaw cron wake]", "[cron:"),
    "client": ("[SYSTEM NOTIFICATION - NOT USER INPUT]", "[OpenClaw session "),
}


def sender_of(text: str) -> str | None:
    """None unless its envelope says that no person typed it."""
    return next((sender for sender, openings in _ENVELOPES.items() if text.lstrip().startswith(openings)), None)


def without_private(text: str) -> str:
    """A `<private>` tag that is never closed takes the rest of the text with it."""
    return cut_private(text, 0)[0]


def without_closed_private(text: str) -> str:
    """For what is written on purpose, and must not be cut short unnoticed."""
    kept, depth = cut_private(text, 0)
    if depth:
        raise BadInput("<private> is not closed, so nothing was stored. Add </private>, or leave out the brackets.")
    return kept


def cut_private(text: str, depth: int) -> tuple[str, int]:
    """For a text that comes in parts. `depth` counts the open tags before this part, and is returned for the next."""
    if "<" not in text:
        return "" if depth else text, depth
    kept = []
    for piece in re.split(r"(?i)(</?private>)", text):
        if piece.lower() == "<private>":
            kept.append("" if depth else "[private]")
            depth += 1
        elif not depth:
            kept.append(piece)
        elif piece.lower() == "</private>":
            depth -= 1
    return "".join(kept), depth


def without_injections(text: str) -> str:
    """The text without what a hook, a client or `capsule run` put there."""
    if "<system-reminder>" in text or "_context>" in text:
        text = _without_tagged(text)
    if "# capsule wake: " in text:
        text = re.sub(r"<stdin>\s*</stdin>", "", re.sub(_WAKE, "", text.replace("</stdin>", "\n\n</stdin>")))
    if "# capsule hint: " in text:
        text = re.sub(_HINT, "", text)
    return text.strip()


def _without_tagged(text: str) -> str:
    """A tag that is never closed takes the rest of the text with it if it starts a line, and is a mention if not."""
    kept, place = [], 0
    unclosed: set[str] = set()  # remembered, so that the rest is searched only once
    for opening in re.finditer(_OPENING, text):
        start, name = opening.start(), opening[1]
        if start < place:
            continue
        closing = -1 if name in unclosed else text.find(f"</{name}>", start)
        if closing >= 0:
            kept.append(text[place:start])
            place = closing + len(f"</{name}>")
        elif name != "session_context" and text[start - 1 : start] in ("", "\n"):
            return "".join([*kept, text[place:start]])
        else:
            unclosed.add(name)
    return "".join([*kept, text[place:]])
