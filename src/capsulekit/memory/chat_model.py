"""The optional chat model: an OpenAI-compatible endpoint, or a command such as `claude -p`."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from capsulekit.config.schema import Llm
from capsulekit.errors import BadInput, BadReply, ModelError
from capsulekit.system.capture import capture
from capsulekit.system.processes import DISTILLING
from capsulekit.text.lines import count, one_line

CALLS_OF_A_COMMAND = 20  # in one run, unless configured
_MAY_BE_THE_REQUEST = (400, 403, 413, 422, 500, 501)  # statuses; moderation gives 403
_OF_THE_SERVICE = (401, 402, 408, 429, 503)  # any other error during generation may be due to the material
# What takes a program's tools away and keeps its session off the disk.
_FLAGS = {"claude": ("--tools", "", "--strict-mcp-config", "--no-session-persistence")}


class ChatModel:
    def __init__(self, settings: Llm) -> None:
        self._settings = settings
        self._most_calls = settings.max_calls or (CALLS_OF_A_COMMAND if settings.command else None)
        self._calls = self.tokens = 0
        self._takes_a_schema = True
        if not settings.command:
            self._connect()

    @classmethod
    def for_answers(cls, settings: Llm | None) -> "ChatModel":
        if settings is None or settings.command:
            raise BadInput("this needs a chat model. Give [llm] in capsule.toml a 'url' and a 'model'.")
        return cls(settings)

    def ask(self, instructions: str, material: str, schema: dict[str, object] | None = None) -> str:
        """The reply without its thinking. Raises `BadReply` if the material may be at fault, else `ModelError`."""
        if self._calls == self._most_calls:
            raise ModelError(f"the chat model has had its {count(self._calls, 'call')}; [llm] max_calls sets that.")
        self._calls += 1
        if self._settings.command:
            reply = _ask_command(self._settings, f"{instructions}\n\n{material}")
        else:
            reply = self._with_or_without(schema, instructions, material)
        opens_with_json = reply.lstrip().startswith("{")  # which may quote the tag
        return (reply if opens_with_json else reply.split("</think>", 1)[-1]).strip()

    def _connect(self) -> None:
        settings = self._settings
        try:
            import openai
        except ImportError:
            raise ModelError("[llm] needs the extra: install capsulekit[llm].") from None
        key = os.environ.get(settings.api_key_env) if settings.api_key_env else "none"
        if not key:
            raise ModelError(f"the environment variable {settings.api_key_env} is not set. Put the API key there.")
        self._client = openai.OpenAI(base_url=settings.url, api_key=key, timeout=settings.timeout, max_retries=2)

    def _with_or_without(self, schema: dict[str, object] | None, instructions: str, material: str) -> str:
        """Many endpoints refuse a schema, each in its own words."""
        if not (schema and self._takes_a_schema):
            return self._completion(instructions, material, None)
        try:
            return self._completion(instructions, material, schema)
        except BadReply:
            reply = self._completion(instructions, material, None)
            self._takes_a_schema = False
            return reply

    def _completion(self, instructions: str, material: str, schema: dict[str, object] | None) -> str:
        import openai

        shape = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        try:
            reply = self._client.chat.completions.create(
                model=self._settings.model or "",
                messages=[{"role": "system", "content": instructions}, {"role": "user", "content": material}],
                extra_body={"response_format": shape} if schema else None,
            )
            self.tokens += (reply.usage and reply.usage.total_tokens) or 0
            for part in (reply, *(reply.choices or ())):  # OpenRouter has sent its 200 before the model begins
                if fault := getattr(part, "error", None):
                    code = fault.get("code")
                    raise self._failure(
                        f"{code} {fault.get('message')}", may_be_the_request=code not in _OF_THE_SERVICE
                    )
            content = reply.choices[0].message.content or ""  # some endpoints give a list of parts
            return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
        except (openai.OpenAIError, ValueError, AttributeError, LookupError, TypeError) as error:  # from any server
            status = getattr(error, "status_code", None)
            raise self._failure(str(error), may_be_the_request=status in _MAY_BE_THE_REQUEST) from error

    def _failure(self, said: str, *, may_be_the_request: bool) -> ModelError:
        cause = one_line(f"the model at {self._settings.url} failed: {said}", 300).rstrip(".")
        return (BadReply if may_be_the_request else ModelError)(f"{cause}. Check the server and [llm] in capsule.toml.")


def _ask_command(settings: Llm, prompt: str) -> str:
    """The prompt goes to its input. It runs in an empty folder, so that no project's hooks or files reach it."""
    program, *arguments = settings.command
    command = [program, *arguments, *_FLAGS.get(Path(program).name, ())]
    try:
        with TemporaryDirectory() as folder:
            done = capture(command, Path(folder), settings.timeout, given=prompt, environment={DISTILLING: "1"})
    except TimeoutError:
        raise ModelError(f"`{program}` gave no reply in {settings.timeout:g} seconds. Raise [llm] timeout.") from None
    except OSError as error:
        raise ModelError(
            f"`{program}` cannot be run: {error.strerror}. Correct [llm] command, or give its full path."
        ) from None
    if done.status:
        raise BadReply(f"`{program}` ended with {one_line(done.complaint, 300).rstrip('.')}. Try the command by hand.")
    return done.output
