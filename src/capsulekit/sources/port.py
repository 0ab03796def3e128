"""Whether something listens on a TCP port."""

import socket
from typing import Any

from capsulekit.config.schema import Port
from capsulekit.sources import Reading, Request, Scope, Service


class PortSource(Service):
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
