-- semsg_lfc with file_operations, as an LFC and then as a DPM, and new files that arrive whole.
\set ECHO none
\i test/catalogues/setup.sql
\set ECHO all
CREATE EXTENSION semsg_lfc;
SELECT semsg.trust(regress.dn('catalogue'), '{*}', '{*}');
INSERT INTO lfc.cns_file_replica (fileid, status, host, sfn) VALUES
    (7, '-', 'se', 'srm://se:8443/srm?SFN=/run7/a'), (5, '-', 'se', 'davs://se/run7//b'),
    (5, '-', 'se', 'davs://se/run70/a');

-- LFC sends under the sfn, so the rename of an LFN is no news.
SELECT semsg_lfc.enable('lfc', file_operations => true);
UPDATE lfc.cns_file_metadata SET name = 'f' WHERE fileid = 7;
UPDATE lfc.cns_file_metadata SET filesize = 11 WHERE fileid = 7;
UPDATE lfc.cns_file_replica SET sfn = replace(sfn, 'AOD', 'ESD') WHERE host = 'se1.example.org';
UPDATE lfc.cns_file_replica SET sfn = replace(sfn, 'se1', 'se9') WHERE host = 'se1.example.org';
SELECT sent();

-- It renames replicas with their marks and in their own spelling.
SELECT semsg.notify_not_available('root://se/run7/a'), semsg.notify_rename('root://se/run7/a', 'root://se/run7/c'),
       semsg.notify_rename_directory('root://se/run7', 'root://se/run8');
SELECT applied();
SELECT lfc.fixture_lfn(fileid), sfn FROM lfc.cns_file_replica WHERE host = 'se' ORDER BY sfn COLLATE "C";
SELECT normal_name, fileid, sfn FROM semsg_lfc.unavailable_replicas;
INSERT INTO lfc.cns_file_replica (fileid, sfn) VALUES (6, 'davs://se/run9/b');
SELECT applied_rename(command, 'root://se' || was, 'root://se' || becomes) FROM (VALUES
    ('Rename', '/run8/c', '/run8/b'), ('RenameDirectory', '/run8', '/run9'), ('RenameDirectory', '/run8', '/run9/b'),
    ('Rename', '/run8/none', '/x'), ('Rename', '/run8', '/x'), ('RenameDirectory', '/run8/c', '/x'))
    v (command, was, becomes);
DELETE FROM lfc.cns_file_replica WHERE sfn = 'davs://se/run9/b';

-- Only a file's sole replica can change its contents.  A new size voids the old checksum.
\set file 'SELECT filesize, csumtype, csumvalue, poolname, fs FROM lfc.cns_file_metadata JOIN lfc.cns_file_replica USING (fileid) WHERE sfn ~ ''run8'' ORDER BY 1'
SELECT semsg.notify_changed('root://se/run8/c', 12, 'adler32', 'AB', poolname => 'p'),
       semsg.notify_changed('root://se/run8/b', 1, fs => '/refused'), semsg.notify_changed('root://se/none', 1);
SELECT applied();
:file;
SELECT semsg.notify_changed('root://se/run8/c', 13), semsg.notify_changed('root://se/run8/b', fs => '/fs2'),
       semsg.notify_changed('root://se/run70/a', 5368709120, 'AD', 'a1b2c3d');
SELECT applied();
:file;

-- None of the three reads the other replicas.
INSERT INTO lfc.cns_file_replica (fileid, sfn) SELECT 6, 'srm://se/many/' || n FROM generate_series(1, 5000) n;
ANALYZE lfc.cns_file_replica;
CREATE FUNCTION rows_read() RETURNS numeric LANGUAGE sql
RETURN (SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relnamespace = 'lfc'::regnamespace);
BEGIN;
SELECT rows_read() AS before \gset
SELECT semsg.notify_rename('srm://se/many/1', 'srm://se/one/1'), semsg.notify_rename('srm://se/none', 'srm://se/x'),
       semsg.notify_rename_directory('srm://se/one', 'srm://se/two'), semsg.notify_changed('srm://se/two/1', fs => '/fs');
SELECT applied();
SELECT rows_read() - :before BETWEEN 1 AND 500;
COMMIT;
DELETE FROM lfc.cns_file_replica WHERE fileid = 6;

-- "SFN=" under a renamed directory does not turn a replica's URL into that of another.
INSERT INTO lfc.cns_file_replica (fileid, sfn) VALUES (6, 'davs://se/odd/y&SFN=/precious');
SELECT applied_rename('RenameDirectory', 'davs://se/odd', 'davs://se/odd?');
SELECT applied_rename('RenameDirectory', 'davs://se/odd', 'srm://se/v2?SFN=/odd?');
SELECT sfn FROM lfc.cns_file_replica WHERE sfn ~ 'precious';
DELETE FROM lfc.cns_file_replica WHERE sfn ~ 'precious';

-- Without the option, DPM sends neither the owners and ACL of a new file nor its rename.
SELECT semsg_lfc.enable_dpm('lfc');
DELETE FROM lfc.cns_file_replica;
SELECT count(*) FROM sent();
INSERT INTO lfc.cns_file_replica (fileid, status, poolname, fs, sfn) VALUES (5, '-', 'p1', '/fs1', 'disk:/5');
UPDATE lfc.cns_file_metadata SET name = 'a' WHERE fileid = 5;
SELECT sent();

CREATE FUNCTION identify(path text, OUT lfn text, OUT guid text) LANGUAGE sql IMMUTABLE
BEGIN ATOMIC SELECT CASE WHEN path !~ '^/scratch' THEN path END, NULL; END;
SELECT semsg_lfc.enable_dpm('lfc', identify => 'identify', file_operations => true);
SELECT send FROM semsg.listings;

-- With it, the owners and the ACL follow AddReplica.
UPDATE lfc.cns_file_replica SET status = 'P';
UPDATE lfc.cns_file_replica SET status = '-';
SELECT sent();

-- A name that would pass for another as a URL does not fail the write.
BEGIN;
SELECT semsg.map_names('/', 'davs://dpm');
UPDATE lfc.cns_file_metadata SET name = 'a?SFN=precious' WHERE fileid = 5;
SELECT reason, detail FROM semsg.dead_letters;
SELECT count(*) FROM semsg.outbox;
ROLLBACK;

-- An upload that is renamed before its commit, a rename onto a file, and a directory that gains an LFN.
BEGIN;
INSERT INTO lfc.cns_file_replica (fileid, status, poolname, fs, sfn) VALUES (6, '-', 'p1', '/fs1', 'disk:/6');
UPDATE lfc.cns_file_metadata SET name = 'b' WHERE fileid = 6;
COMMIT;
BEGIN;
DELETE FROM lfc.cns_file_replica WHERE fileid = 5;
DELETE FROM lfc.cns_file_metadata WHERE fileid = 5;
UPDATE lfc.cns_file_metadata SET name = 'a' WHERE fileid = 6;
COMMIT;
UPDATE lfc.cns_file_metadata SET name = 'scratch' WHERE fileid = 3;
UPDATE lfc.cns_file_metadata SET name = 'grid' WHERE fileid = 3;
SELECT briefly_sent();

-- An overwrite precedes its AddReplica.  A file moves to another pool, in place or by a copy.
UPDATE lfc.cns_file_replica SET status = 'P';
BEGIN;
UPDATE lfc.cns_file_replica SET status = '-';
UPDATE lfc.cns_file_metadata SET filesize = 2, csumvalue = '02' WHERE fileid = 6;
COMMIT;
SELECT briefly_sent();
UPDATE lfc.cns_file_replica SET fs = '/fs2';
INSERT INTO lfc.cns_file_replica (fileid, status, poolname, fs, sfn) VALUES (6, '-', 'p3', '/fs3', 'other:/6');
DELETE FROM lfc.cns_file_replica WHERE sfn = 'disk:/6';
SELECT sent FROM sent() WHERE sent ~ '^FileChanged';

-- Applying keeps the parents' link counts and times.
UPDATE lfc.cns_file_metadata SET nlink = 2 WHERE fileid = 4;
SELECT semsg.notify_rename('/grid/atlas/a', '/grid/a'), semsg.notify_rename('/grid/a', '/grid/b'),
       semsg.notify_rename_directory('/grid/atlas', '/cms');
SELECT applied();
SELECT lfc.fixture_lfn(fileid), nlink, mtime > 1700000000, ctime > 1700000000 FROM lfc.cns_file_metadata
WHERE fileid < 7 ORDER BY fileid;
SELECT applied_rename(command, was, becomes) FROM (VALUES
    ('Rename', '/grid/b', '/cms/f'), ('RenameDirectory', '/cms', '/grid'), ('Rename', '/none', '/cms/f'),
    ('Rename', '/grid/b', '/none/b'), ('Rename', '/grid/b', '/cms/f/b'), ('Rename', '/grid/b', 'srm://other/b'),
    ('Rename', '/cms', '/x'), ('RenameDirectory', '/grid/b', '/x')) v (command, was, becomes);
SELECT semsg.map_names('/', 'srm://alias', send => false);
SELECT applied_rename('RenameDirectory', '/cms', 'srm://alias/cms/x');

-- FileChanged only compares.
SELECT semsg.notify_changed('/grid/b', 2, 'AD', '2'), semsg.notify_changed('/cms/f', 1), semsg.notify_changed('/cms', 1);
SELECT applied();
SELECT semsg.notify_changed('/grid/b', 2, 'MD', '2');
SELECT applied();
SELECT filesize FROM lfc.cns_file_metadata WHERE fileid = 7;
SELECT semsg_lfc.disable();
\set ECHO none
\i test/catalogues/teardown.sql
