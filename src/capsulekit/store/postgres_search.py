"""Search in PostgreSQL: a GIN index over each passage's terms, and pgvector's HNSW over the signs of its vector."""

from collections.abc import Mapping, Sequence

from capsulekit.store.database import Database

_BITS = "bit(512)"  # a shorter vector is padded, and a longer one cut
_BAG = "string_to_array(terms, ' ')"
_TALLY = (
    "INSERT INTO frequencies SELECT term, {}count(DISTINCT id) "
    f"FROM changed, unnest({_BAG}) AS term GROUP BY term "
    "ON CONFLICT (term) DO UPDATE SET passages = frequencies.passages + excluded.passages;"
)
_SIGNS = (
    "SELECT string_agg((1 - get_bit(vector, 16 * n + 15))::text, '' ORDER BY n) "
    "FROM generate_series(0, length(vector) / 2 - 1) AS n"
)


def _trigger(name: str, event: str, statements: str) -> tuple[str, str]:
    rows = "OLD" if event.startswith("DELETE") else "NEW"
    return (
        f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {statements} RETURN NULL; END $$",
        f"CREATE TRIGGER {name} AFTER {event} REFERENCING {rows} TABLE AS changed EXECUTE FUNCTION {name}()",
    )


SCHEMA = (
    f'CREATE INDEX passages_terms ON passages USING gin (({_BAG}) COLLATE "C") WITH (gin_pending_list_limit = 128)',
    'CREATE TABLE frequencies (term TEXT COLLATE "C" PRIMARY KEY, passages BIGINT NOT NULL) WITH (fillfactor = 70)',
    *_trigger("count_terms", "INSERT ON passages", _TALLY.format("")),
    *_trigger(
        "uncount_terms",
        "DELETE ON passages",
        f"{_TALLY.format('-')} DELETE FROM frequencies "
        f"WHERE passages = 0 AND term IN (SELECT unnest({_BAG}) FROM changed);",
    ),
    "ALTER TABLE vectors SET (toast_tuple_target = 8160), ALTER words SET STORAGE EXTERNAL",
    "CREATE TABLE signs "
    f"(passage_id BIGINT PRIMARY KEY REFERENCES vectors (passage_id) ON DELETE CASCADE, bits {_BITS} NOT NULL)",
    "CREATE INDEX signs_near ON signs USING hnsw (bits bit_hamming_ops)",
    *_trigger(
        "keep_signs", "INSERT ON vectors", f"INSERT INTO signs SELECT passage_id, ({_SIGNS})::{_BITS} FROM changed;"
    ),
)
SIGNS_OF_BYTES = (  # for the vectors that are stored from format 8 on
    "CREATE OR REPLACE FUNCTION keep_signs() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO signs "
    "SELECT passage_id, (SELECT string_agg((1 - get_bit(vector, 8 * n + 7))::text, '' ORDER BY n) "
    f"FROM generate_series(0, length(vector) - 1) AS n)::{_BITS} FROM changed; RETURN NULL; END $$",
)
_USUAL_BYTES = 200  # of a passage's terms


def frequencies(db: Database, terms: Sequence[str]) -> dict[str, int]:
    found: dict[str, int] = dict(db.run("SELECT term, passages FROM frequencies WHERE term = ANY (?)", list(terms)))
    return {term: found.get(term, 0) for term in terms}


def best(db: Database, terms: Mapping[str, float], condition: str, values: Sequence[object], limit: int) -> list[int]:
    """BM25, roughly. OFFSET 0 keeps the planner from walking a filter's index and splitting every passage."""
    holders = (
        "SELECT id, agent, memory_id, role, speaker, at, embedded, traits, octet_length(terms) AS size, "
        """(octet_length(terms) - octet_length(replace(terms COLLATE "C", term, ''))) / octet_length(term) AS times """
        f'FROM passages WHERE {_BAG} COLLATE "C" @> ARRAY[term] OFFSET 0'
    )
    score = f"sum(weight * times / (times + 0.3::float8 + 0.9::float8 * size / {_USUAL_BYTES}))"
    query = (
        f"SELECT p.id FROM unnest(?::text[], ?::float8[]) AS asked (term, weight), LATERAL ({holders}) AS p "
        f"WHERE {condition} GROUP BY p.id ORDER BY {score} DESC, p.id DESC LIMIT ?"
    )
    return [row[0] for row in db.run(query, list(terms), list(map(float, terms.values())), *values, limit)]


def near(db: Database, signs: str, condition: str, values: Sequence[object], limit: int) -> list[tuple[int, bytes]]:
    distance = f"bits <~> ?::text::{_BITS}"
    indexed = f"SELECT passage_id FROM signs ORDER BY {distance} LIMIT ?"
    is_allowed = f"EXISTS (SELECT FROM passages p WHERE p.id = s.passage_id AND {condition} OFFSET 0)"
    allowed = f"JOIN passages p ON p.id = passage_id WHERE {condition}"
    with_vectors = "SELECT passage_id, vector FROM ({}) AS nearest JOIN vectors USING (passage_id)"
    filtered = f"SELECT passage_id FROM ({indexed}) AS s WHERE {is_allowed} LIMIT ?"
    found = db.run(with_vectors.format(filtered), signs, 3 * limit, *values, limit)
    if len(found) >= limit // 4:
        return found
    scanned = f"SELECT passage_id FROM signs {allowed} ORDER BY ({distance}) + 0 LIMIT ?"  # the filter is narrow
    return db.run(with_vectors.format(scanned), *values, signs, limit)
