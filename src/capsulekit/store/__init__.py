"""The store: all SQL of ours, one module a table, written once for every dialect."""

from capsulekit.store.choice import URL_VARIABLE, store_at
from capsulekit.store.database import Database
from capsulekit.store.sqlite import STATE_FOLDER, SQLite, make_state_folder

__all__ = ["STATE_FOLDER", "URL_VARIABLE", "Database", "SQLite", "make_state_folder", "store_at"]
