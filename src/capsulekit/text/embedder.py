"""Text to vectors, with a local ONNX model: one for the whole text, and one for each word that matters."""

import os
import re
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from capsulekit.errors import ModelError
from capsulekit.text.lines import one_line
from capsulekit.text.prose import STOP_WORDS

POOLING, PROMPTS = "1_Pooling/config.json", "config_sentence_transformers.json"  # beside the tokenizer, if at all
# Of a word's signs, the first 96 rank nearly as well as all. A hint has to pass a threshold, and needs more.
FOR_RANKING, FOR_HINTS = 12, 48  # bytes
_POOLINGS = {"mean_tokens": "mean", "cls_token": "cls", "lasttoken": "last"}
_MOST_TOKENS = 256
_PIECES_OF_A_WORD = 1.6
_RARE_HAN = "鲸舵"

Floats = NDArray[np.float32]
_Shape = TypeVar("_Shape")


class ModelFiles(NamedTuple):
    network: Path
    tokenizer: Path
    checksum: int  # of the network and its weights


class Usage(NamedTuple):
    pooling: str = "mean"  # also for a model that does not say
    before_a_query: str = ""
    before_a_passage: str = ""


class _Prompts(msgspec.Struct):
    prompts: dict[str, str] = {}


class Embedding(NamedTuple):
    vector: Floats
    words: list[str]
    word_vectors: Floats

    def packed(self, most_bytes: int = FOR_RANKING) -> tuple[bytes, bytes]:
        """For the store: a signed byte for each part of the vector; and a width, then so much of each word's signs."""
        scaled = self.vector * (127 / max(np.abs(self.vector).max(), 1e-9))
        signs = np.packbits(self.word_vectors > 0, axis=1)[:, :most_bytes]
        return scaled.round().astype(np.int8).tobytes(), bytes([signs.shape[1]]) + signs.tobytes()


class Embedder:
    def __init__(self, files: ModelFiles, usage: Usage, *, for_few_texts: bool = False) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it keeps a device id, and reports each model that it loads
        try:
            import onnxruntime
        except ImportError:
            raise ModelError("onnxruntime is not installed; install it, or use a Python that it supports") from None

        self.identity, self._usage = _identity(files, usage), usage
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # texts are short; threads are better spent on several at once
        options.log_severity_level = 4
        if for_few_texts:  # preparing the network takes longer than it would save
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.add_session_config_entry("session.disable_prepacking", "1")
        try:
            # Given by their content, since it refuses a link out of the model's folder, and the hub's cache has those.
            weights = {path.name: np.memmap(path, mode="r") for path in weights_of(files.network)}
            sizes = [len(content) for content in weights.values()]
            options.add_external_initializers_from_files_in_memory(list(weights), list(weights.values()), sizes)
            with ThreadPoolExecutor(1) as pool:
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
        wide_characters = re.findall(r"[^\x00-\u2fff]", text)
        if sum(word.isascii() for word in words) < 0.7 * len(words) or 4 * len(wide_characters) > len(text):
            return False
        is_english = 4 * sum(word in STOP_WORDS for word in words) >= len(words)
        return is_english or len(self._tokenizer.encode(" ".join(words)).ids) - 2 <= _PIECES_OF_A_WORD * len(words)

    def embed(self, text: str, *, is_query: bool = False) -> Embedding:
        """One text at a time, because a quantised model's output depends on the rest of its batch."""
        usage = self._usage
        ids = self._tokenizer.encode((usage.before_a_query if is_query else usage.before_a_passage) + text).ids
        row = np.array([ids], np.int64)
        given = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": np.zeros_like(row)}
        tokens = self._session.run(None, {name: given[name] for name in self._inputs})[0][0]
        places = _places_of_words(self._tokenizer.decode_tokens(ids))
        shares = np.zeros((len(places), len(ids)), np.float32)
        for number, indexes in enumerate(places.values()):
            shares[number, indexes] = 1
        whole = tokens.mean(axis=0) if usage.pooling == "mean" else tokens[0 if usage.pooling == "cls" else -1]
        return Embedding(_unit(whole.copy()), list(places), _unit(np.einsum("wt,td->wd", shares, tokens)))


def unpacked(vectors: Sequence[bytes], dimensions: int) -> Floats:
    return _unit(np.frombuffer(b"".join(vectors), np.int8).reshape(-1, dimensions).astype(np.float32))


def word_signs(words: bytes) -> NDArray[np.uint8]:
    """A row for each word, or one blank row if there is none."""
    width, signs = words[0], words[1:]
    return np.frombuffer(signs or bytes(width), np.uint8).reshape(-1, width)


def load(files: ModelFiles, *, for_few_texts: bool = False) -> Embedder:
    return _loaded(files, _usage_in(files.tokenizer.parent), for_few_texts=for_few_texts)


def weights_of(network: Path) -> list[Path]:
    """The files in which a large network keeps them."""
    return sorted(network.parent.glob(f"{network.name}[._]data*"))


def threads() -> int:
    return min(os.cpu_count() or 1, 8)


_loaded = lru_cache(maxsize=2)(Embedder)


def _usage_in(folder: Path) -> Usage:
    settings, prompts = _read(folder / POOLING, dict[str, object]), _read(folder / PROMPTS, _Prompts).prompts
    modes = [
        name.removeprefix("pooling_mode_") for name in settings if name.startswith("pooling_mode_") and settings[name]
    ]
    modes = modes or [str(settings.get("pooling_mode", "mean"))]
    pooling = _POOLINGS.get(modes[0], modes[0])
    if len(modes) > 1 or pooling not in _POOLINGS.values():
        raise ModelError(
            f"{folder / POOLING} asks for pooling by {' and '.join(modes)}, and only the mean, the first token or the "
            "last can be used; set another [recall] model"
        )
    return Usage(pooling, prompts.get("query", ""), prompts.get("passage") or prompts.get("document", ""))


def _read(path: Path, shape: type[_Shape]) -> _Shape:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig") if path.is_file() else "{}", type=shape)
    except (ValueError, msgspec.DecodeError) as error:
        raise ModelError(f"{path} cannot be read ({error}); correct or delete it") from None


def _identity(files: ModelFiles, usage: Usage) -> str:
    """By content, so that a moved model keeps its vectors and a replaced one does not."""
    if usage._replace(before_a_query="") == Usage():
        return f"{files.checksum:08x}"
    return f"{files.checksum:08x}{zlib.crc32(f'{usage.pooling} {usage.before_a_passage}'.encode()):08x}"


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
    """In place, since copies of thousands of vectors take longer than comparing them."""
    vectors /= np.maximum(np.sqrt(np.einsum("...d,...d->...", vectors, vectors)), 1e-9)[..., None]
    return vectors
