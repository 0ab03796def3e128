"""Search by words in SQLite: FTS5 over the terms that each passage already has."""

from collections.abc import Mapping, Sequence

from capsulekit.store.database import Database

SCHEMA = (
    "CREATE VIRTUAL TABLE words "
    """USING fts5(terms, content=passages, content_rowid=id, tokenize="ascii tokenchars '_'")""",
    "CREATE TRIGGER words_add AFTER INSERT ON passages BEGIN "
    "INSERT INTO words (rowid, terms) VALUES (new.id, new.terms); END",
    "CREATE TRIGGER words_remove AFTER DELETE ON passages BEGIN "
    "INSERT INTO words (words, rowid, terms) VALUES ('delete', old.id, old.terms); END",
)
_COUNTED = 6000


def frequency(db: Database, term: str) -> int:
    """That of a very common term is estimated from how far its first occurrences reach."""
    first = "SELECT rowid AS id FROM words WHERE words MATCH ? ORDER BY rowid LIMIT ?"
    [(found, reach)] = db.run(f"SELECT count(*), max(id) FROM ({first})", _quoted(term), _COUNTED)
    if found < _COUNTED:
        return int(found)
    [(lowest, highest)] = db.run("SELECT (SELECT min(id) FROM passages), (SELECT max(id) FROM passages)")
    return int(found * (highest - lowest + 1) / (reach - lowest + 1))


def best(db: Database, terms: Mapping[str, float], condition: str, values: Sequence[object], limit: int) -> list[int]:
    matches = "FROM words CROSS JOIN passages p WHERE words MATCH ? AND p.id = words.rowid"
    query = f"SELECT p.id {matches} AND {condition} ORDER BY bm25(words), p.id DESC LIMIT ?"
    return [row[0] for row in db.run(query, " OR ".join(map(_quoted, terms)), *values, limit)]


def _quoted(term: str) -> str:
    return '"' + term.replace('"', '""') + '"'
