"""Whether something listens on a TCP port."""

import socket
from typing import Any, ClassVar

from msgspec import Struct

from capsulekit.config.schema import Port
from capsulekit.sources import PROBES_A_SERVICE, Reading, Request, Scope, Traits


class PortSource(Struct):
    traits: ClassVar[Traits] = PROBES_A_SERVICE

    port: Port
    host: str = "127.0.0.1"

    @property
    def scope(self) -> Scope:
        return Scope([f"{self.host}:{self.port}"], "whether it accepts a connection now")

    def __call__(self, request: Request) -> Reading:
        host: Any = self.host.encode() if self.host.isascii() else self.host  # a str loads the slow IDNA codec
        try:
            socket.create_connection((host, self.port), request.timeout).close()
        except ConnectionRefusedError:
            return Reading([f"DOWN: nothing listens on {self.host}:{self.port}"], up=False)
        return Reading([f"up on {self.host}:{self.port}"], up=True)
