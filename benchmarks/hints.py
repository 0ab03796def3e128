"""The prompt hook with 10,000 memories, which are sentences from LongMemEval's JSON file."""

import itertools
import json
import sys
import tempfile
from pathlib import Path

from conversations import histories
from harness import CAPSULE, against_baseline, elapsed

import capsulekit
from capsulekit.text.prose import sentences

MEMORIES = 10_000


def main() -> None:
    talks = (talk for history in histories(Path(sys.argv[1])) for talk in history.transcripts.values())
    typed = (turn["content"] for talk in talks for turn in talk if turn["role"] == "user")
    said = list(dict.fromkeys(each for text in typed for each in sentences(text) if 60 < len(each) < 250))
    with tempfile.TemporaryDirectory() as folder:
        with capsulekit.init(folder) as workspace:
            for essence in said[:MEMORIES]:
                workspace.remember(essence)
            workspace.consolidate()
            print(f"{workspace.memories(limit=1).total:,} memories")
        prompts, sessions = iter(said[MEMORIES:]), itertools.count()

        def hook(prompt: str) -> float:
            payload = {"hook_event_name": "UserPromptSubmit", "session_id": f"s{next(sessions)}", "prompt": prompt}
            return elapsed((CAPSULE, "hook", "claude-code"), Path(folder), json.dumps(payload).encode())

        print("a prompt that is searched:", against_baseline(lambda: hook(next(prompts))))
        print("nothing to search by:", against_baseline(lambda: hook("ok, go on")))
        assert not Path(folder, ".capsule/faults.log").exists()


if __name__ == "__main__":
    main()
