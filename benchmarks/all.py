"""Runs the benchmarks of docs/benchmarks.md that need no more than the public data sets' own files."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from postgres_server import PostgresServer

HERE = Path(__file__).resolve().parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--locomo", required=True, help="locomo10.json, or a part of it; it may be packed with xz")
    parser.add_argument("--longmemeval", required=True, help="longmemeval_s.json, likewise")
    parser.add_argument("--transcripts", required=True, help="a folder of Claude Code sessions with compactions")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="run only the scripts of these names")
    given = parser.parse_args()
    on_sqlite = {
        "wake": [],
        "ledger": [],
        "hooks": [given.transcripts],
        "hints": [given.longmemeval],
        "hostile": [],
        "redaction": [given.transcripts, given.locomo, given.longmemeval],
        "ingest": [given.transcripts],
        "handoff": [given.transcripts],
        "recall_quality": [given.locomo, given.longmemeval],
        "recall_speed": [given.longmemeval],
        "blind_spots": [],
        "chaos": [],
        "histories": ["500"],
        "soak": [],
        "fleet": [],
        "month": [],
        "companions": [],
        "crowds": [],
        "peers": [given.locomo, "--sessions", given.transcripts],
    }
    on_postgres = {"recall_quality": [given.locomo], "recall_speed": [given.longmemeval, "--sizes", "100000"]}
    environment = {name: value for name, value in os.environ.items() if not name.startswith("CAPSULE_")}

    def run(name: str, arguments: list[str], **more: str) -> None:
        print(f"\n== {name}{' on PostgreSQL' * bool(more)}", flush=True)
        subprocess.run([sys.executable, HERE / f"{name}.py", *arguments], env=environment | more, check=True)

    for name in given.only or on_sqlite:
        if name not in on_sqlite:
            parser.error(f"there is no {name}; choose from {', '.join(on_sqlite)}")
        run(name, on_sqlite[name])
        if name in on_postgres:
            with PostgresServer() as server:
                run(name, on_postgres[name], CAPSULE_STORE_URL=server.url)


if __name__ == "__main__":
    main()
