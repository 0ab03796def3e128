"""Takes secrets out of text before it is stored or printed.

They are known by their shape, by the name before them, or by their look near such a name. Never by their look alone,
so commit hashes and ids stay.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

from capsulekit.text.named_secrets import HINTS, named_secrets, nearby_secrets

MASK = "[REDACTED]"
_UUID = r"[0-9a-f-]+"

# References to a secret, and words that stand where one could, are not secrets.
_NOT_A_VALUE = r"""(?![$<{%*\[(]|\.\.\.|(?i:true|false|none|null|nil)\b)"""
_MIXED = r"(?=[^\s\"',;&]{0,99}\d)(?=[^\s\"',;&]{0,99}[A-Za-z])"
_ARGUMENT = r"""(?:(?<=')[^'\n]{1,200}|(?<=")[^"\n]{1,200}|[^\s"'`]{1,200})"""
_FLAG_VALUE = rf"""["']?){_NOT_A_VALUE}(?!-){_ARGUMENT}"""
_RANDOM = r"(?=[\w-]{0,99}[A-Za-z0-9]{16})(?=[\w-]{0,99}\d)"  # unlike words joined by hyphens

# The prefixes that services give their keys.
_PREFIXES = (
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "glptt-", "glrt-", "gldt-", "glsa_", "glc_"),
    *("sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_", "sq0atp-", "sq0csp-", "shpat_", "shpss_", "shpca_"),
    *("hf_", "gsk_", "xai-", "pplx-", "r8_", "nvapi-", "lsv2_", "tvly-", "pcsk_", "AIza", "GOCSPX-", "ABSK", "AKCp"),
    *("npm_", "pypi-AgE", "rubygems_", "dckr_pat_", "dop_v1_", "doo_v1_", "dor_v1_", "pul-", "pscale_", "sbp_"),
    *("sb_secret_", "lin_api_", "ntn_", "figd_", "PMAK-", "NRAK-", "sntrys_", "sntryu_", "ATATT3", "xkeysib-"),
    *("tskey-", "hvs.", "dp.pt.", "dp.st.", "ops_eyJ", "AGE-SECRET-KEY-", "fo1_", "fm2_", "nfp_"),
)

# (hints, pattern): a pattern runs only on text that holds one of its lower-case hints, which spares compiling and
# running nearly all of them nearly always. Group 1, where there is one, is the part that stays.
_RULES: tuple[tuple[tuple[str, ...], str], ...] = (
    (
        ("private key",),
        r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?:[^-]|-(?!----)){0,8000}+-----END [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
        r"|(?:(?:\s|\\n)++[A-Za-z0-9+/=]{16,})*)",
    ),
    (("ls0tls1crudjti",), r"LS0tLS1CRUdJTiB(?:SU0EgUFJJ|QUklWQVRF|FQyBQUklW|PUEVOU1NI)[A-Za-z0-9+/=]+"),  # in Base64
    (("akia", "asia"), r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    (("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"), r"(?:gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,})"),
    (
        ("sk-",),
        rf"(?<![A-Za-z0-9])sk-(?:(?:ant|proj|svcacct|admin|or)-(?![a-z-]{{1,99}}\b(?!-))|{_RANDOM})[\w-]{{16,}}",
    ),
    (("xox", "xapp-"), r"\b(?:xox[abcdeprs]|xapp)-[A-Za-z0-9-]{10,}"),
    (("hooks.slack.com", "/api/webhooks/"), r"(hooks\.slack\.com/services/|discord\.com/api/webhooks/)[\w/-]{20,}"),
    (("ya29.",), r"\bya29\.[\w.-]{20,}"),
    (("sg.",), r"(?<![\w.-])SG\.[\w-]{16,}+\.[\w-]{16,}"),
    ((":aa",), r"(?<!\d)\d{8,10}:AA[\w-]{30,}"),
    (("q~",), r"(?<![\w~.-])[\w~.]{3}\dQ~[\w~.-]{31,34}"),
    (("eyj",), r"(?<![\w-])eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*"),
    (("://",), rf"(://[^\s:/@\"']{{0,200}}+:){_NOT_A_VALUE}(?!\d+(?:/|\?))[^\s\"']{{1,200}}(?=@[\w\[])"),
    (("://",), r"(://)(?=[\w-]{0,99}\d)(?=[\w-]{0,99}[A-Za-z]{2})\w{16,200}+(?=@\w)"),
    (("@tcp(",), rf"(\w:){_NOT_A_VALUE}[^\s:\"']{{1,200}}(?=@tcp\()"),
    (("sig=", "signature="), r"([?&](?i:sig|x-amz-signature|x-goog-signature)=)[\w%+/=-]{16,}"),
    (("bearer ",), rf"((?i:bearer) ++){_MIXED}[\w.~+/=-]{{12,}}"),
    (
        ("authorization",),
        r"((?i:authorization)\\?[\"']?[:=,] *+\\?[\"']?(?i:basic|token|bearer|bot|apikey) ++)[\w.~+/=-]{8,}",
    ),
    (("cookie:",), rf"((?i:cookie): [^\n]{{0,300}}?(?i:sess|sid|auth)[\w.-]{{0,20}}=){_MIXED}[^\s;\"']{{12,}}"),
    (
        ("curl ",),
        rf"(\bcurl (?:[^\n]|(?<=\\)\n){{0,300}}?(?:-u *+|--user[ =])[\"']?[^\s:\"']{{1,200}}+:){_NOT_A_VALUE}[^\s\"']+",
    ),
    (
        ("--pass",),
        rf"((?<!`)--pass(?:word|phrase|wd)? ++(?!(?:flag|option|argument|is|and|or|to|TEXT|PASSWORD)s?\b){_FLAG_VALUE}",
    ),
    (("mysql", "mariadb"), rf"(\b(?:mysql|mariadb)[^\n|;]{{0,200}}? -p{_FLAG_VALUE}"),
    (
        ("sshpass", " login ", "mongo"),
        rf"(\b(?:sshpass|(?:docker|podman|az|oc) login|mongo(?:sh|dump|restore)? )"
        rf"[^\n|;]{{0,200}}?(?<= )-p ++{_FLAG_VALUE}",
    ),
    (("redis-cli", "sqlcmd"), rf"(\b(?:redis-cli[^\n|;]{{0,200}}? -a|sqlcmd[^\n|;]{{0,200}}? -P) ++{_FLAG_VALUE}"),
    (
        ("--password-stdin", "--with-token", "sudo -s"),
        rf"(\becho (?:-n )?{_FLAG_VALUE}(?=[\"']? ?\| [^\n|]{{0,200}}(?:--password-stdin|--with-token|sudo -S))",
    ),
    (("chpasswd",), rf"(\becho [\"']?[\w.-]{{1,40}}:){_NOT_A_VALUE}[^\s\"']{{1,200}}(?=[\"']? ?\| (?:sudo )?chpasswd)"),
    (("app password",), r"((?i:app password)[^\n]{1,60}?(?:is|:) )(?:[a-z]{4} ){3}[a-z]{4}\b"),
    (("secret set ",), rf"(\bsecret set [^\n|;]{{0,200}}?(?:--body|--value|-b) ++{_FLAG_VALUE}"),
    (
        ("identified ", "password '"),
        rf"((?:(?i:identified (?:with \w+ )?by|(?:with|encrypted|login) password)|PASSWORD) ++')"
        rf"{_NOT_A_VALUE}[^'\n]{{1,200}}",
    ),
    (("machine ",), rf"(\bmachine \S{{1,200}}+\s++login \S{{1,200}}+\s++password ++){_NOT_A_VALUE}\S+"),
    ((":5432:", ":*:"), r"(?m)^([\w.*-]{1,200}+:(?:5432|\*):[\w*-]{1,200}+:[\w.*-]{1,200}+:)(?!\[)\S+"),
    (("auth=(", "auth("), rf"((?i:auth)=?\([\"'][^\"'\n]{{1,200}}+[\"'], ?[\"']){_NOT_A_VALUE}[^\"'\n]{{4,200}}"),
    (("capsule",), rf"(\bcapsule (?:--\w+ \S+ ){{0,2}}redact (?:-- )?(?!TEXT\b){_FLAG_VALUE}"),
)
_LOWERED = [(prefix, prefix.lower()) for prefix in _PREFIXES]


def redact(text: str) -> str:
    """The text with its secrets masked, and without the characters that a database refuses."""
    if not text or (len(text) < 16 and text.isalpha() and text.isascii()):  # one plain word, as most labels are
        return text
    if not text.isascii():
        text = text.encode(errors="replace").decode()
    text = text.replace("\0", "")
    if "\x1b" in text:  # colours, as from grep, would split a secret from its name
        text = re.sub(r"\x1b\[[0-9;?]*+[A-Za-z]", "", text)
    lowered = text.lower()
    has = lowered.__contains__
    for hints, pattern in _RULES:
        if any(map(has, hints)):
            text = re.sub(pattern, _mask, text)
    if keys := _prefixed(lowered):
        text = re.sub(keys, MASK, text)
    if any(map(has, HINTS)):
        lowered = text.encode().lower().decode()  # of ASCII alone, so that each character keeps its place
        text = _masked(text, sorted((*named_secrets(text, lowered), *nearby_secrets(text, lowered))))
    return text


def redact_value(name: object, value: str) -> str:
    """The value, judged behind its name, which may be what marks it as a secret."""
    quoted = f'{name}="{value[:100]}"'
    is_secret = redact(quoted).startswith(f'{name}="{MASK}') and not redact(value).startswith(MASK)
    return MASK if is_secret else redact(value)


def redact_within(value: Any) -> Any:
    """Ids are most of such data, and hold nothing to mask."""
    return within(value, lambda text: text if len(text) == 36 and re.fullmatch(_UUID, text) else redact(text))


def within(value: Any, clean: Callable[[str], str]) -> Any:
    """What JSON can hold, with every string in it cleaned."""
    if isinstance(value, dict):
        return {clean(str(key)): within(inner, clean) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [within(inner, clean) for inner in value]
    return clean(value) if isinstance(value, str) and value else value


def _prefixed(lowered: str) -> str | None:
    """The pattern for those of the services' prefixes that the text holds."""
    present = [prefix.replace(".", r"\.") for prefix, in_lower_case in _LOWERED if in_lower_case in lowered]
    looks_random = r"(?:(?=[\w-]{0,99}[A-Za-z0-9]{12})(?=[\w-]{0,99}[\dA-Z]))"
    return rf"(?<![A-Za-z0-9])(?:{'|'.join(present)}){looks_random}[\w+/=-]{{16,}}" if present else None


def _mask(found: re.Match[str]) -> str:
    return (found[1] if found.re.groups else "") + MASK


def _masked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    pieces, place = [], 0
    for start, end in spans:
        if start >= place:
            pieces += [text[place:start], MASK]
        place = max(place, end)
    return "".join([*pieces, text[place:]])
