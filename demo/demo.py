"""A central catalogue and two storage sites, kept in sync through a throw-away RabbitMQ."""

import argparse
import shlex
import signal
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass

import proton
import psycopg

from console import follow, heading, run_sql, say
from harness.installation import Installation
from harness.peer import Client
from harness.pki import Authority, CaDirectory
from harness.postgres import Postgres
from harness.process import exit_on_signals
from harness.rabbitmq import Exchange, RabbitMQ
from harness.site import Site
from harness.wait import wait_until

FILES = 100_000
# The folder that each site stores.
FOLDERS = {"site1": "/data/run1/", "site2": "/data/run2/"}
FILES_PER_SITE = FILES // len(FOLDERS)


@dataclass
class Grid:
    broker: RabbitMQ
    exchange: Exchange
    catalogue: Site
    sites: list[Site]

    @property
    def databases(self) -> list[Site]:
        return [self.catalogue, *self.sites]

    def describe(self) -> str:
        return "\n".join(f"--- {each.name}\n{each.describe()}" for each in self.databases)


def file_at(site: Site, number: int) -> str:
    return f"{FOLDERS[site.name]}{number:06}.root"


def create_files(database: Site, folders: list[str]) -> None:
    database.execute("""CREATE TABLE files (path text PRIMARY KEY, mode int, owner text, grp text,
                                            online boolean)""")
    database.execute("""INSERT INTO files
                        SELECT folder || to_char(n, 'FM000000') || '.root', 420, 'alice',
                               'physics', true
                        FROM unnest(%s::text[]) folder, generate_series(1, %s::int) n""",
                     [folders, FILES_PER_SITE])
    database.execute("VACUUM ANALYZE files")


def start_grid(cleanup: ExitStack) -> Grid:
    heading("Starting a CA, a broker and three PostgreSQL servers, all in a temporary folder")
    ca = Authority()
    ca_dir = CaDirectory(ca)
    broker = RabbitMQ(ca)
    cleanup.callback(broker.close)
    broker.start(wait=False)
    say("Building semsg into a private copy of PostgreSQL...")
    installation = Installation()

    def start_site(name: str, folders: list[str]) -> Site:
        server = cleanup.enter_context(Postgres(installation, name=name, fsync=True))
        server.create_database(name)
        site = Site(server, name, ca.issue(f"/DC=org/DC=example/CN={name}.example.org"), ca_dir)
        create_files(site, folders)
        say(f"{name}: PostgreSQL {installation.major}, with {FILES_PER_SITE * len(folders):,} rows "
            "in files(path, mode, owner, grp, online)")
        return site

    catalogue = start_site("catalogue", list(FOLDERS.values()))
    sites = [start_site(name, [folder]) for name, folder in FOLDERS.items()]
    exchange = broker.start().exchange("semsg")
    exchange.bind(broker.queue(catalogue.name), "upstream")
    for site in sites:
        exchange.bind(broker.queue(site.name), "downstream")
    say("RabbitMQ: the exchange semsg, and a quorum queue for each of them")
    return Grid(broker, exchange, catalogue, sites)


def join_grid(grid: Grid, database: Site, send: str, apply: str, routing_key: str) -> None:
    run_sql(database, "CREATE EXTENSION semsg")
    run_sql(database, f"""
        SELECT semsg.set_identity(cert => '{database.credential.cert_file}',
                                  key => '{database.credential.key_file}',
                                  ca_dir => '{database.ca_dir.path}')""")
    run_sql(database, f"SELECT semsg.add_broker('main', ARRAY['{grid.broker.url}'])")
    run_sql(database, f"""
        SELECT semsg.attach('files', filename => 'path', mode => 'mode', username => 'owner',
                            groupname => 'grp', available => 'online',
                            send => '{{{send}}}',
                            apply => '{{{apply}}}')""")
    run_sql(database,
            f"SELECT semsg.add_route('out', 'main', '{grid.exchange.address(routing_key)}')")


def trust(receiver: Site, sender: Site, commands: str, folder: str) -> None:
    run_sql(receiver, f"""
        SELECT semsg.trust('{sender.dn}',
                           commands => '{{{commands},Reconcile}}',
                           prefixes => '{{{folder}}}')""")


def configure(grid: Grid) -> None:
    permissions, availability = "Chmod,Chown", "FileAvailable,FileNotAvailable"

    heading("The catalogue sends permissions, and hears which files are available")
    join_grid(grid, grid.catalogue, permissions, availability, "downstream")
    for site in grid.sites:
        trust(grid.catalogue, site, availability, FOLDERS[site.name])
    run_sql(grid.catalogue, "SELECT semsg.subscribe('in', 'main', '/amq/queue/catalogue')")

    for site in grid.sites:
        folder = FOLDERS[site.name]
        heading(f"{site.name} does the reverse, for {folder}")
        join_grid(grid, site, availability, permissions, "upstream")
        trust(site, grid.catalogue, permissions, "/data/")
        run_sql(site, f"SELECT semsg.subscribe('in', 'main', '/amq/queue/{site.name}', "
                      f"prefixes => '{{{folder}}}')")

    for database in grid.databases:
        wait_until(grid.broker.queue(database.name).consumers, f"{database.name} to subscribe",
                   explain=database.describe)


def show_bulk_chmod(grid: Grid) -> None:
    heading(f"1. A chmod of {FILES:,} files in the catalogue reaches the sites")
    changed = "SELECT count(*) FROM files WHERE mode = 416"
    started = time.monotonic()
    run_sql(grid.catalogue, "UPDATE files SET mode = 416 /* rw-r----- */")
    follow(lambda: sum(site.value(changed) for site in grid.sites), FILES, grid.describe)
    seconds = time.monotonic() - started
    for site in grid.sites:
        run_sql(site, "SELECT semsg.mode_text(mode) AS mode, count(*) FROM files GROUP BY 1")
    say(f"{FILES:,} changes were made, signed, sent, verified and applied in {seconds:.1f} s: "
        f"{FILES / seconds:,.0f} a second, with fsync on and all the servers on this machine.")


def show_lost_file(grid: Grid) -> None:
    site = grid.sites[0]
    heading(f"2. {site.name} loses a file, and the catalogue hears of it")
    path = file_at(site, 7)
    run_sql(site, f"SELECT semsg.notify_not_available('{path}')")
    grid.catalogue.wait_for("SELECT online FROM files WHERE path = %s", False, [path])
    run_sql(grid.catalogue, "SELECT path, online FROM files WHERE NOT online")


def show_forgery(grid: Grid) -> None:
    site = grid.sites[0]
    heading("3. A forged message is refused")
    path = file_at(site, 42)
    mode_of_file = f"SELECT path, semsg.mode_text(mode) AS mode FROM files WHERE path = '{path}'"
    wiretap = grid.exchange.bind(grid.broker.queue("wiretap"), "downstream")
    run_sql(grid.catalogue, f"UPDATE files SET mode = 384 /* rw------- */ WHERE path = '{path}'")
    site.wait_for("SELECT mode FROM files WHERE path = %s", 0o600, [path])

    say("Someone with access to the broker copies that message, changes its mode to rwxrwxrwx "
        f"and sends it to {site.name} as the catalogue's next one.")
    with Client(grid.broker.url) as client:
        forged = client.receive(wiretap.address)
        forged.body.update({tag: proton.int32(0o777) for tag in forged.body if "Unixperm" in tag})
        forged.header["Sequence"] += 1
        client.send(f"/amq/queue/{site.name}", forged)
    wiretap.delete()

    site.wait_for("SELECT reason FROM semsg.dead_letters", "bad signature")
    run_sql(site, "SELECT id, reason, sender, detail FROM semsg.dead_letters")
    run_sql(site, mode_of_file)
    if site.value("SELECT mode FROM files WHERE path = %s", [path]) != 0o600:
        raise RuntimeError("the forged message was applied")


def show_drift(grid: Grid) -> None:
    catalogue, site = grid.catalogue, grid.sites[1]
    heading(f"4. Someone bypasses semsg at {site.name}, and a reconciliation finds what they did")
    run_sql(site, f"DELETE FROM files WHERE path = '{file_at(site, 3)}'")
    opened = file_at(site, 5)
    run_sql(site, f"UPDATE files SET mode = 511 /* rwxrwxrwx */ WHERE path = '{opened}'")
    run_sql(catalogue, f"""
        SELECT semsg.reconcile('{site.dn}', '{FOLDERS[site.name]}')""")
    catalogue.wait_for("SELECT state FROM semsg.runs", "done")
    run_sql(catalogue, "SELECT filename, kind, here ->> 'mode' AS here, there ->> 'mode' AS there "
                       "FROM semsg.findings")

    say("The catalogue is right about modes, and the site about which files it has.")
    run_sql(catalogue, "SELECT semsg.repair(1, 'notify', kinds => '{differs}')")
    run_sql(catalogue, "SELECT semsg.repair(1, 'apply', kinds => '{only_here}')")
    site.wait_for("SELECT mode FROM files WHERE path = %s", 0o640, [opened])
    catalogue.wait_for("SELECT online FROM files WHERE path = %s", False, [file_at(site, 3)])
    run_sql(catalogue, "SELECT filename, notified, applied FROM semsg.findings")


def keep_running(grid: Grid) -> None:
    heading("Everything keeps running until you press Ctrl-C. Connect from another terminal:")
    for database in grid.databases:
        server = database.server
        print(f"  psql -h {shlex.quote(server.host)} -p {server.port} -U postgres {database.name}")
    try:
        signal.pause()
    except KeyboardInterrupt:
        pass


def run_demo(keep: bool) -> None:
    with ExitStack() as cleanup:
        grid = start_grid(cleanup)
        cleanup.callback(heading, "Stopping the servers and removing their files")
        configure(grid)
        show_bulk_chmod(grid)
        show_lost_file(grid)
        show_forgery(grid)
        show_drift(grid)
        heading("What a DBA would watch")
        run_sql(grid.catalogue, "SELECT kind, name, state, backlog, last_error FROM semsg.status")
        if keep:
            keep_running(grid)
    if not keep:
        say('To try your own SQL on these servers, run "make demo KEEP=1".')


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", action="store_true", help="keep running until Ctrl-C")
    keep = parser.parse_args().keep
    exit_on_signals()
    try:
        run_demo(keep)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (RuntimeError, TimeoutError, psycopg.Error) as error:
        print(f"The demo failed: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
