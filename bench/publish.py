"""How fast a backlog reaches the broker, and in how many messages."""

from functools import partial

import outboxes
from harness.peer import Client, Entry, Message, Peer
from harness.rabbitmq import Queue
from harness.site import Site
from lab import PATH_FUNCTION, Lab, flush, seconds
from report import Measure, ratio

ENTRIES = 1000
IN_FLIGHT = 32

CHMOD_ALL = "SELECT count(semsg.notify_chmod(path, '640')) FROM files"


def drain(catalogue: Site) -> float:
    """The seconds from resume() until the broker has accepted everything."""
    def resume_and_flush() -> None:
        catalogue.execute("SELECT semsg.resume()")
        flush(catalogue)

    return seconds(resume_and_flush)


def chmod_message(peer: Peer, rows: list[tuple[str, int]]) -> Message:
    entries: list[Entry] = [{"Filename": path, "Unixperm": mode} for path, mode in rows]
    return peer.message("Chmod", *entries)


def relay(database: Site, peer: Peer, client: Client, queue: Queue) -> None:
    """The script that a DBA would write, on the outbox of a PL/pgSQL trigger."""
    last = 0
    while rows := database.rows("SELECT id, path, mode FROM outbox WHERE id > %s ORDER BY id "
                                "LIMIT %s", [last, ENTRIES]):
        client.send(queue.address, chmod_message(peer, [(path, mode) for _, path, mode in rows]))
        database.execute("DELETE FROM outbox WHERE id BETWEEN %s AND %s", [last, rows[-1][0]])
        last = rows[-1][0]


def backlog(lab: Lab) -> list[Measure]:
    def semsg() -> float:
        with lab.queue() as queue, lab.database(lab.catalogue) as catalogue:
            lab.make_sender(catalogue, queue, paused=True)
            catalogue.execute(CHMOD_ALL)
            return lab.rows / drain(catalogue)

    def python_relay() -> float:
        # It is slow and steady, so a tenth of the rows tells its rate.
        rows = max(lab.rows // 10, ENTRIES)
        with lab.queue() as queue, lab.database(lab.catalogue) as catalogue, \
                Client(lab.broker.url) as client:
            catalogue.execute(outboxes.OUTBOX)
            catalogue.execute(
                "INSERT INTO outbox (path, mode) SELECT path, 416 FROM files LIMIT %s", [rows])
            return rows / seconds(lambda: relay(catalogue, Peer(lab.credential), client, queue))

    def ceiling() -> float:
        with lab.database(lab.catalogue) as catalogue:
            rows = catalogue.rows("SELECT path, 416 FROM files LIMIT %s", [ENTRIES])
        ready_made = chmod_message(
            Peer(lab.credential), [(path, mode) for path, mode in rows]).encode()
        with lab.queue() as queue, Client(lab.broker.url) as client:
            client.send(queue.address, ready_made)
            return lab.rows / seconds(lambda: client.send(
                queue.address, *[ready_made] * (lab.rows // ENTRIES), window=IN_FLIGHT))

    rates = lab.alternate(
        "backlog", {"semsg": semsg, "Python relay": python_relay, "broker's ceiling": ceiling})
    return [Measure("Backlog to broker", "entries a second", rates, "at least 0.8x",
                    ratio(rates, "semsg", "broker's ceiling") >= 0.8, "broker's ceiling",
                    plot=True)]


def held_snapshot(lab: Lab) -> list[Measure]:
    def rate(template: str, hold: bool) -> float:
        with lab.queue() as queue, lab.database(lab.catalogue, template) as catalogue:
            catalogue.execute("SELECT semsg.add_route('out', 'main', %s)", [queue.address])
            if hold:
                catalogue.connect().execute(
                    "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()")
            return lab.rows / drain(catalogue)

    with lab.database(lab.catalogue, "template0") as full:
        lab.add_semsg(full)
        full.execute(f"{PATH_FUNCTION}; SELECT semsg.pause(); SET synchronous_commit = off")
        full.execute(f"""DO $$ BEGIN
            FOR n IN 1..{lab.rows} LOOP
                PERFORM semsg.notify_chmod(file_path(n), '640');
                COMMIT;
            END LOOP; END $$""")
        full.execute("VACUUM")
        full.close()
        rates = lab.alternate("drain", {"snapshot held": partial(rate, full.name, True),
                                        "no snapshot": partial(rate, full.name, False)})
    return [Measure("Drain of single-row transactions", "entries a second", rates, "at least 0.8x",
                    ratio(rates, "snapshot held", "no snapshot") >= 0.8, "no snapshot")]


def alternating(lab: Lab) -> list[Measure]:
    with lab.queue() as queue, lab.database(lab.catalogue) as catalogue:
        lab.make_sender(catalogue, queue, paused=True)
        catalogue.execute("""
            SELECT count(CASE WHEN n %% 2 = 0 THEN semsg.notify_chmod(file_path(n), '640')
                              ELSE semsg.notify_chown(file_path(n), 'atlas002', 'atlas') END)
            FROM generate_series(1, %s) n""", [lab.rows])
        drain(catalogue)
        fill = lab.rows / queue.depth()
    return [Measure("Chmod and Chown alternating", "entries a message", {"semsg": [fill]},
                    "at least 900", fill >= 900)]
