"""The optional chat model, at any OpenAI-compatible endpoint."""

import os

from capsulekit.config.schema import Llm
from capsulekit.errors import BadInput, ModelError
from capsulekit.text.lines import one_line


class ChatModel:
    def __init__(self, settings: Llm | None) -> None:
        if settings is None:
            raise BadInput("this needs a chat model. Add an [llm] table with 'url' and 'model' to capsule.toml.")
        try:
            import openai
        except ImportError:
            raise ModelError("[llm] needs the extra: install capsulekit[llm].") from None
        key = os.environ.get(settings.api_key_env) if settings.api_key_env else "none"
        if not key:
            raise ModelError(f"the environment variable {settings.api_key_env} is not set. Put the API key there.")
        self._client = openai.OpenAI(base_url=settings.url, api_key=key, timeout=settings.timeout, max_retries=2)
        self._settings = settings
        self.tokens = 0

    def ask(self, instructions: str, material: str, schema: dict[str, object] | None = None) -> str:
        """Raises `ModelError` when the endpoint fails."""
        import openai

        shape = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        try:
            reply = self._client.chat.completions.create(
                model=self._settings.model,
                messages=[{"role": "system", "content": instructions}, {"role": "user", "content": material}],
                extra_body={"response_format": shape} if schema else None,
            )
            self.tokens += reply.usage.total_tokens if reply.usage else 0
            return reply.choices[0].message.content or ""
        except (
            openai.OpenAIError,
            ValueError,
            AttributeError,
            LookupError,
            TypeError,
        ) as error:  # any server may answer
            cause = one_line(f"the model at {self._settings.url} failed: {error}", 300).rstrip(".")
            raise ModelError(f"{cause}. Check the server and [llm] in capsule.toml.") from error
