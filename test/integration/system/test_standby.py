"""What is visible on the primary, and not yet on its synchronous standby, stays there."""

import pytest

from harness.mirror import attach_files, flush, send_to, wait_until_up
from harness.wait import wait_until

PUBLISHER = "SELECT wait_event FROM pg_stat_activity WHERE backend_type = 'semsg publisher'"
IS_QUIET = """SELECT state = 'idle' AND state_change < now() - interval '0.5 s'
              FROM pg_stat_activity WHERE backend_type = 'semsg publisher'"""


@pytest.mark.long
def test_neither_a_replay_nor_a_probe_leaves_before_the_standby_has_it(
        make_server, make_site, broker):
    server = make_server({"semsg.peer_interval": "1h"})
    site = make_site(server=server, broker=broker)
    queue = broker.queue(kind="classic")
    attach_files(site, count=1)
    send_to(site, queue)
    wait_until_up(site)
    site.execute("UPDATE files SET mode = 1")
    flush(site)

    def require_standby(name):
        start = server.log_position()
        server.configure({"synchronous_standby_names": name})
        server.wait_for_log("synchronous_standby_names", start)
        site.execute("CHECKPOINT")  # it is the checkpointer that makes the setting known

    def assert_held_back(statement):
        site.wait_for(IS_QUIET)
        depth = queue.depth()
        require_standby("missing")
        site.execute(statement)
        site.wait_for(PUBLISHER, "SyncRep")
        assert queue.depth() == depth
        require_standby("")
        wait_until(lambda: queue.depth() > depth, "the message")

    # These commits are visible at once, like one whose wait for the standby was cancelled.
    site.execute("SET synchronous_commit = local")
    assert_held_back("SELECT semsg.replay('out', since => '-infinity')")

    site.execute("SELECT semsg.add_peer('peer', '/CN=peer', 'out')")
    site.execute("UPDATE files SET mode = 2")
    site.wait_for("SELECT head_created = (SELECT max(created) FROM semsg_internal.stream_head) "
                  "FROM semsg_internal.route_probe")
    assert_held_back("SELECT semsg.wait_applied('1 s')")


@pytest.mark.long
def test_diagnose_names_a_synchronous_standby_that_the_workers_wait_for(make_server, make_site):
    server = make_server()
    site = make_site(server=server)
    problem = "SELECT count(*) FROM semsg.diagnose() WHERE problem ~ 'synchronous standby'"
    server.configure({"synchronous_standby_names": "missing"})
    server.restart()
    assert site.value(problem) == 0  # there is no worker yet

    site.execute("""SET synchronous_commit = local;
                    SELECT semsg.add_queue('q'), semsg.add_broker('here', '{local:}'),
                           semsg.add_route('out', 'here', 'q')""")
    site.wait_for(problem, 1)
    server.configure({"synchronous_standby_names": ""})
    wait_until_up(site)
    assert site.value(problem) == 0
