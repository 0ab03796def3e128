"""The unseen mail in a mailbox, or the recent mail of some senders. Nothing is marked as read."""

import email
import email.policy
import imaplib
import os
import re
import ssl
import time
from base64 import b64encode
from email.headerregistry import HeaderRegistry
from typing import Annotated, Any
from unicodedata import normalize

from msgspec import Meta, Struct

from capsulekit.config.schema import Port
from capsulekit.errors import BadInput, SourceError, choose
from capsulekit.sources import Reading, Request, Scope
from capsulekit.system.clock import DAY

# Headers are decoded but not parsed, since Python's parser raises on addresses that real mail has.
_AS_TEXT = email.policy.default.clone(header_factory=HeaderRegistry(use_default_map=False))


class ImapSource(Struct):
    """It needs approval, since it sends an environment variable to a host."""

    host: str
    user: str
    password_env: str
    port: Port | None = None
    mailbox: str = "INBOX"
    security: str = "tls"
    senders: tuple[str, ...] = ()
    days: Annotated[int, Meta(ge=1, le=3650)] = 7  # how far back their mail is shown

    def __post_init__(self) -> None:
        self.security = choose("security", self.security, ("tls", "starttls", "none"))
        if not all(re.fullmatch(r"[ !#-\[\]-~]+", sender) for sender in self.senders):
            raise BadInput("each of 'senders' is an address or a part of one, in ASCII and without quotation marks.")

    @property
    def scope(self) -> Scope:
        window = f"sender and subject of the mail {self._which}, newest first"
        return Scope([f"imap://{self.host}/{self.mailbox}"], window, limit=5)

    @property
    def _which(self) -> str:
        return f"from {', '.join(self.senders)} in the last {self.days} days" if self.senders else "unseen"

    def __call__(self, request: Request) -> Reading:
        password = os.environ.get(self.password_env)
        if not password:
            raise SourceError(f"the environment variable {self.password_env} is not set; put the password there")
        try:
            with self._connect(request.timeout) as server:
                if self.security == "starttls":
                    server.starttls(ssl.create_default_context())
                self._sign_in(server, password)
                _accepted(server.select(_quoted(self.mailbox), readonly=True))
                found = (_accepted(server.search(None, self._criteria()))[0] or b"").decode().split()
                newest = ",".join(found[-request.limit :])
                wanted = f"(BODY.PEEK[HEADER.FIELDS (FROM SUBJECT{' DATE' * bool(self.senders)})])"
                fetched = _accepted(server.fetch(newest, wanted)) if found else []
        except imaplib.IMAP4.error as error:
            raise SourceError(f"the mail server refused: {error}") from error
        items = [_describe(part[1]) for part in reversed(fetched) if isinstance(part, tuple)]
        return Reading(items, f"{len(found)} {self._which} in {self.mailbox}.", total=len(found))

    def _criteria(self) -> str:
        if not self.senders:
            return "UNSEEN"
        since = imaplib.Time2Internaldate(time.time() - self.days * DAY)[1:12].strip()
        return f"SINCE {since} {'OR ' * (len(self.senders) - 1)}" + " ".join(f'FROM "{each}"' for each in self.senders)

    def _connect(self, timeout: float) -> imaplib.IMAP4:
        if self.security != "tls":
            return imaplib.IMAP4(self.host, self.port or 143, timeout)
        return imaplib.IMAP4_SSL(self.host, self.port or 993, ssl_context=ssl.create_default_context(), timeout=timeout)

    def _sign_in(self, server: imaplib.IMAP4, password: str) -> None:
        if (self.user + password).isascii():
            server.login(self.user, password)
        else:  # LOGIN carries only ASCII
            server.authenticate("PLAIN", lambda _: f"\0{self.user}\0{password}".encode())


def _quoted(mailbox: str) -> str:
    name = " ".join(mailbox.splitlines())
    if not re.fullmatch(r"(?:[ -%'-~]|&[A-Za-z0-9+,]*-)*", name):  # else it is plain, or written as the server lists it
        name = re.sub(r"[^ -~]+", _shifted, normalize("NFC", name).replace("&", "&-"))
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _shifted(run: re.Match[str]) -> str:
    """In the modified UTF-7 of RFC 3501, section 5.1.3."""
    return "&" + b64encode(run[0].encode("utf-16-be"), b"+,").decode().rstrip("=") + "-"


def _accepted(reply: tuple[str, list[Any]]) -> list[Any]:
    status, data = reply
    if status != "OK":
        raise SourceError(f"the mail server refused: {data[0].decode(errors='replace')}")
    return data


def _describe(headers: bytes) -> str:
    message = email.message_from_bytes(headers, policy=_AS_TEXT)
    sent = f" ({message['Date']})" if message["Date"] else ""
    return f"{message.get('From', 'unknown sender')}: {message.get('Subject', '(no subject)')}{sent}"
