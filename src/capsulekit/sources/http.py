"""Whether a URL answers without an error status."""

from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import quote, urlsplit

from capsulekit.errors import BadInput
from capsulekit.sources import Reading, Request, Scope, Service


class HttpSource(Service):
    url: str

    def __post_init__(self) -> None:
        if not self.url.lower().startswith(("http://", "https://")):
            raise BadInput("'url' must start with http:// or https://.")
        if "@" in self.url.split("/")[2]:
            raise BadInput("'url' cannot hold a user or a password. Use a command source with `curl --netrc`.")

    @property
    def scope(self) -> Scope:
        return Scope([self.url], "the status of one GET; not the body, and no redirect")

    def __call__(self, request: Request) -> Reading:
        url = urlsplit(self.url)
        connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
        target = quote((url.path or "/") + (f"?{url.query}" if url.query else ""), safe="/?&=%:@+,;")
        try:
            with closing(connect(url.netloc, timeout=request.timeout)) as connection:
                connection.request("GET", target)
                status = connection.getresponse().status
        except ConnectionRefusedError:
            return Reading([f"DOWN: {self.url} refuses the connection"], up=False)
        up = status < 400
        return Reading([f"{'up' if up else 'DOWN'}: {self.url} answers {status}"], up=up)
