"""The faults.  Each is a method that takes the side, 0 or 1, of the site or broker to hit."""

import contextlib
import random
import signal
import time
from collections.abc import Callable, Sequence

import psutil
import psycopg

from harness.broker import Broker
from harness.proxy import Proxy
from harness.queue_server import QueueServer
from harness.site import Site
from harness.wait import wait_until

from . import ledger, postgresql, rabbitmq
from .writers import Writers

# Some freezes outlast semsg.broker_timeout and the heartbeats, and most do not.
_FREEZES_S = (0.2, 0.5, 1.0, 2.5)

_SEALED = "SELECT count(*) FROM semsg_internal.sent_message"
_ACKNOWLEDGED = """SELECT (SELECT count(*) FROM semsg_internal.received_message)
                        + (SELECT count(*) FROM semsg_internal.early_message)"""


class Injector:
    def __init__(self, sites: Sequence[Site], brokers: Sequence[Broker],
                 proxies: Sequence[Sequence[Proxy]], inboxes: Sequence[str], writers: Writers,
                 chance: random.Random, patience: float) -> None:
        """proxies[side] are the ways from that site to the brokers, and inboxes[side] its queue."""
        self._sites = sites
        self._brokers = brokers
        in_tables = isinstance(brokers[0], QueueServer)
        self._lose_some = postgresql.lose_some if in_tables else rabbitmq.lose_some
        self._purge = postgresql.purge if in_tables else rabbitmq.purge
        self._proxies = proxies
        self._inboxes = inboxes
        self._writers = writers
        self._chance = chance
        self._patience = patience

    def _worker(self, side: int, role: str) -> psutil.Process:
        site = self._sites[side]

        def find() -> psutil.Process | None:
            pid = site.value("SELECT pid FROM pg_stat_activity WHERE backend_type = %s"
                             " AND datname = current_database()", [f"semsg {role}"])
            children = psutil.Process(site.server.daemon.pid).children()
            return next((child for child in children if child.pid == pid), None)

        return wait_until(find, f"the {role}", self._patience, site.describe)

    def _kill_worker(self, side: int, role: str) -> None:
        """PostgreSQL answers by ending every session and recovering."""
        site = self._sites[side]
        self._worker(side, role).kill()

        def session_has_ended() -> bool:
            with contextlib.suppress(psycopg.Error):
                return not site.value("SELECT true")
            return True

        wait_until(session_has_ended, "the server to notice", self._patience)
        site.close()
        site.server.wait_until_ready()

    def _terminate_worker(self, side: int, role: str) -> None:
        worker = self._worker(side, role)
        worker.terminate()
        wait_until(lambda: not worker.is_running(), f"the {role} to end", self._patience)

    def _hold(self) -> None:
        time.sleep(self._chance.choice(_FREEZES_S))

    def _freeze_worker(self, side: int, role: str) -> None:
        worker = self._worker(side, role)
        worker.send_signal(signal.SIGSTOP)
        try:
            self._hold()
        finally:
            worker.send_signal(signal.SIGCONT)

    def kill_publisher(self, side: int) -> None:
        self._kill_worker(side, "publisher")

    def kill_applier(self, side: int) -> None:
        self._kill_worker(side, "applier")

    def terminate_publisher(self, side: int) -> None:
        self._terminate_worker(side, "publisher")

    def terminate_applier(self, side: int) -> None:
        self._terminate_worker(side, "applier")

    def terminate_parallel_applier(self, side: int) -> None:
        """They run only while there is a backlog, which a frozen leader builds up."""
        def terminate_one() -> bool:
            # The leader applies early messages alone, so have any gap probed and closed first.
            # Further messages would be early too, and a slow leader would never catch up.
            if self._sites[side].value("SELECT EXISTS (SELECT FROM semsg_internal.early_message)"):
                with self._writers.held(1 - side):
                    self._sites[1 - side].wait_for("SELECT semsg.wait_applied('1 second')",
                                                   timeout=self._patience)
                return False
            self._freeze_worker(side, "applier")
            time.sleep(_FREEZES_S[0])
            return any(self._sites[side].column(
                "SELECT pg_terminate_backend(pid) FROM (SELECT pid FROM pg_stat_activity"
                " WHERE backend_type = 'semsg parallel applier' ORDER BY xact_start LIMIT 1) one"))

        wait_until(terminate_one, "a parallel applier", self._patience,
                   lambda: "\n".join(site.describe() for site in self._sites))

    def freeze_publisher(self, side: int) -> None:
        self._freeze_worker(side, "publisher")

    def freeze_applier(self, side: int) -> None:
        self._freeze_worker(side, "applier")

    def kill_server(self, side: int) -> None:
        self._sites[side].server.kill()
        self._sites[side].server.start()

    def freeze_server(self, side: int) -> None:
        self._sites[side].server.freeze()
        try:
            self._hold()
        finally:
            self._sites[side].server.thaw()

    def kill_broker(self, side: int) -> None:
        """The faults that follow strike while it is starting again."""
        for broker in self._brokers:
            broker.start()
        self._brokers[side].kill()
        self._brokers[side].start(wait=False)

    def freeze_broker(self, side: int) -> None:
        self._brokers[side].freeze()
        try:
            self._hold()
        finally:
            self._brokers[side].thaw()

    def cut_connection(self, side: int) -> None:
        """After any number of bytes, which is nearly always in the middle of a frame."""
        proxies = self._proxies[side]
        cuts = sum(proxy.cuts for proxy in proxies)
        for proxy in proxies:
            proxy.cut_after(self._chance.randint(1, 20_000), "to_server")
            proxy.cut_after(self._chance.randint(1, 20_000), "to_client")
        wait_until(lambda: sum(proxy.cuts for proxy in proxies) > cuts, "a connection to be cut",
                   self._patience, self._sites[side].describe)
        for proxy in proxies:
            proxy.restore()

    def _wait_for_more(self, side: int, count: str) -> None:
        site = self._sites[side]
        site.wait_for(f"SELECT ({count}) >= {site.value(count) + 10}", timeout=self._patience)

    def _lose(self, side: int, damage: Callable[[], int]) -> None:
        """The site is paused meanwhile, or its queue would be empty."""
        site = self._sites[side]
        site.execute("SELECT semsg.pause()")
        site.wait_for("SELECT DISTINCT state FROM semsg.links", "stopped", timeout=self._patience)
        self._wait_for_more(1 - side, _SEALED)
        wait_until(damage, "a message to lose", self._patience, self._sites[1 - side].describe)
        site.execute("SELECT semsg.resume()")

    def lose_messages(self, side: int) -> None:
        chance = random.Random(self._chance.random())  # it draws as often as the timing has it
        self._lose(side, lambda: self._lose_some(self._brokers, self._inboxes[side], chance))

    def purge_queue(self, side: int) -> None:
        self._lose(side, lambda: self._purge(self._brokers, self._inboxes[side]))

    def restore_receiver(self, side: int) -> None:
        """Takes the site back to a backup, since which it has acknowledged messages.

        It writes and seals nothing in between, because no peer can give back a sender's own
        changes.  The ledger's counts go back with the rows, so they still add up.
        """
        site = self._sites[side]
        with self._writers.held(side):
            site.wait_for("SELECT semsg.flush('1 second')", timeout=self._patience)
            with contextlib.closing(site.server.base_backup()) as backup:
                self._wait_for_more(side, _ACKNOWLEDGED)
                erased = ledger.violations_at(site)
                assert not any(erased.values()), f"the restore would hide {erased}"
                site.server.restore(backup)
