"""A small blocking STOMP 1.2 client, which sends exactly the bytes that a test gives it."""

from __future__ import annotations

import re
import socket
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from xml.etree import ElementTree

from .wait import TIMEOUT

_UNESCAPES = {"\\\\": "\\", "\\r": "\r", "\\n": "\n", "\\c": ":"}
_ESCAPES = {ord(plain): escape for escape, plain in _UNESCAPES.items()}


def _unescape(value: str) -> str:
    return re.sub(r"\\.", lambda escape: _UNESCAPES[escape[0]], value)


@dataclass(frozen=True)
class Frame:
    command: str
    headers: dict[str, str]
    body: bytes

    def fields(self) -> dict[str, str]:
        """A body in jms-map-xml, with every value as text."""
        return {tag.text or "": value.text or "" for tag, value in ElementTree.XML(self.body)}


class StompClient:
    """An anonymous connection to a loopback port. It cannot read a body that holds a NUL."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), TIMEOUT)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = b""
        self._messages: deque[Frame] = deque()
        self._write("CONNECT", {"accept-version": "1.2", "host": "localhost"})
        self._await("CONNECTED")

    def _write(self, command: str, headers: Mapping[str, str], body: bytes = b"") -> None:
        lines = [f"{name}:{value.translate(_ESCAPES)}\n"
                 for name, value in headers.items()]
        self._socket.sendall(f"{command}\n{''.join(lines)}\n".encode() + body + b"\0")

    def _read(self) -> Frame:
        while b"\0" not in self._input:
            if not (more := self._socket.recv(1 << 20)):
                raise ConnectionError("the broker closed the connection")
            self._input += more
        frame, self._input = self._input.split(b"\0", 1)
        head, body = frame.lstrip(b"\n").split(b"\n\n", 1)
        command, *lines = head.decode().split("\n")
        headers = {name: _unescape(value)
                   for name, _, value in (line.partition(":") for line in lines)}
        if command == "ERROR":
            raise ConnectionError(headers["message"])
        return Frame(command, headers, body)

    def _await(self, command: str) -> None:
        while (frame := self._read()).command != command:
            self._messages.append(frame)

    def request(self, command: str, headers: Mapping[str, str], body: bytes = b"") -> None:
        """Send a frame and wait for its receipt."""
        self._write(command, {**headers, "receipt": "1"}, body)
        self._await("RECEIPT")

    def send(self, address: str, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        self.request("SEND", {"destination": address, "persistent": "true", **(headers or {})},
                     body)

    def subscribe(self, address: str, prefetch: int = 100) -> None:
        self.request("SUBSCRIBE", {
            "id": address, "destination": address, "ack": "client-individual",
            "transformation": "jms-map-xml", "activemq.prefetchSize": str(prefetch)})

    def receive(self) -> Frame:
        """Wait for the next message of any subscription, and acknowledge it."""
        frame = self._messages.popleft() if self._messages else self._read()
        self.request("ACK", {"id": frame.headers["ack"]})
        return frame

    def ask(self, address: str) -> Frame:
        """Send an empty message and return the first reply."""
        self.subscribe("/temp-queue/reply")
        self.send(address, b"", {"reply-to": "/temp-queue/reply", "persistent": "false"})
        return self.receive()

    def __enter__(self) -> StompClient:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.request("DISCONNECT", {})
        finally:
            self._socket.close()
