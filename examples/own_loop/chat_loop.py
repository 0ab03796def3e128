"""A plain chat loop that hands off to a new instance when its context nears full.

Run it in a workspace, with OPENAI_BASE_URL and OPENAI_API_KEY set: python chat_loop.py MODEL
"""

import argparse
import json
import sys
import uuid
from datetime import UTC, datetime

from openai import OpenAI

import capsulekit


class Instance:
    def __init__(self, workspace: capsulekit.Workspace) -> None:
        self.messages = [{"role": "system", "content": workspace.wake().text}]
        self.transcript = workspace.home / "transcripts" / f"{uuid.uuid4()}.jsonl"
        self.transcript.parent.mkdir(exist_ok=True)

    def add(self, role: str, content: str) -> None:
        self.messages.append({"role": role, "content": content})
        with self.transcript.open("a") as file:
            print(json.dumps({**self.messages[-1], "timestamp": datetime.now(UTC).isoformat()}), file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--context-tokens", type=int, default=128_000)
    arguments = parser.parse_args()
    workspace, chat = capsulekit.open(), OpenAI().chat.completions
    instance = Instance(workspace)
    for line in sys.stdin:
        instance.add("user", line.strip())
        reply = chat.create(model=arguments.model, messages=instance.messages)
        instance.add("assistant", reply.choices[0].message.content or "")
        print(instance.messages[-1]["content"])
        workspace.handoff(instance.transcript)  # after every turn, since a crash gives no warning
        if reply.usage.total_tokens > 0.8 * arguments.context_tokens:
            instance = Instance(workspace)


if __name__ == "__main__":
    main()
