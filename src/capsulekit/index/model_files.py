"""Finds the embedding model's files: in a folder, in the Hugging Face cache, or by downloading them once."""

import json
import os
import time
import zlib
from contextlib import suppress
from functools import partial
from itertools import chain, count, takewhile
from pathlib import Path

from capsulekit.config.context import Context
from capsulekit.config.paths import Paths
from capsulekit.errors import ModelError
from capsulekit.system.clock import HOUR
from capsulekit.system.files import make_private_folder, replace
from capsulekit.text.embedder import POOLING, PROMPTS, ModelFiles, weights_of
from capsulekit.text.lines import one_line

_NETWORKS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_FOUND = "model.json"  # in the cache: where the files are
_REVISIONS = {"Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9"}  # the fitted weights suit this
_HUB_SETTINGS = {
    "HF_HUB_DISABLE_TELEMETRY": "1",  # details of the machine in each request
    "HF_HUB_DISABLE_XET": "1",  # it reports on each transfer, and has none of the hub's timeouts
}

_Paths = tuple[Path, Path]  # of the network and the tokenizer


def locate(context: Context, *, insist: bool, may_download: bool = True) -> ModelFiles:
    """Unless `insist`, a download that failed within the hour is not tried again, so that recall stays quick."""
    name = context.config.recall.model
    if name.lower() == "none":
        raise ModelError('[recall] model is "none"')
    if _is_folder(context, name):
        return _with_checksum(context, *_in_folder(context.path(name)))
    return _with_checksum(context, *_from_the_hub(context, name, insist, may_download))


def present(context: Context) -> ModelFiles | None:
    """The same without a download."""
    name = context.config.recall.model
    paths = _in_folder(context.path(name)) if _is_folder(context, name) else _in_hub_cache(name)
    return _with_checksum(context, *paths) if paths else None


def lend(context: Context, other: Paths) -> str:
    """The model's name for another workspace, which is told where it was found: a server may not see HF_HOME."""
    name, found = context.config.recall.model, context.paths.cache / _FOUND
    if found.is_file():
        make_private_folder(other.state)
        replace(other.cache / found.name, found.read_text())
    return str(context.path(name)) if _is_folder(context, name) else name


def _with_checksum(context: Context, network: Path, tokenizer: Path) -> ModelFiles:
    """It is remembered for as long as the files look the same, so that no prompt waits for it."""
    memo, files = context.paths.cache / "model-checksum.json", (network, *weights_of(network))
    version = " ".join(f"{path} {path.stat().st_size} {path.stat().st_mtime_ns}" for path in files)
    with suppress(OSError, ValueError, LookupError, TypeError):  # a cache that cannot be read is made again
        return ModelFiles(network, tokenizer, int(json.loads(memo.read_bytes())[version]))
    checksum = 0
    try:
        for path in files:
            with path.open("rb") as file:
                while chunk := file.read(2**23):
                    checksum = zlib.crc32(chunk, checksum)
    except OSError as error:
        raise ModelError(f"{network} cannot be read ({error.strerror}); correct [recall] model") from error
    replace(memo, json.dumps({version: checksum}))
    return ModelFiles(network, tokenizer, checksum)


def _from_the_hub(context: Context, name: str, insist: bool, may_download: bool) -> _Paths:
    """The answer is remembered, since importing huggingface_hub takes longer than a search."""
    memo = context.paths.cache / _FOUND
    with suppress(OSError, ValueError, LookupError, TypeError):  # a cache that cannot be read is made again
        known = json.loads(memo.read_bytes())[name]
        if isinstance(known, str) and not insist and 0 <= time.time() - memo.stat().st_mtime < HOUR:
            raise ModelError(known)
        if isinstance(known, list) and all(Path(path).is_file() for path in known):
            return Path(known[0]), Path(known[1])
    cached = _in_hub_cache(name)
    if not (cached or may_download):
        raise ModelError(f"{name} is not downloaded yet; `capsule consolidate` fetches it")
    try:
        files = cached or _downloaded(name)
    except ModelError as error:
        replace(memo, json.dumps({name: str(error)}))
        raise
    replace(memo, json.dumps({name: list(map(str, files))}))
    return files


def _is_folder(context: Context, name: str) -> bool:
    return context.path(name).is_dir() or name.count("/") != 1 or name[0] in "./~"


def _in_folder(folder: Path) -> _Paths:
    network = next((folder / name for name in _NETWORKS if (folder / name).is_file()), None)
    if network is None or not (folder / _TOKENIZER).is_file():
        raise ModelError(f"{folder} needs a {_TOKENIZER} and a model.onnx; correct [recall] model")
    return network, folder / _TOKENIZER


def _fetched(repository: str, name: str, *, offline: bool = False) -> Path:
    os.environ.update(_HUB_SETTINGS)
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, name, revision=_REVISIONS.get(repository), local_files_only=offline))


def _in_hub_cache(repository: str) -> _Paths | None:
    for name in _NETWORKS:
        with suppress(OSError, ValueError):  # not there, or no valid name: a download will say which
            return _fetched(repository, name, offline=True), _fetched(repository, _TOKENIZER, offline=True)
    return None


def _downloaded(repository: str) -> _Paths:
    os.environ.update(_HUB_SETTINGS)
    from huggingface_hub import file_exists

    # A silent host fails this question in ten seconds, whereas a download would try again for many minutes.
    has = partial(file_exists, repository, revision=_REVISIONS.get(repository))
    try:
        network = next(filter(has, _NETWORKS), _NETWORKS[-1])
        weights = takewhile(has, chain([f"{network}_data"], (f"{network}_data_{number}" for number in count(1))))
        for name in () if repository in _REVISIONS else (*filter(has, (POOLING, PROMPTS, f"{network}.data")), *weights):
            _fetched(repository, name)
        return _fetched(repository, network), _fetched(repository, _TOKENIZER)  # last, since they mark it as whole
    except Exception as error:  # the hub passes on whatever its HTTP library raises
        cause = one_line(str(error), 150).rstrip(".")
        raise ModelError(
            f"{repository} could not be downloaded ({cause}); `capsule consolidate` tries again"
        ) from error
