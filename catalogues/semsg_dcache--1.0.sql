\echo Use "CREATE EXTENSION semsg_dcache" to load this file. \quit

-- dCache's Chimera as a site.
--
-- The t_* relations in the private schema are views of Chimera's tables, which enable() makes.
-- Chimera's own functions for paths are not used: they answer with the root, or with part of a path,
-- for what they cannot find.

CREATE SCHEMA semsg_dcache;
COMMENT ON SCHEMA semsg_dcache IS 'semsg for dCache''s Chimera';
CREATE SCHEMA semsg_dcache_internal;
COMMENT ON SCHEMA semsg_dcache_internal IS 'semsg_dcache''s helpers, which may change in any release';

-- Names

-- The path of a directory entry, or NULL unless the chain of parents reaches the root.
CREATE FUNCTION semsg_dcache_internal.path_of(parent bigint, name text) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    path text := '/' || name;
    above record;
BEGIN
    FOR depth IN 1 .. 2048 LOOP
        SELECT iparent, iname INTO above FROM semsg_dcache_internal.t_dirs WHERE ichild = parent;
        EXIT WHEN NOT FOUND;
        parent := above.iparent;
        path := '/' || above.iname || path;
    END LOOP;
    RETURN CASE parent WHEN semsg_dcache_internal.inumber_of('/') THEN path END;
END $$;

-- The path is absolute and in normal form.  NULL unless all of it is found.
CREATE FUNCTION semsg_dcache_internal.inumber_of(path text) RETURNS bigint
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    id bigint := (SELECT inumber FROM semsg_dcache_internal.t_inodes
                  WHERE ipnfsid = repeat('0', 36) AND starts_with(path, '/'));
    component text;
BEGIN
    FOREACH component IN ARRAY string_to_array(substr(path, 2), '/') LOOP
        SELECT ichild INTO id FROM semsg_dcache_internal.t_dirs WHERE iparent = id AND iname = component;
    END LOOP;
    RETURN id;
END $$;

-- A row for each hard link.
CREATE FUNCTION semsg_dcache_internal.links(inode bigint) RETURNS TABLE (id bigint, path text)
LANGUAGE plpgsql STABLE ROWS 1 AS $$
BEGIN
    RETURN QUERY SELECT inode, semsg_dcache_internal.path_of(iparent, iname)
                 FROM semsg_dcache_internal.t_dirs WHERE ichild = inode;
END $$;

-- An inode and all below it, as they are named if it has this path.
CREATE FUNCTION semsg_dcache_internal.tree(top bigint, top_path text) RETURNS TABLE (id bigint, path text)
LANGUAGE plpgsql STABLE ROWS 1 AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE down (id, path) AS (
        SELECT top, rtrim(top_path, '/')
        UNION ALL
        SELECT c.ichild, d.path || '/' || c.iname
        FROM down d, LATERAL (SELECT * FROM semsg_dcache_internal.t_dirs WHERE iparent = d.id OFFSET 0) c)
    TABLE down;
END $$;

-- What is sent

-- No row unless the inode is a regular file whose upload has ended.
CREATE FUNCTION semsg_dcache_internal.file(id bigint)
RETURNS TABLE (pnfsid text, size bigint, mode int, uid int, gid int, csumtype text, csumvalue text,
               available boolean)
LANGUAGE plpgsql STABLE ROWS 1 AS $$
BEGIN
    RETURN QUERY
    SELECT ipnfsid::text, isize, imode, iuid, igid, (ARRAY['AD', 'MD'])[c.itype], c.isum::text,
           EXISTS (SELECT FROM semsg_dcache_internal.t_locationinfo WHERE inumber = id AND istate = 1)
    FROM semsg_dcache_internal.t_inodes i
    LEFT JOIN (SELECT itype, isum FROM semsg_dcache_internal.t_inodes_checksum
               WHERE inumber = id AND itype IN (1, 2) ORDER BY itype LIMIT 1) c ON true
    WHERE i.inumber = id AND i.itype = 32768 AND i.iio <> 2;
END $$;

-- Whether none of an inode's usable locations is older than this transaction.  Its subtransactions
-- have later ids of their own.  So have other writers, which at worst repeats an entry.
CREATE FUNCTION semsg_dcache_internal.had_no_location(id bigint) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT bool_and(age(written_by) <= 0) FROM semsg_dcache_internal.t_locationinfo
            WHERE inumber = id AND istate = 1);
END $$;

-- The paths of the files on these pools, or with "nowhere_else" of those that have no other usable
-- location.  enable() makes published(), which leaves out uploads.
CREATE FUNCTION semsg_dcache_internal.files_on(pools text[], nowhere_else boolean) RETURNS SETOF text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF to_regclass('semsg_dcache_internal.t_locationinfo') IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'semsg_dcache is not enabled', HINT = 'Call semsg_dcache.enable().';
    ELSIF pools IS NULL OR array_position(pools, NULL) IS NOT NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'the name of a pool must not be NULL';
    END IF;
    RETURN QUERY
    SELECT path
    FROM (SELECT DISTINCT inumber FROM semsg_dcache_internal.t_locationinfo
          WHERE itype = 1 AND istate = 1 AND ilocation = ANY (pools)) l,
         semsg_dcache_internal.published(l.inumber) path
    WHERE NOT nowhere_else
       OR NOT EXISTS (SELECT FROM semsg_dcache_internal.t_locationinfo o
                      WHERE o.inumber = l.inumber AND istate = 1 AND ilocation <> ALL (pools));
END $$;

CREATE FUNCTION semsg_dcache.notify_pool_not_available(VARIADIC pools text[]) RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN (SELECT count(semsg.notify_not_available(path)) FROM semsg_dcache_internal.files_on(pools, true) path);
COMMENT ON FUNCTION semsg_dcache.notify_pool_not_available IS
    'queues FileNotAvailable for the files that are on these pools only, and returns how many';

CREATE FUNCTION semsg_dcache.notify_pool_available(VARIADIC pools text[]) RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN (SELECT count(semsg.notify_available(path)) FROM semsg_dcache_internal.files_on(pools, false) path);
COMMENT ON FUNCTION semsg_dcache.notify_pool_available IS
    'queues FileAvailable for the files on these pools, and returns how many';

-- What is applied

-- "tag" is u or g.
CREATE FUNCTION semsg_dcache_internal.local_id(tag text, name text) RETURNS int
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    id int := CASE tag WHEN 'u' THEN semsg.user_id(name) ELSE semsg.group_id(name) END;
BEGIN
    IF id IS NULL THEN
        RAISE undefined_object USING MESSAGE = format(
            '%1$s "%2$s" has no local id: call semsg.map_%1$s()',
            CASE tag WHEN 'u' THEN 'user' ELSE 'group' END, name);
    END IF;
    RETURN id;
END $$;

-- Gives an inode NFSv4 entries that allow what a POSIX ACL does, and returns whether they differ.
-- POSIX stops at the first class that matches, so each class is followed by entries that deny the
-- rest.  Default entries are dropped, and the mask is worked into the others.
CREATE FUNCTION semsg_dcache_internal.replace_acl(id bigint, is_file boolean, posix text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    mask int := (SELECT bits FROM semsg.acl_entries(posix) WHERE tag = 'm' AND NOT is_default);
    wanted int[];
BEGIN
    IF semsg.acl_mode(posix) IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the ACL lacks its owner, group or other entry';
    END IF;
    wanted := ARRAY(
        SELECT ARRAY[deny, (rwx >> 2 & 1) + (rwx >> 1 & 1) * 6 + (rwx & 1) * 32, who,
                     coalesce(semsg_dcache_internal.local_id(tag, name), -1), (tag = 'g')::int * 64]
        FROM semsg.acl_entries(posix) WITH ORDINALITY a, generate_series(0, 1) deny,
             LATERAL (SELECT CASE tag WHEN 'o' THEN 4 ELSE (tag = 'g')::int + (name IS NULL)::int * 2 END)
                 w (who),
             LATERAL (SELECT (bits & CASE WHEN who IN (2, 4) THEN 7 ELSE mask END) # (deny * 7)) b (rwx)
        WHERE mask IS NOT NULL AND NOT is_default AND tag <> 'm' AND rwx <> 0
        ORDER BY strpos('ugo', tag), (tag = 'g')::int * deny, ordinality, deny);
    IF wanted = ARRAY(SELECT ARRAY[type, access_msk, who, who_id, flags]
                      FROM semsg_dcache_internal.t_acl WHERE inumber = id ORDER BY ace_order) THEN
        RETURN false;
    END IF;

    DELETE FROM semsg_dcache_internal.t_acl WHERE inumber = id;
    INSERT INTO semsg_dcache_internal.t_acl
        (inumber, ace_order, rs_type, type, access_msk, who, who_id, flags)
    SELECT id, n - 1, is_file::int, wanted[n][1], wanted[n][2], wanted[n][3], wanted[n][4], wanted[n][5]
    FROM generate_subscripts(wanted, 1) n;
    RETURN true;
END $$;

-- Chmod, Chown and SetACL, each of which leaves the others' fields NULL.
CREATE FUNCTION semsg_dcache_internal.set_permissions(e semsg.entry) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    id bigint := semsg_dcache_internal.inumber_of(e.path);
    was record;
    inode record;
    acl_differs boolean := false;
BEGIN
    SELECT itype, imode, iuid, igid INTO was FROM semsg_dcache_internal.t_inodes
    WHERE inumber = id AND itype IN (16384, 32768) FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN 'unknown file';
    END IF;

    inode := was;
    inode.imode := coalesce(e.unixperm, inode.imode & ~511 | semsg.acl_mode(e.aclentries), inode.imode);
    inode.iuid := coalesce(semsg_dcache_internal.local_id('u', e.username), inode.iuid);
    inode.igid := coalesce(semsg_dcache_internal.local_id('g', e.groupname), inode.igid);
    IF e.aclentries IS NOT NULL THEN
        acl_differs := semsg_dcache_internal.replace_acl(id, inode.itype = 32768, e.aclentries);
    END IF;
    IF inode = was AND NOT acl_differs THEN
        RETURN 'unchanged';
    END IF;

    UPDATE semsg_dcache_internal.t_inodes
    SET imode = inode.imode, iuid = inode.iuid, igid = inode.igid, ictime = now(),
        igeneration = igeneration + 1
    WHERE inumber = id;
    RETURN 'applied';
END $$;

-- The switches

CREATE FUNCTION semsg_dcache.enable(
    schema regnamespace, site_url text DEFAULT NULL, identify regproc DEFAULT NULL,
    on_error text DEFAULT 'abort', apply_acls boolean DEFAULT false,
    upload_directory text DEFAULT '/upload')
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    owner regrole := semsg_internal.link_catalogue('semsg_dcache', schema,
        't_inodes', 'inumber, ipnfsid, itype, imode, iuid, igid, isize, iio, ictime, igeneration',
        't_dirs', 'iparent, ichild, iname',
        't_locationinfo', 'inumber, itype, istate, ilocation, xmin AS written_by',
        't_inodes_checksum', 'inumber, itype, isum',
        't_acl', 'inumber, ace_order, rs_type, type, access_msk, who, who_id, flags');
    is_public text := format('NOT semsg.name_within(path, ARRAY[%L])', upload_directory);
    -- These two follow a FROM item that has the columns id and path.
    finished text := ', semsg_dcache_internal.file(id) f WHERE ' || is_public;
    stored text := format(', semsg_dcache_internal.identify(path) n%s AND f.available AND n.lfn IS NOT NULL',
                          finished);
    replica text := 'n.lfn, coalesce(n.guid, md5(pnfsid || path)::uuid::text) AS guid,
                     mode, size, csumtype, csumvalue';
    announce text := format($$SELECT %s, path AS sfn, '-' AS status FROM $$, replica);
    of_inode text := announce || 'semsg_dcache_internal.links(NEW.inumber)' || stored;
    listed text := format('SELECT id AS batch_key, CASE WHEN %s AND size >= 0 THEN path END AS filename,
                                  semsg.user_name(uid) AS username, semsg.group_name(gid) AS groupname,
                                  available, %s FROM ', is_public, replica);
    details text := ' LEFT JOIN semsg_dcache_internal.file(id) ON true
                      LEFT JOIN semsg_dcache_internal.identify(path) n ON true';
    -- The old names of the files in a rename, by whether their new names are announced.
    old_names text := $$
        SELECT path AS filename
        FROM semsg_dcache_internal.path_of(OLD.iparent, OLD.iname) was,
             semsg_dcache_internal.tree(OLD.ichild, was) old_name %s AND %s (
            SELECT FROM (SELECT semsg_dcache_internal.path_of(NEW.iparent, NEW.iname)
                                || substr(old_name.path, length(was) + 1)) new_name (path) %s)$$;
    returned text := 'NEW.istate = 1 AND OLD.istate IS DISTINCT FROM 1';
    renamed text := '(OLD.iparent, OLD.iname) IS DISTINCT FROM (NEW.iparent, NEW.iname)';
BEGIN
    IF starts_with(semsg.normal_name(upload_directory), '/') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'upload_directory must be an absolute path';
    END IF;
    PERFORM semsg_internal.link_site('semsg_dcache', owner, site_url, identify);
    PERFORM semsg_internal.link_function('semsg_dcache', owner, 'published(inode bigint)', format(
        'RETURNS SETOF text LANGUAGE sql STABLE
         BEGIN ATOMIC SELECT path FROM semsg_dcache_internal.links(inode) %s; END', finished));
    EXECUTE format('GRANT EXECUTE ON FUNCTION semsg_dcache.notify_pool_not_available,
                                              semsg_dcache.notify_pool_available TO %s', owner);

    -- AddReplica waits for the commit, since the checksum comes last.  FileDeleted cannot, since the
    -- name goes first.  A location that comes before the checksum is an upload's, not a return.  A
    -- rename never sends FileDeleted alone, which could make the catalogue forget a file's last copy.
    PERFORM semsg.watch('semsg_dcache ' || name, (schema || '.' || relation)::regclass, command,
                        events::text[], query, condition, deferred, lock_key, on_error)
    FROM (VALUES
        ('uploaded', 't_inodes', 'AddReplica', '{UPDATE}', of_inode,
         'OLD.iio = 2 AND NEW.iio <> 2', true, NULL),
        ('checksummed', 't_inodes_checksum', 'AddReplica', '{INSERT}', of_inode, NULL, true, NULL),
        ('located', 't_locationinfo', 'AddReplica', '{INSERT,UPDATE}',
         of_inode || ' AND csumtype IS NULL AND semsg_dcache_internal.had_no_location(id)',
         returned, true, 'NEW.inumber'),
        ('named', 't_dirs', 'AddReplica', '{INSERT,UPDATE}',
         announce || 'semsg_dcache_internal.tree(
             NEW.ichild, semsg_dcache_internal.path_of(NEW.iparent, NEW.iname))' || stored,
         renamed, true, NULL),
        ('renamed', 't_dirs', 'FileDeleted', '{UPDATE}', format(old_names, finished, 'EXISTS', stored),
         renamed, false, NULL),
        ('hidden', 't_dirs', 'FileNotAvailable', '{UPDATE}',
         format(old_names, finished, 'NOT EXISTS', stored), renamed, false, NULL),
        ('removed', 't_dirs', 'FileDeleted', '{DELETE}',
         'SELECT path AS filename
          FROM (SELECT OLD.ichild, semsg_dcache_internal.path_of(OLD.iparent, OLD.iname)) l (id, path)'
         || finished, NULL, false, NULL),
        ('lost', 't_locationinfo', 'FileNotAvailable', '{UPDATE,DELETE}',
         'SELECT path AS filename FROM semsg_dcache_internal.links(OLD.inumber)' || finished
         || ' AND NOT available',
         'OLD.istate = 1 AND NEW.istate IS DISTINCT FROM 1', true, 'OLD.inumber'),
        ('returned', 't_locationinfo', 'FileAvailable', '{INSERT,UPDATE}',
         'SELECT path AS filename FROM semsg_dcache_internal.links(NEW.inumber)' || finished
         || ' AND csumtype IS NOT NULL AND semsg_dcache_internal.had_no_location(id)',
         returned, false, 'NEW.inumber'))
        rules (name, relation, command, events, query, condition, deferred, lock_key);

    PERFORM semsg_internal.link_handler(
        'semsg_dcache', owner, command, 'semsg_dcache_internal.set_permissions(e)')
    FROM unnest('{Chmod,Chown,SetACL}'::text[]) command WHERE command <> 'SetACL' OR apply_acls;

    PERFORM semsg_internal.link_listing('semsg_dcache', owner,
        listed || $$semsg_dcache_internal.tree(
            semsg_dcache_internal.inumber_of(coalesce(nullif($1, ''), '/')), $1)$$ || details,
        listed || '(SELECT inumber FROM semsg_dcache_internal.t_inodes
                    WHERE inumber > coalesce($2::bigint, -1) ORDER BY inumber LIMIT $3) i (id)
                   LEFT JOIN LATERAL (SELECT path FROM semsg_dcache_internal.links(i.id)) l ON true'
        || details,
        '{AddReplica,FileAvailable,FileNotAvailable,FileDeleted}');
END $body$;
COMMENT ON FUNCTION semsg_dcache.enable IS 'makes the Chimera in this schema a site';

CREATE FUNCTION semsg_dcache.disable() RETURNS void
LANGUAGE sql RETURN semsg_internal.unlink_catalogue('semsg_dcache');
COMMENT ON FUNCTION semsg_dcache.disable IS 'undoes enable()';

CALL semsg_internal.close_catalogue('semsg_dcache');
