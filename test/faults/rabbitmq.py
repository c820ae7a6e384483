"""The fault test's queues on RabbitMQ."""

from collections.abc import Callable, Sequence

from harness.rabbitmq import RabbitMQ


def quorum_queues(brokers: Sequence[RabbitMQ]) -> Callable[[str], str]:
    """A `declare` for Trial."""
    return lambda name: [broker.queue(name) for broker in brokers][0].address
