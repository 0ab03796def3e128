"""Zstandard, in which Codex keeps old rollouts and OpenClaw large entries."""

import io
import sys
from pathlib import Path
from typing import IO

from capsulekit.errors import BadInput

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MOST_BYTES = 2**31


def unpacking(path: Path) -> IO[bytes]:
    return io.BufferedReader(zstd.ZstdFile(path), 2**16)


def check(path: Path) -> None:
    most = min(MOST_BYTES, max(200 * path.stat().st_size, 2**26))
    try:
        with unpacking(path) as file:
            while file.read(2**20):
                if file.tell() > most:
                    raise BadInput("it unpacks to over 2 GiB or 200 times its size. If that is right, unpack it.")
    except (zstd.ZstdError, EOFError) as error:
        raise BadInput(f"it cannot be unpacked ({error}). Copy it again.") from None


def unpacked(data: bytes, most: int) -> bytes:
    """Raises `ValueError`."""
    try:
        return zstd.ZstdDecompressor().decompress(data, most)
    except zstd.ZstdError as error:
        raise ValueError(str(error)) from None
