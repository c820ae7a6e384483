"""Measures reconciliation against what it replaces: dumping, loading and joining.

Two databases on one server hold the same files but for 100, and talk through RabbitMQ. The dump
gets every advantage: it is timed without compression or network, and loaded into an unlogged table.
"""

import re
import statistics
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from harness.installation import Installation
from harness.pki import Authority, CaDirectory
from harness.postgres import Postgres
from harness.proxy import Proxy
from harness.rabbitmq import RabbitMQ
from harness.site import Site

DIFFERENCES = 100
POLL_SECONDS = 0.02


@dataclass
class Reconciliation:
    seconds: float
    wire_bytes: int
    peak_kb: int


def create_catalogues(server: Postgres, files: int) -> None:
    """Unlogged and without an index, since both ways only read them from end to end."""
    with server.create_database("here") as here:
        here.execute(f"""
            CREATE UNLOGGED TABLE files AS
            SELECT '/data/run' || n / 1000 || '/AOD.' || n || '.pool.root' AS filename,
                   hashint4(n)::bigint & 4294967295 AS size,
                   'adler32:' || lpad(to_hex(hashint4(-n)), 8, '0') AS checksum,
                   420 AS mode, 'user' || n / 1000 % 50 AS username
            FROM generate_series(1, {files}) n""")
        here.execute("VACUUM ANALYZE files")
    strategy = "STRATEGY file_copy" if server.installation.major >= 15 else ""
    server.admin.execute(f"CREATE DATABASE there TEMPLATE here {strategy}")


def plant_differences(site: Site) -> None:
    first = f"ctid = ANY (ARRAY(SELECT ctid FROM files LIMIT {DIFFERENCES // 4}))"
    site.execute(f"""
        DELETE FROM files WHERE {first};
        UPDATE files SET mode = 384 WHERE {first};
        INSERT INTO files SELECT '/data/dark/' || n, n, 'adler32:00000001', 420, 'user0'
        FROM generate_series(1, {DIFFERENCES // 2}) n""")


def join(sender: Site, receiver: Site, broker: RabbitMQ) -> None:
    queue = broker.queue()
    sender.execute("SELECT semsg.add_route('out', 'main', %s)", [queue.address])
    receiver.execute("SELECT semsg.subscribe('in', 'main', %s)", [queue.address])
    receiver.execute("SELECT semsg.trust(%s, '{Reconcile}', '{/data}')", [sender.dn])


def private_kb(pid: int) -> int:
    with suppress(OSError):
        if found := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1])
    return 0


def reconcile(here: Site, there: Site, proxy: Proxy) -> Reconciliation:
    workers = "SELECT pid FROM pg_stat_activity WHERE backend_type LIKE 'semsg %'"
    bytes_before, peak_kb = proxy.passed["to_server"], 0
    started = time.monotonic()
    run = here.value("SELECT semsg.reconcile(%s, '/data')", [there.dn])
    while here.value("SELECT state FROM semsg.runs WHERE id = %s", [run]) == "running":
        peak_kb = max(peak_kb, *map(private_kb, here.column(workers)))
        time.sleep(POLL_SECONDS)
    seconds = time.monotonic() - started

    outcome = here.rows("SELECT findings, error FROM semsg.runs WHERE id = %s", [run])
    if outcome != [(DIFFERENCES, None)]:
        raise RuntimeError(f"the reconciliation ended with {outcome}")
    there.wait_for("SELECT count(*) FROM semsg.runs WHERE state = 'running'", 0)
    return Reconciliation(seconds, proxy.passed["to_server"] - bytes_before, peak_kb)


def dump_load_join(here: Site, there: Site) -> float:
    dump = here.server.folder / "dump"
    started = time.monotonic()
    there.execute(f"COPY files TO '{dump}'")
    here.execute(f"CREATE UNLOGGED TABLE dump (LIKE files); COPY dump FROM '{dump}'; ANALYZE dump")
    found = here.value("""
        SELECT count(*) FROM files f FULL JOIN dump d USING (filename)
        WHERE (f.size, f.checksum, f.mode, f.username)
              IS DISTINCT FROM (d.size, d.checksum, d.mode, d.username)""")
    seconds = time.monotonic() - started
    if found != DIFFERENCES:
        raise RuntimeError(f"the join found {found} differences")
    here.execute("DROP TABLE dump")
    return seconds


def gzipped_size(site: Site) -> int:
    dump = site.server.folder / "dump.gz"
    site.execute(f"COPY files TO PROGRAM 'gzip > {dump}'")
    return dump.stat().st_size


def measure(installation: Installation, ca: Authority, broker: RabbitMQ, files: int, rounds: int,
            with_dump: bool) -> str:
    """One row of the table."""
    with ExitStack() as cleanup:
        server = cleanup.enter_context(Postgres(installation, fsync=True))
        proxy = cleanup.enter_context(Proxy(broker.port))
        create_catalogues(server, files)
        here, there = (Site(server, name, ca.issue(f"/DC=org/DC=example/CN={name}.example.org"),
                            CaDirectory(ca)) for name in ("here", "there"))
        plant_differences(there)
        for site in here, there:
            site.execute("CREATE EXTENSION semsg")
            site.set_identity()
            site.add_broker(broker.url_at(proxy.port))
            site.execute("SELECT semsg.set_listing('files', 'SELECT * FROM public.files')")
        join(here, there, broker)
        join(there, here, broker)
        for site in here, there:
            site.wait_for("SELECT bool_and(state = 'up') FROM semsg.status")

        runs = [reconcile(here, there, proxy) for _ in range(rounds)]
        sent = statistics.median(run.wire_bytes for run in runs)
        cells = [f"{files:,}", f"{statistics.median(run.seconds for run in runs):.2f} s",
                 f"{sent / 1000:,.0f} kB", f"{max(run.peak_kb for run in runs) / 1024:.0f} MB"]
        if with_dump:
            seconds = statistics.median(dump_load_join(here, there) for _ in range(rounds))
            size = gzipped_size(there)
            cells += [f"{seconds:.2f} s", f"{size / 1e6:,.1f} MB", f"{sent / size:.2%}"]
        else:
            cells += ["not run"] * 3
    return f"| {' | '.join(cells)} |"


def print_table(sizes: list[int], rounds: int, largest_dump: int) -> None:
    """Prints medians. Bytes are all that both ends sent to the broker, with AMQP's framing."""
    installation, ca = Installation(), Authority()
    print("| Files | Reconcile | Sent | Largest worker's private memory "
          "| Dump, load and join | Gzipped dump | Sent / dump |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    with RabbitMQ(ca) as broker:
        for files in sizes:
            print(measure(installation, ca, broker, files, rounds, files <= largest_dump))
