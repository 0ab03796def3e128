"""Text to vectors, with a local ONNX model: one for the whole text, and one for each word that matters."""

import os
import re
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from capsulekit.errors import ModelError
from capsulekit.index.model_files import ModelFiles
from capsulekit.system import telemetry
from capsulekit.text.lines import one_line
from capsulekit.text.prose import STOP_WORDS

Floats = NDArray[np.float32]

_MOST_TOKENS = 256
_PIECES_OF_A_WORD = 1.6
_RARE_HAN = "鲸舵"


class Embedding(NamedTuple):
    vector: Floats
    words: list[str]
    word_vectors: Floats

    def packed(self) -> tuple[bytes, bytes]:
        """For the store. Of a word's vector only the signs are kept, which ranks nearly as well."""
        return self.vector.astype("<f2").tobytes(), np.packbits(self.word_vectors > 0, axis=1).tobytes()


class Embedder:
    def __init__(self, files: ModelFiles, identity: str) -> None:
        telemetry.switch_off()
        try:
            import onnxruntime
        except ImportError:
            raise ModelError("onnxruntime is not installed; install it, or use a Python that it supports") from None

        self.identity = identity
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # texts are short; threads are better spent on several at once
        options.log_severity_level = 4
        try:
            with ThreadPoolExecutor(1) as pool:  # the two take about as long
                tokenizer = pool.submit(_tokenizer, files.tokenizer)
                self._session = onnxruntime.InferenceSession(files.network, options, providers=["CPUExecutionProvider"])
            self._tokenizer = tokenizer.result()
            self._inputs = [each.name for each in self._session.get_inputs()]
            self.dimensions = len(self.embed("a test").vector)
        except Exception as error:  # neither library has a base class for its errors
            cause = one_line(str(error), 150)
            raise ModelError(
                f"{files.network} cannot be used ({cause}); delete it or correct [recall] model"
            ) from error
        self.reads_cjk = "[UNK]" not in self._tokenizer.decode_tokens(self._tokenizer.encode(_RARE_HAN).ids)

    def is_fluent_in(self, text: str) -> bool:
        """An English model spells the words of another language out in pieces, and finds all such texts alike."""
        words = re.findall(r"[^\W\d_]+", text[:500].lower())
        if self.reads_cjk or (len(words) < 4 and text.isascii()):
            return True
        if sum(word.isascii() for word in words) < 0.7 * len(words) or 4 * len(
            re.findall(r"[^\x00-\u2fff]", text)
        ) > len(text):
            return False
        is_english = 4 * sum(word in STOP_WORDS for word in words) >= len(words)
        return is_english or len(self._tokenizer.encode(" ".join(words)).ids) - 2 <= _PIECES_OF_A_WORD * len(words)

    def embed(self, text: str) -> Embedding:
        """One text at a time, because a quantised model's output depends on the rest of its batch."""
        ids = self._tokenizer.encode(text).ids
        row = np.array([ids], np.int64)
        given = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": np.zeros_like(row)}
        tokens = self._session.run(None, {name: given[name] for name in self._inputs})[0][0]
        places = _places_of_words(self._tokenizer.decode_tokens(ids))
        shares = np.zeros((len(places), len(ids)), np.float32)
        for number, indexes in enumerate(places.values()):
            shares[number, indexes] = 1
        return Embedding(_unit(tokens.mean(axis=0)), list(places), _unit(np.einsum("wt,td->wd", shares, tokens)))


def unpacked(vectors: list[bytes], dimensions: int) -> Floats:
    return np.frombuffer(b"".join(vectors), "<f2").reshape(-1, dimensions).astype(np.float32)


def load(files: ModelFiles) -> Embedder:
    return _loaded(files, _identity(files.network, files.network.stat().st_mtime_ns))


def threads() -> int:
    return min(os.cpu_count() or 1, 8)


_loaded = lru_cache(maxsize=2)(Embedder)


@lru_cache(maxsize=8)
def _identity(network: Path, _modified: int) -> str:
    """By content, so that a moved model keeps its vectors and a replaced one does not."""
    checksum = 0
    with network.open("rb") as file:
        while chunk := file.read(2**20):
            checksum = zlib.crc32(chunk, checksum)
    return f"{checksum:08x}"


def _tokenizer(path: Path) -> Any:
    from tokenizers import Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.padding, tokenizer.truncation = None, Truncation(_MOST_TOKENS)
    return tokenizer.compile()


def _places_of_words(pieces: list[str]) -> dict[str, list[int]]:
    """WordPiece marks the pieces that go on with a word; other tokenizers mark those that start one."""
    marks_starts = any(piece.startswith(("▁", "Ġ")) for piece in pieces)
    words: list[tuple[str, list[int]]] = []
    for index, piece in enumerate(pieces):
        goes_on = piece.isalnum() and piece[0] != "Ġ" if marks_starts else piece.startswith("##")
        word, indexes = words.pop() if goes_on and words else ("", [])
        words.append((word + piece.lstrip("#▁Ġ").lower(), [*indexes, index]))
    places: dict[str, list[int]] = {}
    for word, indexes in words:
        if word.isalnum() and word not in STOP_WORDS:
            places.setdefault(word, []).extend(indexes)
    return places


def _unit(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    return unit
