"""What the throw-away brokers have in common."""

from __future__ import annotations

import abc
import secrets
import shutil
import signal
from typing import Self

from .process import Daemon
from .scratch import free_port, new_folder
from .wait import TIMEOUT, wait_until


class Broker(abc.ABC):
    """A broker, stopped at first. As a context manager it is started, and removed at the end."""

    scheme: str
    tls_scheme: str

    def __init__(self) -> None:
        self.name = type(self).__name__
        self.folder = new_folder(self.name.lower())
        self.log_file = self.folder / "server.log"
        self.port = free_port()
        self.tls_port = free_port()
        self.user = "semsg"
        self.password = secrets.token_hex(8)
        self._daemon: Daemon | None = None

    @abc.abstractmethod
    def _launch(self) -> Daemon: ...

    @abc.abstractmethod
    def _answers(self) -> bool: ...

    def url_at(self, port: int, tls: bool = False) -> str:
        """The URL with a password, for another port such as a proxy's."""
        # TLS clients check the host's name, not its address.
        scheme, host = (self.tls_scheme, "localhost") if tls else (self.scheme, "127.0.0.1")
        return f"{scheme}://{self.user}:{self.password}@{host}:{port}"

    @property
    def url(self) -> str:
        return self.url_at(self.port)

    @property
    def tls_url(self) -> str:
        return self.url_at(self.tls_port, tls=True)

    @property
    def daemon(self) -> Daemon:
        if self._daemon is None:
            raise RuntimeError("the broker was never started")
        return self._daemon

    @property
    def running(self) -> bool:
        return self._daemon is not None and self._daemon.running

    def start(self, wait: bool = True) -> Self:
        """Start the broker. That takes seconds, which wait=False lets the caller use."""
        if not self.running:
            self._daemon = self._launch()
        if wait:
            wait_until(self._has_started, f"{self.name} to start", 4 * TIMEOUT, self.log_tail)
        return self

    def _has_started(self) -> bool:
        if not self.running:
            raise RuntimeError(f"{self.name} has exited:\n{self.log_tail()}")
        return self._answers()

    def stop(self) -> None:
        self.daemon.stop(signal.SIGTERM, 2 * TIMEOUT)

    def kill(self) -> None:
        self.daemon.kill()

    def freeze(self) -> None:
        self.daemon.freeze()

    def thaw(self) -> None:
        self.daemon.thaw()

    def close(self) -> None:
        if self._daemon:
            self._daemon.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def log_tail(self, lines: int = 30) -> str:
        return "\n".join(self.log().splitlines()[-lines:])
