"""A Pydantic AI agent. Each request is met by a new instance, which wakes, acts at most once, and hands off.

Run it in a workspace, with OPENAI_BASE_URL and OPENAI_API_KEY set: python pydantic_ai_agent.py MODEL
"""

import json
import sys

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel

import capsulekit

workspace = capsulekit.open()


def reply(ticket: int, text: str) -> str:
    """Sends the reply to a ticket."""

    def send() -> str:
        with (workspace.home / "outbox.txt").open("a") as outbox:
            print(ticket, text, file=outbox)
        return text

    try:
        outcome = workspace.once(f"reply:{ticket}", send)
    except (capsulekit.ActionRunning, capsulekit.ActionInDoubt) as refusal:
        return str(refusal)
    return "Sent." if outcome.ran else f"Already sent: {outcome.result}"


def recall(question: str) -> list[str]:
    """Searches long-term memory."""
    return [hit.text for hit in workspace.recall(question, limit=5).hits]


def main() -> None:
    transcript = workspace.home / "requests.jsonl"
    for request in sys.stdin:
        agent = Agent(OpenAIChatModel(sys.argv[1]), instructions=workspace.wake().text, tools=[reply, recall])
        answer = agent.run_sync(request).output
        print(answer)
        with transcript.open("a") as file:
            for role, content in (("user", request), ("assistant", answer)):
                print(json.dumps({"role": role, "content": content}), file=file)
        workspace.handoff(transcript)


if __name__ == "__main__":
    main()
