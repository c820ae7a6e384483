-- Audits and confirmed findings, in a database that is its own peer, with the reconciler's steps
-- called by hand.  The peer answers from the supplied listing, and the audit reads the table.
CALL regress.reset();
\pset format unaligned
\set VERBOSITY terse
SET client_min_messages = error;
CREATE TABLE files (path text PRIMARY KEY, mode int DEFAULT 420, acl text, online boolean DEFAULT true);
INSERT INTO files (path) SELECT '/data/' || i FROM generate_series(1, 40) i;
CREATE TABLE theirs AS SELECT path AS filename, mode, acl FROM files;
SELECT semsg.attach('files', 'path', mode => 'mode', acl => 'acl', available => 'online');
SELECT semsg.set_listing('theirs', 'TABLE public.theirs');
CALL regress.loop_back();
SELECT regress.dn('catalogue') AS peer \gset
CREATE PROCEDURE serve() LANGUAGE plpgsql AS $$
BEGIN
    PERFORM semsg_internal.start_due_audits();
    WHILE EXISTS (SELECT FROM semsg_internal.due_run WHERE due_at <= clock_timestamp()) LOOP
        PERFORM semsg_internal.advance_run(min(id)) FROM semsg_internal.due_run WHERE due_at <= clock_timestamp();
        PERFORM FROM regress.deliver();
    END LOOP;
END $$;
CREATE PROCEDURE pass(span interval) LANGUAGE sql BEGIN ATOMIC
    UPDATE semsg_internal.run SET started_at = started_at - span, finished_at = finished_at - span;
    UPDATE semsg_internal.finding SET first_seen_at = first_seen_at - span;
    UPDATE semsg_internal.audit SET added_at = added_at - span;
END;
CREATE PROCEDURE next_day() LANGUAGE sql AS $$CALL pass('1 day'); CALL serve()$$;
CREATE VIEW audit AS
SELECT state, findings, confirmed, last_repair, error,
       ARRAY(SELECT severity || ' ' || cause FROM semsg.alarms WHERE kind = 'audit' ORDER BY 1) AS alarms
FROM semsg.audits;
CREATE VIEW found AS
SELECT filename, kind, differences, confirmed, applied FROM semsg.findings
WHERE run = (SELECT max(id) FROM semsg.runs WHERE kind <> 'answer') ORDER BY 1;

-- An audit that could not work is refused.
SELECT semsg.add_audit('a', :'peer', '/data', '1 day');
SELECT semsg.trust(:'peer', '{Reconcile}', '{/data}');
SELECT semsg.add_audit('a', :'peer', '/data', '0');
SELECT semsg.add_audit('a', :'peer', '/data', '1 day', min_age => '-1 day');
SELECT semsg.add_audit('a', :'peer', '/data', '1 day', repair => 'yes');
SELECT semsg.add_audit('a', :'peer', '/data', '1 day', max_share => 5);
SELECT semsg.add_audit('a', :'peer', '/data', '1 day', listing => 'none');
SELECT semsg.add_audit('a', :'peer', '/data', '1 day', attributes => '{colour}');
SELECT semsg.remove_audit('a');

-- It runs at once, and then not before its time.
SELECT semsg.add_peer('site', :'peer', 'out');
SELECT semsg.add_audit('a', 'site', '/data', '1 day', 'files');
SELECT semsg.add_audit('a', 'site', '/data', '1 day', 'files');
TABLE audit;
CALL serve();
CALL serve();
SELECT count(*) FROM semsg.runs WHERE audit = 'a';
SELECT state, next_run_at - checked_at AS pause FROM semsg.audits;

-- Only what two runs in a row have, with the same values, is confirmed.
UPDATE theirs SET mode = 384 WHERE filename IN ('/data/1', '/data/2', '/data/3');
CALL next_day();
TABLE audit;
UPDATE theirs SET mode = CASE filename WHEN '/data/2' THEN 420 ELSE 448 END WHERE filename IN ('/data/2', '/data/3');
CALL next_day();
TABLE found;
UPDATE theirs SET mode = 384 WHERE filename = '/data/2';
CALL next_day();
TABLE found;
TABLE audit;
SELECT metric, detail, value FROM semsg.metrics WHERE kind = 'audit' AND metric <> 'audit_age_seconds' ORDER BY 1, 2;
SELECT 'audit a: findings' = ANY (alarms) AS shown FROM semsg.status WHERE name = 'out';
SELECT count(*) FROM semsg.diagnose() d WHERE d::text LIKE '%has confirmed that 2 files differ%';

-- Three of forty are too many to repair.  Nor does that run count towards a later repair.
SELECT semsg.add_audit('a', 'site', '/data', '1 day', 'files', repair => 'apply', replace => true);
CALL next_day();
TABLE audit;
UPDATE theirs SET mode = 420 WHERE filename IN ('/data/2', '/data/3');
CALL next_day();
TABLE audit;
SELECT count(*) FROM files WHERE mode <> 420;

-- Repair takes only what is confirmed and old enough.  ACLs are compared too.
SELECT semsg.add_audit('a', 'site', '/data', '1 day', 'files', nulls_differ => true, min_age => '36 hours',
                       repair => 'apply', replace => true);
UPDATE theirs SET acl = 'u::rw-,u:ben:r--,g::r--,o::r--' WHERE filename = '/data/4';
CALL next_day();
TABLE found;
CALL next_day();
TABLE found;
TABLE audit;
CALL next_day();
SELECT path, mode, acl FROM files WHERE mode <> 420 OR acl IS NOT NULL ORDER BY 1;

-- A clean run ends a divergence, but not if it leaves out an attribute, a value or some files.
SELECT semsg.remove_listing('theirs');
SELECT semsg.add_route('out', 'main', '/queue/regress', prefixes => '{/data}', replace => true);
UPDATE semsg_internal.peer_state SET diverged_at = now() - interval '1 year', diverged_why = 'of a test';
SELECT semsg.add_audit('a', 'site', '/data/1', '1 day', replace => true);
CALL serve();
SELECT a.state, p.state = 'diverged' AS diverged FROM semsg.audits a, semsg.peers p;
SELECT semsg.add_audit('a', 'site', '/data', '1 day', attributes => '{mode,available}', replace => true);
CALL serve();
SELECT a.state, p.state = 'diverged' AS diverged FROM semsg.audits a, semsg.peers p;
SELECT semsg.add_audit('a', 'site', '/data', '1 day', replace => true);
-- The peer's listing is there only while it reads, so that a run covers all of ours.
CREATE PROCEDURE serve_against(their_query text) LANGUAGE plpgsql AS $$
DECLARE
    r semsg.runs;
BEGIN
    LOOP
        SELECT u.* INTO r FROM semsg.runs u JOIN semsg_internal.due_run d USING (id)
        WHERE d.due_at <= clock_timestamp() ORDER BY id;
        EXIT WHEN NOT FOUND;
        PERFORM semsg.set_listing('theirs', their_query) WHERE r.kind = 'answer';
        PERFORM semsg_internal.advance_run(r.id), semsg.remove_listing('theirs', if_exists => true);
        PERFORM FROM regress.deliver();
    END LOOP;
END $$;
CREATE VIEW divergence AS
SELECT attributes, findings, (SELECT state = 'diverged' FROM semsg.peers) AS diverged,
       (SELECT substring(remedy FROM 'found nothing, but (.*)') FROM semsg.alarms WHERE cause = 'diverged') AS why
FROM semsg.runs WHERE kind = 'reconcile' ORDER BY id DESC LIMIT 1;
UPDATE theirs SET acl = NULL;
SELECT semsg.run_audit('a') > 0;
CALL serve_against('TABLE public.theirs');
TABLE divergence;

-- The same holds for reconcile(), which compares ACLs by default while one may have been lost.
SELECT semsg.reconcile('site', '/data') > 0;
CALL serve_against('TABLE public.theirs');
TABLE divergence;
SELECT semsg.reconcile('site', '/data') > 0;
CALL serve_against($$SELECT path AS filename, mode, replace(acl, 'ben', 'eve') AS acl FROM public.files$$);
TABLE divergence;
SELECT semsg.reconcile('site', '/data', attributes => '{mode,available}') > 0;
CALL serve();
TABLE divergence;
SELECT semsg.reconcile('site', '/data') > 0;
CALL serve();
TABLE divergence;
SELECT semsg.reconcile('site', '/data') > 0;
CALL serve();
TABLE divergence;
-- ACLs do not count if the peer lists none, or the route carries none.
UPDATE semsg_internal.peer_state SET diverged_at = now(), diverged_why = 'of a test';
SELECT semsg.reconcile('site', '/data') > 0;
CALL serve_against('SELECT filename, mode FROM public.theirs');
TABLE divergence;
BEGIN;
UPDATE semsg_internal.peer_state SET diverged_at = now(), diverged_why = 'of a test';
UPDATE semsg_internal.route SET commands = '{Chmod,Reconcile}';
SELECT semsg_internal.may_have_lost_acls(:'peer');
SELECT semsg_internal.carried_attributes('{acl,mode,username}', commands) FROM semsg_internal.route;
ROLLBACK;
-- A checksum of another type may be that of an overwrite which the peer has missed.
BEGIN;
UPDATE semsg_internal.peer_state SET diverged_at = now(), diverged_why = 'of a test';
SELECT semsg.set_listing('files', $$SELECT path AS filename, 'adler32:0000000a' AS checksum FROM public.files$$);
SELECT semsg.reconcile('site', '/data', attributes => '{checksum,mode,acl,available}') > 0;
CALL serve_against($$SELECT path AS filename, 'md5:' || md5(path) AS checksum FROM public.files$$);
TABLE divergence;
ROLLBACK;
-- A peer of version 1.0 does not say whether it has them.
UPDATE semsg_internal.peer_state SET diverged_at = now(), diverged_why = 'of a test';
SELECT semsg.reconcile('site', '/data') AS run \gset
SELECT semsg_internal.advance_run(:run);
INSERT INTO semsg_internal.heard_part VALUES (:run, 1, 1, 1, 'reply', '{"attributes": ["mode", "available"]}');
SELECT semsg_internal.advance_run(:run);
SELECT semsg_internal.end_run(:run, NULL);
SELECT count(*) > 0 FROM regress.deliver();
CALL serve();
TABLE divergence;
UPDATE semsg_internal.peer_state SET diverged_at = now() - interval '1 year';
CALL next_day();
TABLE divergence;

-- A run is not clean if it has checked no file, or not the attributes that its audit names.
BEGIN;
SELECT semsg.add_audit('b', 'site', '/data/none', '1 day');
CALL serve();
ROLLBACK;
BEGIN;
SELECT semsg.add_audit('b', 'site', '/data', '1 day', attributes => '{mode,ACL}'), semsg.run_audit('b') > 0;
CALL serve_against('SELECT filename, mode FROM public.theirs');
ROLLBACK;
BEGIN;
SELECT semsg.add_audit('b', NULL, '/data', '1 day', attributes => '{mode,available}');
SELECT semsg.compare('theirs', dumped_at => now(), audit => 'b') > 0;
SELECT semsg.compare('theirs', dumped_at => now(), attributes => '{}', audit => 'b');
ROLLBACK;

-- A run that cannot start fails the audit, which in time is overdue too.  Its last result is not pruned.
SELECT semsg.trust(:'peer', '{Chmod}', '{/data}');
CALL next_day();
TABLE audit;
INSERT INTO semsg_internal.run (kind, state, finished_at, due_at)
SELECT 'reconcile', 'failed', now(), NULL FROM generate_series(1, 100);
CALL pass('1 day');
CALL next_day();
TABLE audit;
SELECT semsg.trust(:'peer', '{Reconcile}', '{/data}');
CALL next_day();
TABLE audit;
SELECT semsg.compare('theirs', audit => 'a');
SELECT semsg.remove_audit('a'), semsg.remove_audit('a', if_exists => true);

-- Comparisons confirm each other, but a dump does not confirm itself.
DELETE FROM theirs WHERE filename = '/data/9';
SELECT now() AS dumped_at \gset
SELECT semsg.compare('theirs', '/data', :'dumped_at', force => true) > 0 FROM generate_series(1, 2);
TABLE found;
SELECT semsg.compare('theirs', '/data', now(), min_age => '1 hour') > 0;
TABLE found;
SELECT semsg.compare('theirs', '/data') > 0;
TABLE found;
SELECT semsg.compare('theirs', '/data', now() + '2 hours') > 0;
TABLE found;
SELECT semsg.compare('theirs', '/data', now()) > 0;
TABLE found;
SELECT first_seen_at = :'dumped_at' AS since_the_dump FROM semsg.findings ORDER BY run DESC LIMIT 1;

-- A dump that may be older than the file is no first look at it.
UPDATE semsg_internal.finding SET kind = 'undecided' WHERE run = (SELECT max(id) FROM semsg.runs);
SELECT semsg.compare('theirs', '/data', now()) > 0;
TABLE found;

-- An audit without a peer waits for comparisons, and the reconciler repairs after them.
SELECT semsg.add_audit('disk', NULL, '/data', '1 day', repair => 'apply');
SELECT semsg.run_audit('disk');
SELECT semsg.compare('theirs', '/data/1', audit => 'disk');
SELECT semsg.compare('theirs', audit => 'disk');
SELECT semsg.compare('theirs', dumped_at => now() + '2 hours', audit => 'disk');
CALL pass('2 days');
CALL next_day();
TABLE audit;
SELECT semsg.compare('theirs', dumped_at => clock_timestamp(), audit => 'disk') > 0;
TABLE audit;
SELECT semsg.compare('theirs', dumped_at => clock_timestamp(), audit => 'disk') > 0;
CALL serve();
TABLE audit;
SELECT path FROM files WHERE NOT online;

-- A repair that had to wait is dropped if a later run knows better.
DELETE FROM theirs WHERE filename = '/data/8';
SELECT count(semsg.compare('theirs', dumped_at => clock_timestamp(), audit => 'disk')) FROM generate_series(1, 2);
INSERT INTO theirs VALUES ('/data/8');
SELECT semsg.compare('theirs', dumped_at => clock_timestamp(), audit => 'disk') > 0;
CALL serve();
SELECT path FROM files WHERE NOT online;

-- So is one that has waited until its result is overdue.
BEGIN;
DELETE FROM theirs WHERE filename = '/data/8';
SELECT count(semsg.compare('theirs', dumped_at => clock_timestamp(), audit => 'disk')) FROM generate_series(1, 2);
UPDATE semsg_internal.run SET dumped_at = dumped_at - interval '3 days';
CALL serve();
TABLE audit;
SELECT path FROM files WHERE NOT online;
ROLLBACK;

-- A repair that fails is reported.
SELECT semsg.add_audit('disk', NULL, '/data', '1 day', repair => 'notify', replace => true);
SELECT semsg.remove_peer('site'), semsg.remove_route('out');
SELECT semsg.compare('theirs', dumped_at => clock_timestamp(), audit => 'disk') > 0;
CALL serve();
TABLE audit;
