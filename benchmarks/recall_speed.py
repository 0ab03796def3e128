"""Speed, memory and disk of recall at 10,000, 100,000 and 1,000,000 passages. Takes LongMemEval's JSON file.

The first 10,000 passages are embedded by the model. The rest get one of those vectors with noise added.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Iterator
from itertools import count, cycle
from pathlib import Path

import numpy as np
from conversations import History, histories
from harness import BASELINE, CAPSULE, elapsed, peak_megabytes

import capsulekit
from capsulekit.store import passages, vectors
from capsulekit.store.database import VectorIndex
from capsulekit.text.embedder import Embedding, unpacked

REAL_VECTORS = 10_000


def talks(source: list[History]) -> Iterator[list[dict[str, str]]]:
    return cycle([talk for history in source for talk in history.transcripts.values()])


def grow(workspace: capsulekit.Workspace, supply: Iterator[tuple[int, list[dict[str, str]]]], size: int) -> None:
    while (missing := size - passages.count(workspace.context.db)) > 0:
        with tempfile.TemporaryDirectory() as folder:
            for _, (number, talk) in zip(range(min(missing // 30 + 1, 2000)), supply, strict=False):
                Path(folder, f"talk{number}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in talk))
            workspace.ingest(folder, embed=False)


def fill_with_synthetic_vectors(workspace: capsulekit.Workspace) -> None:
    db, noise = workspace.context.db, np.random.default_rng(1)
    real = cycle(vectors.of(db, [row[1] for row in vectors.after(db, 0, REAL_VECTORS)]).values())
    while rows := passages.not_embedded(db, 2000):
        made = {}
        for row, (vector, words) in zip(rows, real, strict=False):
            shaken = unpacked([vector], len(vector))[0] + noise.normal(0, 0.03, len(vector))
            made[row.id] = Embedding(shaken, [], np.empty((0, len(vector)))).packed()[0], words
        vectors.add(db, vectors.model(db) or "", made)
    workspace.consolidate()


def warm_ms(workspace: capsulekit.Workspace, questions: list[str], **filters: str) -> str:
    times = []
    for question in questions * 2:
        started = time.perf_counter()
        workspace.recall(question, **filters)
        times.append((time.perf_counter() - started) * 1000)
    p95, baseline = (
        statistics.quantiles(times, n=20)[-1],
        statistics.median(elapsed(BASELINE, Path()) for _ in range(15)),
    )
    return f"median {statistics.median(times):.0f} ms, p95 {p95:.0f} ms, {p95 / 1000 / baseline:.1f} x baseline"


def report(workspace: capsulekit.Workspace, questions: list[str]) -> None:
    print(f"{passages.count(workspace.context.db):,} passages")
    print("  warm recall:", warm_ms(workspace, questions))
    print("  with filters:", warm_ms(workspace, questions, speaker="user", since="2023-05-25"))
    cold = statistics.median(elapsed((CAPSULE, "recall", question), workspace.home) for question in questions[:9])
    print(f"  cold recall: {cold:.2f} s, {peak_megabytes((CAPSULE, 'recall', questions[0]), workspace.home):.0f} MB")
    started = time.perf_counter()
    for number in range(1000):
        workspace.remember(f"Order {time.time_ns()} of {number} copper kettles left the warehouse late")
    print(f"  remember: {1000 / (time.perf_counter() - started):.0f} a second")
    stored = sum(file.stat().st_size for file in workspace.home.rglob("*"))
    if isinstance(db := workspace.context.db, VectorIndex):
        stored += db.run("SELECT pg_database_size(current_database())")[0][0]
    print(f"  disk: {stored / 1e6:.0f} MB, {stored / 1e3 / passages.count(db):.2f} kB a passage", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--home", type=Path, help="a workspace to fill and keep")
    arguments = parser.parse_args()
    source = histories(arguments.data)[:60]
    questions = [question.text for history in source for question in history.questions]
    with tempfile.TemporaryDirectory() as folder:
        workspace, supply = capsulekit.init(arguments.home or folder), zip(count(), talks(source))
        grow(workspace, supply, REAL_VECTORS)
        started = time.process_time()
        print(f"embedding: {workspace.consolidate().embedded / (time.process_time() - started):.0f} a CPU-second")
        report(workspace, questions)
        for size in arguments.sizes:
            grow(workspace, supply, size)
            fill_with_synthetic_vectors(workspace)
            report(workspace, questions)


if __name__ == "__main__":
    main()
