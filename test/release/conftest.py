"""Fixtures for the tests of what is released. Each test makes an installation of its own."""

import pytest

from harness.pki import Authority
from harness.process import exit_on_signals
from harness.rabbitmq import RabbitMQ

exit_on_signals()


@pytest.fixture(scope="session")
def ca():
    return Authority()


@pytest.fixture(scope="session")
def broker(ca):
    with RabbitMQ(ca) as broker:
        yield broker
