"""Sentences, and the words that they turn on."""

import re

STOP_WORDS = frozenset(
    """a about above actually after again all also am an and any are aren as at be because been before being below
    between both but by can could couldn did didn do does doesn doing don done down during each either else even ever
    every few for from further get gets getting go goes going got had has have haven having he her here hers herself him
    himself his how however i if in into is isn it its itself just let like ll many may me might more most much must my
    myself no nor not now of off oh ok okay on once one only onto or other our ours out over own per please quite rather
    re really s same shall she should since so some such t than that the their theirs them themselves then there these
    they this those though through thus to too under until up upon us ve very via was wasn we well were what when where
    whether which while who whom whose why will with within won would wouldn yes yet you your yours d m""".split()  # noqa: SIM905
)
CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af"

_SENTENCE_END = (
    r"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bvs\.)(?<!\b[DM]r\.)(?<!\bMrs\.)(?<!\b\d\.) +(?=\S)|(?<=[。！？])"
)
_NARRATION = (
    r"(?i)(?:(?:now|first|next|then|ok(?:ay)?|good|great|perfect|so),? )*"
    r"(?:let me|let's|i'll|i will|(?:i )?need to|i'm going)\b|now (?:update|add|run|check|fix|remove|verify|create)\b"
)
_FILLER = (
    r"(?i)(?:(?:you(?:'re| are| were) (?:\w+ )?right|(?:good|great) \w+|perfect|excellent|done|fixed|great|got it|sure"
    r"|ah|okay|ok|summary|(?:the )?changes(?: made)?|(?:now )?i (?:\w+ i )?(?:see|found|understand)(?: \w+){0,3})"
    r"(?:[.!,:]| [-–—]|$) *)+|here(?:'s| is| are) [^:.]{0,60}[:.]$"
)
TIME_SAID = (
    r"\b(?:yesterday|today|tomorrow|tonight|recently|ago|(?:last|next|this) (?:\w+day|week\w*|month|year|night|morning"
    r"|spring|summer|autumn|fall|winter)|(?:mon|tues|wednes|thurs|fri|satur|sun)day|(?:19|20)\d\d"
    r"|\w+ (?:years|months|weeks))\b"
)

_STEERING = frozenset(
    """yeah yep yup nope sure fine good great nice perfect cool right correct exactly thanks thank thx sorry hi hello
    hey continue proceed ahead keep carry finish next first second last rest option options one two three idea plan way
    try retry fix implement add apply change make give check double look looks see sounds works work worked thing
    things stop wait undo lgtm""".split()  # noqa: SIM905
)
SEARCHED = 2000  # characters of a prompt


def sentences(text: str) -> list[str]:
    return [sentence for sentence in re.split(_SENTENCE_END, text) if sentence]


def without_filler(sentence: str) -> str:
    filler = re.match(_FILLER, sentence)
    return sentence[filler.end() :] if filler else sentence


def is_narration(sentence: str) -> bool:
    """An agent saying what it is about to do, without saying why."""
    return bool(re.match(_NARRATION, sentence)) and not any(cue in sentence for cue in ("because", "since", "instead"))


def looks_like_code(sentence: str) -> bool:
    return sentence.endswith(("{", ");", "};")) or 8 * sum(map(sentence.count, "{}=;<>|│─")) > len(sentence)


def content_words(text: str) -> list[str]:
    """In lower case and in order. Chinese, Japanese and Korean count as overlapping pairs of characters."""
    lowered = text.lower()
    if text.isascii() or max(text) < CJK[0]:  # the wide ranges are slow to compile
        return [word for word in re.findall(r"\w+", lowered) if word not in STOP_WORDS]
    words = re.findall(rf"[{CJK}]+|[^\W{CJK}]+", lowered)
    return [part for word in words if word not in STOP_WORDS for part in (_pairs(word) if is_cjk(word) else (word,))]


def is_cjk(word: str) -> bool:
    return "\u3040" <= word[0] <= "\ud7af"


def _pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(max(len(run) - 1, 1))]


def has_a_subject(prompt: str) -> bool:
    """Whether it names anything, or only steers the conversation."""
    if re.fullmatch(r"\s*/[\w:-]+\s*", prompt):  # a slash command alone
        return False
    words = content_words(prompt[:SEARCHED])
    return any(word not in _STEERING and len(word) > (2 if word.isdecimal() else 1) for word in words)
