import asyncio
import json
import os
import subprocess
import sys

import mcp
from chat_server import scripted_chat
from helpers import CAPSULE, ROOT, Site, on_both_stores, sqlite_only, wait_for

from capsulekit.store import passages

pytestmark = on_both_stores


def session(site, talk, *options):
    async def main():
        server = mcp.StdioServerParameters(
            command=CAPSULE[0], args=[*CAPSULE[1:], "mcp", *options], cwd=site.home, env=dict(os.environ)
        )
        async with mcp.Client(server) as client:

            async def call(tool, fails=False, **arguments):
                result = await client.call_tool(tool, arguments)
                assert result.is_error == fails, result.content
                return result.content[0].text

            await talk(client, call)

    asyncio.run(main())


def test_nine_small_tools_that_see_other_processes_and_unlock_nothing(site, later):
    site.configure({"title": "Probe", "source": "command", "command": "touch ran"})

    async def talk(client, call):
        tools = [tool.model_dump(exclude_none=True) for tool in (await client.list_tools()).tools]
        assert len(tools) == 9
        assert len(json.dumps(tools)) < 6000
        await call("note", kind="next", text="Call the yard")
        assert "Call the yard" in await call("wake")
        assert not (site.home / "ran").exists()
        await call("note", kind="close", text="1")
        memory = site.workspace.remember("The yard closes on Fridays")
        assert "Fridays" in await call("recall", query="when is the boatyard shut?")
        assert "Fridays" in await call("show", ref=memory.capsule_id)
        assert "no stored line" in await call("remember", fails=True, essence="x", quote="never said")
        await call("ledger", step="claim", key="reply:1")
        assert "is running" in await call("ledger", fails=True, step="claim", key="reply:1")
        await call("ledger", fails=True, step="release", key="reply:1")
        await call("ledger", step="done", key="reply:1", result="sent")
        assert "done      reply:1" in await call("ledger", step="list")
        assert "No blind spot" in await call("shadow")
        assert "not_recorded" in await call("trace", fact="ticket 9999")

    session(site, talk)


def test_it_embeds_when_idle_and_exits_with_its_client(site):
    site.workspace.remember("The yard closes on Fridays")
    with site.start("mcp", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        wait_for(lambda: passages.count_not_embedded(site.workspace.context.db) == 0, 60)
        assert server.communicate(timeout=30)[0] == ""
        assert server.returncode == 0


def run_example(name, site, script, *arguments):
    requests = []
    with scripted_chat(script, requests) as url:
        command = [sys.executable, ROOT / "examples/own_loop" / name, "model", *arguments]
        subprocess.run(
            command,
            cwd=site.home,
            env=os.environ | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "dummy"},
            check=True,
            input="Always sign as Robin.\nNext.\nNext again.\n",
            text=True,
        )
    return requests


def test_the_plain_loop_hands_off_when_its_context_nears_full(site):
    first, second, _ = run_example("chat_loop.py", site, ["Understood."], "--context-tokens", "110")
    assert len(first["messages"]) == len(second["messages"]) == 2
    assert "Always sign as Robin." in second["messages"][0]["content"]


def test_the_pydantic_ai_agent_replies_once_across_instances(site):
    function = {"name": "reply", "arguments": json.dumps({"ticket": 4471, "text": "Hello"})}
    call = {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "type": "function", "function": function}]}
    requests = run_example("pydantic_ai_agent.py", site, [call, "Sent.", call, "Fine."])
    assert (site.home / "outbox.txt").read_text().count("4471") == 1
    assert "Always sign as Robin." in str(requests[2])
    assert "Already sent" in str(requests[3])


def test_done_settles_only_the_attempt_that_was_seen(site):
    async def talk(_, call):
        await call("ledger", step="claim", key="k")
        first = site.workspace.release("k").attempt
        second = site.workspace.claim("k").attempt
        for named in ({}, {"attempt": first}):
            assert "nothing was changed" in await call("ledger", fails=True, step="done", key="k", **named)
        assert f"attempt {second}" in await call("ledger", step="list")
        await call("ledger", step="done", key="k", attempt=second)

    session(site, talk)


def test_a_request_over_the_limit_is_refused_and_the_next_is_answered(site):
    with site.start("mcp", stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as server:
        for number, padding in enumerate(("x" * (2**25 + 2**17), "")):
            request = {"jsonrpc": "2.0", "id": number, "method": "ping", "params": {"padding": padding}}
            print(json.dumps(request), file=server.stdin, flush=True)
        assert next(reply for reply in map(json.loads, server.stdout) if "result" in reply)["id"] == 1
        assert "over the limit of 32 MiB" in server.communicate()[1]


@sqlite_only
def test_one_server_for_openclaw_keeps_each_agents_workspace_and_each_chat_apart(site, tmp_path):
    other = Site(tmp_path / "other")
    site.database(
        "agent.sqlite",
        "CREATE TABLE session_windows (session_id);"
        "CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd)",
    )

    def named(home, key="agent:main:main"):
        return {"_session": {"cwd": str(home), "session_key": key, "transcript_path": f"{site.home}/agent.sqlite/s"}}

    async def talk(_, call):
        await call("note", kind="next", text="Call the yard", **named(other.home))
        assert "Call the yard" not in await call("wake", **named(site.home))
        assert "Call the yard" not in await call("wake", **named(other.home, "agent:main:telegram:group:-5"))
        assert "which chat" in await call("wake", fails=True)

    session(site, talk, "--for", "openclaw")
    assert "Call the yard" in other.wake()
