\echo Use "CREATE EXTENSION semsg_lfc" to load this file. \quit

-- LFC as the central catalogue, or DPM as a site.  The two share one name-server schema.
--
-- The cns_* relations in the private schema are views of the catalogue, which enable() makes.

CREATE SCHEMA semsg_lfc;
COMMENT ON SCHEMA semsg_lfc IS 'semsg for LFC and DPM name servers';
CREATE SCHEMA semsg_lfc_internal;
COMMENT ON SCHEMA semsg_lfc_internal IS 'semsg_lfc''s helpers, which may change in any release';

CREATE TABLE semsg_lfc.unavailable_replicas (
    normal_name text,
    fileid bigint,
    sfn text NOT NULL,
    received_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (normal_name, fileid));
COMMENT ON TABLE semsg_lfc.unavailable_replicas IS
    'the replicas that their sites cannot serve, for which LFC has no status';
SELECT pg_extension_config_dump('semsg_lfc.unavailable_replicas', '');

-- semsg.normal_name() for an index, whose function every writer must be allowed to call.
CREATE FUNCTION semsg_lfc.replica_key(sfn text) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS '$libdir/semsg', 'semsg_normal_name';
COMMENT ON FUNCTION semsg_lfc.replica_key IS 'the normal form of a replica''s name, for its index';

-- Names

-- NULL unless the chain of parents reaches the root.
CREATE FUNCTION semsg_lfc_internal.path_of(id bigint) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    path text := '';
    component text;
BEGIN
    FOR depth IN 1 .. 2048 LOOP
        SELECT parent_fileid, name INTO id, component
        FROM semsg_lfc_internal.cns_file_metadata WHERE fileid = id;
        EXIT WHEN NOT FOUND;
        IF id = 0 THEN
            RETURN coalesce(nullif(path, ''), '/');
        END IF;
        path := '/' || component || path;
    END LOOP;
    RETURN NULL;
END $$;

-- The path is absolute and in normal form.  NULL unless all of it is found.
CREATE FUNCTION semsg_lfc_internal.id_of(path text) RETURNS bigint
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    id bigint := CASE WHEN starts_with(path, '/') THEN 0 END;
    component text;
BEGIN
    FOREACH component IN ARRAY '/'::text || string_to_array(substr(path, 2), '/') LOOP
        SELECT fileid INTO id FROM semsg_lfc_internal.cns_file_metadata
        WHERE parent_fileid = id AND name = component;
    END LOOP;
    RETURN id;
END $$;

-- The entry at a prefix, and all below it.
CREATE FUNCTION semsg_lfc_internal.tree(prefix text) RETURNS TABLE (id bigint, path text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE down (id, path) AS (
        SELECT semsg_lfc_internal.id_of(coalesce(nullif(prefix, ''), '/')), rtrim(prefix, '/')
        UNION ALL
        SELECT m.fileid, d.path || '/' || m.name
        FROM down d JOIN semsg_lfc_internal.cns_file_metadata m ON m.parent_fileid = d.id)
    TABLE down;
END $$;

-- Users and groups.  "tag" is u or g.  semsg's maps come first, and the name server has no rows for root.

CREATE FUNCTION semsg_lfc_internal.name_of(tag text, id int) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN coalesce(CASE tag
        WHEN 'u' THEN coalesce(
            semsg.user_name(id),
            (SELECT username FROM semsg_lfc_internal.cns_userinfo WHERE userid = id LIMIT 1))
        ELSE coalesce(
            semsg.group_name(id),
            (SELECT groupname FROM semsg_lfc_internal.cns_groupinfo WHERE gid = id LIMIT 1)) END,
        CASE id WHEN 0 THEN 'root' END);
END $$;

CREATE FUNCTION semsg_lfc_internal.local_id(tag text, name text) RETURNS int
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    id int := coalesce(CASE tag
        WHEN 'u' THEN coalesce(
            semsg.user_id(name),
            (SELECT userid FROM semsg_lfc_internal.cns_userinfo WHERE username = name),
            (SELECT min(userid) FROM semsg_lfc_internal.cns_userinfo
             WHERE semsg.normal_user(username) = semsg.normal_user(name)))
        ELSE coalesce(
            semsg.group_id(name),
            (SELECT gid FROM semsg_lfc_internal.cns_groupinfo WHERE groupname = name),
            (SELECT min(gid) FROM semsg_lfc_internal.cns_groupinfo
             WHERE semsg.normal_group(groupname) = semsg.normal_group(name))) END,
        CASE name WHEN 'root' THEN 0 END);
BEGIN
    IF id IS NULL THEN
        RAISE undefined_object USING MESSAGE = format(
            '%1$s "%2$s" has no local id: add it to the name server, or call semsg.map_%1$s()',
            CASE tag WHEN 'u' THEN 'user' ELSE 'group' END, name);
    END IF;
    RETURN id;
END $$;

-- ACLs.  The column is a list of letter, permission digit and id.  The letters are A owner, B user,
-- C owning group, D group, E mask and F other, in lower case for defaults.

-- An entry for an id that has no name is left out: it applies to nobody.
CREATE FUNCTION semsg_lfc_internal.posix_acl(acl text, mode int) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT string_agg(semsg.acl_entry(ascii(entry) >= ascii('a'), tag, name,
                                          substr(entry, 2, 1)::int), ',')
        FROM string_to_table(
                 coalesce(nullif(acl, ''), semsg_lfc_internal.with_mode('A00,C00,F00', mode)), ',') entry,
             translate(left(entry, 1), 'ABCDEFabcdef', 'uuggmouuggmo') tag,
             semsg_lfc_internal.name_of(tag, substring(entry FROM '^[BDbd].(.*)')::int) name
        WHERE name IS NOT NULL OR entry !~ '^[BDbd]');
END $$;

-- The group's bits go to the mask, if there is one.
CREATE FUNCTION semsg_lfc_internal.with_mode(acl text, mode int) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN regexp_replace(regexp_replace(regexp_replace(acl,
    '(?<=A)\d', (mode >> 6 & 7)::text),
    CASE WHEN acl ~ 'E' THEN '(?<=E)\d' ELSE '(?<=C)\d' END, (mode >> 3 & 7)::text),
    '(?<=F)\d', (mode & 7)::text);

CREATE FUNCTION semsg_lfc_internal.with_owners(acl text, uid int, gid int) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN regexp_replace(regexp_replace(acl, '(?<=A\d)\d+', uid::text), '(?<=C\d)\d+', gid::text);

-- Empty if the mode says it all.  The owners' ids are left to with_owners().
CREATE FUNCTION semsg_lfc_internal.native_acl(posix text) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    IF semsg.acl_mode(posix) IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the ACL lacks its owner, group or other entry';
    END IF;
    RETURN (
        SELECT CASE count(*) WHEN 3 THEN '' ELSE
                   string_agg(chr(letter) || bits || id, ',' ORDER BY letter, id) END
        FROM semsg.acl_entries(posix), coalesce(semsg_lfc_internal.local_id(tag, name), 0) id,
             LATERAL (SELECT ascii(translate(tag, 'ugmo', CASE WHEN is_default THEN 'acef' ELSE 'ACEF' END))
                             + (name IS NOT NULL)::int) l (letter));
END $$;

-- What DPM applies: Chmod, Chown and SetACL, each of which leaves the others' fields NULL.
CREATE FUNCTION semsg_lfc_internal.set_permissions(e semsg.entry) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    id bigint := semsg_lfc_internal.id_of(e.path);
    was record;
    file record;
BEGIN
    SELECT filemode, owner_uid, gid, acl INTO was FROM semsg_lfc_internal.cns_file_metadata
    WHERE fileid = id AND filemode & 61440 IN (16384, 32768) FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN 'unknown file';
    END IF;

    file := was;
    file.filemode := coalesce(file.filemode & ~4095 | e.unixperm,
                              file.filemode & ~511 | semsg.acl_mode(e.aclentries), file.filemode);
    file.owner_uid := coalesce(semsg_lfc_internal.local_id('u', e.username), file.owner_uid);
    file.gid := coalesce(semsg_lfc_internal.local_id('g', e.groupname), file.gid);
    file.acl := coalesce(semsg_lfc_internal.native_acl(e.aclentries), file.acl);
    file.acl := semsg_lfc_internal.with_owners(semsg_lfc_internal.with_mode(file.acl, file.filemode),
                                               file.owner_uid, file.gid);
    IF file = was THEN
        RETURN 'unchanged';
    END IF;

    UPDATE semsg_lfc_internal.cns_file_metadata
    SET filemode = file.filemode, owner_uid = file.owner_uid, gid = file.gid, acl = file.acl,
        ctime = extract(epoch FROM now())
    WHERE fileid = id;
    RETURN 'applied';
END $$;

-- What LFC applies

CREATE FUNCTION semsg_lfc_internal.set_availability(e semsg.entry, available boolean) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM semsg_lfc_internal.cns_file_replica
                   WHERE semsg_lfc.replica_key(sfn) = e.normal_name) THEN
        RETURN 'unknown file';
    ELSIF available THEN
        DELETE FROM semsg_lfc.unavailable_replicas WHERE normal_name = e.normal_name;
    ELSE
        INSERT INTO semsg_lfc.unavailable_replicas
        SELECT e.normal_name, fileid, sfn FROM semsg_lfc_internal.cns_file_replica
        WHERE semsg_lfc.replica_key(sfn) = e.normal_name ON CONFLICT DO NOTHING;
    END IF;
    RETURN CASE WHEN FOUND THEN 'applied' ELSE 'unchanged' END;
END $$;

CREATE FUNCTION semsg_lfc_internal.delete_replica(e semsg.entry) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM semsg_lfc_internal.cns_file_replica WHERE semsg_lfc.replica_key(sfn) = e.normal_name;
    RETURN CASE WHEN FOUND THEN 'applied' ELSE 'unknown file' END;
END $$;

-- Makes a file, or without a mode a directory, and the directories above it.  Each takes its owners
-- from its parent.  A directory also takes the mode and the ACL, and a file the default ACL.
CREATE FUNCTION semsg_lfc_internal.create_entry(path text, mode int, guid text, size bigint)
RETURNS bigint
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    above text := coalesce(substring(path FROM '^(.+)/'), '/');
    parent_id bigint := semsg_lfc_internal.id_of(above);
    parent record;
    new_id bigint;
    seconds int := extract(epoch FROM now());
BEGIN
    IF parent_id IS NULL AND above <> '/' THEN
        parent_id := semsg_lfc_internal.create_entry(above, NULL, NULL, 0);
    END IF;
    UPDATE semsg_lfc_internal.cns_file_metadata SET nlink = nlink + 1, mtime = seconds, ctime = seconds
    WHERE fileid = parent_id AND filemode & 61440 = 16384 RETURNING * INTO parent;
    IF NOT FOUND THEN
        RAISE wrong_object_type USING MESSAGE = format('"%s" is not a directory', above);
    END IF;
    IF mode IS NOT NULL THEN
        parent.acl := CASE WHEN parent.acl ~ 'e' THEN semsg_lfc_internal.with_owners(
            semsg_lfc_internal.with_mode(upper(substring(parent.acl FROM '[a-f].*')), mode),
            parent.owner_uid, parent.gid) ELSE '' END;
    END IF;

    UPDATE semsg_lfc_internal.cns_unique_id SET id = id + 1 RETURNING id INTO STRICT new_id;
    INSERT INTO semsg_lfc_internal.cns_file_metadata
        (fileid, parent_fileid, guid, name, filemode, nlink, owner_uid, gid, filesize, atime, mtime,
         ctime, fileclass, status, csumtype, csumvalue, acl)
    VALUES (new_id, parent_id, guid, split_part(path, '/', -1), coalesce(32768 | mode, parent.filemode),
            (mode IS NOT NULL)::int, parent.owner_uid, parent.gid, size, seconds, seconds, seconds, 0,
            '-', '', '', parent.acl);
    RETURN new_id;
END $$;

-- Finds or registers the file of an AddReplica, and refuses one that is not the same file.  As the
-- specification has it, only a new file takes the GUID: a site may not know that of an old one.
CREATE FUNCTION semsg_lfc_internal.logical_file(e semsg.entry) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    lfn text := semsg.normal_name(e.lfn);
    id bigint := semsg_lfc_internal.id_of(lfn);
    sum_type text := CASE upper(e.csumtype) WHEN 'ADLER32' THEN 'AD' WHEN 'MD5' THEN 'MD'
                                            WHEN 'CKSUM' THEN 'CS' ELSE upper(e.csumtype) END;
    problem text;
BEGIN
    IF id IS NULL AND starts_with(lfn, '/') AND e.guid IS NOT NULL THEN
        id := semsg_lfc_internal.create_entry(lfn, coalesce(e.mode, 436), e.guid, e.size);
    END IF;
    SELECT CASE WHEN filemode & 61440 <> 32768 THEN 'is not a regular file'
                WHEN filesize <> e.size THEN format('has size %s, not %s', filesize, e.size)
                WHEN csumtype = sum_type AND csumvalue <> ''
                 AND ltrim(lower(csumvalue), '0') <> ltrim(lower(e.csumvalue), '0')
                    THEN format('has checksum %s, not %s', csumvalue, e.csumvalue) END
    INTO problem FROM semsg_lfc_internal.cns_file_metadata WHERE fileid = id FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        problem := 'is not registered, and a new one needs an absolute path and a GUID';
    END IF;
    IF problem IS NOT NULL THEN
        RAISE data_exception USING MESSAGE = format('LFN "%s" %s', e.lfn, problem);
    END IF;

    UPDATE semsg_lfc_internal.cns_file_metadata SET csumtype = sum_type, csumvalue = lower(e.csumvalue)
    WHERE fileid = id AND coalesce(csumvalue, '') = '' AND sum_type IN ('AD', 'MD', 'CS')
      AND e.csumvalue IS NOT NULL;
    RETURN id;
END $$;

CREATE FUNCTION semsg_lfc_internal.add_replica(e semsg.entry) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    id bigint := semsg_lfc_internal.logical_file(e);
    new_status text := coalesce(e.status, '-');
    seconds int := extract(epoch FROM now());
    outcome text := semsg_lfc_internal.set_availability(e, true);
BEGIN
    IF outcome = 'unknown file' THEN
        INSERT INTO semsg_lfc_internal.cns_file_replica
            (fileid, nbaccesses, ctime, atime, ptime, ltime, r_type, status, f_type, setname, poolname,
             host, fs, sfn)
        VALUES (id, 0, seconds, seconds, 0, 0,
                CASE WHEN EXISTS (SELECT FROM semsg_lfc_internal.cns_file_replica WHERE fileid = id)
                     THEN 'S' ELSE 'P' END,
                new_status, coalesce(e.f_type, 'P'), '', coalesce(e.poolname, ''),
                coalesce(e.server, split_part(e.normal_name, '/', 1)), coalesce(e.fs, ''), e.sfn);
        RETURN 'applied';
    ELSIF EXISTS (SELECT FROM semsg_lfc_internal.cns_file_replica
                  WHERE semsg_lfc.replica_key(sfn) = e.normal_name AND fileid <> id) THEN
        RAISE unique_violation USING MESSAGE = format('"%s" is a replica of another LFN', e.sfn);
    END IF;
    UPDATE semsg_lfc_internal.cns_file_replica SET status = new_status
    WHERE semsg_lfc.replica_key(sfn) = e.normal_name AND status IS DISTINCT FROM new_status;
    RETURN CASE WHEN FOUND THEN 'applied' ELSE outcome END;
END $$;

-- The switches

-- Makes the views, and returns the catalogue's owner.
CREATE FUNCTION semsg_lfc_internal.link(schema regnamespace) RETURNS regrole
LANGUAGE sql RETURN semsg_internal.link_catalogue('semsg_lfc', schema,
    'cns_file_metadata', 'fileid, parent_fileid, guid, name, filemode, nlink, owner_uid, gid, filesize,
                          atime, mtime, ctime, fileclass, status, csumtype, csumvalue, acl',
    'cns_file_replica', 'fileid, nbaccesses, ctime, atime, ptime, ltime, r_type, status, f_type,
                         setname, poolname, host, fs, sfn',
    'cns_userinfo', 'userid, username', 'cns_groupinfo', 'gid, groupname', 'cns_unique_id', 'id');

-- The columns that both listings take from the file "m".
CREATE FUNCTION semsg_lfc_internal.listed_columns() RETURNS text
LANGUAGE sql IMMUTABLE RETURN $$
    m.filesize AS size, m.csumtype, m.csumvalue, m.filemode AS mode,
    semsg_lfc_internal.name_of('u', m.owner_uid) AS username,
    semsg_lfc_internal.name_of('g', m.gid) AS groupname$$;

-- A DBA may have built the index already, so as not to block writers.
CREATE FUNCTION semsg_lfc_internal.index_replicas(schema regnamespace) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    index regclass := to_regclass(schema || '.semsg_lfc_replica_key');
BEGIN
    IF index IS NULL THEN
        EXECUTE format('CREATE INDEX semsg_lfc_replica_key ON %s.cns_file_replica
                        (semsg_lfc.replica_key(sfn) text_pattern_ops)', schema);
    ELSIF NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = index AND indisvalid) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('index %s is not valid', index),
            HINT = 'Wait until it is built.  If building it has failed, drop it and build it again.';
    END IF;
END $$;

-- A replica's mark goes with it, or one that is registered again would start as unavailable.
CREATE FUNCTION semsg_lfc_internal.follow_replicas(schema regnamespace, owner regrole) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
BEGIN
    PERFORM semsg_internal.link_function('semsg_lfc', owner, 'unmark_replica()', $function$
        RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
        BEGIN
            DELETE FROM semsg_lfc.unavailable_replicas u
            WHERE u.normal_name = semsg_lfc.replica_key(OLD.sfn) AND u.fileid = OLD.fileid
              AND NOT EXISTS (SELECT FROM semsg_lfc_internal.cns_file_replica r
                              WHERE r.fileid = u.fileid AND semsg_lfc.replica_key(r.sfn) = u.normal_name);
            RETURN NULL;
        END $$ $function$);
    EXECUTE format('CREATE TRIGGER semsg_lfc_unmark_replica AFTER DELETE OR UPDATE OF fileid, sfn
                    ON %s.cns_file_replica
                    FOR EACH ROW EXECUTE FUNCTION semsg_lfc_internal.unmark_replica()', schema);
END $body$;

CREATE FUNCTION semsg_lfc.enable(
    schema regnamespace, apply_deletions boolean DEFAULT false, on_error text DEFAULT 'abort')
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    owner regrole := semsg_lfc_internal.link(schema);
    listed text := semsg_lfc_internal.listed_columns() || $$, r.sfn AS filename,
        semsg_lfc_internal.posix_acl(m.acl, m.filemode) AS acl,
        NOT EXISTS (SELECT FROM semsg_lfc.unavailable_replicas u
                    WHERE u.normal_name = semsg_lfc.replica_key(r.sfn) AND u.fileid = r.fileid)
            AS available$$;
BEGIN
    PERFORM semsg_lfc_internal.index_replicas(schema), semsg_lfc_internal.follow_replicas(schema, owner);

    -- Rules fire in the order of their names, and Chmod comes last since SetACL also sets the mode.
    PERFORM semsg.watch(
        'semsg_lfc ' || name, (schema || '.cns_file_metadata')::regclass, command, '{UPDATE}',
        format($$SELECT sfn AS filename, %s FROM semsg_lfc_internal.cns_file_replica
                 WHERE fileid = NEW.fileid AND sfn <> ''$$, fields),
        condition, on_error => on_error)
    FROM (VALUES
        ('1 owners', 'Chown', '(OLD.owner_uid, OLD.gid) IS DISTINCT FROM (NEW.owner_uid, NEW.gid)',
         $$semsg_lfc_internal.name_of('u', NEW.owner_uid) AS username,
           semsg_lfc_internal.name_of('g', NEW.gid) AS groupname$$),
        ('2 acl', 'SetACL', $$semsg_lfc_internal.with_owners(coalesce(OLD.acl, ''), 0, 0)
                              <> semsg_lfc_internal.with_owners(coalesce(NEW.acl, ''), 0, 0)$$,
         'semsg_lfc_internal.posix_acl(NEW.acl, NEW.filemode) AS aclentries'),
        ('3 mode', 'Chmod', '(OLD.filemode # NEW.filemode) & 4095 <> 0', 'NEW.filemode AS unixperm'))
        rules (name, command, condition, fields);

    PERFORM semsg_internal.link_handler('semsg_lfc', owner, command, outcome)
    FROM (VALUES ('AddReplica', 'semsg_lfc_internal.add_replica(e)'),
                 ('FileAvailable', 'semsg_lfc_internal.set_availability(e, true)'),
                 ('FileNotAvailable', 'semsg_lfc_internal.set_availability(e, false)'),
                 ('FileDeleted', CASE WHEN apply_deletions THEN 'semsg_lfc_internal.delete_replica(e)'
                                      ELSE 'semsg_lfc_internal.set_availability(e, false)' END))
         handlers (command, outcome);

    PERFORM semsg_internal.link_listing('semsg_lfc', owner,
        format($$SELECT %s FROM semsg_lfc_internal.cns_file_replica r
                 JOIN semsg_lfc_internal.cns_file_metadata m USING (fileid)
                 WHERE $1 = '' OR (semsg_lfc.replica_key(sfn) ~>=~ $1
                                   AND semsg_lfc.replica_key(sfn) ~<~ (rtrim($1, '/') || '0'))$$, listed),
        format('SELECT fileid AS batch_key, %s
                FROM (SELECT * FROM semsg_lfc_internal.cns_file_metadata
                      WHERE fileid > coalesce($2::bigint, -1) ORDER BY fileid LIMIT $3) m
                LEFT JOIN semsg_lfc_internal.cns_file_replica r USING (fileid)', listed),
        '{Chmod,Chown,SetACL}');
END $body$;
COMMENT ON FUNCTION semsg_lfc.enable IS 'makes the LFC in this schema the central catalogue';

CREATE FUNCTION semsg_lfc.enable_dpm(
    schema regnamespace, site_url text DEFAULT NULL, identify regproc DEFAULT NULL,
    on_error text DEFAULT 'abort')
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    owner regrole := semsg_lfc_internal.link(schema);
    replicas regclass := schema || '.cns_file_replica';
    listed text := format($$
        SELECT id AS batch_key, %s, n.lfn, coalesce(n.guid, m.guid) AS guid,
               CASE WHEN EXISTS (SELECT FROM semsg_lfc_internal.cns_file_replica
                                 WHERE fileid = id AND status = '-') THEN path END AS filename
        FROM %%s JOIN semsg_lfc_internal.cns_file_metadata m ON m.fileid = id
        LEFT JOIN semsg_lfc_internal.identify(path) n ON true$$, semsg_lfc_internal.listed_columns());
    deleted text := $$
        SELECT filename FROM semsg_lfc_internal.path_of(OLD.fileid) filename
        WHERE filename IS NOT NULL
          AND %s (SELECT FROM semsg_lfc_internal.cns_file_replica WHERE fileid = OLD.fileid)$$;
BEGIN
    PERFORM semsg_internal.link_site('semsg_lfc', owner, site_url, identify);

    -- At commit, since the size and the checksum may be set after the status.
    PERFORM semsg.watch('semsg_lfc stored', replicas, 'AddReplica', '{INSERT,UPDATE}', $$
        SELECT n.lfn, coalesce(n.guid, m.guid) AS guid, m.filemode AS mode, m.filesize AS size,
               m.csumtype, m.csumvalue, path AS sfn, NEW.status, NEW.poolname, NEW.fs,
               substring(NEW.f_type FROM '[VDP]') AS f_type
        FROM semsg_lfc_internal.cns_file_metadata m, semsg_lfc_internal.path_of(m.fileid) path,
             semsg_lfc_internal.identify(path) n
        WHERE m.fileid = NEW.fileid AND NEW.status = '-' AND n.lfn IS NOT NULL$$,
        $$NEW.status = '-' AND OLD.status IS DISTINCT FROM '-'$$, deferred => true, on_error => on_error);

    -- At once, while the file still has its name.  If one statement takes both the file and its
    -- replicas, only the second rule sees that name, since it has no lock_key.
    PERFORM semsg.watch('semsg_lfc removed', replicas, 'FileDeleted', '{DELETE}',
                        format(deleted, 'NOT EXISTS'), lock_key => 'OLD.fileid', on_error => on_error);
    PERFORM semsg.watch('semsg_lfc unlinked', (schema || '.cns_file_metadata')::regclass, 'FileDeleted',
                        '{DELETE}', format(deleted, 'EXISTS'), on_error => on_error);

    PERFORM semsg_internal.link_handler('semsg_lfc', owner, command, 'semsg_lfc_internal.set_permissions(e)')
    FROM unnest('{Chmod,Chown,SetACL}'::text[]) command;

    PERFORM semsg_internal.link_listing('semsg_lfc', owner, format(listed, 'semsg_lfc_internal.tree($1)'),
        format(listed, '(SELECT fileid, semsg_lfc_internal.path_of(fileid)
                         FROM semsg_lfc_internal.cns_file_metadata
                         WHERE fileid > coalesce($2::bigint, -1) ORDER BY fileid LIMIT $3) f (id, path)'),
        '{AddReplica,FileDeleted}');
END $body$;
COMMENT ON FUNCTION semsg_lfc.enable_dpm IS 'makes the DPM in this schema a site';

CREATE FUNCTION semsg_lfc.disable() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    index regclass;
BEGIN
    PERFORM semsg_internal.unlink_catalogue('semsg_lfc');
    FOR index IN SELECT oid FROM pg_class WHERE relname = 'semsg_lfc_replica_key' AND relkind IN ('i', 'I')
    LOOP
        EXECUTE format('DROP INDEX %s', index);
    END LOOP;
END $$;
COMMENT ON FUNCTION semsg_lfc.disable IS 'undoes enable() or enable_dpm()';

CALL semsg_internal.close_catalogue('semsg_lfc');
GRANT EXECUTE ON FUNCTION semsg_lfc.replica_key TO PUBLIC;
