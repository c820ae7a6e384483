-- rename_directory().
CALL regress.reset();
\pset format unaligned
\pset tuples_only on
\pset fieldsep ' | '
\pset null NULL
CALL regress.loop_back();

CREATE TABLE files (path varchar(100) PRIMARY KEY, size int, mode int);
INSERT INTO files VALUES ('/data/run7', 0), ('/data/run7/a', 1), ('/data/run7/sub/b', 2),
                         ('/data/run70/c', 3), ('/data/run7.log', 4);
CREATE VIEW paths AS SELECT string_agg(path, ' ' ORDER BY size) FROM files;
SELECT semsg.attach('files', 'path', 'mode', size => 'size', send => '{*}');

-- One entry, by whole components.  An empty directory sends nothing, and a plain UPDATE is by rows.
BEGIN;
SELECT semsg.rename_directory('files', '/data/run7/', '/data/run8');
SELECT mode FROM pg_locks WHERE relation = 'files'::regclass AND mode = 'ShareRowExclusiveLock';
UPDATE files SET mode = 384 WHERE size = 1;
COMMIT;
SELECT semsg.rename_directory('files', '/nothing', '/here');
UPDATE files SET path = replace(path, 'run70', 'run71');
SELECT * FROM regress.queued();
TABLE paths;

-- What it refuses.
CREATE TABLE loose (path text);
SELECT regress.error_of('SELECT semsg.rename_directory(' || arguments || ')')
FROM unnest(ARRAY[
    $$'files', '/data/run8', '/data/run71'$$, $$'files', '/data/run8', '/data/run7.log'$$,
    $$'files', '/data/run8', '/data/run8/in'$$, $$'files', '/', '/x'$$, $$'files', '/data', '/x/../y'$$,
    $$'files', NULL, '/x'$$, $$'loose', '/a', '/b'$$]) arguments;

-- It has its caller's rights.
CREATE ROLE regress_mover;
SELECT semsg.grant_access('regress_mover', 'notify');
\set as_mover 'SELECT regress.error_of($$SET LOCAL ROLE regress_mover; SELECT semsg.rename_directory(''files'', ''/data/run71'', ''/data/run72'')$$)'
:as_mover;
GRANT SELECT, UPDATE ON files TO regress_mover;
ALTER TABLE files ENABLE ROW LEVEL SECURITY;
:as_mover;
ALTER TABLE files DISABLE ROW LEVEL SECURITY;
:as_mover;
DROP OWNED BY regress_mover;
DROP ROLE regress_mover;
SELECT * FROM regress.queued();

-- What other triggers change is captured, and one that skips a row fails the call.
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_WHEN = 'AFTER' THEN
        INSERT INTO files VALUES (OLD.path, 5);
        UPDATE files SET mode = 256 WHERE path = OLD.path;
    END IF;
    NEW.path := NEW.path || '.old';
    RETURN CASE WHEN NEW.path !~ 'skip' THEN NEW END;
END $$;
CREATE TRIGGER early BEFORE UPDATE ON files FOR EACH ROW WHEN (NEW.size = 2) EXECUTE FUNCTION meddle();
CREATE TRIGGER late AFTER UPDATE ON files FOR EACH ROW WHEN (NEW.size = 1) EXECUTE FUNCTION meddle();
SELECT regress.error_of($$SELECT semsg.rename_directory('files', '/data/run8', '/data/skip')$$);
SELECT semsg.rename_directory('files', '/data/run8', '/data/run9');
SELECT * FROM regress.queued();
TABLE paths;
DROP TRIGGER early ON files;
DROP TRIGGER late ON files;

-- Files that come into a route's prefixes follow whole.
SELECT semsg.add_route('site', 'main', '/queue/site', prefixes => '{/site/sub}');
SELECT semsg.rename_directory('files', '/data/run9', '/site');
SELECT * FROM regress.queued();
SELECT semsg.remove_route('site');

-- Rows that change partitions are part of the one entry too.
CREATE TABLE parted (path text) PARTITION BY HASH (path);
CREATE TABLE even PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE odd PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO parted SELECT '/p/' || i FROM generate_series(1, 20) i;
SELECT semsg.attach('parted', 'path', send => '{*}');
SELECT semsg.rename_directory('parted', '/p', '/q');
SELECT * FROM regress.queued();

-- Without RenameDirectory, or with a name map under the directory, each file is sent by itself.
SELECT semsg.attach('files', 'path', send => '{Rename}', replace => true);
SELECT semsg.rename_directory('files', '/data/run72', '/data/run73');
SELECT semsg.attach('files', 'path', send => '{*}', replace => true);
SELECT semsg.map_names('/data/run73/c', 'srm://se/c');
SELECT semsg.rename_directory('files', '/data/run73', '/data/run74');
SELECT * FROM regress.queued();
