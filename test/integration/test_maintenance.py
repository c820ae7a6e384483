"""A DBA's work on semsg's own tables, while they are in use."""

import psycopg
import pytest

from harness.catalogue import send_to


def test_the_outbox_works_while_it_is_reindexed_concurrently(make_site, broker):
    site = make_site(broker=broker)
    holder = site.connect()
    holder.execute("BEGIN; LOCK semsg_internal.outbox_chunk IN ROW EXCLUSIVE MODE")
    site.execute("SET lock_timeout = '100ms'")
    with pytest.raises(psycopg.errors.LockNotAvailable):
        site.execute("REINDEX TABLE CONCURRENTLY semsg_internal.outbox_chunk")
    holder.execute("COMMIT")
    site.execute("RESET lock_timeout")
    assert site.value("""SELECT count(*) FROM pg_index
                         WHERE indrelid = 'semsg_internal.outbox_chunk'::regclass""") == 2

    site.execute("SELECT semsg.notify_deleted('/a')")
    send_to(site, broker.queue())
    site.wait_for("SELECT sent FROM semsg.status", 1)

    site.execute("CREATE INDEX ON semsg_internal.outbox_chunk ((entries + 1))")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        site.execute("SELECT semsg.notify_deleted('/b')")
