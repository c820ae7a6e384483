-- Repair, backfill and the two ends of a reconciliation, with the workers' steps called by hand.
CALL regress.reset();
\pset format unaligned
\set VERBOSITY terse
SET client_min_messages = error;
CREATE TABLE files (path text PRIMARY KEY, mode int, owner text, acl text, online boolean);
INSERT INTO files SELECT '/data/' || i, 420, 'anna', NULL, true FROM generate_series(1, 6) i;
SELECT semsg.attach('files', 'path', mode => 'mode', username => 'owner', acl => 'acl', available => 'online');
CREATE PROCEDURE serve() LANGUAGE plpgsql AS $$
BEGIN
    WHILE EXISTS (SELECT FROM semsg_internal.due_run WHERE due_at <= clock_timestamp()) LOOP
        PERFORM semsg_internal.advance_run(min(id)) FROM semsg_internal.due_run WHERE due_at <= clock_timestamp();
        PERFORM FROM regress.deliver();
        UPDATE semsg_internal.run SET files_there = 1e10 WHERE files_there > 0 AND listing = 'files';
    END LOOP;
END $$;

-- A run that cannot work says why.
SELECT semsg.backfill();
CALL regress.loop_back();
SELECT semsg.ping();
SELECT semsg.trust(regress.dn('catalogue'), '{Reconcile}', '{/data}');
SELECT semsg.reconcile(regress.dn('catalogue'), '/');
SELECT semsg.reconcile(regress.dn('catalogue'), '*');
SELECT semsg.add_route('out', 'main', '/queue/regress', '{Chmod}', replace => true);
SELECT semsg.reconcile(regress.dn('catalogue'), '/data');
SELECT semsg.add_route('out', 'main', '/queue/regress', replace => true);
SELECT semsg.set_handler('Reconcile', 'lower(text)');
SELECT semsg.watch('talk', 'files', 'Reconcile', '{INSERT}', 'SELECT NEW.path AS filename');

-- The database as its own peer.  None of the talk is replayed.
SELECT semsg.reconcile(regress.dn('catalogue'), '/data') > 0 AND semsg.ping() > 0 AS started;
CALL serve();
SELECT kind, state, files_here, findings, error FROM semsg.runs ORDER BY id;
SELECT semsg.replay('out', '-infinity');
SELECT semsg.reconcile(regress.dn('catalogue'), '/data') AS run \gset
SELECT regress.error_of(format('SELECT semsg.forget_run(%s)', :run)) LIKE '%has not ended%' AS refused;
SELECT semsg.cancel_run(:run);
SELECT state, error FROM semsg.runs WHERE id = :run;
SELECT semsg.forget_run(:run);

-- Against another listing, which serve() makes seem so large that the run goes below the leaves.
SELECT semsg.set_listing('other', $$SELECT replace(path, '6', '7') AS filename, 420 + (path = '/data/1')::int AS mode
                                    FROM public.files$$);
SELECT semsg.reconcile(regress.dn('catalogue'), '/data', listing => 'files') AS run \gset
CALL serve();
SELECT filename, kind, differences FROM semsg.findings WHERE run = :run ORDER BY 1;
SELECT count(*) > 20 AS went_deep FROM semsg.journal
WHERE direction = 'sent' AND at > (SELECT started_at FROM semsg.runs WHERE id = :run);
SELECT semsg.forget_run(:run), semsg.remove_listing('other');

-- Entries that make no sense are skipped, and a peer's buckets are checked.
SELECT semsg_internal.queue_pack(semsg_internal.make_entry(
    'Reconcile', '/data'::text, regress.dn('catalogue'), run, verb, 1, part, 1))
FROM (VALUES ('x', 'open', 1), (md5(''), 'open', 2), (md5(''), 'reply', 1), (md5(''), NULL, 1)) v (run, verb, part);
SELECT * FROM regress.deliver();
SELECT count(*) FROM semsg.runs WHERE state = 'running';
SELECT semsg_internal.buckets_from_json('{"depth": 8, "buckets": [1, 255]}', 2);
SELECT semsg_internal.buckets_from_json('{"depth": 8, "buckets": [1, 256]}', 2);
SELECT semsg_internal.buckets_from_json('{"depth": 8, "buckets": [1, 0]}', 2);

-- The hash is part of the protocol.
SELECT semsg_internal.place_of('000102030405060708090a0b0c0d0e0f', '/data/run7/a.root');

-- Repair after a comparison.
CREATE TEMP TABLE dump AS SELECT path AS filename, mode FROM files WHERE path > '/data/2';
UPDATE dump SET mode = 384 WHERE filename IN ('/data/3', '/data/4');
INSERT INTO dump VALUES ('/data/dark');
SELECT semsg.compare('dump') AS run \gset
SELECT regress.error_of(format('SELECT semsg.repair(%s)', :run));
SELECT semsg.repair(:run, 'mend');
UPDATE files SET online = false WHERE path = '/data/2';
UPDATE files SET mode = 448 WHERE path = '/data/4';
SELECT semsg.repair(:run, kinds => '{only_here,only_there}', max_share => 1);
SELECT semsg.repair(:run, kinds => '{only_here}', max_share => 1);
SELECT semsg.repair(:run, 'apply', max_share => 1);
SELECT filename, kind, notified, applied FROM semsg.findings ORDER BY 1;
SELECT command, filename FROM semsg.outbox;
SELECT path, mode, online FROM files ORDER BY 1;
SELECT count(*) FROM regress.send();

-- A backfill follows what was queued before it, and goes past values that cannot be sent.
SET session_replication_role = replica;
UPDATE files SET acl = CASE path WHEN '/data/5' THEN 'nonsense' WHEN '/data/6' THEN 'u::6,g::4,o::4' END;
INSERT INTO files VALUES ('/data/../etc', 420), ('/database', 420);
RESET session_replication_role;
UPDATE files SET mode = 256 WHERE path = '/data/1';
SELECT semsg.backfill('/data', commands => '{Chmod,SetACL}', batch_size => 3) AS run \gset
SELECT count(semsg_internal.advance_run(:run)) FROM generate_series(1, 4);
SELECT state, files_here, entries, unusable FROM semsg.runs WHERE id = :run;
SELECT command, entry FROM semsg.outbox;
