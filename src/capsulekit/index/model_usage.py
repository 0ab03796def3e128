"""How a model wants to be used, from the files that sentence-transformers writes beside it."""

from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from capsulekit.errors import ModelError
from capsulekit.index.model_files import POOLING, PROMPTS

_POOLINGS = {"mean_tokens": "mean", "cls_token": "cls", "lasttoken": "last"}
_Shape = TypeVar("_Shape")


class _Prompts(msgspec.Struct):
    prompts: dict[str, str] = {}


class Usage(NamedTuple):
    pooling: str = "mean"  # also for a model that does not say
    before_a_query: str = ""
    before_a_passage: str = ""


def usage_in(folder: Path) -> Usage:
    settings, prompts = _read(folder / POOLING, dict[str, object]), _read(folder / PROMPTS, _Prompts).prompts
    modes = [
        name.removeprefix("pooling_mode_") for name in settings if name.startswith("pooling_mode_") and settings[name]
    ]
    modes = modes or [str(settings.get("pooling_mode", "mean")).replace("lasttoken", "last")]
    pooling = _POOLINGS.get(modes[0], modes[0])
    if len(modes) > 1 or pooling not in _POOLINGS.values():
        raise ModelError(
            f"{folder / POOLING} asks for pooling by {' and '.join(modes)}, and only the mean, the first token or the "
            "last can be used; set another [recall] model"
        )
    return Usage(pooling, prompts.get("query", ""), prompts.get("passage") or prompts.get("document", ""))


def _read(path: Path, shape: type[_Shape]) -> _Shape:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig") if path.is_file() else "{}", type=shape)
    except (ValueError, msgspec.DecodeError) as error:
        raise ModelError(f"{path} cannot be read ({error}); correct or delete it") from None
