-- The extensions for LFC, DPM, dCache and Rucio, each on its test schema, owned by an ordinary role.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CALL regress.reset();
CALL regress.loop_back();
SELECT semsg.subscribe('in', 'main', '/queue/regress', gap_timeout => '0', replace => true);
\set ECHO none
\i test/catalogues/lfc.sql
\i test/catalogues/chimera.sql
\i test/catalogues/rucio.sql
\set ECHO all
CREATE ROLE regress_catalogue;
GRANT USAGE ON SCHEMA lfc, chimera, rucio TO regress_catalogue;
DO $$ DECLARE t regclass; BEGIN
    FOR t IN SELECT oid FROM pg_class WHERE relkind IN ('r', 'p')
             AND relnamespace::regnamespace::text IN ('lfc', 'chimera', 'rucio')
    LOOP EXECUTE format('ALTER TABLE %s OWNER TO regress_catalogue', t); END LOOP;
END $$;
CREATE EXTENSION semsg_lfc;
CREATE EXTENSION semsg_dcache;
CREATE EXTENSION semsg_rucio;

-- Shows what waits to be sent, and drops it.
CREATE FUNCTION sent() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT concat_ws(' ', command, filename, nullif(entry - '{filename,sfn}'::text[], '{}'))
                 FROM semsg.outbox;
    PERFORM regress.send();
END $$;
-- Applies what waits to be sent, and shows how each entry ended.
CREATE FUNCTION applied() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    TRUNCATE semsg_internal.received_message;
    PERFORM regress.deliver();
    RETURN QUERY SELECT concat_ws(' ', command, filename, '=>', outcome) FROM semsg.journal
                 WHERE direction = 'received';
    RETURN QUERY SELECT detail FROM semsg.dead_letters ORDER BY id;
    DELETE FROM semsg_internal.dead_letter;
END $$;
CREATE FUNCTION listed(prefix text) RETURNS SETOF jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE format(
        'SELECT jsonb_strip_nulls(to_jsonb(l)) - ''{batch_key,lfn,guid,acl}''::text[] FROM (%s) l
         WHERE filename IS NOT NULL ORDER BY filename', (SELECT query FROM semsg.listings)) USING prefix;
END $$;
-- Compares the listing, as its owner, with a dump in which one file has another size.
CREATE FUNCTION compared(name text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    started bigint;
BEGIN
    CREATE TEMPORARY TABLE dump ON COMMIT DROP AS SELECT name AS filename, 12345 AS size;
    started := semsg.compare('dump', substring(name FROM '^(.*)/'));
    RETURN QUERY SELECT concat_ws(' ', filename, kind, differences) FROM semsg.findings
                 WHERE run = started ORDER BY filename COLLATE "C";
END $$;
CREATE FUNCTION batched() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE format('SELECT filename FROM (%s) l WHERE filename IS NOT NULL ORDER BY 1',
                                (SELECT batch_query FROM semsg.listings)) USING '', '5', 1;
END $$;

-- LFC sends to each replica.  A chown is no change of the ACL.
SELECT semsg_lfc.enable('chimera');
SELECT semsg_lfc.enable('lfc');
UPDATE lfc.cns_file_metadata SET atime = 1;
UPDATE lfc.cns_file_metadata SET filemode = 33184, acl = 'A6101,B6102,B4555,C4101,D6102,E40,F00' WHERE fileid = 5;
UPDATE lfc.cns_file_metadata SET gid = 102, acl = replace(acl, 'C4101', 'C4102') WHERE fileid = 5;
UPDATE lfc.cns_file_metadata SET acl = '' WHERE fileid IN (4, 5);
SELECT sent();
SELECT listed('se2.example.net/pnfs');
SELECT compared('davs://se2.example.net/pnfs/example.net/atlas/AOD.0001.pool.root.1');
SELECT batched();

-- LFC applies AddReplica.
\set aod '/grid/atlas/AOD.0001.pool.root.1'
\set guid '6f1c2a9e-3b7d-4e55-9a10-0c4d2e8b7f0'
UPDATE lfc.cns_file_metadata SET acl = 'A70,C7101,D7102,E70,F50,a70,c70,d7102,e70,f50' WHERE fileid = 4;
SELECT count(semsg.notify_add_replica(lfn, guid, '640', size, 'adler32', sum, sfn => sfn)) FROM (VALUES
    (:'aod', NULL, 5368709120, 'A1B2C3D', 'davs://se3/known'),
    (:'aod', NULL, 5368709120, NULL, 'root://SE1.example.org//dpm/example.org/home/atlas/AOD.0001.pool.root.1'),
    (:'aod', NULL, 1, NULL, 'davs://se3/size'),
    (:'aod', NULL, 5368709120, 'ff', 'davs://se3/checksum'),
    (:'aod', :'guid' || 9, 5368709120, NULL, 'davs://se3/guid'),
    (:'aod' || '/below', :'guid' || 9, 1, NULL, 'davs://se3/below'),
    ('/grid/atlas', NULL, 0, NULL, 'davs://se3/directory'),
    ('/grid/atlas/no-guid', NULL, 1, NULL, 'davs://se3/no-guid'),
    ('/grid/atlas//run8/new', :'guid' || 8, 7, '0000abcd', 'davs://se3/new'),
    ('/grid/atlas/thief', :'guid' || 7, 7, NULL, 'srm://se3/known')) v (lfn, guid, size, sum, sfn);
SELECT applied();
SELECT fileid, lfc.fixture_lfn(fileid), filemode, nlink, gid, filesize, csumtype, csumvalue, acl
FROM lfc.cns_file_metadata WHERE fileid = 4 OR fileid > 7 ORDER BY 1;
TABLE lfc.cns_unique_id;
SELECT fileid, r_type, status, host, sfn FROM lfc.cns_file_replica WHERE host = 'se3' ORDER BY 1, 5;

-- Without the opt-in, a deleted replica is only marked.
SELECT semsg.notify_not_available(ARRAY['gsiftp://se2.example.net/pnfs/example.net/atlas/AOD.0001.pool.root.1',
                                        'srm://se3/kno', 'srm://se3/', '/known', 'srm://se3/kno%']),
       semsg.notify_deleted('srm://se3/known');
SELECT applied();
SELECT fileid, sfn FROM semsg_lfc.unavailable_replicas ORDER BY 2;
SELECT semsg_lfc.enable('lfc', apply_deletions => true);
SELECT semsg.notify_deleted('srm://se3/known'),
       semsg.notify_available('srm://se2.example.net/pnfs/example.net/atlas/AOD.0001.pool.root.1');
SELECT applied();
SELECT count(*), (SELECT count(*) FROM semsg_lfc.unavailable_replicas) FROM lfc.cns_file_replica WHERE fileid = 5;

-- DPM applies permissions, and keeps the type bits and the ACL column right.
SELECT semsg_lfc.enable_dpm('lfc', 'srm://se1.example.org');
\set file 'SELECT filemode, owner_uid, gid, acl FROM lfc.cns_file_metadata WHERE fileid = 5'
SELECT semsg.notify_set_acl(:'aod', 'user::rw,g::4,o:-,g:/atlas/Role=production/Capability=NULL:rwx,' || semsg.acl_entry(
    false, 'u', 'CN=Robot: Data Mover,O=Example University\, North Campus,C=US,DC=example,DC=org', 4));
SELECT applied();
:file;
SELECT semsg.notify_chmod(:'aod', '4750'), semsg.notify_chown(:'aod', 'root', '/atlas/Role=NULL');
SELECT applied();
:file;
SELECT semsg.notify_chown(:'aod', 'nobody'), semsg.notify_set_acl(:'aod', 'u::rw,g::r,o::r'),
       semsg.notify_chmod(:'aod', '4644');
SELECT applied();
:file;

-- DPM sends at commit, under the site's URL, and reports the last replica once.
BEGIN;
UPDATE lfc.cns_file_replica SET status = '-' WHERE fileid = 6;
UPDATE lfc.cns_file_metadata SET filesize = 99 WHERE fileid = 6;
COMMIT;
SELECT listed('/grid/atlas/run8');
SELECT compared('/grid/atlas/run8/new');
SELECT batched();
BEGIN;
DELETE FROM lfc.cns_file_replica WHERE fileid = 5;
DELETE FROM lfc.cns_file_metadata WHERE fileid = 5;
COMMIT;
SELECT sent();
SELECT semsg_lfc.disable(), semsg.unmap_names('srm://se1.example.org');

-- dCache: locations that go and return, pools, hard links and renames.
SELECT semsg_dcache.enable('chimera', 'davs://se2', apply_acls => true);
\set dir '/pnfs/example.net/atlas'
DELETE FROM chimera.t_locationinfo WHERE ilocation = 'pool_a01';
INSERT INTO chimera.t_locationinfo SELECT i, 1, 10, now(), now(), 1, p FROM unnest('{5,6}'::int[]) i, unnest('{a,b}'::text[]) p;
SELECT sent();
SELECT semsg_dcache.pool_offline('a'), semsg_dcache.pool_offline('a', 'b'), semsg_dcache.pool_online('pool_b07');
SELECT sent();
UPDATE chimera.t_dirs SET iname = 'cms' WHERE iname = 'atlas';
SELECT split_part(sent, ' {', 1) FROM sent() ORDER BY 1;
UPDATE chimera.t_dirs SET iname = 'atlas' WHERE iname = 'cms';
SELECT count(*) FROM sent();

-- An SRM upload is announced when it leaves /upload.  A delete has its full path, though the directory goes too.
INSERT INTO chimera.t_inodes SELECT 'U', itype, imode, 2, 0, 0, 0, 2, now(), now(), now() FROM chimera.t_inodes WHERE inumber = 1;
INSERT INTO chimera.t_dirs VALUES (1, 8, 'upload');
UPDATE chimera.t_dirs SET iparent = 8 WHERE ichild = 7;
UPDATE chimera.t_inodes SET iio = 3, isize = 5 WHERE inumber = 7;
INSERT INTO chimera.t_locationinfo VALUES (7, 1, 10, now(), now(), 1, 'a');
SELECT sent();
UPDATE chimera.t_dirs SET iparent = 4 WHERE ichild = 7;
SELECT sent();
BEGIN;
DELETE FROM chimera.t_dirs WHERE ichild = 4 OR iparent = 4;
SELECT sent() ORDER BY 1;
ROLLBACK;

SELECT semsg.map_user('anna', 3002), semsg.map_group('atlas', 3000);
SELECT semsg.notify_chown(:'dir' || '/calib.db', 'anna'), semsg.notify_chown(:'dir' || '/uploading.root', 'bob'),
       semsg.notify_set_acl(:'dir' || '/calib-link.db', 'u::rw,u:anna:rwx,g::r,g:atlas:w,m::rw,o::-');
SELECT applied();
SELECT imode, iuid, igid, igeneration FROM chimera.t_inodes WHERE inumber = 6;
SELECT type, access_msk, who, who_id, flags FROM chimera.t_acl ORDER BY ace_order;
SELECT listed(:'dir' || '/calib.db');
SELECT compared(:'dir' || '/calib.db');
SELECT batched();
SELECT semsg_dcache.disable(), semsg.unmap_names('davs://se2');

-- Rucio: URLs are mapped back to keys, and only bad_pfns and the end of an outage are written.
SELECT semsg_rucio.enable('rucio', unavailable_for => '2 hours');
SELECT rucio.fixture_hash_path('data24', 'AOD.0001.pool.root.1') AS aod,
       rucio.fixture_hash_path('user.amuster', 'ntuple_01.root') AS ntuple,
       rucio.fixture_hash_path('data24', 'new') AS new \gset
\set reports 'SELECT path, state, account, expires_at - created_at, created_at <= now() AT TIME ZONE ''UTC'' FROM rucio.bad_pfns ORDER BY 1, 2'
SET timezone = 'Asia/Tokyo';
SELECT semsg.notify_not_available(ARRAY[
    'https://DAV.example.org/atlas//rucio/' || :'aod', 'root://xrd.example.org/atlas/rucio/' || :'ntuple',
    'srm://se2.example.net:8443/srm/managerv2?SFN=/pnfs/example.net/atlas/AOD.0001.pool.root.1',
    'davs://dav.example.org/atlas/rucio/data24/00/00/AOD.0001.pool.root.1',
    'davs://dav.example.org/atlas/rucio2/' || :'aod', 'davs://other/atlas/rucio/' || :'aod',
    'davs://dav.example.org/atlas/rucio/' || :'new', '/atlas/rucio/' || :'aod']);
SELECT applied();
:reports;
INSERT INTO rucio.bad_replicas SELECT scope, name, rse_id, '', 'T', 'root', 1, '2999-01-01', '2024-01-01', '2024-01-01'
FROM rucio.replicas WHERE scope = 'data24';
SELECT semsg.notify_available('root://xrd.example.org//atlas/rucio/' || :'aod'),
       semsg.notify_add_replica('data24:new', size => 3, sfn => 'davs://dav.example.org/atlas/rucio/' || :'new');
SELECT applied();
SELECT expires_at <= now() AT TIME ZONE 'UTC' FROM rucio.bad_replicas ORDER BY rse_id;
SELECT rse, scope, name, pfn, bytes FROM semsg_rucio.new_replicas;
SELECT listed('xrd.example.org/atlas');
SELECT compared('srm://se2.example.net/pnfs/example.net/atlas/AOD.0001.pool.root.1');
SELECT semsg.notify_deleted('davs://dav.example.org/atlas/rucio/' || :'aod');
SELECT applied();
:reports;
SELECT semsg_rucio.enable('rucio', apply_deletions => true);
UPDATE rucio.replicas SET state = 'B' WHERE scope = 'user.amuster';
SELECT semsg.notify_deleted('davs://dav.example.org/atlas/rucio/' || p) FROM unnest(ARRAY[:'aod', :'ntuple', :'new']) p;
SELECT applied();
:reports;
SELECT semsg_rucio.disable();

-- Nothing is left behind.
SELECT (SELECT count(*) FROM semsg.rules), (SELECT count(*) FROM semsg.handlers), (SELECT count(*) FROM semsg.listings);
DROP EXTENSION semsg_lfc, semsg_dcache, semsg_rucio;
SET client_min_messages = warning;
DROP SCHEMA lfc, chimera, rucio CASCADE;
DROP OWNED BY regress_catalogue;
DROP ROLE regress_catalogue;
