"""Each adapter in its real framework, with a scripted model. A step of the script is a reply or a ticket to answer."""

import asyncio
import json
import os
import signal
from contextlib import suppress
from multiprocessing import get_context
from types import SimpleNamespace

import pytest

import capsulekit

ONCE = {"send": "reply:{ticket}"}


class Script:
    def __init__(self, outbox):
        self.outbox, self.steps, self.after_sending = outbox, [], lambda: None
        self.instructions = self.history = ""

    def next(self, instructions, history):
        self.instructions, self.history = instructions, str(history)
        step = self.steps.pop(0)
        return step() if callable(step) else step

    def tool(self):
        def send(ticket: int) -> str:
            """Answers a ticket."""
            with self.outbox.open("a") as file:
                print(ticket, file=file)
            self.after_sending()
            return f"receipt {ticket}"

        return send


def choose(people):
    return lambda person: people[person].conversation("monday")


def langchain(script, people, *, summarises, is_async=False):
    from langchain.agents import create_agent
    from langchain.agents.middleware import SummarizationMiddleware
    from langchain.messages import AIMessage
    from langchain_core.language_models import FakeListChatModel
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langgraph.checkpoint.memory import InMemorySaver

    from capsulekit.adapters.langchain import Capsule

    class Model(FakeListChatModel):
        def bind_tools(self, tools, **_):
            return self

        def _generate(self, messages, *_, **__):
            step = script.next(messages[0].text, messages[1:])
            calls = [] if isinstance(step, str) else [{"name": "send", "args": step, "id": os.urandom(4).hex()}]
            return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else step, tool_calls=calls))])

    summariser = FakeListChatModel(responses=["A summary."])
    middleware = [SummarizationMiddleware(summariser, trigger=("messages", 3), keep=("messages", 1))] * summarises
    middleware.append(Capsule(choose(people), once=ONCE))
    agent = create_agent(
        Model(responses=[]),
        [script.tool()],
        system_prompt="Be kind.",
        middleware=middleware,
        checkpointer=InMemorySaver(),
    )

    def run(person, prompt):
        given = prompt and {"messages": prompt}, {"configurable": {"thread_id": person}}
        state = asyncio.run(agent.ainvoke(*given, context=person)) if is_async else agent.invoke(*given, context=person)
        return state["messages"][-1].text

    return run


def langchain_async(script, people, *, summarises):
    return langchain(script, people, summarises=summarises, is_async=True)


def openai_agents(script, people, *, summarises, is_streamed=False):
    from agents import Agent, OpenAIResponsesCompactionSession, RunConfig, Runner, SQLiteSession, function_tool
    from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

    from capsulekit.adapters.openai_agents import with_capsule

    def respond(call):
        step, unique = script.next(call.system_instructions, call.input), os.urandom(4).hex()
        return [
            assistant_message(step, item_id=unique)
            if isinstance(step, str)
            else function_call("send", json.dumps(step), call_id=unique)
        ]

    async def compact(**_):
        return SimpleNamespace(output=[{"type": "compaction", "encrypted_content": "A summary."}], usage=None)

    model, sessions = ScriptedModel([ModelStep.respond(respond) for _ in range(20)]), {}
    agent = Agent("support", instructions="Be kind.", model=model, tools=[function_tool(script.tool())])
    agent = with_capsule(agent, choose(people), once=ONCE)

    async def run(person, prompt):
        session = sessions.setdefault(person, SQLiteSession(person))
        if summarises:
            client = SimpleNamespace(responses=SimpleNamespace(compact=compact))
            session = OpenAIResponsesCompactionSession(
                person, session, client=client, compaction_mode="input", should_trigger_compaction=lambda _: True
            )
        options = {"context": person, "session": session, "run_config": RunConfig(tracing_disabled=True)}
        if not is_streamed:
            return (await Runner.run(agent, prompt, **options)).final_output
        result = Runner.run_streamed(agent, prompt, **options)
        async for _ in result.stream_events():
            pass
        return result.final_output

    return lambda person, prompt: asyncio.run(run(person, prompt))


def openai_agents_streamed(script, people, *, summarises):
    return openai_agents(script, people, summarises=summarises, is_streamed=True)


def pydantic_ai(script, people, *, summarises):
    from pydantic_ai import Agent, ModelRequest, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.capabilities import ProcessHistory
    from pydantic_ai.models.function import FunctionModel

    from capsulekit.adapters.pydantic_ai import Capsule

    def respond(messages, info):
        step = script.next(info.instructions, [each.parts for each in messages])
        return ModelResponse([TextPart(step) if isinstance(step, str) else ToolCallPart("send", step)])

    def summarise(messages):
        return [ModelRequest.user_text_prompt("A summary."), messages[-1]] if len(messages) > 2 else messages

    capabilities = [*[ProcessHistory(summarise)] * summarises, Capsule(choose(people), once=ONCE)]
    agent = Agent(FunctionModel(respond), instructions="Be kind.", tools=[script.tool()], capabilities=capabilities)
    histories = {}

    def run(person, prompt):
        result = asyncio.run(agent.run(prompt, deps=person, message_history=histories.get(person)))
        histories[person] = result.all_messages()
        return result.output

    return run


@pytest.fixture(params=[langchain, langchain_async, openai_agents, openai_agents_streamed, pydantic_ai])
def framework(request):
    return request.param


@pytest.fixture
def people(tmp_path):
    (tmp_path / "capsule.toml").write_text('[recall]\nmodel = "none"\n')
    return capsulekit.People(tmp_path)


@pytest.fixture
def script(tmp_path):
    return Script(tmp_path / "outbox")


def test_memory_and_turns_outlast_the_frameworks_summary(framework, script, people):
    run = framework(script, people, summarises=True)
    script.steps = ["How nice.\nRemember (fact): Ana lives in Ghent.", "Fine.", "In Ghent.", "I do not know."]
    assert [run("ana", prompt) for prompt in ("I moved house.", "And you?", "Where am I?")] == [
        "How nice.",
        "Fine.",
        "In Ghent.",
    ]
    assert ("A summary." in script.history, "I moved house." in script.history) == (True, False)
    assert script.instructions.startswith("Be kind.")
    assert script.instructions.count("Ana lives in Ghent.") == 1
    lines = people["ana"].show("monday#line_1", around=9).lines
    assert [line.text[:8] for line in lines] == ["I moved ", "How nice", "And you?", "Fine.", "Where am", "In Ghent"]
    run("ben", "Where am I?")
    assert "Ghent" not in script.instructions


def test_hints_cues_and_holds_arrive(framework, script, people, tmp_path):
    (tmp_path / "capsule.toml").write_text('[recall]\nmodel = "none"\n[budget]\nmemories = 0\n')
    people["ana"].remember("Ticket 4471 is about a kettle")
    people["ana"].remember("The mail server is slow", when="send")
    people["ana"].remember("Sign with a first name", when="send", pin=True)
    script.steps = [{"ticket": 4471}, {"ticket": 4471}, "Done."]
    framework(script, people, summarises=False)("ana", "Answer ticket 4471")
    assert "about a kettle" in script.instructions
    assert "it is held once" in script.history
    assert "server is slow" in script.instructions + script.history
    assert script.outbox.read_text() == "4471\n"


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("moment, told", [("in the tool", "is in doubt"), ("after the tool", "receipt 7")])
def test_a_run_that_is_killed_and_tried_again_sends_once(framework, script, people, moment, told):
    def killed():
        script.steps = [{"ticket": 7}, die]
        script.after_sending = die if moment == "in the tool" else script.after_sending
        run("ana", "Answer ticket 7")

    run, process = framework(script, people, summarises=False), get_context("fork").Process(target=killed)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    script.steps = [{"ticket": 7}, {"ticket": 8}, "Done."]
    assert run("ana", "Answer tickets 7 and 8") == "Done."
    assert told in script.history
    assert script.outbox.read_text() == "7\n8\n"
    assert people["ana"].show("monday#line_1").lines[0].text == "Answer ticket 7"


def test_a_tool_that_fails_is_in_doubt_and_not_done(framework, script, people):
    script.steps, script.after_sending = [{"ticket": 7}, "Sorry."], lambda: 1 / 0
    with suppress(ZeroDivisionError):  # the OpenAI SDK tells the model instead
        framework(script, people, summarises=False)("ana", "Answer ticket 7")
    assert people["ana"].action("reply:7").state == "in_doubt"


def test_a_call_without_its_key_is_not_made(framework, script, people):
    script.steps = [{}, {"ticket": 7}, "Done."]
    framework(script, people, summarises=False)("ana", "Answer it")
    assert [(each.key, each.state) for each in people["ana"].actions().actions] == [("reply:7", "done")]


def test_a_broken_store_costs_the_memory_and_the_action_but_not_the_turn(framework, script, people, caplog):
    people["ana"].paths.state.mkdir()
    people["ana"].paths.store.write_text("no database" * 100)
    script.steps = [{"ticket": 7}, "Sorry."]
    assert framework(script, people, summarises=False)("ana", "Answer ticket 7") == "Sorry."
    assert ("without its memory" in caplog.text, script.outbox.exists()) == (True, False)


def test_a_langchain_run_resumed_from_its_checkpoint_has_its_memory(script, people):
    people["ana"].remember("Ana lives in Ghent")
    run, script.steps = langchain(script, people, summarises=False), [{"ticket": 7}, lambda: 1 / 0, "Done."]
    with pytest.raises(ZeroDivisionError):
        run("ana", "Answer ticket 7")
    assert (run("ana", None), script.outbox.read_text()) == ("Done.", "7\n")
    assert "Ghent" in script.instructions


def test_pydantic_ai_stores_a_streamed_turn_whose_prompt_came_in_the_history(people):
    from pydantic_ai import Agent, ModelRequest
    from pydantic_ai.models.test import TestModel

    from capsulekit.adapters.pydantic_ai import Capsule

    async def stream():
        model = TestModel(custom_output_text="How nice.\nRemember (fact): Ana lives in Ghent.")
        agent, reply = (
            Agent(model, capabilities=[Capsule(people["ana"].conversation("monday"))]),
            capsulekit.StreamedReply(),
        )
        async with agent.run_stream(message_history=[ModelRequest.user_text_prompt("I moved.")]) as run:
            return "".join([reply.feed(piece) async for piece in run.stream_text(delta=True)]) + reply.end()

    assert asyncio.run(stream()) == "How nice."
    assert [line.text[:8] for line in people["ana"].show("monday#line_1").lines] == ["I moved.", "How nice"]
    assert people["ana"].memories().total == 1


def test_a_call_with_bad_arguments_may_be_made_again(framework, script, people):
    script.tool = lambda: _reply_to(script)
    script.steps = [{"ticket": 7}, {"ticket": 7, "text": "Hello"}, "Done."]
    framework(script, people, summarises=False)("ana", "Answer ticket 7")
    assert script.outbox.read_text() == "Hello"


def _reply_to(script):
    def send(ticket: int, text: str) -> int:
        """Answers a ticket."""
        return script.outbox.write_text(text)

    return send


@pytest.mark.parametrize("framework", [langchain, pydantic_ai])
def test_a_key_is_made_of_the_arguments_as_the_tool_gets_them(framework, script, people):
    script.steps = [{"ticket": 7}, {"ticket": "07"}, "Done."]
    framework(script, people, summarises=False)("ana", "Answer ticket 7")
    assert script.outbox.read_text() == "7\n"


def test_a_reply_may_be_only_a_remember_line(framework, script, people):
    script.steps = ["Remember (fact): Ana lives in Ghent."]
    assert framework(script, people, summarises=False)("ana", "I moved.") in ("", "…")
    assert people["ana"].memories().total == 1


@pytest.mark.parametrize("framework", [langchain, openai_agents])
def test_each_message_of_an_input_is_stored(framework, script, people):
    script.steps = ["Noted."]
    framework(script, people, summarises=False)("ana", [{"role": "user", "content": text} for text in ("One", "Two")])
    assert [line.text for line in people["ana"].show("monday#line_1").lines] == ["One", "Two", "Noted."]


def test_a_tool_of_pydantic_ai_may_take_a_model_and_wait_for_approval(people):
    from pydantic import BaseModel
    from pydantic_ai import Agent, ApprovalRequired, DeferredToolRequests, DeferredToolResults, RunContext
    from pydantic_ai.models.test import TestModel

    from capsulekit.adapters.pydantic_ai import Capsule

    class Mail(BaseModel):
        ticket: int

    def send(context: RunContext, mail: Mail, is_urgent: bool) -> str:
        if not context.tool_call_approved:
            raise ApprovalRequired
        return "sent"

    capsule = Capsule(people["ana"].conversation("monday"), once={"send": "reply:{mail.ticket}"})
    agent = Agent(TestModel(), tools=[send], capabilities=[capsule], output_type=[str, DeferredToolRequests])
    asked = agent.run_sync("Answer it")
    approved = DeferredToolResults(approvals={call.tool_call_id: True for call in asked.output.approvals})
    agent.run_sync(message_history=asked.all_messages(), deferred_tool_results=approved)
    assert [(each.state, each.detail) for each in people["ana"].actions().actions] == [("done", "sent")]
