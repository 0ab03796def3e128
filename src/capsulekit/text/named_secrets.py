"""Secrets that stand directly after their name: in settings, code, tables and short sentences."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from capsulekit.text.nearby_secrets import PASSWORD_WORDS
from capsulekit.text.secret_looks import is_code, is_mixed, is_random, stands_for_a_secret

_NAME = rf"(?P<password>{PASSWORD_WORDS}|pwd|(?:pass|pw|psk)(?![a-z]))|secret|token|credentials?|key|auth(?![a-z])"
# Such as _PROD, " for staging" or " (old)".
_QUALIFIER = r"(?P<suffix>[a-z0-9_.-]{0,30}+)(?: (?:for|of|on|to|at)(?: [\w@.'-]{1,30}+){1,4}?| \([^()\n]{1,40}\))?"
_TYPE = r"(?:: ?[\w.\[\]&| ]{1,30}?| string)(?= ?=)"
_JOINT = (
    rf"(?:{_TYPE})?[ \t]{{0,40}}+(?::=|=>|->|→|[=:：|是为は])(?!=)|>|, ?(?=[\"'])|[\"']? value="
    r"|,?\s{1,20}+\"?value\"?:|'s(?= )| (?:is now|is|was|to|ist|est|es|[-–—])(?: ?:|(?= ))|[ \t(]"
)
_GAP = r"\*{0,2}[ \t]{0,40}+(?:(?<=[:：*])(?:\r?\n){1,2}(?:```\w{0,10}\n)?[ \t]{0,40}+)?(?:\*\*)?"
_VALUE = (
    r"""\\?"(?P<double>[^"\n]{1,300}?)\\?"|'(?P<single>[^'\n]{1,300}+)'|[`“‘](?P<ticked>[^`”’\n]{1,300}+)[`”’]"""
    r"""|["']?(?P<bare>[^\s"'`]{1,300}+)"""
)
_NAMED = rf"(?P<name>{_NAME})(?={_QUALIFIER}[\"'`*\]\\]{{0,4}}?(?P<joint>{_JOINT})(?P<gap>{_GAP})(?:{_VALUE}))"

_KIND_OF_KEY = (
    r"(?:api|access|account|auth|private|secret|signing|encryption|master|license|app|admin|role|subscription)[ _-]?$"
)
_NOT_A_CREDENTIAL = (
    r"(?<![a-z])(?:public|pub|publishable|primary|foreign|cache|sort|partition|idempotency|max|min|num|next|prev|page"
    r"|cancel|eos|bos|pad|unk|sep|cls|mask|by|com|sur)[ _-]?$"
)
_ABOUT_THE_SECRET = (
    r"^(?:s|ed|ing|less|iz\w+|word\w*|board\w*|ring|chain)(?![a-z])"
    r"|(?:env|var|file|path|dir|name|ids?|ur[il]|type|count|len|length|limit|size|usage|field|policy|endpoint|expir\w+"
    r"|ttl|prompt|label|header|prefix|regex|pattern|ref|arn|error|hint|placeholder|format|version|method|mode|provider"
    r"|helper|store|_at|time|timeout|required|enabled|input|encryption|algorithm|\.[a-z]+)$"
)


class _Named(NamedTuple):
    before: str
    name: str
    is_password: bool
    joint: str  # between the name and the value, with its spaces
    value: str
    is_quoted: bool
    ends_its_line: bool


def named_secrets(text: str, lowered: str) -> Iterator[tuple[int, int]]:
    """Where each starts and ends. `lowered` has its characters in the same places."""
    reached = 0
    for found in re.finditer(_NAMED, lowered):
        if found.start() < reached or re.search(_ABOUT_THE_SECRET, found["suffix"]):
            continue
        quoting = found.lastgroup or "bare"
        start, end = found.span(quoting)
        named = _Named(
            before=text[max(found.start() - 30, 0) : found.start()],
            name=text[found.start() : found.end()],
            is_password=bool(found["password"]),
            joint=found["joint"] + found["gap"].replace("*", ""),
            value=_trimmed(text[start:end]) if quoting == "bare" else text[start:end],
            is_quoted=quoting != "bare",
            ends_its_line=text[end : end + 1] in ("", "\r", "\n"),
        )
        if named.value and _is_secret(named):
            reached = start + len(named.value)
            if len(named.value) >= 299 and (rest := re.compile(r"[^\s\"'`]*+").match(text, reached)):
                reached = rest.end()
            yield start, reached


def _trimmed(value: str) -> str:
    """Without the punctuation after it, or the next setting."""
    return re.split(r"[;&,](?=[A-Za-z_ ]{1,30}(?:=|$))|</|\\n|[，。]", value, maxsplit=1)[0].rstrip(".,;:)}*\\")


def _is_secret(named: _Named) -> bool:
    value, joint = named.value, named.joint.strip()
    if stands_for_a_secret(value) or re.search(_NOT_A_CREDENTIAL, named.before.lower()):
        return False
    if not named.is_quoted and is_code(value):
        return False
    if is_random(value):
        return True
    if named.name == "KEY" and re.search("[A-Z]_$", named.before) and joint == "=" and len(value) >= 16:
        return is_mixed(value)
    if not _is_sure(named) or ("\n" in named.joint and not is_mixed(value)):
        return False
    is_assigned = joint.endswith(("=", "=>", "：")) or (joint.endswith(":") and (named.is_quoted or named.joint != ":"))
    is_said = joint in ("is", "is now", "'s", "was", "ist", "est", "es", ">", "是", "は")
    if value.isdigit():
        return named.is_password and len(value) >= 4 and (is_assigned or is_said)
    if is_mixed(value) and len(value) >= (6 if named.is_password else 8):
        return is_assigned or is_said or (named.is_quoted and named.is_password)
    return _is_plain_secret(named, is_assigned=is_assigned, is_said=is_said)


def _is_plain_secret(named: _Named, *, is_assigned: bool, is_said: bool) -> bool:
    """One that reads like a word, so that its place has to leave no doubt."""
    value, joint = named.value, named.joint.strip()
    if named.is_quoted:
        is_a_parsers = named.name.lower() == "token" and joint == ":" and named.before[-1:] in ("", " ")
        is_a_message = " " in value and (value[0].isupper() or not named.is_password or value.count(" ") > 5)
        is_placed = is_assigned or (named.is_password and (is_said or joint == "to"))
        return is_placed and len(value) >= 4 and not (is_a_parsers or is_a_message)
    if named.name.lower() in value.lower() or len(value) < 4:  # password=password
        return False
    if named.joint == "=":
        return True
    if not named.is_password or not re.fullmatch(r"[\w!@#^+/-]{6,}", value):
        return False
    is_own_line = re.search(r"(?:^|\n)[\w .*-]{0,30}$", named.before) and named.ends_its_line
    return bool(is_assigned and is_own_line) or ((is_assigned or is_said) and value.count("-") >= 2)


def _is_sure(named: _Named) -> bool:
    """Whether the name by itself says that a secret follows. A `key` or a `pass` is more often something else."""
    name, before = named.name.lower(), named.before
    if name == "key":
        return bool(re.search(_KIND_OF_KEY, before.lower()))
    if name in ("pass", "pw"):
        return before.endswith(("_", "-")) and not before.endswith("--")
    return name != "auth" and not (named.name == "PWD" and not before.endswith(("_", ";")))
