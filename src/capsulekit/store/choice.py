"""Which store a workspace uses."""

from pathlib import Path

from capsulekit.errors import BadInput
from capsulekit.store.database import Database
from capsulekit.store.sqlite import SQLite

URL_VARIABLE = "CAPSULE_STORE_URL"


def store_at(home: Path, url: str | None, workspace: str | None, patience: float) -> Database:
    if not url:
        return SQLite(home, patience)
    scheme, _, rest = url.strip().partition("://")
    if scheme.lower() not in ("postgresql", "postgres"):
        raise BadInput(f"the store's URL ([store] url, or {URL_VARIABLE}) must start with postgresql://. Correct it.")
    if not workspace:
        raise BadInput(
            'a store URL needs a name that ties the hosts together. Add [store] workspace = "NAME" to capsule.toml.'
        )
    try:
        from capsulekit.store.postgres import Postgres
    except ImportError:
        raise BadInput("a PostgreSQL store needs the extra. Install capsulekit[postgres].") from None
    return Postgres(f"postgresql://{rest}", workspace, patience)
