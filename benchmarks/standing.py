"""Fits the weights of standing memories and the threshold of families, and plays real weeks with them.

    python benchmarks/standing.py FOLDER_OF_WEEKS_PY [--room BYTES ...] [--log FILE]

It plays `weeks.py` with the hooks called in this process, which gives the same text in a tenth of the time. The first
play has no room at the start, and so shows which needs no cue or hint meets. Each project is then played with the
weights that the other two gave. With `--as-is`, nothing is fitted.
"""

import argparse
import io
import json
import os
import subprocess
import sys
from collections import defaultdict
from contextlib import chdir, redirect_stdout
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np

import capsulekit
from capsulekit.hooks import entry
from capsulekit.memory import evidence, standing
from capsulekit.wake.sections import memories as section


def hook_in_process(site, stdin):
    out = io.TextIOWrapper(io.BytesIO())
    with patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()))), redirect_stdout(out):
        entry.run("claude-code", scope="user")
    return out.buffer.getvalue().decode()


def play(weeks, project, room):
    """All that the hooks gave, and the candidates at each session's first start."""
    candidates, latest, shell, run = {}, [], weeks.Site.sh, weeks.Site.run

    def sh(site, command, cwd=None, stdin=""):
        if " hook " not in command:
            return shell(site, command, cwd, stdin)
        with patch.dict(os.environ, site.env, clear=True), chdir(site.path):
            return subprocess.CompletedProcess(command, 0, hook_in_process(site, stdin))

    def verb(site, *arguments):
        if arguments != ("consolidate",):
            return run(site, *arguments)
        with patch.dict(os.environ, site.env, clear=True), chdir(site.path), capsulekit.open() as workspace:
            workspace.consolidate()
        return subprocess.CompletedProcess(arguments, 0)

    def within(usual, ranked):
        latest[:] = ranked
        return standing.within(usual if room is None else room, ranked)

    given = []
    with patch.multiple(weeks.Site, sh=sh, run=verb), patch.object(section, "within", within):
        for each in weeks.product(project):
            candidates.setdefault(each.session, list(latest))
            given.append(each)
    return given, candidates


def examples(weeks, project, given, candidates):
    """The signals of each candidate, and whether the session needed it before anything else gave it."""
    labels, mark = project.labels, lambda text: weeks.letters(text)[: weeks.RECOGNISED_BY]
    family = {each["id"]: each["same_as"] or each["id"] for each in labels["memories"]}
    of_mark = {mark(each["text"]): family[each["id"]] for each in labels["memories"]}
    arrived = defaultdict(lambda: sys.maxsize)
    for each in reversed(given):
        text = weeks.letters(each.text)
        arrived |= {(each.session, of_mark[held]): each.line for held in of_mark if held in text}
    needs = ((need["session"], family[need["memory"]], need["line"]) for need in labels["needs"])
    missed = {(session, matter) for session, matter, line in needs if arrived[session, matter] > line}
    for session, told in candidates.items():
        for each, signals in zip(told, standing.signals_of(told), strict=True):
            yield signals, (session, of_mark.get(mark(each.row.essence))) in missed


def fitted(rows, penalty=10):
    names = list(standing.WEIGHTS)
    x = np.array([[1, *(signals[name] for name in names)] for signals, _ in rows], float)
    y, weights = np.array([label for _, label in rows], float), np.zeros(len(names) + 1)
    ridge = np.diag([0, *[penalty] * len(names)])
    for _ in range(15):
        p = 1 / (1 + np.exp(-x @ weights))
        weights -= np.linalg.solve((x.T * p * (1 - p)) @ x + ridge, x.T @ (p - y) + ridge @ weights)
    return dict(zip(names, weights[1:].round(2).tolist(), strict=True))


def family_counts(project, threshold):
    """Statements that a real repeat speaks for, all that another speaks for, and the real repeats."""
    written, families = project.labels["memories"], []
    for each in written:
        fits = [
            evidence.fit(each["text"], [member["text"] for member in family])
            * ((each["kind"] == "rule") == (family[0]["kind"] == "rule"))
            for family in families
        ]
        if fits and max(fits) >= threshold:
            families[fits.index(max(fits))].append(each)
        else:
            families.append([each])
    matters = [[each["same_as"] or each["id"] for each in family] for family in families]
    right = sum(family.count(family[-1]) - 1 for family in matters)
    return np.array([right, len(written) - len(families), sum(bool(each["same_as"]) for each in written)])


def report_families(projects):
    thresholds = [step / 20 for step in range(5, 15)]
    counts = {(name, each): family_counts(projects[name], each) for name in projects for each in thresholds}

    def best_for(names):
        totals = {each: sum(counts[name, each] for name in names) for each in thresholds}
        return max(thresholds, key=lambda each: totals[each][0] / totals[each][1:].sum())

    right, joined, real = sum(counts[name, best_for(projects.keys() - {name})] for name in projects)
    print(
        f"families: threshold {best_for(projects)}; held out, precision {right / joined:.2f}, recall {right / real:.2f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--room", type=int, nargs="+", default=[None])
    parser.add_argument("--as-is", action="store_true")
    parser.add_argument("--log", type=Path)
    args = parser.parse_args()
    sys.path.insert(0, str(args.folder))
    import weeks

    names = sorted(path.name.split(".")[0] for path in weeks.DATA.glob("*.xz"))
    projects, held_out = {name: weeks.shared_project(name) for name in names}, {name: {} for name in names}
    if not args.as_is:
        with patch.object(evidence, "kinship", cache(evidence.kinship)):
            report_families(projects)
        rows = {name: list(examples(weeks, each, *play(weeks, each, 0))) for name, each in projects.items()}
        print("weights:", fitted([row for name in names for row in rows[name]]))
        held_out = {name: fitted([row for other in names if other != name for row in rows[other]]) for name in names}
    for room in args.room:
        given = {}
        for name, project in projects.items():
            with patch.dict(standing.WEIGHTS, held_out[name]):
                given[name] = play(weeks, project, room)[0]
        tallies = [weeks.score(projects[name], given[name]) for name in names]
        for name, tally in (*zip(names, ([each] for each in tallies), strict=True), ("all", tallies)):
            print(f"room {room or 'as set'}, {name}:", weeks.pooled(tally), flush=True)
        if args.log:
            args.log.write_text(json.dumps(given, ensure_ascii=False, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
