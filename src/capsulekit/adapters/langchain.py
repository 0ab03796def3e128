"""LangChain: `create_agent(model, tools, middleware=[Capsule(conversation)])`."""

from asyncio import to_thread
from collections.abc import Awaitable, Callable, Mapping
from itertools import takewhile
from typing import Annotated, Any, NotRequired, TypeVar

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse, ToolCallRequest
from langchain.agents.middleware.types import PrivateStateAttr
from langchain.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.channels import UntrackedValue
from langgraph.runtime import Runtime
from langgraph.types import Command
from pydantic import BaseModel, ValidationError

from capsulekit.adapters import Adapter, Chooser, ToolCall
from capsulekit.text.remember_line import without_remember_lines

_Request = ModelRequest[Any]
_Result = ToolMessage | Command[Any]
_Message = TypeVar("_Message", SystemMessage, ToolMessage)


class _State(AgentState[Any]):
    capsule: NotRequired[Annotated[str, UntrackedValue, PrivateStateAttr]]  # no checkpoint gets a copy


class Capsule(AgentMiddleware[_State, Any]):
    state_schema = _State

    def __init__(self, conversation: Chooser, once: Mapping[str, str] | None = None) -> None:
        self._adapter = Adapter(conversation, once)

    def before_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any]:
        unanswered = takewhile(lambda each: isinstance(each, HumanMessage), reversed(state["messages"]))
        return {"capsule": self._adapter.begin(runtime.context, [each.text for each in unanswered][::-1])}

    async def abefore_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any]:
        return await to_thread(self.before_agent, state, runtime)

    def wrap_model_call(self, request: _Request, handler: Callable[[_Request], ModelResponse]) -> ModelResponse:
        return self._kept(request, handler(self._briefed(request)))

    async def awrap_model_call(
        self, request: _Request, handler: Callable[[_Request], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        return await to_thread(self._kept, request, await handler(await to_thread(self._briefed, request)))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Result]) -> _Result:
        with self._call(request) as call:
            return _refusal(call, request) or _ended(call, handler(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Result]]
    ) -> _Result:
        with self._call(request) as call:
            refusal = await to_thread(_refusal, call, request)
            return refusal or await to_thread(_ended, call, await handler(request))

    def _briefed(self, request: _Request) -> _Request:
        text = str(request.state.get("capsule") or self._adapter.begin(request.runtime.context, []))  # it was resumed
        return request.override(system_message=_extended(request.system_message or SystemMessage(""), f"\n\n{text}"))

    def _kept(self, request: _Request, response: ModelResponse) -> ModelResponse:
        for message in (each for each in response.result if isinstance(each, AIMessage)):
            self._adapter.keep(request.runtime.context, message.text)
            if isinstance(message.content, str):
                message.content = without_remember_lines(message.content)
            else:
                message.content = list(filter(None, map(_shown, message.content)))
        return response

    def _call(self, request: ToolCallRequest) -> ToolCall:
        return self._adapter.call(request.runtime.context, request.tool_call["name"], request.tool_call["args"])


def _refusal(call: ToolCall, request: ToolCallRequest) -> ToolMessage | None:
    """Arguments are checked first, since a call that LangChain rejects would leave its key in doubt."""
    asked, schema = request.tool_call, request.tool and request.tool.tool_call_schema
    try:
        if call.is_guarded and isinstance(schema, type) and issubclass(schema, BaseModel):
            call.arguments |= schema.model_validate(asked["args"]).model_dump(mode="json")  # as the tool gets them
    except ValidationError as error:
        return ToolMessage(str(error), tool_call_id=asked["id"], name=asked["name"], status="error")
    return ToolMessage(why, tool_call_id=asked["id"], name=asked["name"]) if (why := call.begin()) else None


def _ended(call: ToolCall, result: _Result) -> _Result:
    if not isinstance(result, ToolMessage):
        call.end(result)
        return result
    return _extended(result, call.end(result.text, has_failed=result.status == "error"))


def _extended(message: _Message, text: str) -> _Message:
    old: str | list[Any] = message.content
    new = old + text if isinstance(old, str) else [*old, {"type": "text", "text": text}]
    return message.model_copy(update={"content": new}) if text else message


def _shown(block: str | dict[str, Any]) -> str | dict[str, Any]:
    if isinstance(block, str):
        return without_remember_lines(block)
    if block.get("type") != "text":
        return block
    return block | {"text": text} if (text := without_remember_lines(block["text"])) else ""
