"""semsg reconcile, repair and ping, and comparisons that confirm each other."""

import json
import signal

import pytest

from harness.tools import Background, semsg

ALL = "{Reconcile,FileAvailable,FileNotAvailable,FileDeleted,Chmod,Chown}"


def fill(site):
    site.execute("""
        CREATE TABLE files (path text PRIMARY KEY, mode int, owner text, online boolean);
        INSERT INTO files SELECT '/data/' || n, 420, 'anna', true FROM generate_series(1, 100) n;
        SELECT semsg.attach('files', 'path', mode => 'mode', username => 'owner',
                            available => 'online')""")
    return site


def plant(site, statements):
    site.execute(f"BEGIN; SET LOCAL session_replication_role = replica; {statements}; COMMIT")


def run(site, subcommand, *options, **how):
    return semsg(subcommand, "-d", site.conninfo, *options, **how)


@pytest.fixture
def sites(make_site, broker):
    centre, site = (fill(make_site(name, broker=broker)) for name in ("centre", "site"))
    for sender, receiver in (centre, site), (site, centre):
        queue = broker.queue(kind="classic")
        sender.execute("SELECT semsg.add_route('out', 'main', %s)", [queue.address])
        receiver.execute("SELECT semsg.subscribe('in', 'main', %s)", [queue.address])
        receiver.execute("SELECT semsg.trust(%s, %s, '{/data}')", [sender.dn, ALL])
    return centre, site


@pytest.mark.long
def test_reconcile_and_repair_in_both_directions(sites):
    centre, site = sites
    plant(site, """UPDATE files SET mode = 384 WHERE path = '/data/1';
                   UPDATE files SET online = false WHERE path = '/data/2';
                   UPDATE files SET owner = NULL WHERE path = '/data/3';
                   INSERT INTO files VALUES (E'/data/new\\n', 420, 'anna', true)""")
    reconcile = ["reconcile", site.dn, "/data"]
    first = run(centre, *reconcile, "--confirmed")
    assert first.stdout == "" and "findings that are confirmed: 0 of 3" in first.stderr
    second = run(centre, *reconcile, "--confirmed", status=1)
    assert second.stdout == "only_there\t/data/new\\x0a\ndiffers\t/data/1\ndiffers\t/data/2\n"
    assert "100 files in the database and 101 at the peer; 0 only here, 1 only" in second.stderr
    owners = json.loads(run(centre, *reconcile, "--attributes", "username", "--nulls-differ",
                            "--json", status=1).stdout)
    assert [one["filename"] for one in owners["findings"]] == ["/data/new\n", "/data/3"]

    repair = ["repair", "--kinds", "differs", "--directions", "mode=notify, available=apply",
              centre.value("SELECT id FROM semsg.runs WHERE confirmed = 3")]
    assert "too many files differ" in run(centre, *repair, "--max-share", 0.01, status=2).stderr
    assert run(centre, *repair, "--dry-run").stdout == (
        "notify Chmod\t/data/1\napply FileNotAvailable\t/data/2\n")
    assert centre.value("SELECT bool_and(online) FROM files")
    assert centre.value("SELECT count(notified) + count(applied) FROM semsg.findings") == 0
    assert run(centre, *repair).stdout == "sent\t/data/1\napplied\t/data/2\n"
    assert centre.column("SELECT path FROM files WHERE NOT online") == ["/data/2"]
    site.wait_for("SELECT bool_and(mode = 420) FROM files")

    centre.execute("SELECT semsg.add_audit('site', %s, '/data', '1 day')", [site.dn])
    assert run(centre, "reconcile", "--audit", "site", status=1).stdout == (
        "only_there\t/data/new\\x0a\n")


def test_ping_and_a_peer_that_does_not_answer(sites):
    centre, site = sites
    assert run(centre, "ping").stdout.endswith(f" ms\t{site.dn}\n")
    assert "neither side has a file" in run(centre, "reconcile", site.dn, "/data/x",
                                            status=2).stderr
    assert '"size" cannot be compared' in run(centre, "reconcile", site.dn, "/data",
                                              "--attributes", "size", status=2).stderr
    centre.execute("SELECT semsg.add_audit('sizes', %s, '/data', '1 day', attributes => '{size}')",
                   [site.dn])
    assert "names size, which" in run(centre, "reconcile", "--audit", "sizes", status=2).stderr
    centre.execute("SELECT semsg.add_peer('Site 1', %s, 'out')", [site.dn])
    assert run(centre, "ping", "Site 1").stdout.endswith(f" ms\t{site.dn}\n")
    assert "100 at the peer" in run(centre, "reconcile", "Site 1", "/data").stderr
    assert "nobody" in run(centre, "ping", "nobody", status=2).stderr

    silent = "/CN=silent"
    centre.execute("SELECT semsg.trust(%s, '{Reconcile}', '{/data}')", [silent])
    assert run(centre, "ping", silent, "--timeout", 0.1, status=1).stdout == f"silent\t{silent}\n"
    report = json.loads(run(centre, "ping", silent, "--timeout", 0.1, "--json", status=1).stdout)
    assert report["run"]["state"] == "failed" and report["pings"][0]["round_trip_ms"] is None
    failed = run(centre, "reconcile", silent, "/data", "--timeout", "100 ms", status=2)
    assert failed.stdout == "" and " failed: " in failed.stderr

    with Background("reconcile", "-d", centre.conninfo, silent, "/data") as waiting:
        centre.wait_for("SELECT count(*) > 0 FROM semsg.runs WHERE progress LIKE '%first reply'")
        waiting.process.send_signal(signal.SIGINT)
        assert waiting.finish() == 2 and "was interrupted" in waiting.stderr
    assert centre.value("SELECT error FROM semsg.runs ORDER BY id DESC LIMIT 1") == (
        "it was cancelled")


def test_a_comparison_that_left_something_out_is_not_clean(make_site):
    site = make_site()
    site.execute("""
        CREATE TABLE files AS SELECT '/data/' || n AS filename, text 'adler32:0000000a' AS checksum
                              FROM generate_series(1, 2) n;
        SELECT semsg.set_listing('files', 'TABLE public.files')""")
    whole = f"filename,checksum\n/data/1,adler32:0000000a\n/data/2,md5:{'0' * 32}\n"

    def look(*options, dump=whole, status=0):
        return run(site, "compare", "--dumped-at", "now", *options, "-", stdin=dump.encode(),
                   status=status)

    assert "without their checksums, whose types differ: 1" in look().stderr
    named = ["--attributes", "Checksum"]
    trouble = look(*named, "--json", status=2)
    assert trouble.stdout == "" and "some checksums could not be compared" in trouble.stderr
    assert look(*named, dump=whole + "/data/3,\n", status=1).stdout == "dark\t/data/3\n"

    first = look("--confirmed", dump="/data/1\n").stderr
    assert "confirmed: 0 of 1" in first and "do not count for the exit status" in first

    site.execute("INSERT INTO files VALUES ('/data/../3')")
    assert "the database lists invalid names" in look(status=2).stderr
    assert site.rows("SELECT state, files_here, findings, unusable, unchecked FROM semsg.runs "
                     "ORDER BY id DESC LIMIT 1") == [("done", 2, 0, 1, 1)]
    assert look(dump="/data/1\n", status=1).stdout.endswith("\t/data/2\n")

    site.execute("SELECT semsg.add_audit('disk', NULL, '/data', '1 day', "
                 "attributes => '{checksum}')")
    assert "left out files with an invalid name: 1" in look("--audit", "disk", status=2).stderr
    site.execute("DELETE FROM files WHERE checksum IS NULL")
    assert "met checksums of different types: 1" in look("--audit", "disk", status=2).stderr


@pytest.mark.long
def test_a_reconciliation_that_left_checksums_out_says_so(sites):
    centre, site = sites
    for end, checksum in (centre, "adler32:0000000a"), (site, "md5:" + "f" * 32):
        end.execute("SELECT semsg.detach('files'), semsg.set_listing('sums', %s)",
                    [f"SELECT text '/data/1' AS filename, text '{checksum}' AS checksum"])
    reconcile = ["reconcile", site.dn, "/data"]
    assert "whose types differ: 1" in run(centre, *reconcile).stderr
    assert "is incomplete" in run(centre, *reconcile, "--attributes", "checksum", status=2).stderr


def test_only_confirmed_findings_alert_and_are_repaired(make_site):
    site = fill(make_site())
    site.execute("SELECT semsg.add_audit('disk', NULL, '/data', '1 day')")

    def look(*options, without, status=0):
        dump = "".join(f"{n}\n" for n in ["dark", *range(1, 101)] if n not in without)
        return run(site, "compare", "--audit", "disk", "--confirmed", *options,
                   "--dumped-at", "now", "-", stdin=dump.encode(), status=status).stdout

    repair = ["repair", "--audit", "disk", "--action", "apply"]
    assert "has not finished a run" in run(site, *repair, status=2).stderr
    assert "a dump from a pipe needs --dumped-at" in run(
        site, "compare", "--audit", "disk", "-", stdin=b"1\n", status=2).stderr
    assert look(without=[1, 2]) == ""
    assert run(site, *repair).stdout == ""
    assert look("--min-age", "1 hour", without=[1, 2]) == ""
    assert look(without=[1, 3], status=1) == "lost\t/data/1\ndark\t/data/dark\n"

    steps = json.loads(run(site, *repair, "--dry-run", "--json", status=1).stdout)["steps"]
    assert [(step["filename"], step["commands"], step["obstacle"]) for step in steps] == [
        ("/data/1", ["FileNotAvailable"], None), ("/data/dark", [], "no command")]
    assert run(site, *repair, "--kinds", "lost").stdout == "applied\t/data/1\n"
    assert run(site, *repair, status=1).stdout == "applied\t/data/1\nno command\t/data/dark\n"
    assert site.column("SELECT path FROM files WHERE NOT online") == ["/data/1"]

    for options, expected in [
        (["compare", "--audit", "dsik", "-"], 'audit "dsik" does not exist'),
        (["compare", "--min-age", "soon", "-"], 'type interval: "soon"'),
        (["reconcile", "--audit", "disk", "--timeout", 1], "are the audit's"),
        (["reconcile", "site1"], "a peer and a prefix are needed"),
        (["repair"], "a run's number or --audit"),
        (["repair", "1; SELECT"], "a run's number or --audit"),
        (["repair", 999], "does not exist"),
        (["repair", 1, "--kinds", "lost", "--kinds", "dark"], "--kinds is given twice"),
        (["repair", 1, "--directions", "mode"], "the direction of mode must be"),
    ]:
        assert expected in run(site, *options, status=2).stderr


def test_a_chosen_listing_and_chosen_findings(make_site):
    site = fill(make_site())
    site.execute("""SELECT semsg.set_listing('few', $$SELECT path AS filename FROM public.files
                                                      WHERE path LIKE '/data/9_'$$)""")
    dump = "".join(f"/data/{n}\n" for n in range(4, 101)).encode()
    assert "0 lost, 87 dark" in run(site, "compare", "--listing", "few", "-", stdin=dump,
                                    status=1).stderr
    assert 'listing "fwe" does not exist' in run(site, "compare", "--listing", "fwe", "-",
                                                 stdin=dump, status=2).stderr
    report = json.loads(run(site, "compare", "--listing", "files", "--json", "-", stdin=dump,
                            status=1).stdout)
    ids = {one["filename"]: one["id"] for one in report["findings"]}
    assert list(ids) == ["/data/1", "/data/2", "/data/3"]

    repair = ["repair", report["run"]["id"], "--action", "apply"]
    two = f"{ids['/data/1']}, {ids['/data/3']}"
    assert run(site, *repair, "--dry-run", "--ids", two).stdout == (
        "apply FileNotAvailable\t/data/1\napply FileNotAvailable\t/data/3\n")
    assert run(site, *repair, "--prefix", "/data/2").stdout == "applied\t/data/2\n"
    site.execute("""SELECT semsg.attach('files', 'path', available => 'online',
                                        apply => '{FileDeleted}', replace => true)""")
    run(site, *repair, "--ids", ids["/data/3"], "--missing", "FileDeleted")
    assert site.rows("SELECT path, online FROM files WHERE path ~ '/[123]$' ORDER BY 1") == [
        ("/data/1", True), ("/data/2", False)]
    for option, value in ("--ids", "first"), ("--missing", "Chmod"), ("--prefix", "/data/.."):
        assert run(site, *repair, option, value, status=2).stdout == ""


def test_a_database_at_version_1_0(make_site):
    site = make_site()
    site.execute("DROP EXTENSION semsg CASCADE; CREATE EXTENSION semsg VERSION '1.0'")
    for options in (["ping"], ["reconcile", "/CN=a", "/data"], ["repair", 1],
                    ["compare", "--audit", "disk", "-"], ["compare", "--confirmed", "-"],
                    ["compare", "--min-age", 1, "-"], ["compare", "--nulls-differ", "-"],
                    ["compare", "--force", "-"]):
        assert "needs semsg 1.1, but" in run(site, *options, status=2).stderr
