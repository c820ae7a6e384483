-- Backfills, with the reconciler's steps called by hand.
CALL regress.reset();
\pset format unaligned
\pset tuples_only
\set VERBOSITY terse
SET client_min_messages = error;
CREATE TABLE files (path text PRIMARY KEY, mode int, acl text);
INSERT INTO files SELECT '/data/' || i, 420, CASE i WHEN 5 THEN 'nonsense' WHEN 6 THEN 'u::6,g::4,o::4' END
FROM generate_series(1, 6) i;
INSERT INTO files VALUES ('/data/../etc', 420), ('/database', 420);
SELECT semsg.attach('files', 'path', mode => 'mode', acl => 'acl');
CREATE FUNCTION advance(run bigint, steps int) RETURNS text LANGUAGE sql BEGIN ATOMIC
    SELECT semsg_internal.advance_run(run) FROM generate_series(1, steps);
    SELECT (state, progress, files_here, entries, unusable)::text FROM semsg.runs WHERE id = run;
END;
SELECT semsg.backfill();
CALL regress.loop_back();

-- It follows what was queued before it, and goes past values that cannot be sent.
UPDATE files SET mode = 256 WHERE path = '/data/1';
SELECT advance(semsg.backfill('/data', commands => '{Chmod,SetACL}', batch_size => 3), 4);
SELECT command, entry FROM semsg.outbox;
TRUNCATE semsg_internal.send_queue;

-- It waits while its route has more than 64 messages queued, however busy another route is.
SELECT semsg.add_route('out', 'main', '/queue/regress', prefixes => '{/many}', replace => true),
       semsg.add_route('other', 'main', '/queue/other', prefixes => '{/data}');
SELECT semsg.set_listing('many', $$SELECT '/many/' || i AS filename, 420 AS mode FROM generate_series(100, 169) i$$);
SELECT semsg.backfill(batch_size => 1) AS run \gset
SELECT advance(:run, 64);
UPDATE files SET mode = 384 WHERE path = '/data/1';
SELECT advance(:run, 3);
DELETE FROM semsg_internal.send_queue WHERE id = (SELECT min(id) FROM semsg_internal.send_queue);
SELECT advance(:run, 3);

-- A second route for its files lets it go on.
SELECT semsg.add_route('other', 'main', '/queue/other', replace => true);
DELETE FROM semsg_internal.send_queue WHERE id = (SELECT min(id) FROM semsg_internal.send_queue);
SELECT advance(:run, 5);
TRUNCATE semsg_internal.send_queue;

-- A batch is bounded even if its query has no LIMIT, and one that does not move on is an error.
SELECT semsg.set_listing('many', 'SELECT path AS filename FROM public.files', $$
    SELECT i AS batch_key, '/many/' || i AS filename, 420 AS mode
    FROM generate_series(coalesce($2::int, 0) + 1, 20) i$$);
SELECT semsg.backfill(batch_size => 2) AS run \gset
SELECT advance(:run, 1);
SELECT advance(:run, 3);
SELECT semsg.set_listing('many', 'SELECT path AS filename FROM public.files',
                         $$SELECT 1 AS batch_key, text '/many/1' AS filename$$);
SELECT advance(semsg.backfill(), 2);

-- AddReplica would make a lost file available, so it is sent only if FileNotAvailable follows.
TRUNCATE semsg_internal.send_queue;
SELECT semsg.remove_route('other');
SELECT semsg.set_listing('many', $$
    SELECT '/many/' || i AS filename, '/lfn/' || i AS lfn, 1 AS size, i = 1 AS available
    FROM generate_series(1, 2) i$$);
SELECT advance(semsg.backfill('/many', commands => '{AddReplica}', listing => 'many'), 2);
SELECT command, filename FROM semsg.outbox;
TRUNCATE semsg_internal.send_queue;
SELECT advance(semsg.backfill('/many', commands => '{AddReplica,FileNotAvailable}', listing => 'many'), 2);
SELECT command, filename FROM semsg.outbox;
