"""The passages nearest to a vector.

With SQLite, the signs of older vectors are in a FAISS file, a cache; newer vectors are scanned whole. What is found is
scored again from the store.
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

from capsulekit.config.context import Context
from capsulekit.store import passages, vectors
from capsulekit.store.database import Database, VectorIndex
from capsulekit.store.passages import Filter
from capsulekit.text.embedder import Embedder, Floats, unpacked

MOST_SCANNED = 12_000  # up to here a scan is quicker than importing FAISS
_RESCORED = 4  # for each one wanted
_WIDER = (1, 10)  # further factors, where a filter lets too few through

Ids = NDArray[np.int64]


def nearest(context: Context, model: Embedder, vector: Floats, only: Filter, limit: int) -> list[int]:
    db = context.db
    if isinstance(db, VectorIndex):
        signs = "".join("1" if part > 0 else "0" for part in vector.tolist())
        rows = db.near(signs, *only.sql(), limit * _RESCORED)
    else:
        index = _opened(context.paths.cache, model.identity, model.dimensions)
        rows = vectors.whole(db, index.near(db, vector, only, limit))
    scores = np.einsum("nd,d->n", unpacked([row[1] for row in rows], len(vector)), vector)
    return [rows[n][0] for n in np.argsort(-scores)[:limit]]


def bring_up_to_date(context: Context, model: Embedder) -> None:
    if not isinstance(context.db, VectorIndex):
        _opened(context.paths.cache, model.identity, model.dimensions).catch_up(context.db)


class Index:
    """A file is named for its last vector, that vector's checksum and its size, which shows a stale or cut one."""

    def __init__(self, folder: Path, identity: str, dimensions: int) -> None:
        self._lock = threading.RLock()
        self._folder, self._prefix, self._dimensions = folder, f"vectors-{identity}s", dimensions
        self._forget()

    def _forget(self) -> None:
        self._path: Path | None = None
        self._faiss: Any = None
        self._last, self._mark = 0, ""
        self._ids: Ids = np.empty(0, np.int64)
        self._matrix: Floats = np.empty((0, self._dimensions), np.float32)

    def near(self, db: Database, vector: Floats, only: Filter, limit: int) -> list[int]:
        """Enough passages to hold the `limit` nearest of those that the filter lets through."""
        with self._lock:
            self.catch_up(db)
            for factor in _WIDER:
                found = self._search(vector, limit * _RESCORED * factor, None)
                allowed = passages.ids_within(db, only, found)
                if len(allowed) >= limit or len(found) < limit * _RESCORED * factor:
                    return allowed
            return self._search(vector, limit * _RESCORED, np.array(passages.ids_within(db, only), np.int64))

    def catch_up(self, db: Database) -> None:
        with self._lock:
            path = self._valid_file(db)
            if path != self._path or self._mark != _mark(db, self._last):
                self._open(db, path)
            rows = vectors.after(db, self._last, MOST_SCANNED + 1 - len(self._ids))
            if len(self._ids) + len(rows) > MOST_SCANNED:
                self._open(db, self._written(db))
                self.catch_up(db)
            elif rows:
                ids, matrix = self._unpacked(rows)
                self._ids, self._matrix = np.concatenate((self._ids, ids)), np.concatenate((self._matrix, matrix))
                self._last, self._mark = rows[-1][0], _mark(db, rows[-1][0])

    def _search(self, vector: Floats, limit: int, among: Ids | None) -> list[int]:
        """The nearest of the newer vectors, and of those in the file."""
        kept = slice(None) if among is None else np.isin(self._ids, among)
        scores = np.einsum("nd,d->n", self._matrix[kept], vector)
        newer: list[int] = self._ids[kept][np.argsort(-scores)[:limit]].tolist()
        if self._faiss is None:
            return newer
        import faiss

        selector = None if among is None else faiss.IDSelectorBatch(among)
        older = self._faiss.search(_signs(vector[None]), limit, params=faiss.SearchParameters(sel=selector))[1][0]
        return [*newer, *older[older >= 0].tolist()]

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
                self._faiss = faiss.read_index_binary(str(path))
            except (RuntimeError, MemoryError):
                path.unlink(missing_ok=True)
                return
            self._path, self._last = path, int(path.stem.split("-")[2])
            self._mark = _mark(db, self._last)

    def _written(self, db: Database) -> Path:
        """A new file with every vector, made from the old file where there is one."""
        import faiss

        index, last = faiss.IndexBinaryIDMap(faiss.IndexBinaryFlat(8 * math.ceil(self._dimensions / 8))), 0
        if self._path:
            with suppress(RuntimeError):  # another process has just replaced it
                index, last = faiss.read_index_binary(str(self._path)), int(self._path.stem.split("-")[2])
        while rows := vectors.after(db, last, 10_000):
            ids, matrix = self._unpacked(rows)
            index.add_with_ids(_signs(matrix), ids)
            last = rows[-1][0]
        self._folder.mkdir(exist_ok=True)
        draft = self._folder / f"draft-{os.urandom(4).hex()}"
        try:
            with draft.open("wb") as file:
                faiss.write_index_binary(index, faiss.PyCallbackIOWriter(file.write))
            path = self._folder / f"{self._prefix}-{last:012}-{_mark(db, last)}-{draft.stat().st_size}.faiss"
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        for old in set(self._folder.glob("vectors-*")) - {path}:
            old.unlink(missing_ok=True)
        return path

    def _unpacked(self, rows: list[tuple[int, int, bytes]]) -> tuple[Ids, Floats]:
        return np.array([row[1] for row in rows], np.int64), unpacked([row[2] for row in rows], self._dimensions)


_opened = lru_cache(maxsize=4)(Index)


def _signs(matrix: Floats) -> NDArray[np.uint8]:
    return np.packbits(matrix > 0, axis=1)


def _mark(db: Database, number: int) -> str:
    rows = vectors.after(db, number - 1, 1) if number else []
    return f"{zlib.crc32(repr(rows[0]).encode()):08x}" if rows else ""
