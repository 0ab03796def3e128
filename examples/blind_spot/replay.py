"""Customers' requests sit in a table that the capsule never reads, and one is answered twice. Find it, and close it."""

import shlex
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

CONFIG = """\
[[section]]
title = "Who you are"
role = "identity"
text = "You run a small kettle shop."

[[section]]
title = "Each loop"
role = "procedure"
text = "1. Restock what is low, and answer customers."

# The only thing that the capsule watches.
[[section]]
title = "Low stock"
source = "sql"
database = "shop.db"
query = "SELECT name, left_in_stock FROM products WHERE left_in_stock < 5"
"""
SHOP = """
CREATE TABLE products (name TEXT PRIMARY KEY, price REAL, left_in_stock INTEGER);
INSERT INTO products VALUES ('Copper kettle', 89, 2), ('Steel kettle', 39, 40);
CREATE TABLE page_views (day TEXT, views INTEGER);
INSERT INTO page_views VALUES ('Monday', 310), ('Tuesday', 280);
CREATE TABLE requests (id INTEGER PRIMARY KEY, email TEXT, subject TEXT, responded INTEGER);
INSERT INTO requests VALUES
    (4470, 'a@example.com', 'Do you ship abroad?', 1), (4471, 'b@example.com', 'My parcel is lost', 1),
    (4472, 'c@example.com', 'The lid is cracked', 0), (4473, 'd@example.com', 'Change my address', 0);
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:

        def capsule(*arguments: str) -> None:
            print(f"\n$ capsule {shlex.join(arguments)}", flush=True)
            subprocess.run([sys.executable, "-m", "capsulekit", "--home", folder, *arguments], check=False)

        config = Path(folder, "capsule.toml")
        config.write_text(CONFIG)
        with closing(sqlite3.connect(Path(folder, "shop.db"))) as shop:
            shop.executescript(SHOP)
        capsule("note", "priority", "Restock copper kettles", "--why", "they sell out by Friday")
        capsule("wake")
        capsule("shadow")
        capsule("trace", "request 4471 was already answered", "--fix")
        capsule("wake")
        capsule("check")
        print("\n(The new section is removed again.)")
        config.write_text(CONFIG)
        capsule("check")


if __name__ == "__main__":
    main()
