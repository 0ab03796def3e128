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


def frequency(db: Database, term: str) -> int:
    return int(db.run("SELECT count(*) FROM words WHERE words MATCH ?", _quoted(term))[0][0])


def best(db: Database, terms: Mapping[str, float], condition: str, values: Sequence[object], limit: int) -> list[int]:
    matches = "FROM words CROSS JOIN passages p WHERE words MATCH ? AND p.id = words.rowid"
    query = f"SELECT p.id {matches} AND {condition} ORDER BY bm25(words), p.id DESC LIMIT ?"
    return [row[0] for row in db.run(query, " OR ".join(map(_quoted, terms)), *values, limit)]


def _quoted(term: str) -> str:
    return '"' + term.replace('"', '""') + '"'
