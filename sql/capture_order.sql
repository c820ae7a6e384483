-- The order in which swaps, chains, nested changes and moves between partitions are sent.
CALL regress.reset();
\pset format unaligned
\pset tuples_only on
\pset fieldsep ' | '
\pset null NULL
CALL regress.loop_back();

CREATE VIEW counted AS
SELECT name, outcome, total FROM semsg.counters WHERE kind = 'table' ORDER BY 1, 2;

CREATE TABLE files (path text UNIQUE DEFERRABLE, size int, owner text, mode int);
INSERT INTO files VALUES ('/d/a', 1, 'ann'), ('/d/b', 2, 'bob'), ('/d/c', 3, NULL);
CREATE PROCEDURE attach(relation regclass, send text[]) LANGUAGE sql AS $$
    SELECT semsg.attach(relation, 'path', 'mode', 'owner', size => 'size', send => send, apply => '{}',
                        replace => true)
$$;
\set swap 'UPDATE files SET path = translate(path, ''ab'', ''ba'')'

-- With 1.0's commands, all deletions come first.
CALL attach('files', '{AddReplica,FileDeleted,Chown}');
:swap;
SELECT * FROM regress.queued();

:swap;
SELECT count(*) FROM regress.queued();

-- With Rename, a cycle goes through a temporary name, and a chain goes out last link first.
CALL attach('files', '{*}');
:swap;
UPDATE files SET path = translate(path, 'abc', 'bce');
SELECT * FROM regress.queued();

-- The same in several statements.  A look at the outbox changes nothing.
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
UPDATE files SET path = '/d/c' WHERE size = 1;
SELECT command, entry FROM semsg.outbox;
UPDATE files SET path = '/d/a', mode = 384 WHERE size = 2;
UPDATE files SET path = '/d/b' WHERE size = 1;
UPDATE files SET path = '/d/c' WHERE size = 3;
SET TRANSACTION READ ONLY;
COMMIT;
SELECT * FROM regress.queued();

-- A name that is inserted before its old row is deleted ends with the new row, and no old owner.
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
INSERT INTO files VALUES ('/d/a', 4);
DELETE FROM files WHERE size = 2;
COMMIT;
SELECT * FROM regress.queued();

-- Other entries keep their place.  A rollback drops events, and takes their sending back.
BEGIN;
UPDATE files SET path = '/d/x' WHERE path = '/d/c';
SELECT semsg.notify_available('/d/x');
SAVEPOINT undone;
UPDATE files SET path = '/d/never' WHERE path = '/d/x';
ROLLBACK TO undone;
UPDATE files SET path = '/d/c' WHERE path = '/d/x';
RELEASE undone;
COMMIT;
SELECT * FROM regress.queued();

-- Entries that are made between a statement's rows do not cut a swap in two.
CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql
AS $$BEGIN PERFORM semsg.notify_available(NEW.path); RETURN NULL; END$$;
CREATE TRIGGER then_announce AFTER UPDATE ON files
FOR EACH ROW WHEN (OLD.path <> NEW.path) EXECUTE FUNCTION announce();
:swap;
SELECT * FROM regress.queued();
DROP TRIGGER then_announce ON files;

-- A name that cannot be sent fails its statement, although the rename is held back.
BEGIN;
SELECT regress.error_of($$UPDATE files SET path = '/d/../a' WHERE path = '/d/a'$$);
COMMIT;

-- The table may be rewritten or dropped, with its types, before the events are sent.
CREATE TYPE person AS ENUM ('ann', 'bob');
CREATE TABLE brief (path text, size int, owner person, mode int);
INSERT INTO brief VALUES ('/gone', 0, 'ann'), ('/one', 1, 'ann');
DELETE FROM brief WHERE size = 0;       -- so that the rewrite moves the other row
CALL attach('brief', '{*}');
BEGIN;
UPDATE brief SET path = '/two';
ALTER TABLE brief ALTER size TYPE bigint;
UPDATE brief SET path = '/three', owner = 'bob';
DROP TABLE brief;
DROP TYPE person;
COMMIT;
SELECT * FROM regress.queued();

-- A log that is full goes out in parts.
CREATE TABLE many (path text, size int, owner text, mode int);
INSERT INTO many SELECT '/old/' || i FROM generate_series(1, 15000) i;
CALL attach('many', '{*}');
BEGIN;
SET LOCAL maintenance_work_mem = '1MB';
UPDATE many SET path = replace(path, 'old', 'new');
SELECT sum(entries) > 0 FROM semsg_internal.outbox_chunk;
COMMIT;
SELECT command, count(*), count(DISTINCT filename) FROM regress.queued() GROUP BY 1;

-- Another trigger's changes fire first, and are sent in the order in which they were made.
CREATE TABLE keyed (path text PRIMARY KEY, size int, owner text, mode int);
INSERT INTO keyed VALUES ('/a', 1, 'ann');
CALL attach('keyed', '{*}');
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO keyed VALUES (OLD.path, 2);
    UPDATE keyed SET path = '/c', mode = 256 WHERE path = NEW.path;
    RETURN NULL;
END $$;
CREATE TRIGGER meddle AFTER UPDATE ON keyed FOR EACH ROW WHEN (NEW.path = '/b') EXECUTE FUNCTION meddle();
UPDATE keyed SET path = '/b';
SELECT * FROM regress.queued();

-- A row that is renamed into another partition is one Rename.
CREATE TABLE parted (path text PRIMARY KEY, size int, owner text, mode int) PARTITION BY RANGE (path);
CREATE TABLE early PARTITION OF parted FOR VALUES FROM (MINVALUE) TO ('/m');
CREATE TABLE late PARTITION OF parted DEFAULT;
INSERT INTO parted VALUES ('/a', 1, 'ann'), ('/b', 2, 'bob');
CALL attach('parted', '{*}');
UPDATE parted SET path = translate(path, 'ab', 'yz'), size = 2;
SELECT * FROM regress.queued();

-- A trigger that 1.0 made sees no inserts, and still deletes no file that exists.
CREATE TABLE legacy (pool int, path text, mode int) PARTITION BY LIST (pool);
CREATE TABLE legacy1 PARTITION OF legacy FOR VALUES IN (1);
CREATE TABLE legacy2 PARTITION OF legacy FOR VALUES IN (2);
CREATE INDEX ON legacy (path);
SELECT semsg.attach('legacy', 'path', 'mode');
CREATE OR REPLACE TRIGGER semsg_capture AFTER UPDATE OR DELETE ON legacy
FOR EACH ROW EXECUTE FUNCTION semsg_internal.capture_row();
INSERT INTO legacy VALUES (1, '/a', 1);
UPDATE legacy SET pool = 2, mode = 2;
BEGIN;
INSERT INTO legacy VALUES (1, '/a', 3);
DELETE FROM legacy WHERE pool = 2;
COMMIT;
UPDATE legacy SET pool = 2, path = '/b';
SELECT * FROM regress.queued();
TABLE counted;
