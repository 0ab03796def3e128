"""Pydantic AI: `Agent(model, capabilities=[Capsule(conversation)])`."""

from asyncio import to_thread
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self

from pydantic_ai import ApprovalRequired, ModelResponse, RunContext, TextPart, ToolCallPart, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability, WrapToolExecuteHandler
from pydantic_ai.models import ModelRequestContext
from pydantic_core import to_jsonable_python

from capsulekit.adapters import Adapter, Chooser
from capsulekit.text.remember_line import without_remember_lines


class Capsule(AbstractCapability[Any]):
    def __init__(self, conversation: Chooser, once: Mapping[str, str] | None = None) -> None:
        self._adapter, self._text = Adapter(conversation, once), ""

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return copy(self)

    async def before_run(self, ctx: RunContext[Any]) -> None:
        in_history = (
            part.content for last in ctx.messages[-1:] for part in last.parts if part.part_kind == "user-prompt"
        )
        given = ctx.prompt or next(in_history, "")
        parts = [given] if isinstance(given, str) else given
        prompt = "\n".join(part for part in parts if isinstance(part, str))
        self._text = await to_thread(self._adapter.begin, ctx.deps, [prompt])

    def get_instructions(self) -> Callable[[], str]:
        return lambda: self._text

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        await to_thread(self._adapter.keep, ctx.deps, response.text or "")
        parts = [
            replace(part, content=without_remember_lines(part.content)) if isinstance(part, TextPart) else part
            for part in response.parts
        ]
        shown = [part for part in parts if not isinstance(part, TextPart) or part.content]
        return replace(response, parts=shown or [TextPart("…")] * bool(parts))  # an empty one would be asked for again

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        arguments = call.args_as_dict() | to_jsonable_python(args, serialize_unknown=True)
        with self._adapter.call(ctx.deps, call.tool_name, arguments) as ours:
            if refusal := await to_thread(ours.begin):
                return refusal
            try:
                result = await handler(args)
            except ApprovalRequired:
                await to_thread(ours.give_up, "it waits for approval")
                raise
            due = await to_thread(ours.end, result)
            self._text += due
            return result
