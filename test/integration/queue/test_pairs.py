"""pair(): databases that sync with no broker and no CA."""

import pytest

from harness.mirror import files, pause, wait_for_files_of, wait_until_up
from harness.pgbouncer import PgBouncer

CONNECTIONS = """SELECT pid FROM pg_stat_activity
                 WHERE datname = current_database() AND application_name ~ '^semsg' ORDER BY 1"""
PEERS = "SELECT state FROM semsg.peers"


def sync_both_ways(centre, site):
    centre.db.execute("UPDATE files SET mode = mode + 1")
    site.db.execute("UPDATE files SET owner = owner || 'x'")
    centre.wait_for_sync()
    site.wait_for_sync()
    assert files(centre.db) == files(site.db)


def test_two_databases_sync_confirm_and_reconcile(centre, site):
    centre.admit(site)
    assert "semsg.pair() there" in centre.wait_for_problem("it may not be paired")
    centre.db.wait_for("SELECT bool_and(expires_at > put_at) FROM semsg_internal.queued_message")
    site.join(centre)
    sync_both_ways(centre, site)
    assert files(site.db)[0] == ("/f1", 1, "rootx")
    for one, other in ((centre, site), (site, centre)):
        one.db.wait_for(PEERS, "in sync")
        assert one.db.rows("SELECT * FROM semsg.diagnose() "
                           "WHERE problem NOT LIKE 'it is both sent%'") == []
        for call in ("ping(%s)", "reconcile(%s, '/')"):
            run = one.db.value(f"SELECT semsg.{call}", [f"/CN={other.name}"])
            one.db.wait_for("SELECT state FROM semsg.runs WHERE id = %s", "done", [run])
        # The other side's reconciler stays until it has heard that the run is over.
        other.db.wait_for("SELECT count(*) FROM semsg.runs WHERE state = 'running'", 0)

    for one, other in ((centre, site), (site, centre)):
        one.db.execute("SELECT semsg.unpair(%s)", [other.name])
    centre.db.wait_for(CONNECTIONS, [])
    centre.db.execute(f"DROP ROLE {site.name}")


def test_unpair_warns_only_the_side_whose_changes_have_not_arrived(centre, site):
    centre.admit(site)
    site.join(centre)
    sync_both_ways(centre, site)
    pause(centre.db)
    site.db.execute("UPDATE files SET owner = 'lost'")
    assert site.db.value("SELECT semsg.flush()")
    for one, other, warnings in ((site, centre, 1), (centre, site, 0)):
        one.db.execute("SELECT semsg.unpair(%s)", [other.name])
        assert sum("may lack changes" in notice for notice in one.db.notices) == warnings


def test_a_repeated_call_writes_nothing_and_drops_no_connection(centre, site):
    def configure(one):
        return centre.admit(site) if one is centre else site.join(centre)

    for one in (centre, site):
        configure(one)
    sync_both_ways(centre, site)
    before = centre.db.column(CONNECTIONS)
    for one in (centre, site):
        with one.db.connection.transaction():
            configure(one)
            one.db.execute("""
                SELECT semsg.add_route(name, broker, address, prefixes => prefixes, replace => true,
                                       compact => true)
                FROM semsg.routes;
                SELECT semsg.subscribe(name, broker, address, replace => true)
                FROM semsg.subscriptions""")
            assert one.db.value("SELECT pg_current_xact_id_if_assigned()") is None
            assert one.db.column("SELECT DISTINCT mode FROM pg_locks WHERE pid = pg_backend_pid() "
                                 "AND locktype <> 'virtualxid'") == ["AccessShareLock"]
    sync_both_ways(centre, site)
    assert centre.db.column(CONNECTIONS) == before and len(before) == 4


def test_each_first_mistake_has_its_remedy(centre, site, make_database, open_server):
    def remedy(url, problem):
        site.join(centre, url=url)
        return site.wait_for_problem(problem)

    start = open_server.log_position()
    url = centre.url_for(site)
    assert "password" in remedy(centre.url_for(site, "mistyped"), "password authentication failed")
    assert "pg_hba.conf" in remedy(url.replace(site.name, "postgres"), "no pg_hba.conf entry")
    assert "name of the database" in remedy(url + "x", "does not exist")

    with make_database("bare", open_server) as bare:
        elsewhere = url.replace(centre.name, bare.name)
        assert "CREATE EXTENSION" in remedy(elsewhere, "semsg is not installed")
        bare.execute("CREATE EXTENSION semsg VERSION '1.0'")
        assert "ALTER EXTENSION" in site.wait_for_problem("semsg is at version 1.0")

    assert "semsg.pair() in that database" in remedy(url, "has not paired with this login")
    centre.admit(site, name="misnamed")
    assert '"from-misnamed"' in site.wait_for_problem("may not put messages in")
    centre.db.execute("SELECT semsg.unpair('misnamed')")
    centre.admit(site)
    sync_both_ways(centre, site)

    shown = str(site.db.rows("SELECT (SELECT json_agg(v) FROM semsg.links v), "
                             "(SELECT json_agg(v) FROM semsg.pairs v)"))
    for text in (shown, open_server.log(start)):
        assert "127.0.0.1" in text and "mistyped" not in text and "secret" not in text


@pytest.mark.parametrize("url", [
    "postgresql://u:hunter2@/db", "postgres://u:my@hunter2@localhost/db",
    "postgresql:///db?user=u&password=hunter2", "postgress://u:hunter2@localhost/db",
    "host=localhost password=hunter2"])
def test_the_log_has_no_password_of_a_call_that_fails(open_server, url):
    start = open_server.log_position()
    with open_server.database() as session:
        session.execute("SET log_statement = 'all'")
        with pytest.raises(Exception, match="does not exist"):
            session.execute(f"SELECT semsg.pair('a', url => '{url}')")
    log = open_server.log(start)
    assert "semsg.pair" in log and "hunter2" not in log


def test_a_key_is_replaced_without_losing_a_message(centre, site):
    centre.admit(site)
    site.join(centre)
    sync_both_ways(centre, site)
    pause(centre.db)
    site.db.execute("UPDATE files SET owner = 'old key'; SELECT semsg.prepare_key()")
    assert site.db.value("SELECT semsg.flush('30 s')")

    new_key = site.db.value("SELECT next_fingerprint FROM semsg.identity")
    centre.admit(site, key=f"{site.key},{new_key}")
    site.db.execute("SELECT semsg.switch_key(%s)", [new_key])
    centre.db.execute("SELECT semsg.resume()")
    sync_both_ways(centre, site)
    centre.admit(site, key=new_key)
    sync_both_ways(centre, site)
    assert centre.db.value("SELECT count(*) FROM semsg.dead_letters") == 0


def test_a_pair_works_through_a_pool(centre, site, open_server):
    with PgBouncer(open_server, {site.name: "secret"}) as pool:
        centre.admit(site)
        site.join(centre, url=centre.url_for(site).replace(f":{open_server.port}", f":{pool.port}"))
        sync_both_ways(centre, site)


def test_a_login_in_an_open_transaction_holds_up_nobody(centre, site, make_partner):
    other = make_partner("other")
    for partner in (site, other):
        centre.admit(partner)
    other.join(centre)
    inbound, outbound = f"from-{site.name}", f"to-{site.name}"
    centre.db.execute("UPDATE files SET mode = 1")
    centre.db.wait_for("SELECT messages > 0 FROM semsg.queues WHERE name = %s", params=[outbound])

    login = centre.db.connect(site.name)
    with login.connection.transaction(force_rollback=True):
        login.execute("SELECT semsg_queue.put(%s, '{junk}', '{0}')", [inbound])
        login.execute("SELECT semsg_queue.take(%(q)s, 0, done => ARRAY("
                      "SELECT id FROM semsg_queue.take(%(q)s, 100)))", {"q": outbound})
        centre.db.execute("UPDATE files SET mode = 2")
        assert centre.db.value("SELECT semsg.flush('30 s')")
        wait_for_files_of(centre.db, other.db)
        other.db.execute("UPDATE files SET owner = 'other'")
        wait_for_files_of(other.db, centre.db)

    # What it puts is verified like any message.
    login.execute("SELECT semsg_queue.put(%s, '{junk}', '{0}')", [inbound])
    centre.db.wait_for("SELECT reason FROM semsg.dead_letters", "malformed")


def test_a_dump_keeps_the_queues_and_their_logins(centre, site, open_server, make_database):
    centre.admit(site)
    centre.db.execute("UPDATE files SET mode = 9")
    assert centre.db.value("SELECT semsg.flush('30 s')")
    dump = open_server.run("pg_dump", centre.name).stdout
    open_server.drop_database(centre.name)
    centre.db = open_server.create_database(centre.name)
    open_server.run("psql", "-v", "ON_ERROR_STOP=1", centre.name, stdin=dump)

    site.join(centre)
    wait_for_files_of(centre.db, site.db)
    centre.db.execute("SELECT semsg.resume()")
    sync_both_ways(centre, site)


@pytest.mark.long
def test_a_centre_serves_twenty_sites_of_which_one_is_away(centre, make_partner):
    sites = [make_partner("site") for _ in range(20)]
    for site in sites:
        centre.admit(site)
    away, *present = sites
    centre.db.execute("SELECT semsg.add_queue(%s, reader => %s, max_bytes => 1, replace => true)",
                      [f"to-{away.name}", away.name])
    for site in present:
        site.join(centre)

    for mode in (1, 2, 3):
        centre.db.execute("UPDATE files SET mode = %s", [mode])
    assert centre.db.value("SELECT semsg.wait_applied('1 min', %s::text[])",
                           [[site.name for site in present]]), centre.db.describe()
    assert all(files(site.db) == files(centre.db) for site in present)
    assert centre.db.rows("SELECT name, state FROM semsg.peers WHERE state <> 'in sync'") == [
        (away.name, "silent")]
    assert len(centre.db.column(CONNECTIONS)) == 2 + 2 * 19  # its own workers need none

    away.join(centre)
    wait_for_files_of(centre.db, away.db)
    wait_until_up(centre.db)
    assert centre.db.value("SELECT count(*) FROM semsg.dead_letters") == 0
