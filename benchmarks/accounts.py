"""Scores hints as `decided.py` does, on the tasks of `accounts.txt`, among that benchmark's other chats.

python benchmarks/accounts.py FOLDER_OF_DECIDED_PY
"""

import json
import lzma
import sys
from pathlib import Path

ROLES = {"U": "user", "A": "assistant"}


def tasks_and_near_misses():
    tasks, near = [], []
    for line in Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines():
        mark, _, text = line.partition(" ")
        if mark == "?":
            tasks.append({"request": text, "chats": [[]]})
        elif mark == "--":
            tasks[-1]["chats"].append([])
        elif mark in ROLES:
            tasks[-1]["chats"][-1].append({"role": ROLES[mark], "text": text})
        elif mark == "=":
            tasks[-1]["parts"] = [[part] for part in text.split(" | ")]
        elif mark == "~":
            turns = zip(ROLES.values(), text.split(" | "), strict=True)
            near.append([{"role": role, "text": said} for role, said in turns])
    return tasks, near


def main():
    sys.path.insert(0, sys.argv[1])
    import decided

    tasks, near = tasks_and_near_misses()
    others = json.loads(lzma.decompress(decided.DATA.read_bytes()))["others"]
    print(decided.measure(tasks, [*others, *near]))


if __name__ == "__main__":
    main()
