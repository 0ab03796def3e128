"""ChatGPT and Claude.ai exports. Only the thread that the user last saw is read. Its messages are numbered later."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from capsulekit.errors import BrokenRecord
from capsulekit.readers import Message, Origin, Record, text_of
from capsulekit.readers.plain_json import tool_block
from capsulekit.readers.reader import known_tools
from capsulekit.system.dates import moment
from capsulekit.text.markers import without_injections

_NOT_SHOWN = ("thoughts", "reasoning_recap", "user_editable_context", "model_editable_context")
_WRITERS = ("artifacts", "create_file")  # Claude's tools for documents
_THINKING = r"(?ims)^[ \t]*<antThinking>.*?(?:</antThinking>\s*|\Z)"
_CITATION_MARKS = "\ue200[^\ue201]{0,300}\ue201|[\ue200-\ue206]"


class Conversation(NamedTuple):
    origin: Origin
    title: str | None
    messages: list[Message]


def is_conversation(record: object) -> bool:
    return isinstance(record, dict) and ("mapping" in record or "chat_messages" in record)


def conversation(record: Record) -> Conversation:
    name = record.get("conversation_id") or record.get("id") or record.get("uuid")
    if not name:
        raise BrokenRecord("the conversation has no id")
    messages = _chatgpt(record) if "mapping" in record else _claude(record)
    title = text_of(record.get("title") or record.get("name"))
    return Conversation(Origin(str(name), str(name)), title, list(messages))


def _thread(nodes: Mapping[str, Record], last: str | None, parent_key: str) -> list[tuple[str, Record]]:
    thread: dict[str, Record] = {}
    while last is not None and last in nodes and last not in thread:
        thread[last] = nodes[last]
        last = nodes[last].get(parent_key)
    return list(thread.items())[::-1]


def _chatgpt(record: Record) -> Iterator[Message]:
    nodes, last = record["mapping"], record.get("current_node")
    if last not in nodes:
        parents = {node.get("parent") for node in nodes.values()}
        times = {key: (node.get("message") or {}).get("create_time") or 0 for key, node in nodes.items()}
        last = max((key for key in reversed(times) if key not in parents), key=times.__getitem__, default=None)
    at, call_id = moment(record.get("create_time")), ""
    for uid, node in _thread(nodes, last, "parent"):
        message = node.get("message")
        if message and (report := _research_report(message)):
            yield Message(0, "assistant", report, moment(message.get("create_time")) or at, f"{uid} report")
        if not message or (message.get("metadata") or {}).get("is_visually_hidden_from_conversation"):
            continue
        content, role, at = message["content"], message["author"]["role"], moment(message.get("create_time")) or at
        if content.get("content_type") in _NOT_SHOWN:
            continue
        text = text_of(content.get("parts") or content.get("text") or content.get("result"))
        text = re.sub(_CITATION_MARKS, "", text)
        said = Message(0, role, without_injections(text), at, uid)
        if role == "tool":
            yield said.result(call_id or uid, "ok", text)._replace(uid=uid)
        elif str(message.get("recipient")).startswith("canmore.") and (document := _document(_object_in(text))):
            yield said._replace(text=document, uid=f"{uid} document")
        elif (recipient := message.get("recipient") or "all") != "all":
            call_id = uid
            yield said.call(uid, recipient, text, known_tools())
        elif role in ("user", "assistant"):
            yield said


def _claude(record: Record) -> Iterator[Message]:
    nodes = {str(node.get("uuid", number)): node for number, node in enumerate(record["chat_messages"])}
    if all(node.get("created_at") for node in nodes.values()):
        nodes = dict(sorted(nodes.items(), key=lambda each: moment(each[1]["created_at"]) or 0))
    is_tree = any(node.get("parent_message_uuid") in nodes for node in nodes.values())
    named = record.get("current_leaf_message_uuid")
    last = named if named in nodes else next(reversed(nodes), None)
    for uid, node in _thread(nodes, last, "parent_message_uuid") if is_tree else nodes.items():
        at, blocks = moment(node.get("created_at") or record.get("created_at")), node.get("content") or []
        text = text_of([block for block in blocks if block.get("type") == "text"]) if blocks else text_of(node["text"])
        text = text if node["sender"] == "human" else re.sub(_THINKING, "", text)
        said = Message(0, "user" if node["sender"] == "human" else "assistant", without_injections(text), at, uid)
        yield said
        for number, block in enumerate(blocks):
            if block.get("name") in _WRITERS and (document := _document(block.get("input") or {})):
                yield said._replace(text=document, uid=f"{uid} document {number}")
            elif message := tool_block(said, block):
                yield message._replace(uid=f"{uid} block {number}")
        for number, file in enumerate(node.get("attachments") or ()):
            text, name = text_of(file.get("extracted_content")), text_of(file.get("file_name"))
            yield Message(0, "log", text, at, f"{uid} attachment {number}", name or None)


def _document(fields: Record) -> str:
    """The text of a canvas or an artifact, or of a change to one."""
    changes = [change.get("replacement") for change in fields.get("updates") or ()]
    body = text_of([*(fields.get(key) for key in ("content", "file_text", "new_str")), *changes])
    return body and "\n\n".join(filter(None, (text_of(fields.get("title") or fields.get("name")), body)))


def _research_report(message: Record) -> str:
    """It is in the state of the widget that shows it."""
    state = ((message.get("metadata") or {}).get("chatgpt_sdk") or {}).get("widget_state")
    report = _object_in(state).get("report_message") or {}
    return re.sub(_CITATION_MARKS, "", text_of((report.get("content") or {}).get("parts")))


def _object_in(written: object) -> Record:
    with suppress(ValueError):  # the caller then keeps the text as it is
        written = json.loads(written) if isinstance(written, str) else written
    return written if isinstance(written, dict) else {}
