"""The OpenAI Agents SDK: `agent = with_capsule(agent, conversation)`."""

import json
from asyncio import to_thread
from collections.abc import Mapping
from copy import copy
from inspect import isawaitable
from itertools import takewhile
from typing import Any
from weakref import WeakKeyDictionary

from agents import Agent, AgentHooks, FunctionTool, ModelBehaviorError, ModelResponse, RunContextWrapper
from agents.tool import resolve_function_tool_failure_error_function, set_function_tool_failure_error_function
from agents.tool_context import ToolContext

from capsulekit.adapters import Adapter, Chooser
from capsulekit.errors import unknown
from capsulekit.readers import text_of
from capsulekit.text.remember_line import without_remember_lines

_Context = RunContextWrapper[Any]


def with_capsule(agent: Agent[Any], conversation: Chooser, once: Mapping[str, str] | None = None) -> Agent[Any]:
    """A copy of the agent. Its own instructions and hooks still apply."""
    adapter, texts = Adapter(conversation, once), WeakKeyDictionary[_Context, str]()
    names = [tool.name for tool in agent.tools if isinstance(tool, FunctionTool)]
    if missing := min(set(once or ()) - set(names), default=None):
        raise unknown("function tool", missing, names)

    async def instructions(context: _Context, _: object) -> str:
        if context not in texts:
            unanswered = takewhile(lambda each: each.get("role") == "user", reversed(context.turn_input))
            prompts = [text_of(each.get("content")) for each in unanswered][::-1]
            texts[context] = await to_thread(adapter.begin, context.context, prompts)
        return f"{await agent.get_system_prompt(context) or ''}\n\n{texts[context]}"

    async def on_llm_end(context: _Context, speaker: Agent[Any], response: ModelResponse) -> None:
        contents = (item.content for item in response.output if item.type == "message")
        parts = [part for content in contents for part in content if part.type == "output_text"]
        await to_thread(adapter.keep, context.context, "\n".join(part.text for part in parts))
        for part in parts:
            part.text = without_remember_lines(part.text)
        await own.on_llm_end(context, speaker, response)

    own, hooks = agent.hooks or AgentHooks[Any](), AgentHooks[Any]()
    vars(hooks).update({name: getattr(own, name) for name in dir(own) if name.startswith("on_")}, on_llm_end=on_llm_end)
    tools = [_watched(tool, adapter) if isinstance(tool, FunctionTool) else tool for tool in agent.tools]
    return agent.clone(instructions=instructions, hooks=hooks, tools=tools)


def _watched(tool: FunctionTool, adapter: Adapter) -> FunctionTool:
    """The SDK would turn an error into a result, and the ledger would take that for success."""
    raising, watched = set_function_tool_failure_error_function(copy(tool), None), copy(tool)

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        try:
            with adapter.call(context.context, tool.name, json.loads(arguments or "{}")) as call:
                if refusal := await to_thread(call.begin):
                    return refusal
                try:
                    result = await raising.on_invoke_tool(context, arguments)
                except ModelBehaviorError as error:
                    if str(error).partition(":")[0] == f"Invalid JSON input for tool {context.tool_name}":
                        await to_thread(call.give_up, "its arguments were rejected")
                    raise
                due = await to_thread(call.end, result)
                return f"{result}{due}" if due and isinstance(result, str | dict) else result
        except Exception as error:
            if not (explain := resolve_function_tool_failure_error_function(tool, context)):
                raise
            return await text if isawaitable(text := explain(context, error)) else text

    watched.on_invoke_tool = invoke
    return watched
