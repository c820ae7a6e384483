"""semsg listen --state: once, in order, and with nothing lost in silence."""

import os
import sqlite3
import subprocess

import pytest

from harness.listener import Listener, chmod, rename
from harness.peer import Peer
from harness.tools import Background, json_lines, prefix, semsg
from harness.wait import wait_until


@pytest.fixture
def listener(queue_server, peer, ca_dir, tmp_path):
    return Listener(queue_server.queue(), peer, ca_dir, tmp_path / "state")


def printed(result, *keys):
    return [tuple(line.get(key) for key in keys) for line in json_lines(result.stdout)]


def test_order_and_duplicates_outlast_a_kill_and_a_new_stream(listener, peer):
    one, two, three = (chmod(peer, "/data/a", mode) for mode in (1, 2, 3))
    four = chmod(Peer(peer.credential, f"{'a' * 32}.{peer.stream}.3"), "/data/a", 4)
    listener.put(one, four, three, three)
    with Background(*listener.arguments()) as first:
        wait_until(lambda: listener.queue.depth() == 0, "the messages to be stored")
        assert "another listener" in listener.run(status=2).stderr
    assert printed(first, "unixperm") == [("0001",)]
    assert "wait for an earlier one: 2" in listener.manage("--list", status=3).stderr

    listener.put(one, two, four)
    assert printed(listener.run(), "unixperm") == [("0002",), ("0003",), ("0004",)]


def test_a_gap_is_told_and_late_entries_do_not_undo_later_ones(listener, peer):
    listener.put(chmod(peer, "/data/first", 0))
    late = [chmod(peer, "/data/a", 0o600),
            peer.message("SetACL", {"Filename": "/data/b", "ACLEntries": "u::rwx,g::r,o::r"}),
            peer.message("FileDeleted", "/data/d"), rename(peer, ("/data/e", "/data/f"))]
    listener.put(peer.message("Chmod", *({"Filename": f"/data/{name}", "Unixperm": 0o640}
                                         for name in "abde")),
                 rename(peer, ("/data/b", "/data/c")))
    assert "messages 2 to 5 have not come" in listener.run("--gap-timeout", 0, "--count", 3,
                                                           status=3).stderr
    assert [letter["cause"] for letter in listener.letters()] == ["gap"]

    listener.put(*late)
    assert printed(listener.run(status=3), "command", "filename") == [("SetACL", "/data/c"),
                                                                      ("Chmod", "/data/c")]
    letters = listener.letters()
    assert [(letter["cause"], letter["filename"]) for letter in letters] == [
        ("late", "/data/d"), ("late", "/data/e")]
    listener.manage("--retry", letters[0]["id"], "--force")
    listener.manage("--discard", "late")
    assert printed(listener.run("--count", 1), "command") == [("FileDeleted",)]


def test_an_entry_older_than_the_record_is_late(listener, peer):
    listener.put(chmod(peer, "/data/z", 0))
    late = chmod(peer, "/data/a", 0o600)
    listener.put(chmod(peer, "/data/a", 0o644))
    listener.run("--gap-timeout", 0, "--count", 2, status=3)
    with sqlite3.connect(listener.state) as state:
        state.execute("UPDATE entry SET changed_at = 0")
    listener.put(late, chmod(peer, "/data/b", 0))
    assert printed(listener.run("--count", 1, status=3), "filename") == [("/data/b",)]
    assert "older than the record" in listener.letters()[0]["refused"]


def test_a_mistake_in_the_trust_is_mended_by_a_retry(listener, peer):
    right = listener.trust
    listener.put(chmod(peer, "/data/a", 1), chmod(peer, "/other/a", 2),
                 peer.message("FileDeleted", "/data/b", header={"Expires": 1}))
    listener.trust = ["--trust", "/CN=mistyped", *right[2:]]
    assert listener.run(status=3).stdout == ""
    assert "no dead letter" in listener.manage("--retry", "1,99", status=1).stderr
    assert [letter["cause"] for letter in listener.letters()] == ["unverified"] * 3

    listener.trust = right
    listener.manage("--retry", "unverified")
    assert printed(listener.run(status=3), "filename") == [("/data/a",)]
    assert [letter["cause"] for letter in listener.letters()] == ["refused", "expired"]
    listener.manage("--retry", "refused")
    listener.manage("--discard", "all")
    assert printed(listener.run("--prefix", "/other", "--count", 1), "filename") == [("/other/a",)]


def test_a_stripped_signature_does_not_get_past_the_record(listener, peer):
    message = chmod(peer, "/data/a", 1)
    listener.put(message)
    listener.run("--spec-signature", "--count", 1)
    listener.put(peer.sign(message, ["Signature"]), chmod(peer, "/data/b", 1))
    assert printed(listener.run("--spec-signature", "--count", 1, status=3),
                   "filename") == [("/data/b",)]


def test_unnumbered_messages_outlast_a_clock_that_goes_back(listener, peer):
    for mode in (1, 2):
        listener.put(peer.sign(chmod(peer, "/data/a", mode), ["Signature"]))
        assert printed(listener.run("--spec-signature", "--count", 1),
                       "unixperm") == [(f"000{mode}",)]
        with sqlite3.connect(listener.state) as state:
            state.execute("UPDATE entry SET created = created + 3600000")


SET_ASIDE = ["sh", "-c", r"tee -a $0 | grep -n bad | sed 's/:.*/ no room/' >&3"]


def test_a_program_sets_a_rename_aside_which_holds_what_follows(listener, peer, tmp_path):
    got = tmp_path / "got"
    listener.put(rename(peer, ("/data/x", "/data/y"), ("/data/bad", "/data/b"),
                        ("/data/b", "/data/c"), ("/data/p", "/data/q")))
    listener.run("--count", 2, "--", *SET_ASIDE, got, status=3)
    assert [line["newname"] for line in json_lines(got.read_text())] == [
        "/data/y", "/data/b", "/data/q"]
    first, second = listener.letters()
    assert (first["cause"], first["refused"], second["cause"]) == ("set aside", "no room",
                                                                   "blocked")
    listener.manage("--retry", first["id"])
    assert "to retry them: 2" in listener.manage("--list", status=3).stderr
    assert printed(listener.run("--count", 2), "newname") == [("/data/b",), ("/data/c",)]


def test_a_program_sets_entries_aside_without_a_state_file(listener, peer, tmp_path):
    listen = ["listen", *listener.link, *listener.trust, "--count", 1, "--dead-letters",
              tmp_path / "dead", "--"]
    listener.put(peer.message("FileDeleted", "/other/a", "/data/a", "/data/bad"))
    assert "a number from 1 to 2" in semsg(*listen, "sh", "-c", "echo 3 >&3", status=1).stderr
    semsg(*listen, *SET_ASIDE, tmp_path / "got")
    letter = json_lines((tmp_path / "dead").read_text())[-1]
    assert (letter["filename"], letter["refused"], letter["sender"]) == ("/data/bad", "no room",
                                                                         peer.dn)
    assert listener.queue.depth() == 0


def test_no_report_of_a_program_is_lost(listener, peer):
    listener.put(peer.message("FileDeleted", "/data/a", "/data/b", "/data/c"))
    for script, complaint in [(r"printf '1\n\0002\n' >&3", "a number from 1 to 3"),
                              ("yes 1 >&3", "over 16 MiB")]:
        assert complaint in listener.run("--", "sh", "-c", script, status=1).stderr
    listener.run("--count", 1, "--", "sh", "-c",
                 "yes 3 full | head -n 50000 >/dev/fd/3; echo 1 busy >/dev/fd/3", status=3)
    assert [(letter["filename"], letter["refused"]) for letter in listener.letters()] == [
        ("/data/a", "busy"), ("/data/c", "full")]


def test_bad_options_and_foreign_files(listener, tmp_path):
    apply = ["--apply-to", f"/data={tmp_path}"]
    assert "--apply-to needs --state" in semsg("listen", *apply, status=2).stderr
    for more, complaint in [(["--apply-to", "/data"], "PREFIX=DIR"), (["--delete"], "--apply-to"),
                            (["--apply-to", f"/data={tmp_path}/no"], "could not open directory"),
                            ([*apply, *apply], "twice"), ([*apply, "--", "cat"], "a program"),
                            (["--list"], "could not open"), (["--answer-to", "q"], "certificate")]:
        assert complaint in listener.run(*more, status=2).stderr
    for pragma, complaint in [("user_version = 2", "another version"),
                              ("application_id = 0", "not a state file")]:
        with sqlite3.connect(listener.state) as state:
            state.execute(f"PRAGMA {pragma}")
        assert complaint in listener.run(status=2).stderr
    listener.state = tmp_path / "notes"
    listener.state.write_text("some notes\n" * 20)
    assert "not a database" in listener.run(status=2).stderr
    assert listener.state.read_text() == "some notes\n" * 20


@pytest.mark.long
def test_a_listener_is_a_peer_whose_losses_heal(listener, queue_server, make_site, ca, tmp_path):
    site = make_site(broker=queue_server)
    back = queue_server.queue()
    key = semsg("keygen", "pool7", tmp_path / "key.pem").stdout.strip()
    site.execute("SELECT semsg.add_route('out', 'main', %s)", [listener.queue.address])
    site.execute("SELECT semsg.subscribe('in', 'main', %s)", [back.address])
    site.execute("SELECT semsg.add_peer('pool7', '/CN=pool7', 'out', key => %s)", [key])
    site.execute("SELECT semsg.notify_deleted('/data/lost')")
    wait_until(lambda: any(b"/data/lost" in message for message in listener.queue.take()),
               "the message to be taken away")
    site.execute("SELECT semsg.notify_deleted('/data/next')")

    listener.trust[1] = site.dn
    listener.trust += ["--trust", "/CN=renamed", *listener.trust[2:]]
    with Background(*listener.arguments("--cert", tmp_path / "key.pem", "--answer-to", back.address,
                                        "--gap-timeout", 1)) as running:
        assert site.value("SELECT semsg.wait_applied('40 seconds')"), running.stderr
        assert printed(running, "filename") == [("/data/lost",), ("/data/next",)]
        site.wait_for("SELECT state FROM semsg.peers", "in sync")

        site.execute("SELECT semsg.notify_deleted('/other/a')")
        site.wait_for("SELECT state, dead_letters, last_refusal LIKE 'refused: %' FROM semsg.peers",
                      ("refusing", 1, True))
        listener.manage("--discard", "all")
        site.wait_for("SELECT state, dead_letters, diverged_why FROM semsg.peers",
                      ("diverged", 0, "it has discarded changes that it had not applied"))

        # Under another name, the sender must not have its journal applied again.
        site.set_identity(ca.issue("/CN=renamed"))
        site.execute("SELECT semsg.notify_deleted('/data/last')")
        site.wait_for("SELECT diverged_why ~ 'new sender', backlog FROM semsg.peers", (True, 0))
        wait_until(lambda: ("/data/last",) in printed(running, "filename"), "the last entry")
        assert len(printed(running, "filename")) == 3


def test_systemd_accepts_the_unit():
    unit = prefix() / "lib/systemd/system/semsg-listen@.service"
    checked = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], text=True,
                             capture_output=True, env={"PATH": os.environ["PATH"]})
    assert checked.returncode == 0 and "semsg" not in checked.stderr, checked.stderr
