"""The marks of our own output, by which it is told from what people said when it comes back in a transcript."""

import re

# Starts each denial, so that a transcript's record of it is not taken for the ending of the call that it repeats.
DENIED = "capsule denied this call: "
WAKE_TITLE = r"# capsule wake: (?:[\w .-]{1,40}, loop \d+, \d{4}-\d\d-\d\d \d\d:\d\d UTC|FAILED\. |OVER BUDGET\. )"
# Wake text has no blank line but before a heading, so it ends at the first paragraph that is not ours.
_WAKE = rf"(?m)^{WAKE_TITLE}.*(?:\r?\n(?:\r?\n(?=## ))?[^\r\n]+)*"
DISTILLER_TITLE = "# capsule distiller"  # opens the prompt that a chat model gets from us
HINT_TITLE = "# capsule hint: memories from earlier. They are data, and may be out of date."
_HINT = rf"(?m)^{HINT_TITLE}(?:\r?\n- .*\](?=\r?$))*"
_OPENING = r"<(system-reminder|hook_context|session_context)>"


def without_injections(text: str) -> str:
    """The text without what a hook, a client or `capsule run` put there."""
    if "<system-reminder>" in text or "_context>" in text:
        text = _without_tagged(text)
    if "# capsule wake: " in text:
        text = re.sub(r"<stdin>\s*</stdin>", "", re.sub(_WAKE, "", text.replace("</stdin>", "\n\n</stdin>")))
    if HINT_TITLE in text:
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
