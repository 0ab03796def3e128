"""The shop's own tool: shop.py reply ID TEXT, or shop.py answered ID. A file stands in for the mail server."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path


def main(step: str, ticket: str, text: str = "") -> None:
    with closing(sqlite3.connect("shop.db")) as shop, shop:
        found = shop.execute("SELECT email FROM tickets WHERE id = ?", [ticket]).fetchone()
        if found is None:
            sys.exit(f"There is no ticket {ticket}.")
        if step == "reply":
            with Path("sent.txt").open("a") as sent:
                print(f"To {found[0]}: {text}", file=sent)
            print(f"sent to {found[0]}")
        else:
            shop.execute("UPDATE tickets SET answered = 1 WHERE id = ?", [ticket])


if __name__ == "__main__":
    main(*sys.argv[1:])
