"""The passages nearest to a vector.

With SQLite, older vectors are in a FAISS file, a cache; newer ones are scanned from the store.
"""

import math
import os
import threading
import zlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsulekit.index.embedder import Embedder, Floats, unpacked
from capsulekit.store import passages, vectors
from capsulekit.store.context import Context
from capsulekit.store.database import Database, VectorIndex
from capsulekit.store.passages import Filter

MOST_SCANNED = 12_000  # up to here a scan is quicker than importing FAISS
_OVERFETCH = 4
_RESCORED = 4  # for each one wanted, where the search was by signs

Ids = NDArray[np.int64]


def nearest(context: Context, model: Embedder, vector: Floats, only: Filter, limit: int) -> list[int]:
    if isinstance(context.db, VectorIndex):
        signs = "".join("1" if part > 0 else "0" for part in vector.tolist())
        rows = context.db.near(signs, *only.sql(), limit * _RESCORED)
        scores = np.einsum("nd,d->n", unpacked([row[1] for row in rows], len(vector)), vector)
        return [rows[n][0] for n in np.argsort(-scores)[:limit]]
    index = _index_of(context, model)
    with index.lock:
        index.catch_up(context.db)
        found = index.search(vector, limit * _OVERFETCH, None)
        allowed = set(passages.ids_within(context.db, only, found))
        if len(allowed) < limit and len(found) == limit * _OVERFETCH:  # the filter is narrow: search within it
            return index.search(vector, limit, np.array(passages.ids_within(context.db, only), np.int64))
    return [each for each in found if each in allowed][:limit]


def bring_up_to_date(context: Context, model: Embedder) -> None:
    if not isinstance(context.db, VectorIndex):
        index = _index_of(context, model)
        with index.lock:
            index.catch_up(context.db)


def _index_of(context: Context, model: Embedder) -> "Index":
    return _opened(context.paths.cache, model.identity, model.dimensions)


def drop_files(context: Context) -> None:
    for path in context.paths.cache.glob("vectors-*"):
        path.unlink(missing_ok=True)


class Index:
    """A file is named for its last vector, that vector's checksum and its size, which shows a stale or cut one."""

    def __init__(self, folder: Path, identity: str, dimensions: int) -> None:
        self.lock = threading.Lock()
        self._folder, self._prefix, self._dimensions = folder, f"vectors-{identity}", dimensions
        self._forget()

    def _forget(self) -> None:
        self._path: Path | None = None
        self._faiss: Any = None
        self._last, self._mark = 0, ""
        self._ids: Ids = np.empty(0, np.int64)
        self._matrix: Floats = np.empty((0, self._dimensions), np.float32)

    def catch_up(self, db: Database) -> None:
        path = self._valid_file(db)
        if path != self._path or self._mark != _mark(db, self._last):
            self._open(db, path)
        if rows := vectors.after(db, self._last, MOST_SCANNED + 1 - len(self._ids)):
            if len(self._ids) + len(rows) > MOST_SCANNED:
                self._open(db, self._written(db))
                return self.catch_up(db)
            ids, matrix = self._unpacked(rows)
            self._ids, self._matrix = np.concatenate((self._ids, ids)), np.concatenate((self._matrix, matrix))
            self._last, self._mark = rows[-1][0], _mark(db, rows[-1][0])
        return None

    def search(self, vector: Floats, limit: int, among: Ids | None) -> list[int]:
        kept = slice(None) if among is None else np.isin(self._ids, among)
        ids, scores = self._ids[kept], np.einsum("nd,d->n", self._matrix[kept], vector)
        if self._faiss is not None:
            import faiss

            selector = None if among is None else faiss.IDSelectorBatch(among)
            more_scores, more_ids = self._faiss.search(vector[None], limit, params=faiss.SearchParameters(sel=selector))
            ids, scores = np.concatenate((ids, more_ids[0])), np.concatenate((scores, more_scores[0]))
        return [int(each) for each in ids[np.argsort(-scores)[:limit]] if each >= 0]

    def _valid_file(self, db: Database) -> Path | None:
        for path in sorted(self._folder.glob(f"{self._prefix}-*.faiss"), reverse=True):
            with suppress(OSError, ValueError):
                last, mark, size = path.stem.split("-")[2:]
                if path.stat().st_size == int(size) and mark == _mark(db, int(last)):
                    return path
        return None

    def _open(self, db: Database, path: Path | None) -> None:
        self._forget()
        if path:
            import faiss

            try:
                self._faiss = faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC | faiss.IO_FLAG_READ_ONLY)
            except (RuntimeError, MemoryError):
                path.unlink(missing_ok=True)
                return
            self._path, self._last = path, int(path.stem.split("-")[2])
            self._mark = _mark(db, self._last)

    def _written(self, db: Database) -> Path:
        """A new file with every vector, made from the old file where there is one."""
        import faiss

        index, last = self._empty(), 0
        if self._path:
            with suppress(RuntimeError):  # another process has just replaced it
                index, last = faiss.read_index(str(self._path)), int(self._path.stem.split("-")[2])
        while rows := vectors.after(db, last, 10_000):
            ids, matrix = self._unpacked(rows)
            index.add_with_ids(matrix, ids)
            last = rows[-1][0]
        self._folder.mkdir(exist_ok=True)
        draft = self._folder / f"draft-{os.urandom(4).hex()}"
        try:
            with draft.open("wb") as file:
                faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))
            path = draft.replace(
                self._folder / f"{self._prefix}-{last:012}-{_mark(db, last)}-{draft.stat().st_size}.faiss"
            )
        finally:
            draft.unlink(missing_ok=True)
        for old in set(self._folder.glob("vectors-*")) - {path}:
            old.unlink(missing_ok=True)
        return path

    def _empty(self) -> Any:
        import faiss

        codes = faiss.IndexScalarQuantizer(
            self._dimensions, faiss.ScalarQuantizer.QT_8bit_uniform, faiss.METRIC_INNER_PRODUCT
        )
        reach = 6 / math.sqrt(self._dimensions)  # six standard deviations of a unit vector's parts
        codes.train(np.full((2, self._dimensions), [[-reach], [reach]], np.float32))
        return faiss.IndexIDMap(codes)

    def _unpacked(self, rows: list[tuple[int, int, bytes]]) -> tuple[Ids, Floats]:
        return np.array([row[1] for row in rows], np.int64), unpacked([row[2] for row in rows], self._dimensions)


_opened = lru_cache(maxsize=4)(Index)


def _mark(db: Database, number: int) -> str:
    rows = vectors.after(db, number - 1, 1) if number else []
    return f"{zlib.crc32(repr(rows[0]).encode()):08x}" if rows else ""
