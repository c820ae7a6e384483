"""An AMQP 1.0 broker that only takes messages, and answers each as the test says.

RabbitMQ 3 cannot reject one message and accept the next, nor keep back an outcome on request.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any, Literal

import proton
from proton.reactor import Container

from .peer import Message, read_entries
from .scratch import free_port
from .wait import wait_until

Answer = Literal["accept", "reject", "wait", "hang up"]

_TICK_S = 0.005


def filenames(message: Message) -> list[object]:
    return [entry["Filename"] for entry in read_entries(message)]


class ScriptedBroker:
    """`answer` may be replaced at any time.  It is asked again about a message that waits."""

    def __init__(self, answer: Callable[[Message], Answer] = lambda _: "accept") -> None:
        self.answer = answer
        self.port = free_port()
        self.url = f"amqp://127.0.0.1:{self.port}"
        self.offered: list[Message] = []
        self.offered_at: list[float] = []
        self.accepted: list[Message] = []
        self._waiting: list[tuple[Any, Message]] = []
        self._listening = False
        self._closing = False
        self._thread = threading.Thread(target=lambda: Container(self).run(), daemon=True)
        self._thread.start()
        wait_until(lambda: self._listening, "the scripted broker to listen")

    def accepted_files(self) -> list[object]:
        return [name for message in list(self.accepted) for name in filenames(message)]

    def close(self) -> None:
        self._closing = True
        self._thread.join()

    def __enter__(self) -> ScriptedBroker:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Proton calls the rest, in the broker's thread.

    def on_reactor_init(self, event: Any) -> None:
        self._acceptor = event.container.listen(self.url)
        self._listening = True
        event.container.schedule(_TICK_S, self)

    def on_connection_remote_open(self, event: Any) -> None:
        event.connection.open()

    def on_session_remote_open(self, event: Any) -> None:
        event.session.open()

    def on_link_remote_open(self, event: Any) -> None:
        event.link.target.copy(event.link.remote_target)
        event.link.open()
        event.link.flow(1_000_000)

    def on_transport_closed(self, event: Any) -> None:
        self._forget(event.connection)

    def on_delivery(self, event: Any) -> None:
        delivery = event.delivery
        if delivery.readable and not delivery.partial:
            message = Message.decode(event.link.recv(delivery.pending))
            event.link.advance()
            self.offered_at.append(time.monotonic())
            self.offered.append(message)
            self._waiting.append((delivery, message))

    def on_timer_task(self, event: Any) -> None:
        if self._closing:
            self._acceptor.close()
            event.container.stop()
            return
        for waiting in list(self._waiting):
            if waiting in self._waiting:
                self._settle(*waiting)
        event.container.schedule(_TICK_S, self)

    def _forget(self, connection: Any) -> None:
        self._waiting = [waiting for waiting in self._waiting
                         if waiting[0].connection != connection]

    def _settle(self, delivery: Any, message: Message) -> None:
        answer = self.answer(message)
        if answer == "wait":
            return
        if answer == "hang up":
            # In new words each time, as a real broker's reasons can be.
            delivery.connection.condition = proton.Condition(
                "amqp:internal-error", f"fault {len(self.offered) % 3}")
            delivery.connection.close()
            self._forget(delivery.connection)
            return
        if answer == "accept":
            self.accepted.append(message)
            delivery.update(proton.Delivery.ACCEPTED)
        else:
            delivery.local.condition = proton.Condition("amqp:not-allowed", "not this one")
            delivery.update(proton.Delivery.REJECTED)
        self._waiting.remove((delivery, message))
        delivery.settle()
