"""The README's example and each guide work as they are printed."""

import getpass
import os
import re

import pytest

from harness.guide import Host, follow, steps_of
from harness.installation import CHECKOUT
from harness.postgres import Postgres
from harness.queue_server import accept_tcp
from harness.rabbitmq import RabbitMQ
from harness.readme import README, check_readme_example, fingerprint_of, wait_until_all_is_well
from harness.scratch import give_to_servers, new_folder, server_account, write_file
from harness.tools import prefix

DOCS = CHECKOUT / "docs"


def test_the_readme_example_pairs_two_servers(installation, adopt_server, make_database):
    reachable = adopt_server(accept_tcp(Postgres(installation))).start()
    check_readme_example(reachable.create_database("catalogue"), make_database("site"))

    for name in ("central", "site1"):
        sql = "".join(step.text for step in steps_of(README) if name in step.hosts)
        calls = re.findall(r"CREATE EXTENSION|(?<=SELECT semsg\.)\w+", sql)
        assert calls[:4] == ["CREATE EXTENSION", "create_identity", "attach", "pair"]


@pytest.mark.long
def test_two_databases(make_server):
    """The servers start as Debian's do: without semsg, and closed to other hosts."""
    central, site = (make_server({"shared_preload_libraries": "", "max_worker_processes": 8})
                     .create_database(name) for name in ("catalogue", "storage"))
    write_file(central.server.data / "pg_hba.conf", "local all all trust\n")

    follow(DOCS / "guide-two-databases.md", {
        "central": Host(central, restart=central.server.restart, fill_in={
            "'SHA256:...'": fingerprint_of(site), "'*'": "'127.0.0.1'", "192.0.2.11": "127.0.0.1",
            "/etc/postgresql/15/main": central.server.data}),
        "site1": Host(site, restart=site.server.restart, fill_in={
            "'SHA256:...'": fingerprint_of(central),
            "central.example.org": f"127.0.0.1:{central.server.port}"})})
    wait_until_all_is_well(central, site)


@pytest.fixture
def fresh_rabbitmq(ca):
    """A running broker with no plug-in, and whose next start knows nothing of TLS."""
    broker = RabbitMQ(ca)
    write_file(broker.folder / "enabled_plugins", "[].\n")
    with broker:
        config = broker.folder / "rabbitmq.conf"
        write_file(config, re.sub(r"(?m)^(listeners\.ssl|ssl_|auth_).*\n", "", config.read_text()))
        yield broker


@pytest.mark.long
@pytest.mark.rabbitmq
@pytest.mark.timeout(600)
def test_a_centre_and_sites(fresh_rabbitmq, make_server, make_database):
    broker = fresh_rabbitmq
    owner = f"-o {server_account().pw_name if server_account() else getpass.getuser()}"
    hosts = {"ca": Host(fill_in={"mq.example.org": "localhost"})}

    def copied_to(host):
        folder = hosts["ca"].folder / host
        folder.mkdir()
        give_to_servers(folder)
        return folder

    def restart_broker():
        broker.stop()
        broker.start()

    hosts["mq"] = Host(
        folder=copied_to("localhost"), env=broker.tool_environment, restart=restart_broker,
        fill_in={"/etc/rabbitmq": broker.folder, "-o rabbitmq": owner,
                 "5671": f"127.0.0.1:{broker.tls_port}"})
    databases = {name: make_database(name, make_server()) for name in ("central", "site1", "site2")}
    for name, database in databases.items():
        hosts[name] = Host(database, folder=copied_to(f"{name}.example.org"), fill_in={
            "/etc/semsg": new_folder("etc"), "-o postgres": owner,
            "mq.example.org": f"localhost:{broker.tls_port}"})

    follow(DOCS / "guide-centre-and-sites.md", hosts)
    wait_until_all_is_well(*databases.values())


@pytest.mark.long
def test_a_nightly_audit(make_server):
    database = make_server().create_database("catalogue")
    programs = new_folder("bin")
    follow(DOCS / "guide-audit.md", {"host": Host(
        database, env={"PATH": f"{programs}:{prefix() / 'bin'}:{os.environ['PATH']}"},
        fill_in={"/var/tmp/store": new_folder("store"), "/usr/local/bin": programs,
                 "/etc/cron.d": new_folder("cron")})})
    assert database.value("SELECT bool_and(online) FROM files")


@pytest.mark.parametrize("text, fault", [
    ("```sh\ntrue\n```", "page.md:1: the block does not say where it runs"),
    ("<!-- on: a -->\n```sh\nfalse\ntrue\n```", "exited 1, not 0"),
    ("<!-- on: a, exits 2 -->\n```sh\ntrue\n```", "exited 0, not 2"),
    ("<!-- on: a -->\n```sql\nSELECT 1 / 0;\nSELECT 1;\n```", "division by zero"),
    ("<!-- on: a -->\n```sh\necho a b c\n```\n<!-- prints -->\n```\na ... d\n```", "It printed"),
])
def test_a_page_that_is_wrong_fails(tmp_path, server, text, fault):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises((AssertionError, TimeoutError, ValueError), match=fault):
        follow(tmp_path / "page.md", {"a": Host(server.admin)})
