"""A user's locks at a site hold up only what needs them, and the sender is told meanwhile."""

import pytest

from harness.wait import wait_until

LETTERS = "SELECT reason, command, filename, attempts FROM semsg.dead_letters ORDER BY id"
MODE = "SELECT mode FROM files WHERE path = %s"
APPLIER_WAITS = """SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
                   AND backend_type = 'semsg applier' AND wait_event_type = 'Lock'"""


def test_a_locked_row_holds_up_only_its_own_file(network):
    centre, site = network.centre, network.add_site("site")
    long, short = site.connect(), site.connect()
    long.execute("BEGIN; SELECT FROM files WHERE path = '/data/1' FOR UPDATE")
    short.execute("BEGIN; SELECT FROM files WHERE path = '/data/2' FOR UPDATE")

    centre.execute("UPDATE files SET mode = 1")
    centre.execute("UPDATE files SET path = '/data/moved' WHERE path = '/data/1'")
    centre.execute("UPDATE files SET path = '/data/1' WHERE path = '/data/3'")
    centre.execute("UPDATE files SET mode = 2 WHERE path = '/data/moved'")
    network.change(4)
    site.wait_for(MODE, 2, ["/data/4"])
    held = [("locked", "Chmod", "/data/1", 1), ("locked", "Rename", "/data/1", 1),
            ("locked", "Rename", "/data/3", 1), ("locked", "Chmod", "/data/moved", 1)]
    assert sorted(site.rows(LETTERS)) == sorted([*held, ("locked", "Chmod", "/data/2", 1)])

    centre.wait_for("SELECT state, backlog FROM semsg.peers", ("refusing", 0))
    assert not centre.value("SELECT semsg.wait_applied('200 ms')")
    assert site.value("SELECT verdict FROM semsg.status WHERE name = 'in'") == "warning"

    # Those that wait for another lock are not even tried.
    short.execute("COMMIT")
    site.wait_for(LETTERS, held)
    assert site.value(MODE, ["/data/2"]) == 1

    long.execute("COMMIT")
    assert centre.value("SELECT semsg.wait_applied('30 s')")
    network.assert_heals(site)


def test_a_user_is_not_the_victim_of_a_deadlock_with_a_handler(network):
    centre, site = network.centre, network.add_site("site")
    site.execute("""
        CREATE FUNCTION chmod(path text, mode int) RETURNS void LANGUAGE sql AS $$
            UPDATE public.files f SET mode = $2 WHERE f.path = $1;
            SELECT pg_advisory_xact_lock(1) WHERE $2 = 2 $$;
        SELECT semsg.set_handler('Chmod', 'chmod(text, int)')""")
    user = site.connect()
    user.execute("BEGIN; SELECT pg_advisory_xact_lock(1)")
    # The second call waits for the user, while the first has changed the row that the user wants.
    centre.execute("UPDATE files SET mode = 1 WHERE path IN ('/data/1', '/data/2');"
                   "SELECT semsg.notify_chmod('/data/1', '002')")
    wait_until(lambda: site.value(APPLIER_WAITS) or site.rows(LETTERS), "the conflict")
    user.execute("SELECT FROM files WHERE path = '/data/1' FOR UPDATE")

    site.wait_for(MODE, 1, ["/data/2"])
    assert set(site.rows("SELECT reason, filename FROM semsg.dead_letters")) == {
        ("locked", "/data/1")}
    user.execute("COMMIT")
    assert centre.value("SELECT semsg.wait_applied('30 s')")
    assert (site.value(MODE, ["/data/1"]), site.rows(LETTERS)) == (2, [])


@pytest.mark.long
def test_beyond_a_limit_messages_wait_instead_of_becoming_letters(network):
    centre, site = network.centre, network.add_site("site")
    holder = site.connect()
    holder.execute("BEGIN; SELECT FROM files WHERE path = '/data/1' FOR UPDATE")
    centre.execute("SELECT semsg.notify_chmod('/data/1', to_char(n % 8, 'FM000')) "
                   "FROM generate_series(1, 12000) n")
    network.change(1)
    site.wait_for("SELECT state, last_error FROM semsg.status WHERE name = 'in'",
                  ("stalled", "too many entries are waiting for locked rows"))
    assert 10000 <= site.value("SELECT count(*) FROM semsg_internal.dead_letter") < 12000

    # Applying them all would only make the test slow.
    site.execute("SELECT semsg.discard(reason => 'locked')")
    holder.execute("COMMIT")
    centre.wait_for("SELECT state FROM semsg.peers", "diverged")
    centre.execute("SELECT semsg.backfill()")
    network.assert_heals(site)


def test_a_run_that_meets_a_lock_says_so_and_lets_the_others_pass(network):
    centre = network.centre
    network.add_site("site")
    centre.execute("CREATE TABLE other AS SELECT '/data/1' AS filename, 7 AS mode;"
                   "SELECT semsg.set_listing('other', 'TABLE public.other')")
    holder = centre.connect()
    holder.execute("BEGIN; LOCK other")
    run = "SELECT state, progress FROM semsg.runs WHERE id = %s"

    stuck = centre.value("SELECT semsg.backfill(listing => 'other')")
    centre.wait_for(run, ("running", 'waiting for a lock on "other"'), [stuck])
    centre.wait_for(run, ("done", None), [centre.value("SELECT semsg.backfill('/data', 'files')")])
    assert centre.rows(run, [stuck]) == [("running", 'waiting for a lock on "other"')]

    holder.execute("COMMIT")
    centre.wait_for(run, ("done", None), [stuck])
