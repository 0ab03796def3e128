"""Takes secrets out of text before it is stored or printed.

Secrets are known by their shape or by the name in front of them, never by entropy, so commit hashes and UUIDs stay.
"""

import re
from typing import Any

MASK = "[REDACTED]"

_SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase)|[_-]pass|[_-]pwd|secret|token|credentials?"
    r"|(?:api|access|account|auth|private|secret|signing|encryption|master|license)[_-]?key(?:[_-]?base)?)"
)
_NAME_HINTS = ("pass", "pwd", "secret", "token", "credential", "key")
# References to a secret, and words that stand where one could, are not secrets.
_NOT_A_VALUE = r"""(?![$<{%*\[(]|\.\.\.|(?i:true|false|none|null|nil)\b)"""
_MIXED = r"(?=[^\s\"',;&]{0,99}\d)(?=[^\s\"',;&]{0,99}[A-Za-z])"

# (hints, pattern): a pattern runs only on text that holds one of its lower-case hints, which spares compiling and
# running nearly all of them nearly always. Group 1, where there is one, is the part that stays.
_RULES: tuple[tuple[tuple[str, ...], str], ...] = (
    (
        ("private key",),
        r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?s:.{0,8000}?)-----END [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----|(?:(?:\s|\\n)+[A-Za-z0-9+/=]{16,})*)",
    ),
    (("akia", "asia"), r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    (("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"), r"(?:gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,})"),
    (("sk-",), r"(?<![A-Za-z0-9])sk-(?:(?:ant|proj|svcacct|or)-[\w-]{16,}|(?=[\w-]{0,99}[A-Z\d])[\w-]{20,})"),
    (("k_live_", "k_test_", "whsec_"), r"\b(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}"),
    (("xox", "xapp-"), r"\b(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{10,}"),
    (("hooks.slack.com", "/api/webhooks/"), r"(hooks\.slack\.com/services/|discord\.com/api/webhooks/)[\w/-]{20,}"),
    (("aiza", "ya29.", "gocspx-"), r"\b(?:AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,})"),
    (("glpat-", "pypi-age"), r"\b(?:glpat-|pypi-AgE)[\w-]{20,}"),
    (("hf_", "npm_", "gsk_", "xai-", "shpat_", "dop_v1_"), r"\b(?:hf_|npm_|gsk_|xai-|shpat_|dop_v1_)[A-Za-z0-9]{30,}"),
    (("sg.",), r"\bSG\.[\w-]{16,}\.[\w-]{16,}"),
    ((":aa",), r"(?<!\d)\d{8,10}:AA[\w-]{30,}"),
    (("eyj",), r"(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*"),
    (("://",), rf"(://[^\s:/@\"']{{0,200}}:){_NOT_A_VALUE}(?!\d+(?:/|\?))[^\s\"']{{1,200}}(?=@[\w\[])"),
    (("bearer ",), rf"((?i:bearer) +){_MIXED}[\w.~+/=-]{{12,}}"),
    (("authorization",), r"((?i:authorization)[\"']?: *[\"']?(?i:basic|token|bearer) +)[\w.~+/=-]{8,}"),
    (("curl ",), rf"(\bcurl [^\n]{{0,300}}?(?:-u|--user) +[\"']?[^\s:\"']+:){_NOT_A_VALUE}[^\s\"']+"),
    (("--password ",), rf"((?<!`)--password +)(?!-|(?:flag|option|argument)s?\b){_NOT_A_VALUE}[^\s\"'`]{{6,}}"),
    (("--token", "--api-key"), rf"(--(?:token|api-key) +){_MIXED}[^\s\"']{{6,}}"),
    # name = "any quoted value"
    (_NAME_HINTS, rf"""((?i:{_SECRET_NAME})\\?["']? *(?::=|=>|[:=]) *\\?["']){_NOT_A_VALUE}[^"'\\\n]{{4,}}"""),
    # NAME=value, as in .env files and URLs; name: value, where the value does not read like a word or like code
    (_NAME_HINTS, rf"((?i:{_SECRET_NAME})=){_NOT_A_VALUE}(?![=\\]|[\w.]+[(\[])[^\s\"'`]{{4,}}"),
    (_NAME_HINTS, rf"((?i:{_SECRET_NAME})(?: ?[:=]| is)[ \t]+){_NOT_A_VALUE}{_MIXED}(?![\w.]+[(\[])[^\s\"'`,;]{{7,}}"),
    (
        ("pass",),
        rf"(?m)^((?: *|[\w.-]{{0,60}})(?i:pass(?:word|wd|phrase)) ?[:=] +){_NOT_A_VALUE}[\w!@#^+/-]{{6,}}(?=\r?$)",
    ),
    (("_key=",), rf"([A-Z]_KEY=[\"']?){_NOT_A_VALUE}{_MIXED}[^\s\"']{{16,}}"),
)


def redact(text: str) -> str:
    """The text with its secrets masked, and without the characters that a database refuses."""
    if not text.isascii():
        text = text.encode(errors="replace").decode()
    text = text.replace("\0", "")
    if "\x1b" in text:  # colours, as from grep, would split a secret from its name
        text = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text)
    lowered = text.lower()
    for hints, pattern in _RULES:
        for hint in hints:
            if hint in lowered:
                text = re.sub(pattern, _mask, text)
                break
    return text


def redact_value(name: object, value: str) -> str:
    """The value, judged behind its name, which may be what marks it as a secret."""
    quoted = f'{name}="{value[:100]}'
    return (
        MASK if redact(quoted).startswith(f'{name}="{MASK}') and not redact(value).startswith(MASK) else redact(value)
    )


def redact_within(value: Any) -> Any:
    """The same for every string in what JSON can hold."""
    if isinstance(value, dict):
        return {redact(str(key)): redact_within(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [redact_within(inner) for inner in value]
    return redact(value) if isinstance(value, str) and value else value


def _mask(found: re.Match[str]) -> str:
    return (found[1] if found.re.groups else "") + MASK
