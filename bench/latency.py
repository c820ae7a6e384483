"""How long one change takes from its UPDATE until it is visible at the other site."""

import select
import time
from collections.abc import Callable
from statistics import median, quantiles

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from harness.peer import Client, Peer
from harness.site import Site
from lab import Lab, seconds
from report import Measure, ratio
from subscribers import Pair, by_logical_replication, by_semsg

CHANGES = 500

# Lets everything go back to sleep, so that each change is measured alone.
PAUSE_SECONDS = 0.004

# A notification is delivered once its transaction has committed.
TELL_OF_CHANGES = """
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NOTIFY applied;
    RETURN NULL;
END $$;
CREATE TRIGGER tell AFTER UPDATE ON files FOR EACH ROW EXECUTE FUNCTION tell();
ALTER TABLE files ENABLE ALWAYS TRIGGER tell;
LISTEN applied
"""


def sample(action: Callable[[int], float]) -> list[float]:
    """Milliseconds, from an action that gives seconds.  The first few only warm things up."""
    samples = []
    for n in range(1, CHANGES + 21):
        samples.append(1000 * action(n))
        time.sleep(PAUSE_SECONDS)
    return samples[20:]


def chmod(database: Site, n: int) -> None:
    database.connection.pgconn.exec_(
        f"UPDATE files SET mode = 416 WHERE path = file_path({n})".encode())


def changes(pair: Pair) -> list[float]:
    catalogue, site = pair
    site.execute(TELL_OF_CHANGES)
    listener = site.connection.pgconn

    def change(n: int) -> None:
        chmod(catalogue, n)
        while not listener.notifies():
            if not select.select([listener.socket], [], [], 60)[0]:
                raise TimeoutError("a change was not applied")
            listener.consume_input()

    return sample(lambda n: seconds(lambda: change(n)))


def signatures(lab: Lab) -> list[float]:
    """Making both, and checking one."""
    assert isinstance(lab.credential.key, rsa.RSAPrivateKey)
    key: rsa.RSAPrivateKey = lab.credential.key
    public, data = key.public_key(), lab.credential.chain_pem.encode()

    def sign_and_verify() -> None:
        key.sign(data, padding.PKCS1v15(), hashes.SHA1())
        strong = key.sign(data, padding.PKCS1v15(), hashes.SHA256())
        public.verify(strong, data, padding.PKCS1v15(), hashes.SHA256())

    return sample(lambda _: seconds(sign_and_verify))


def broker_round_trips(lab: Lab) -> list[float]:
    """From sending until receiving, less the time that this slow client itself computes."""
    message = Peer(lab.credential).message("FileDeleted", "/data/file").encode()
    with lab.queue() as queue, Client(lab.broker.url) as client:
        def round_trip(_: int) -> float:
            start = time.perf_counter() - time.process_time()
            client.send(queue.address, message)
            client.receive_bytes(queue.address)
            return time.perf_counter() - time.process_time() - start

        return sample(round_trip)


def floor(lab: Lab) -> float:
    """The signatures, the broker, and the writer's, the publisher's and the applier's commits."""
    with lab.database(lab.catalogue) as database:
        commit = median(sample(lambda n: seconds(lambda: chmod(database, n))))
    return median(signatures(lab)) + 3 * commit + median(broker_round_trips(lab))


def one_change(lab: Lab) -> list[Measure]:
    def semsg() -> tuple[float, ...]:
        with by_semsg(lab) as pair:
            return summary(changes(pair))

    def logical() -> tuple[float, ...]:
        with by_logical_replication(lab) as pair:
            return summary(changes(pair))

    def summary(samples: list[float]) -> tuple[float, ...]:
        return median(samples), quantiles(samples, n=100)[98]

    runs = lab.alternate("one change", {"semsg": semsg, "logical replication": logical,
                                        "floor": lambda: (floor(lab),)})
    medians = {name: [run[0] for run in results] for name, results in runs.items()}
    tails = {name: [run[1] for run in results] for name, results in runs.items() if name != "floor"}
    return [Measure("Commit to applied, one change, median", "ms", medians, "at most 1.5x",
                    ratio(medians, "semsg", "floor") <= 1.5, "floor"),
            Measure("The same, 99th percentile", "ms", tails)]
