-- How an attached table sends new files, renames and changes of content, and counts what it cannot.
CALL regress.reset();
\pset format unaligned
\pset tuples_only on
\pset fieldsep ' | '
\pset null NULL
CALL regress.loop_back();

CREATE VIEW counted AS
SELECT name, outcome, total FROM semsg.counters WHERE kind = 'table' ORDER BY 1, 2;

CREATE TABLE files (path text PRIMARY KEY, mode int, owner text, acl text, online boolean, guid text,
                    size bigint, sum text, status text, pool text, note text);
CREATE PROCEDURE attach_files(send text[], apply text[] DEFAULT '{}') LANGUAGE sql AS $$
    SELECT semsg.attach('files', 'path', 'mode', 'owner', acl => 'acl', available => 'online',
                        guid => 'guid', size => 'size', csumvalue => 'sum', status => 'status',
                        poolname => 'pool', send => send, apply => apply, replace => true)
$$;

-- The later commands, and AddReplica without an lfn, come only when asked for.
CALL attach_files(NULL, NULL);
SELECT send, apply, query ~ 'AS lfn' FROM semsg.attachments JOIN semsg.listings USING (relation, send);
CALL attach_files('{*}', '{*}');
SELECT send, apply, query ~ 'path AS lfn' FROM semsg.attachments JOIN semsg.listings USING (relation, send);
CREATE TABLE bare (path text, mode int);
SELECT regress.error_of(format('SELECT semsg.attach(''bare'', ''path'', send => %L)', list))
FROM unnest(ARRAY['{FileChanged}', '{*,AddReplica}', '{Reconcile}']) list;
SELECT semsg.attach('bare', 'path', send => '{*}');
SELECT send FROM semsg.attachments WHERE relation = 'bare'::regclass;

-- A new file arrives whole, with no more entries than that takes.
CALL attach_files(regress.all_commands());
INSERT INTO files (path, mode, owner, acl, online, size, status) VALUES
    ('/plain', 420, NULL, NULL, true, 1, NULL),
    ('/acl', 416, 'ann', 'u::rw,g::r,o::-', false, 2, NULL),
    ('/setuid', 2541, NULL, 'u::rwx,g::rx,o::rx', NULL, 3, NULL),
    ('/pending', NULL, NULL, NULL, true, 4, 'P'),
    ('/deleted', NULL, NULL, NULL, false, 5, 'D');
SELECT * FROM regress.queued();

-- With 1.0's commands, a rename is a deletion and an arrival, and new content is AddReplica again.
UPDATE files SET path = '/moved' WHERE path = '/acl';
UPDATE files SET size = 20 WHERE path = '/moved';
UPDATE files SET path = '//moved' WHERE path = '/moved';
UPDATE files SET path = '/moved' WHERE path = '//moved';
SELECT * FROM regress.queued();

-- With all commands.  Only AddReplica carries a GUID, and another spelling is no rename.
CALL attach_files('{*}');
UPDATE files SET path = '/a', owner = 'bob' WHERE path = '/moved';
UPDATE files SET sum = '0a1b', pool = 'fast' WHERE path = '/a';
UPDATE files SET guid = 'g1', size = 21 WHERE path = '/a';
UPDATE files SET path = '/./plain' WHERE path = '/plain';
SELECT * FROM regress.queued();

-- A file that is renamed into a route's prefixes follows whole.
SELECT semsg.add_route('site', 'main', '/queue/site', prefixes => '{/site}');
UPDATE files SET path = '/site/a' WHERE path = '/a';
UPDATE files SET path = '/site/b' WHERE path = '/site/a';
UPDATE files SET path = '/a' WHERE path = '/site/b';
SELECT * FROM regress.queued();
SELECT semsg.remove_route('site');
TABLE counted;

-- No command carries NULL.
UPDATE files SET owner = NULL, sum = NULL, note = 'not attached' WHERE path = '/a';
SELECT * FROM regress.queued();
TABLE counted;
SELECT * FROM semsg_internal.diagnose_uncarried() ORDER BY 3;

-- Counts are exact across savepoints, and are one row for each transaction until they are added up.
CALL attach_files('{Chmod}');
TABLE counted;
BEGIN;
UPDATE files SET size = size + 1;
SAVEPOINT kept;
UPDATE files SET path = '/b' WHERE path = '/a';
SAVEPOINT undone;
DELETE FROM files;
CALL attach_files('{Chmod}');
ROLLBACK TO undone;
RELEASE kept;
INSERT INTO files (path, size) VALUES ('/new', 1);
INSERT INTO bare VALUES ('/cannot have AddReplica');
COMMIT;
BEGIN;
DELETE FROM files;
ROLLBACK;
BEGIN;
DELETE FROM files WHERE path = '/new';
UPDATE files SET size = 0 WHERE path = '/b';
SET TRANSACTION READ ONLY;
COMMIT;
SELECT count(*) FROM semsg_internal.uncarried;
SELECT semsg_internal.add_up_uncarried();
SELECT count(*) FROM semsg_internal.uncarried;
TABLE counted;
SELECT * FROM semsg.diagnose() d WHERE d::text ~ 'Rename would';

-- Attaching again clears the counts, even those of its own transaction, and so does detaching.
BEGIN;
UPDATE files SET size = 1;
SAVEPOINT inner_level;
CALL attach_files('{Chmod}');
UPDATE files SET owner = 'eve' WHERE path = '/b';
COMMIT;
TABLE counted;
SELECT semsg.detach('files');
SELECT count(*) FROM semsg_internal.uncarried;

-- Whichever of a partitioned table, its partition and that one's partition sends, it does so by its
-- own attachment.  Only one of them can.
CREATE TABLE top (path text, a int, b int, c int) PARTITION BY LIST (path);
CREATE TABLE middle PARTITION OF top DEFAULT PARTITION BY LIST (path);
CREATE TABLE leaf PARTITION OF middle DEFAULT;
INSERT INTO top VALUES ('/p', 0, 0, 0);
CREATE PROCEDURE send_from(sender regclass) LANGUAGE sql AS $$
    SELECT semsg.attach(t, 'path', c, send => '{}', replace => true)
    FROM (VALUES ('top'::regclass, 'a'), ('middle', 'b'), ('leaf', 'c')) v (t, c);
    SELECT semsg.attach(relation, 'path', columns ->> 'mode', replace => true)
    FROM semsg.attachments WHERE relation = sender;
    UPDATE top SET a = a + 1, b = b + 10, c = c + 100;
$$;
CALL send_from('leaf');
CALL send_from('middle');
CALL send_from('top');
SELECT semsg.detach('leaf');
UPDATE leaf SET a = 4;
SELECT * FROM regress.queued();
SELECT regress.error_of($$SELECT semsg.attach('leaf', 'path')$$);
CALL send_from('leaf');
SELECT regress.error_of($$SELECT semsg.attach('top', 'path', replace => true)$$);
