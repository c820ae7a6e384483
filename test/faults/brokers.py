"""What the fault test needs of a broker, whichever protocol it speaks."""

from typing import Protocol


class Broker(Protocol):
    port: int

    def url_at(self, port: int) -> str:
        """The URL for a proxy that listens on this port."""

    def start(self, wait: bool = True) -> object:
        """Start it unless it runs, with all that it had stored."""

    def kill(self) -> None: ...

    def freeze(self) -> None: ...

    def thaw(self) -> None: ...
