-- A peer that discards a change unapplied is diverged.
\i test/peers/setup.sql
CREATE VIEW seen AS SELECT state, dead_letters, diverged_why FROM semsg.peers;
ALTER TABLE files ADD CHECK (path <> '/data/b' OR mode = 0);
CREATE PROCEDURE fail_a_change() LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO files VALUES ('/data/b', 0, 'ann') ON CONFLICT DO NOTHING;
    PERFORM semsg.notify_chmod('/data/b', '600');
    PERFORM FROM regress.deliver();
END $$;
CREATE PROCEDURE backfill() LANGUAGE plpgsql AS $$
DECLARE
    run bigint := semsg.backfill();
BEGIN
    PERFORM semsg_internal.end_run(run, NULL);
    CALL whole_round();
END $$;

-- A forged message does not count, though it names the sender.
CALL send(1);
SELECT semsg.receive(overlay(message PLACING '/other/' FROM position('/data/a' IN message)), 'in')
FROM wire WHERE number = 2;
SELECT reason, verified, sender FROM semsg.dead_letters ORDER BY id;
SELECT semsg.discard(before => 'infinity'), arrive(2);
CALL whole_round();
TABLE seen;

-- A change of the sender's does.
CALL fail_a_change();
CALL whole_round();
TABLE seen;
SELECT semsg.discard(reason => 'handler failed');
CALL whole_round();
SELECT *, semsg.wait_applied('20 ms') FROM seen;
SELECT kind, cause, severity FROM semsg.alarms WHERE kind = 'peer';

-- It counts once.  The next one counts from the moment that its receipt is stored.
CALL backfill();
TABLE seen;
CALL fail_a_change();
SELECT semsg.discard(reason => 'handler failed');
BEGIN;
UPDATE semsg_internal.peer_receipt SET discarded = 2;
UPDATE semsg_internal.peer_stream SET has = '{[1,100)}';
SELECT state, semsg_internal.peers_have(NULL, '{}') FROM seen;
ROLLBACK;
CALL whole_round();
TABLE seen;
SELECT entries FROM semsg_internal.discarded;

-- Letters that stand for no unapplied change do not count.
CALL backfill();
CALL fail_a_change();
UPDATE semsg_internal.dead_letter SET reason = 'renamed in';
CALL fail_a_change();
UPDATE semsg_internal.dead_letter SET command = 'Reconcile' WHERE reason = 'handler failed';
SELECT semsg.discard(before => 'infinity');
CALL whole_round();
TABLE seen;

-- A peer that is declared anew starts afresh, but answers for what it discards before its first receipt.
SELECT semsg.remove_peer('site'), semsg.add_peer('site', regress.dn('catalogue'), 'out');
CALL whole_round();
TABLE seen;
SELECT semsg.remove_peer('site'), semsg.add_peer('site', regress.dn('catalogue'), 'out');
CALL fail_a_change();
SELECT semsg.discard(reason => 'handler failed');
CALL whole_round();
TABLE seen;

-- Removing a diverged peer ends its alarm, so the caller is told.
RESET client_min_messages;
SELECT semsg.remove_peer('site');
