"""Is the memory that a prompt needs in context, for the three people of companions.txt?

The model is scripted. It can reuse a key, or name the id that it replaces, only if its context shows that.
mem0 has no chat model here, so it is handed the same sentences, the words that the model missed, and each deletion.
"""

import argparse
import json
import re
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import peers

import capsulekit
from capsulekit.system.clock import DAY, day

FIRST_DAY = 1_767_261_600  # 2026-01-01, 10:00 UTC
MEM0 = """
import json, sys
sys.path.insert(0, sys.argv[1])
from peer_driver import Mem0
product, ids, found = Mem0(), {}, []
product.settle()
memory = product.memory
for person, verb, text in json.load(open("steps.json")):
    if verb == "add":
        ids[text] = memory.add(text, user_id=person, infer=False)["results"][0]["id"]
    elif verb == "delete":
        memory.delete(ids[text])
    else:
        found.append([hit["memory"] for hit in memory.search(text, top_k=20, filters={"user_id": person})["results"]])
json.dump(found, open("found.json", "w"))
"""


class Step(NamedTuple):
    person: str
    conversation: int
    words: str
    needs: str = ""
    options: str = ""
    memory: str = ""
    corrects: str = ""  # the earlier memory

    @property
    def now(self) -> float:
        return FIRST_DAY + 3 * DAY * self.conversation


def steps() -> Iterator[Step]:
    for part in Path(__file__).with_suffix(".txt").read_text().split("\n= ")[1:]:
        person, *conversations = part.strip().split("\n--\n")
        written = []
        for number, conversation in enumerate(conversations):
            for line in conversation.splitlines():
                words, _, rest = line.partition(" > ")
                if words.startswith("? "):
                    yield Step(person, number, words[2:], needs=rest)
                    continue
                options, memory, phrase = re.fullmatch(r"(?:\((.*?)\) (.*?))?(?: ~ (.*))?", rest).groups("")
                [old] = [each for each in written if phrase in each] if phrase else [""]
                written.append(memory)
                yield Step(person, number, words, "", options, memory, old)


def kind_of(step: Step) -> str:
    earlier = [each for each in steps() if each.person == step.person and step.needs in each.memory]
    return "missed by the model" if not earlier else "on its day" if "on +" in earlier[0].options else "written"


def reply_to(step: Step, context: str) -> str:
    options = re.sub(r"on \+(\d+)", lambda found: f"on {day(step.now + int(found[1]) * DAY)}", step.options)
    key = options.partition("key ")[2]
    if step.corrects and not (key and re.search(rf"Keys in use:.*\b{key}\b", context)):
        seen = re.search(rf"(?m)^.*{re.escape(step.corrects)}.*$", context)
        options = options.partition(", key")[0] + (
            f", replaces {re.search('memory (.{8})', seen[0])[1]}" if seen else ""
        )
    return f"I see.\nRemember ({options}): {step.memory}" if step.memory else "I see."


def ours(folder: Path, *, verbose: bool, consolidates: bool) -> dict[str, object]:
    people, counts, replaced, sizes = capsulekit.People(folder), Counter(), set(), []
    place, context, words = None, "", {step.memory: step.words for step in steps()}
    for number, step in enumerate(steps()):
        talk = people[step.person].conversation(f"talk-{step.conversation}")
        with patch.object(time, "time", lambda now=step.now + number: now):
            if place != step[:2]:
                if consolidates:
                    people[step.person].consolidate()
                place, context = step[:2], talk.start().text
                counts["starts with a replaced value"] += any(old in context for old in replaced)
            hint = talk.hint(step.words).text
            counts["hints with a replaced value"] += any(old in hint for old in replaced)
            counts["hints with the words of one"] += any(words[old][:40] in hint for old in replaced)
            context += hint
            turn = [("user", step.words), ("assistant", reply_to(step, context))]
            talk.add({"role": role, "content": text} for role, text in turn)
        if step.corrects:
            replaced.add(step.corrects)
            counts["corrections"] += 1
        if step.needs:
            sizes.append(len(context.encode()))
            counts.update({f"{kind_of(step)}, asked": 1, f"{kind_of(step)}, in context": step.needs in context})
            counts.update({"asked": 1, "in context": step.needs in context})
            if verbose and step.needs not in context:
                print("missed:", step.person, step.conversation, step.words, "->", step.needs)
    return dict(sorted(counts.items())) | {"mean bytes": sum(sizes) // len(sizes)}


def mem0(programs: Path, scratch: str) -> dict[str, object]:
    product, orders = peers.fresh("mem0", programs, scratch), []
    for step in steps():
        orders += [(step.person, "delete", step.corrects)] if step.corrects else []
        orders.append((step.person, "search" if step.needs else "add", step.memory or step.words))
    (product.home / "steps.json").write_text(json.dumps(orders))
    product.run("python", "-c", MEM0, peers.HERE)
    asked = [step for step in steps() if step.needs]
    found = list(zip(asked, json.loads((product.home / "found.json").read_text()), strict=True))
    return {
        f"first {limit}": Counter(kind_of(step) for step, hits in found if step.needs in "\n".join(hits[:limit]))
        for limit in (3, 10, 20)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mem0", type=Path, metavar="FOLDER", help="for its environment, which is kept between runs")
    parser.add_argument("--memories", type=int, help="another `[budget] memories`, to stand for a longer history")
    parser.add_argument("--consolidate", action="store_true", help="before each conversation")
    parser.add_argument("--verbose", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.memories is not None:
            Path(scratch, "capsule.toml").write_text(f"[budget]\nmemories = {arguments.memories}\n")
        found = ours(Path(scratch), verbose=arguments.verbose, consolidates=arguments.consolidate)
        print("capsulekit:", json.dumps(found, indent=1), flush=True)
        if arguments.mem0:
            print("mem0:", json.dumps(mem0(peers.install("mem0", arguments.mem0.resolve()), scratch), indent=1))


if __name__ == "__main__":
    main()
