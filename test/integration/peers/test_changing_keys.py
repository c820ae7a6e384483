"""Keys and CAs change under a centre and its site, and nothing is lost."""

import pytest

from harness.pki import Authority, CaDirectory

COMMANDS = "{Chmod,Rename,Reconcile}"


def assert_healthy(*databases):
    for database in databases:
        database.wait_for("SELECT subject, problem FROM semsg.diagnose() "
                          "WHERE subject ~ '^(identity|CA directory|sender |peer )'", [])
        assert database.rows("SELECT reason, detail FROM semsg.dead_letters") == []


def change_while_away(network, site, switch):
    """Of three changes to a file, one is lost and one waits at the broker when `switch` is run."""
    network.lose(site, "UPDATE files SET mode = 1 WHERE path IN ('/data/1', '/data/2')")
    network.change(1)
    switch()
    network.change(1)
    site.execute("SELECT semsg.resume()")
    network.assert_heals(site)
    assert site.column("SELECT mode FROM files WHERE mode > 0 ORDER BY path") == [3, 1]
    assert network.resent() >= 2


@pytest.mark.long
def test_both_sides_replace_their_keys(network):
    centre, site = network.centre, network.add_site("site1", declared=False)
    keys = {}
    for name, database in ("centre", centre), ("site1", site):
        database.execute("SELECT semsg.remove_identity()")
        keys[name] = [database.value("SELECT semsg.create_identity(%s)", [name]),
                      database.value("SELECT semsg.prepare_key()")]
    site.execute("SELECT semsg.distrust(%s)", [centre.dn])

    def trust(database, name, trusted):
        database.execute("SELECT semsg.trust(%s, %s, '{/data}', keys => %s)",
                         [f"/CN={name}", COMMANDS, trusted])

    def declare(key):
        centre.execute("SELECT semsg.add_peer('site1', '/CN=site1', 'out', key => %s, "
                       "replace => true)", [key])

    trust(site, "centre", keys["centre"])
    declare(keys["site1"][1])
    centre.wait_for("SELECT problem, remedy ~ 'add_peer' FROM semsg.diagnose() "
                    "WHERE subject = 'sender /CN=site1'",
                    [("/CN=site1 signed with the key {}, but is trusted with the key {}"
                      .format(*keys["site1"]), True)])
    declare(keys["site1"][0])
    network.wait_for_state("site1", "in sync")
    trust(centre, "site1", keys["site1"])

    def switch():
        centre.execute("SELECT semsg.switch_key(%s)", [keys["centre"][1]])
        site.execute("SELECT semsg.switch_key(%s)", [keys["site1"][1]])

    change_while_away(network, site, switch)

    declare(keys["site1"][1])
    trust(centre, "site1", keys["site1"][1:])
    trust(site, "centre", keys["centre"][1:])
    network.change(3)
    network.assert_heals(site)
    assert_healthy(centre, site)

    site.execute("UPDATE files SET mode = 7 WHERE path = '/data/9'")
    run = centre.value("SELECT semsg.reconcile('/CN=site1', '/data')")
    centre.wait_for("SELECT state FROM semsg.runs WHERE id = %s", "done", [run])
    assert centre.column("SELECT filename FROM semsg.findings") == ["/data/9"]


def test_both_sides_move_to_another_ca(network, ca):
    centre, site = network.centre, network.add_site("site1")
    new_ca = Authority("/CN=New CA")
    for database in centre, site:
        database.ca_dir = CaDirectory(ca, new_ca)
        database.set_identity()
    site.execute("SELECT semsg.trust(%s, %s, '{/data}', issuers => %s)",
                 [centre.dn, COMMANDS, [ca.dn, new_ca.dn]])

    def switch():
        for database in centre, site:
            database.set_identity(new_ca.issue(database.dn))
        centre.execute("SELECT semsg.add_peer('site1', %s, 'out', issuer => %s, replace => true)",
                       [site.dn, new_ca.dn])

    change_while_away(network, site, switch)

    site.execute("SELECT semsg.trust(%s, %s, '{/data}', issuer => %s)",
                 [centre.dn, COMMANDS, new_ca.dn])
    for database in centre, site:
        database.ca_dir.remove(ca)
    network.change(3)
    network.assert_heals(site)
    network.wait_for_state("site1", "in sync")
    assert site.rows("SELECT reason, detail FROM semsg.dead_letters") == []


@pytest.mark.parametrize("change", ["subject", "issuer"])
def test_a_site_that_takes_the_centre_for_a_new_sender_diverges(make_network, ca, change):
    """Sending the journal again would swap the two files back."""
    network = make_network(encoding="LATIN1")
    centre, site = network.centre, network.add_site("site1")
    centre.execute("""UPDATE files SET mode = 1 WHERE path = '/data/1';
                      UPDATE files SET path = '/data/spare' WHERE path = '/data/1';
                      UPDATE files SET path = '/data/1' WHERE path = '/data/2';
                      UPDATE files SET path = '/data/2' WHERE path = '/data/spare'""")
    network.assert_heals(site)

    new_ca, dn = (ca, "/CN=Zoë 東") if change == "subject" else (Authority("/CN=New"), centre.dn)
    for database in centre, site:
        database.ca_dir = CaDirectory(*{ca, new_ca})
    site.set_identity()
    centre.set_identity(new_ca.issue(dn))
    site.execute("SELECT semsg.trust(%s, %s, '{/data}', issuer => %s)", [dn, COMMANDS, new_ca.dn])
    centre.wait_for("SELECT state, diverged_why ~ 'new sender' FROM semsg.peers",
                    [("diverged", True)])

    network.change(3)
    centre.wait_for("SELECT backlog FROM semsg.peers", 0)
    network.wait_for_files(site)
    assert network.resent() == 0

    centre.execute("SELECT semsg.backfill('/data')")
    network.wait_for_state("site1", "in sync")
    network.wait_for_files(site)

    # The site answers all the probes that it has kept, as it does when it starts.
    site.execute("UPDATE semsg_internal.answer SET probe_received_at = NULL, data = NULL")
    network.change(3)
    network.assert_heals(site)
