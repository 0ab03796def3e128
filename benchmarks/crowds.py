"""Many people, on SQLite and on PostgreSQL: the time of a turn among 10 and among 10,000, and workers that are killed.

The first ten people of a crowd talk through the front door. The others are copies of one of them. Needs Linux.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import re
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import psutil
import psycopg
from postgres_server import PostgresServer

import capsulekit

FEW, WORKERS = 10, 8
FACTS = ("lives in Ghent", "has a cat on a kidney diet", "rows on Saturdays", "has a sister who cannot eat walnuts")


def exchange(said: str, reply: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": said}, {"role": "assistant", "content": reply}]


def folder_for(scratch: Path, name: str, url: str | None) -> Path:
    (scratch / name).mkdir()
    (scratch / name / "capsule.toml").write_text(f'[store]\nurl = "{url}"\nworkspace = "{name}"\n' if url else "")
    return scratch / name


def crowd(folder: Path, url: str | None, size: int) -> capsulekit.People:
    people = capsulekit.People(folder)
    for person, fact in itertools.product(range(FEW), FACTS):
        talk = people[str(person)].conversation("first")
        talk.add(exchange(f"Note that she {fact}.", f"I see.\nRemember (fact): She {fact}."))
        talk.hint("What shall I feed the cat?")
    model = people["0"]
    model.close()
    for person in range(FEW, size):
        shutil.copytree(model.paths.state, people[str(person)].paths.state)
    if url:
        _copy_rows(url, model, [people[str(person)].context.db._person for person in range(FEW, size)])
    return people


def _copy_rows(url: str, model: capsulekit.Workspace, others: list[str]) -> None:
    db = model.context.db
    columns = (
        "SELECT table_name, string_agg(column_name, ', ') FROM information_schema.columns "
        "WHERE table_schema = %s AND table_name <> 'migrations' AND column_name <> 'person' GROUP BY table_name"
    )
    with psycopg.connect(url, autocommit=True) as server:
        server.execute("SET session_replication_role = replica")  # what the triggers made is copied too
        for table, names in server.execute(columns, [db.schema]).fetchall():
            rows = f"SELECT {names}, other FROM unnest(%s::text[]) AS other, {db.schema}.{table} WHERE person = %s"
            server.execute(f"INSERT INTO {db.schema}.{table} ({names}, person) {rows}", [others, db._person])
        server.execute("VACUUM ANALYZE")


def speed(scratch: Path, url: str | None, size: int, turns: int) -> None:
    """The crowds take turns, so that a busy moment slows both alike. Each turn is that of another person."""
    crowds = {count: crowd(folder_for(scratch, f"crowd{count}", url), url, count) for count in (FEW, size)}
    times, process, seeded = defaultdict(list), psutil.Process(), random.Random(1)
    for turn in range(turns):
        for count, people in crowds.items():
            person = str(seeded.randrange(count))
            verbs = {
                "start": lambda talk: talk.start(),
                "hint": lambda talk: talk.hint("What shall I bake for my sister?"),
                "add": lambda talk: talk.add(exchange("I slept well.", "Good.")),
            }
            for name, verb in verbs.items():
                started = time.perf_counter()
                verb(people[person].conversation(f"talk-{turn}"))
                times[name, count].append(1000 * (time.perf_counter() - started))
    for name in verbs:
        few, many = (statistics.median(times[name, count]) for count in crowds)
        print(f"{name}: {few:.1f} ms among {FEW}, {many:.1f} ms among {size:,}, {many / few:.2f} times")
    for person in range(5 * turns + 1):
        crowds[size][str(person)].conversation("later").hint("What shall I bake for my sister?")
        if person % turns == 0:
            print(f"after {person} more people: {process.num_fds()} open files, {process.memory_info().rss >> 20} MB")
    started = time.process_time()
    for person in range(20):
        crowds[size][f"new-{person}"].conversation("first").add(exchange("Hello.", "Hello."))
    print(f"a new person's first turn: {50 * (time.process_time() - started):.0f} ms of this process's CPU")


def work(folder: Path, log: Path) -> None:
    people, seeded = capsulekit.People(folder), random.Random(os.getpid())
    with log.open("a", buffering=1) as file:
        for number in itertools.count():
            person = f"p{seeded.randrange(FEW)}"
            talk, mark = people[person].conversation(f"talk-{seeded.randrange(3)}"), f"{person}x{os.getpid()}x{number}"
            if set(re.findall(r"(p\d+)x", talk.start().text)) - {person}:
                file.write(f"leak {mark}\n")
            talk.add(exchange(f"My word is {mark}.", f"I see.\nRemember (fact): The word is {mark}."))
            file.write(f"{person} {mark}\n")


def kills(scratch: Path, url: str | None, count: int) -> None:
    folder, log, seeded = folder_for(scratch, "killed", url), scratch / "acknowledged", random.Random(1)
    log.touch()
    capsulekit.People(folder)["first"].conversation("first").add(exchange("Hello.", "Remember: It is loaded."))

    def started() -> multiprocessing.Process:
        worker = multiprocessing.get_context("fork").Process(target=work, args=(folder, log), daemon=True)
        worker.start()
        return worker

    workers, failed = [started() for _ in range(WORKERS)], 0
    for kill in range(count + WORKERS):
        enough = log.stat().st_size + seeded.randrange(200)  # some turns, however busy the machine is
        while log.stat().st_size < enough and all(worker.is_alive() for worker in workers):
            time.sleep(seeded.uniform(0, 0.05))
        worker = workers.pop(seeded.randrange(len(workers)))
        worker.kill()
        worker.join()
        failed += worker.exitcode != -9
        workers += [started()] if kill < count else []
    people, turns = capsulekit.People(folder), [line.split() for line in log.read_text().splitlines()]
    stored = {f"p{number}": "".join(people[f"p{number}"].export()) for number in range(FEW)}
    leaks = sum(person == "leak" for person, _ in turns)
    leaks += sum(other != person for person, text in stored.items() for other in re.findall(r"(p\d+)x\d+x", text))
    wanted = ((person, f'"{text} {mark}."') for person, mark in turns for text in ("My word is", "The word is"))
    lost = sum(text not in stored[person] for person, text in wanted if person != "leak")
    print(f"{count + WORKERS} kills, {len(turns)} acknowledged turns: {lost} lost, {leaks} leaks, {failed} errors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=10_000)
    parser.add_argument("--turns", type=int, default=100)
    parser.add_argument("--kills", type=int, default=100)
    given = parser.parse_args()
    with PostgresServer() as server:
        for url in (None, server.url):
            print("PostgreSQL" if url else "SQLite", flush=True)
            with tempfile.TemporaryDirectory() as scratch:
                kills(Path(scratch), url, given.kills)
                speed(Path(scratch), url, given.people, given.turns)


if __name__ == "__main__":
    main()
