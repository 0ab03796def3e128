"""Words in their other forms, in languages besides English.

A passage in such a language has that language's stems and its mark besides the usual terms. A query is often too short
to tell its language, so it is tried in those whose marks the index has.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from unicodedata import name, normalize

import snowballstemmer

from capsulekit.text.prose import STOP_WORDS
from capsulekit.text.terms import plain, terms_in

# Those with both a stemmer and stop words. Where two fit a text alike, the earlier is taken.
_LANGUAGES = (
    *("spanish", "german", "french", "portuguese", "italian", "dutch", "russian", "polish", "turkish", "indonesian"),
    *("swedish", "danish", "norwegian", "finnish", "czech", "hungarian", "romanian", "catalan", "greek", "arabic"),
)
_MARKS = {language: f"_in_{language}_" for language in _LANGUAGES}
_OF_A_SCRIPT = {"CYRILLIC": "russian", "GREEK": "greek", "ARABIC": "arabic"}
_WORD = r"\b[^\W\d_]{2,60}\b"
_SHARE_OF_STOP_WORDS = 0.15
_LONGEST_PARTICLE = 3  # syllables

Frequencies = Callable[[Sequence[str]], dict[str, int]]  # of terms in the index


def other_forms(text: str) -> list[str]:
    """What a passage is also indexed under. For English, that is nothing."""
    words = _words(text)
    language = _language_of(words, _LANGUAGES)
    if language is None or language == "english":
        return []
    return [_MARKS[language], *_stems([word for word in words if word not in _stop_words(language)], language)]


def terms_asked(query: str, frequencies: Frequencies) -> list[str]:
    """Its terms, in the forms in which the index has them."""
    if max(query, default="") >= "가":  # the range is slow to compile
        query = re.sub("[가-힣]+", lambda word: _without_particle(word[0], frequencies), normalize("NFC", query))
    marked, words = frequencies(list(_MARKS.values())), _words(query)
    stored = [language for language, mark in _MARKS.items() if marked[mark]]
    if not stored or (language := _language_of(words, stored)) == "english":
        return terms_in(query)
    left_out = {term for word in words if language and word in _stop_words(language) for term in terms_in(word)}
    others = []
    for word in (word for word in words if not left_out.issuperset(terms_in(word))):
        usual, stems = terms_in(word), [stem for each in stored for stem in _stems([word], each)]
        counts = frequencies([*usual, *stems])
        as_written, best = max(counts[term] for term in usual), max(stems, key=counts.__getitem__)
        if counts[best] > (0 if language else as_written):  # the word may be English, so it has to find more
            others.append(best)
            left_out.update(() if as_written else usual)
    return [*(term for term in terms_in(query) if term not in left_out), *others] or terms_in(query)


def _words(text: str) -> list[str]:
    """Without code and paths, whose short names look like the stop words of some language."""
    prose = " ".join(token for token in text.split() if not re.search(r"\w[./_=(]+\w|[`{}<>|]", token))
    return re.findall(_WORD, normalize("NFC", prose.lower()))


def _language_of(words: list[str], languages: Iterable[str]) -> str | None:
    """By its script or its stop words. None if nothing tells."""
    distinct = set(words)
    longest = max(words, key=len, default="a")
    if by_script := _OF_A_SCRIPT.get(name(longest[0], "").partition(" ")[0]):
        return by_script
    english, is_ascii = len(distinct & STOP_WORDS), "".join(words).isascii()
    if is_ascii and english > max(2, len(distinct) / 4):  # so the lists need not be read
        return "english"
    found = {language: distinct & _stop_words(language) for language in languages}
    best = max(found, key=lambda language: len(found[language]))
    lead = len(found[best]) - english
    if lead >= (2 if is_ascii else 1) and len(found[best]) >= _SHARE_OF_STOP_WORDS * len(distinct):
        return best
    return "english" if lead < 0 else None


def _stems(words: list[str], language: str) -> list[str]:
    """They end in an underscore, so that none is taken for an English stem."""
    return [f"{plain(stem)}_" for stem in snowballstemmer.stemmer(language).stemWords(words)]


def _without_particle(word: str, frequencies: Frequencies) -> str:
    """Korean is indexed in pairs of syllables, and its particles end a word. So the index shows where the noun ends."""
    stop_words = _stop_words("korean")
    if word in stop_words:
        return ""
    for end in range(len(word), max(len(word) - _LONGEST_PARTICLE - 1, 0), -1):
        ending = word[max(end - 2, 0) : end]
        if frequencies([ending])[ending] and (end > 1 or word[1:] in stop_words or word[1:] in "은는"):
            return word[:end]
    return word


@cache
def _stop_words(language: str) -> frozenset[str]:
    from stop_words import get_stop_words

    return frozenset(get_stop_words(language))
