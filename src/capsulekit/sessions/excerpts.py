"""Shorter forms of a message, made of whole pieces. Each says where it left something out."""

import re
from collections.abc import Iterable, Sequence

from capsulekit.sessions.pieces import Piece, pieces_of
from capsulekit.text.lines import clip, size
from capsulekit.text.quotes import marked, parts
from capsulekit.text.remember_line import is_rule_line

GAP, LEFT_OUT = "[…]", "[output]"
_LEAST_OF_A_QUOTATION = 340


def joined(pieces: Sequence[Piece], chosen: Iterable[int] | None = None) -> str:
    """These pieces in their order, each under its heading."""
    texts: list[str] = []
    last, heading = -1, ""
    for index in range(len(pieces)) if chosen is None else sorted(chosen):
        piece = pieces[index]
        if index > last + 1:
            texts.append(GAP)
        elif texts and texts[-1][-1] not in ".:;,!?»]。！？":
            texts[-1] += ";"
        if piece.heading and piece.opens:
            texts.append(f"{_new_part(piece.heading, heading)}:")
        texts.append(piece.text)
        last, heading = index, piece.heading
    return " ".join([*texts, GAP] if last < len(pieces) - 1 else texts)


def abridged(pieces: Sequence[Piece], room: int, *, ending_share: float = 0.6) -> str:
    """The opening and the ending, in about `room` bytes."""
    whole = joined(pieces)
    if size(whole) <= room:
        return whole
    chosen: set[int] = set()
    backwards, forwards = range(len(pieces) - 1, -1, -1), range(len(pieces))
    for order, share in ((backwards, ending_share), (forwards, 1), (backwards, bool(ending_share))):
        for index in order:
            if index not in chosen and size(joined(pieces, {*chosen, index})) > room * share:
                break
            chosen.add(index)
    if 0 < ending_share < 0.5 and size(pieces[0].text) <= 2 * room:  # a request's ending points back to its opening
        chosen.add(0)
    for index in sorted(chosen):
        if index and index - 1 not in chosen and pieces[index].leans and len(chosen) > 1:
            chosen.remove(index)
    has_a_list = any(re.search(r"(?:^|: )(?:\(1\)|•) ", piece.text[:300]) for piece in pieces)
    is_little = sum(size(pieces[index].text) for index in chosen) < room / 5 and len(pieces) <= 3
    if is_little and not (chosen and has_a_list):
        return _both_ends(whole, room, ending_share)
    return joined(pieces, chosen)


def agents_words(text: str) -> list[Piece]:
    """Without the rules that it wrote: those that restate the user are pinned, and the others have no authority."""
    if "remember" in text.lower():
        text = "\n".join(line for line in text.split("\n") if not is_rule_line(line))
    return _with_quotations(text, _LEAST_OF_A_QUOTATION, 100, by_user=False)


def users_words(text: str, room: int, *, with_quotations: bool = True) -> str:
    """What the user typed gets the room first, and what they quoted gets the rest."""
    if size(text) > room or not with_quotations:
        text = _without_output(text, 4 * with_quotations)
    typed = sum(size(part) for part, is_quoted in parts(text, by_user=True) if not is_quoted)
    for_quotation = max(room - typed - 50, min(room // 2, _LEAST_OF_A_QUOTATION)) if with_quotations else 0
    return abridged(_with_quotations(text, for_quotation, room // 2, by_user=True), room, ending_share=0.35)


def _without_output(text: str, lines_kept: int) -> str:
    """Output that was pasted with no marks is known by its look. The first few such lines may stay."""
    first, *lines = text.splitlines() or [""]
    kept = [first]
    for line in lines:
        if not _is_output(line) or (lines_kept := lines_kept - 1) >= 0:
            kept.append(line)
        elif kept[-1] != LEFT_OUT:
            kept.append(LEFT_OUT)
    return "\n".join(kept)


def _is_output(line: str) -> bool:
    if not line.strip() or re.match(r"\s{0,4}(?:[-*•>#]|\d{1,2}[.)] |```)", line):
        return False
    start = re.sub(r"`[^`]*+`", "", line[:200])
    return not re.match(r"[\w`\"'(<“«]", line) or 5 * len(re.findall(r"[\d{}=<>|:;/_\[\]]", start)) > len(start)


def _with_quotations(text: str, room: int, longest_code: int, *, by_user: bool) -> list[Piece]:
    pieces: list[Piece] = []
    for part, is_quoted in parts(text, by_user=by_user):
        if not is_quoted:
            pieces += pieces_of(part, longest_code)
            continue
        quotation = marked(_both_ends(" ".join(part.split()), room, 0.2) if room else GAP)
        if pieces and pieces[-1].text.endswith(":"):
            pieces[-1] = pieces[-1]._replace(text=f"{pieces[-1].text} {quotation}")
        else:
            pieces.append(Piece(quotation, "", -1))
        room //= 2
    return pieces


def _both_ends(text: str, room: int, ending_share: float) -> str:
    """For output, and for other text that has no sentences to cut between."""
    length = room * len(text) // max(size(text), 1)
    if len(text) <= length:
        return text
    ending = text[len(text) - int(length * ending_share) :]
    opening = clip(text, length - len(ending)).removesuffix("…")
    return f"{opening} {GAP} {ending.partition(' ')[2] or ending}".strip()


def _new_part(heading: str, before: str) -> str:
    """Without the heading above it, if that was just printed."""
    above, _, own = heading.partition(", ")
    return own if own and before.partition(", ")[0] == above else heading
