"""Fixtures for the tests of what is released. Each test makes an installation of its own."""

import pytest

from harness.pki import Authority, CaDirectory
from harness.process import exit_on_signals
from harness.rabbitmq import RabbitMQ
from harness.site import Site

exit_on_signals()


@pytest.fixture(scope="session")
def ca():
    return Authority()


@pytest.fixture(scope="session")
def broker(ca):
    with RabbitMQ(ca) as broker:
        yield broker


@pytest.fixture
def make_pair(ca, broker):
    """make_pair(server) makes a catalogue and a site that follows the modes of its files."""
    def make_site(server, name, **direction):
        server.create_database(name)
        site = Site(server, name, ca.issue(f"/CN={name}.example.org"), CaDirectory(ca))
        site.execute("""
            CREATE EXTENSION semsg;
            CREATE TABLE files (path text PRIMARY KEY, mode text);
            INSERT INTO files SELECT '/data/' || n, '0600' FROM generate_series(1, 100) n""")
        site.execute("SELECT semsg.attach('files', filename => 'path', mode => 'mode', "
                     "send => %(send)s, apply => %(apply)s)", direction)
        site.set_identity()
        site.add_broker(broker.url)
        return site

    def make(server):
        address = broker.queue().address
        catalogue = make_site(server, "catalogue", send="{Chmod}", apply="{}")
        site = make_site(server, "site", send="{}", apply="{Chmod}")
        catalogue.execute("SELECT semsg.add_route('out', 'main', %s)", [address])
        site.execute("SELECT semsg.trust(%s, '{Chmod}', '{/data/}')", [catalogue.dn])
        site.execute("SELECT semsg.subscribe('in', 'main', %s)", [address])
        return catalogue, site

    return make
