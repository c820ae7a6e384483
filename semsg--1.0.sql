-- Made by joining src/schema/*.sql. Edit those files, then run make.

\echo Use "CREATE EXTENSION semsg" to load this file. \quit

-- These fail if the schemas exist, so nothing in them can have been planted by another role.
CREATE SCHEMA semsg;
COMMENT ON SCHEMA semsg IS 'keeps file catalogues and storage sites in sync';
CREATE SCHEMA semsg_internal;
COMMENT ON SCHEMA semsg_internal IS 'semsg''s tables and helpers, which may change in any release';

-- What grant_access() opens at each level.  Each file declares its own objects with allow().
CREATE TABLE semsg_internal.privilege (
    level text NOT NULL CHECK (level IN ('helpers', 'notify', 'monitor', 'admin')),
    privilege text NOT NULL);

CREATE PROCEDURE semsg_internal.allow(level text, VARIADIC privileges text[])
LANGUAGE sql BEGIN ATOMIC
    INSERT INTO semsg_internal.privilege SELECT level, unnest(privileges);
END;

CALL semsg_internal.allow('helpers', 'USAGE ON SCHEMA semsg');
CALL semsg_internal.allow('admin', 'USAGE ON SCHEMA semsg_internal');

-- Makes pg_dump keep the rows of these tables, and the positions of these sequences.  Such a table
-- can have no foreign key, since a parallel restore loads the tables in any order.
CREATE PROCEDURE semsg_internal.keep_in_dumps(VARIADIC relations regclass[])
LANGUAGE plpgsql AS $$
DECLARE
    relation regclass;
BEGIN
    FOREACH relation IN ARRAY relations LOOP
        PERFORM pg_extension_config_dump(relation, '');
    END LOOP;
END $$;

CREATE FUNCTION semsg_internal.configuration_changed() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_configuration_changed';

-- Marks a table that the workers must read again when a change to it commits.
CREATE PROCEDURE semsg_internal.tell_workers_of(relation regclass)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TRIGGER tell_workers AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s
                    EXECUTE FUNCTION semsg_internal.configuration_changed()', relation);
    EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER tell_workers', relation);
END $$;

-- For queues, whose few live rows say nothing of how fast dead ones pile up.
CREATE PROCEDURE semsg_internal.vacuum_often(relation regclass)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s SET (autovacuum_vacuum_scale_factor = 0.02,
                    autovacuum_vacuum_threshold = 500, vacuum_truncate = off)', relation);
END $$;

-- lz4 is many times faster than the default, but not every server is built with it.
CREATE PROCEDURE semsg_internal.compress_fast(relation regclass, column_name name)
LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_settings
               WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)) THEN
        EXECUTE format('ALTER TABLE %s ALTER %I SET COMPRESSION lz4', relation, column_name);
    END IF;
END $$;

-- PUBLIC, and the roles to which ALTER DEFAULT PRIVILEGES opens what the current user creates.
CREATE FUNCTION semsg_internal.default_grantees() RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT concat_ws(', ', 'PUBLIC', string_agg(DISTINCT acl.grantee::regrole::text, ', '))
        FROM pg_default_acl d, aclexplode(d.defaclacl) acl
        WHERE pg_get_userbyid(d.defaclrole) = current_user AND acl.grantee NOT IN (0, d.defaclrole));
CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg_internal.default_grantees');

-- Checks and normalises what users pass to the configuration functions.

CREATE FUNCTION semsg_internal.required(value text, parameter text) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF value IS NULL OR btrim(value) = '' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s must not be NULL or empty', parameter);
    END IF;
    RETURN btrim(value);
END $$;

-- The name of a broker, route or subscription.  It goes into logs and to brokers.
CREATE FUNCTION semsg_internal.object_name(name text) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    name := semsg_internal.required(name, 'name');
    IF octet_length(name) > 63 OR name ~ '[[:cntrl:]]' THEN
        RAISE invalid_name USING
            MESSAGE = 'a name may have at most 63 bytes, and no control characters';
    END IF;
    RETURN name;
END $$;

CREATE PROCEDURE semsg_internal.refuse_missing(kind text, name text, listing text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE undefined_object USING
        MESSAGE = format('%s "%s" does not exist', kind, name),
        HINT = format('The view semsg.%s lists those that do.', listing);
END $$;

CREATE PROCEDURE semsg_internal.refuse_duplicate(kind text, name text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE duplicate_object USING
        MESSAGE = format('%s "%s" already exists', kind, name),
        HINT = 'To change it, add replace => true.';
END $$;

-- The protocol's spelling of a command, or an error.
CREATE FUNCTION semsg_internal.command_name(command text) RETURNS text
LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'semsg_command_name';

-- The command table: a row for each field of each command, in the protocol's order.
CREATE FUNCTION semsg_internal.command_fields(
    OUT command text, OUT field_number int, OUT field text, OUT type regtype, OUT required boolean)
RETURNS SETOF record
LANGUAGE c IMMUTABLE ROWS 25 AS 'MODULE_PATHNAME', 'semsg_command_fields';

CREATE FUNCTION semsg_internal.command_list(commands text[]) RETURNS text[]
LANGUAGE sql IMMUTABLE STRICT
RETURN ARRAY(SELECT DISTINCT semsg_internal.command_name(c) COLLATE "C"
             FROM unnest(commands) c ORDER BY 1);

CREATE FUNCTION semsg_internal.normal_prefix(prefix text) RETURNS text
LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'semsg_normal_prefix';

CREATE FUNCTION semsg_internal.prefix_list(prefixes text[]) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(prefixes) = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'an empty list of prefixes matches no file',
            HINT = 'Use ''{/}'' for every path, or ''{*}'' for every path and URL.';
    END IF;
    RETURN ARRAY(SELECT DISTINCT semsg_internal.normal_prefix(p) COLLATE "C"
                 FROM unnest(prefixes) p ORDER BY 1);
END $$;

CREATE FUNCTION semsg_internal.normal_dn(dn text) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'semsg_normal_dn';

CALL semsg_internal.allow('admin',
    'EXECUTE ON FUNCTION semsg_internal.command_name, semsg_internal.command_list',
    'EXECUTE ON FUNCTION semsg_internal.command_fields, semsg_internal.required',
    'EXECUTE ON PROCEDURE semsg_internal.refuse_missing, semsg_internal.refuse_duplicate');

-- Entries as SQL sees them, and the functions that work on their parts.

-- After "filename" come the other fields of the command table, under their own names.
CREATE TYPE semsg.entry AS (
    number int,
    command text,
    sender text,
    normal_name text,
    path text,                  -- on this site; NULL for a URL that no name map covers
    filename text,
    unixperm int,
    username text,
    groupname text,
    aclentries text,
    lfn text,
    guid text,
    mode int,
    size bigint,
    csumtype text,
    csumvalue text,
    server text,
    sfn text,
    status text,
    f_type text,
    poolname text,
    fs text);
COMMENT ON TYPE semsg.entry IS 'one notification, as a set handler receives it';
COMMENT ON COLUMN semsg.entry.unixperm IS 'the mode that Chmod sets';
COMMENT ON COLUMN semsg.entry.mode IS 'the mode of an AddReplica; NULL for Chmod, which has unixperm';

CREATE TYPE semsg.outcome AS (number int, result text);
COMMENT ON TYPE semsg.outcome IS
    'what a set handler did with an entry: applied, unchanged, superseded, skipped or unknown file';

-- For display: bytes that the database's encoding cannot hold come out as escapes.
CREATE FUNCTION semsg_internal.unpack(pack bytea) RETURNS SETOF semsg.entry
LANGUAGE c IMMUTABLE STRICT ROWS 100 AS 'MODULE_PATHNAME', 'semsg_unpack';

-- For exact work: each entry as a pack of its own, with its file in normal form and the parts of
-- that file's state which it writes.
CREATE FUNCTION semsg_internal.split_pack(
    pack bytea, OUT number int, OUT file bytea, OUT writes int, OUT entry bytea)
RETURNS SETOF record
LANGUAGE c IMMUTABLE STRICT ROWS 100 AS 'MODULE_PATHNAME', 'semsg_split_pack';

CREATE FUNCTION semsg_internal.entry_fields(entry semsg.entry) RETURNS jsonb
LANGUAGE sql STABLE
RETURN nullif(jsonb_strip_nulls(to_jsonb(entry)) - '{number,command,sender,normal_name}'::text[],
              '{}');

CREATE FUNCTION semsg.normal_name(name text) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'semsg_normal_name';
COMMENT ON FUNCTION semsg.normal_name IS
    'the form of a path or URL that trust, ordering and lookup use; NULL if it has none';

CREATE FUNCTION semsg.name_within(name text, prefixes text[]) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'semsg_name_within_any';
COMMENT ON FUNCTION semsg.name_within IS 'whether one of the prefixes covers a path or URL';

-- The same for a name and prefixes that are in normal form already.
CREATE FUNCTION semsg_internal.file_within(file bytea, prefixes text[]) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'semsg_file_within';

CREATE FUNCTION semsg.mode_text(bits bigint, example text DEFAULT NULL) RETURNS text
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'semsg_mode_text';
COMMENT ON FUNCTION semsg.mode_text IS
    'raw permission bits as text such as 0644, or in the style of the example';

CREATE FUNCTION semsg.mode_bits(mode text) RETURNS int
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'semsg_mode_bits';
COMMENT ON FUNCTION semsg.mode_bits IS 'the raw bits of a mode such as 644 or rw-r--r--';

CREATE FUNCTION semsg.acl_mode(acl text) RETURNS int
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'semsg_acl_mode';
COMMENT ON FUNCTION semsg.acl_mode IS
    'the nine permission bits that an ACL implies; NULL without its owner, group and other entries';

CALL semsg_internal.allow('helpers',
    'EXECUTE ON FUNCTION semsg.normal_name, semsg.name_within',
    'EXECUTE ON FUNCTION semsg.mode_text, semsg.mode_bits, semsg.acl_mode');
CALL semsg_internal.allow('monitor',
    'EXECUTE ON FUNCTION semsg_internal.unpack, semsg_internal.entry_fields');

-- Maps between this site's local paths and the URLs under which others know its files.

CREATE TABLE semsg_internal.name_map (
    normal_url text PRIMARY KEY,
    url text NOT NULL,          -- as given, which is how it is sent
    path text NOT NULL,
    send boolean NOT NULL);
CREATE UNIQUE INDEX ON semsg_internal.name_map (path) WHERE send;
CALL semsg_internal.keep_in_dumps('semsg_internal.name_map');

-- Every backend caches the table.
CREATE FUNCTION semsg_internal.name_maps_changed() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_name_maps_changed';
CREATE TRIGGER tell_backends AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON semsg_internal.name_map
EXECUTE FUNCTION semsg_internal.name_maps_changed();
ALTER TABLE semsg_internal.name_map ENABLE ALWAYS TRIGGER tell_backends;

CREATE FUNCTION semsg.map_names(path text, url text, send boolean DEFAULT true) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    sent_as text;
BEGIN
    path := semsg_internal.normal_prefix(semsg_internal.required(path, 'path'));
    url := semsg_internal.required(url, 'url');
    IF NOT starts_with(path, '/') OR url NOT LIKE '_%://_%'
       OR starts_with(semsg_internal.normal_prefix(url), '/') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'names are mapped between an absolute path and a URL with a host',
            HINT = 'For example, semsg.map_names(''/data'', ''davs://se.example.org/data'').';
    END IF;
    SELECT m.url INTO sent_as FROM semsg_internal.name_map m
    WHERE send AND m.send AND m.path = path AND m.normal_url <> semsg.normal_name(url);
    IF FOUND THEN
        RAISE duplicate_object USING
            MESSAGE = format('files under %s are sent as %s already', path, sent_as),
            HINT = 'For a further URL under which they are only received, add send => false.';
    END IF;

    INSERT INTO semsg_internal.name_map VALUES (semsg.normal_name(url), url, path, send IS TRUE)
    ON CONFLICT (normal_url) DO UPDATE
    SET url = excluded.url, path = excluded.path, send = excluded.send;
END $$;
COMMENT ON FUNCTION semsg.map_names IS
    'says that the files under a local path are known to others under a URL';

CREATE FUNCTION semsg.unmap_names(url text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM semsg_internal.name_map WHERE normal_url = semsg.normal_name(btrim(unmap_names.url));
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_missing('name map for', url, 'name_maps');
    END IF;
END $$;
COMMENT ON FUNCTION semsg.unmap_names IS 'undoes map_names()';

CREATE VIEW semsg.name_maps AS SELECT path, url, send FROM semsg_internal.name_map;
COMMENT ON VIEW semsg.name_maps IS 'the local paths, and the URLs under which others know them';

CREATE FUNCTION semsg.to_url(path text) RETURNS text
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'semsg_to_url';
COMMENT ON FUNCTION semsg.to_url IS 'the name under which a file is sent: its URL, or else itself';

CREATE FUNCTION semsg.to_path(name text) RETURNS text
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'semsg_to_path';
COMMENT ON FUNCTION semsg.to_path IS
    'the local path, in normal form, of a path or a mapped URL; NULL for any other name';

CALL semsg_internal.allow('helpers', 'EXECUTE ON FUNCTION semsg.to_url, semsg.to_path');
CALL semsg_internal.allow('monitor', 'SELECT ON semsg.name_maps');
CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.map_names, semsg.unmap_names');

-- Maps between the names of users and groups, which travel, and this site's ids, which do not.

CREATE FUNCTION semsg.normal_user(name text) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'semsg_normal_user';
COMMENT ON FUNCTION semsg.normal_user IS
    'the form in which user names are compared: a DN by its structure, any other name as it is';

CREATE FUNCTION semsg.normal_group(name text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN regexp_replace(btrim(name, ' /'), '(/Role=NULL)?(/Capability=NULL)?$', '');
COMMENT ON FUNCTION semsg.normal_group IS
    'the form in which group names are compared: without outer slashes, Role=NULL or Capability=NULL';

CREATE TABLE semsg_internal.id_map (
    kind text CHECK (kind IN ('user', 'group')),
    normal_name text,
    name text NOT NULL,         -- as given, which is how it is sent
    id bigint NOT NULL,
    mapped_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (kind, normal_name));
CREATE INDEX ON semsg_internal.id_map (kind, id, mapped_at);
CALL semsg_internal.keep_in_dumps('semsg_internal.id_map');

CREATE FUNCTION semsg_internal.map_id(kind text, name text, normal_name text, id bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM semsg_internal.required(normal_name, 'name');
    IF (id >= 0) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'id must not be NULL or negative';
    END IF;
    INSERT INTO semsg_internal.id_map VALUES (kind, normal_name, btrim(name), id)
    ON CONFLICT ON CONSTRAINT id_map_pkey DO UPDATE SET name = excluded.name, id = excluded.id;
END $$;

CREATE FUNCTION semsg_internal.unmap_id(of_kind text, given text, normal text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM semsg_internal.id_map WHERE (kind, normal_name) = (of_kind, normal);
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_missing('map for ' || of_kind, given, 'id_maps');
    END IF;
END $$;

CREATE FUNCTION semsg.map_user(name text, id bigint) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN semsg_internal.map_id('user', name, semsg.normal_user(name), id);
COMMENT ON FUNCTION semsg.map_user IS 'gives a user name or DN a local id';

CREATE FUNCTION semsg.map_group(name text, id bigint) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN semsg_internal.map_id('group', name, semsg.normal_group(name), id);
COMMENT ON FUNCTION semsg.map_group IS 'gives a group name a local id';

CREATE FUNCTION semsg.unmap_user(name text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN semsg_internal.unmap_id('user', name, semsg.normal_user(name));
COMMENT ON FUNCTION semsg.unmap_user IS 'undoes map_user()';

CREATE FUNCTION semsg.unmap_group(name text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN semsg_internal.unmap_id('group', name, semsg.normal_group(name));
COMMENT ON FUNCTION semsg.unmap_group IS 'undoes map_group()';

CREATE VIEW semsg.id_maps AS SELECT kind, name, id FROM semsg_internal.id_map;
COMMENT ON VIEW semsg.id_maps IS 'the names of users and groups, with their local ids';

-- These two are called for each entry, and PL/pgSQL keeps its plans from one statement to the next.
CREATE FUNCTION semsg_internal.mapped_id(of_kind text, normal text) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT id FROM semsg_internal.id_map WHERE (kind, normal_name) = (of_kind, normal));
END $$;

CREATE FUNCTION semsg_internal.mapped_name(of_kind text, of_id bigint) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT name FROM semsg_internal.id_map WHERE (kind, id) = (of_kind, of_id)
            ORDER BY mapped_at LIMIT 1);
END $$;

CREATE FUNCTION semsg.user_id(name text) RETURNS bigint
LANGUAGE sql STABLE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN semsg_internal.mapped_id('user', semsg.normal_user(name));
COMMENT ON FUNCTION semsg.user_id IS 'the local id of a user name in any spelling, or NULL';

CREATE FUNCTION semsg.group_id(name text) RETURNS bigint
LANGUAGE sql STABLE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN semsg_internal.mapped_id('group', semsg.normal_group(name));
COMMENT ON FUNCTION semsg.group_id IS 'the local id of a group name in any spelling, or NULL';

CREATE FUNCTION semsg.user_name(id bigint) RETURNS text
LANGUAGE sql STABLE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN semsg_internal.mapped_name('user', id);
COMMENT ON FUNCTION semsg.user_name IS 'the user name that was first mapped to a local id, or NULL';

CREATE FUNCTION semsg.group_name(id bigint) RETURNS text
LANGUAGE sql STABLE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN semsg_internal.mapped_name('group', id);
COMMENT ON FUNCTION semsg.group_name IS 'the group name that was first mapped to a local id, or NULL';

CALL semsg_internal.allow('helpers',
    'EXECUTE ON FUNCTION semsg.normal_user, semsg.user_id, semsg.user_name',
    'EXECUTE ON FUNCTION semsg.normal_group, semsg.group_id, semsg.group_name');
CALL semsg_internal.allow('monitor', 'SELECT ON semsg.id_maps');
CALL semsg_internal.allow('admin',
    'EXECUTE ON FUNCTION semsg.map_user, semsg.unmap_user, semsg.map_group, semsg.unmap_group');

-- Takes POSIX ACLs apart and puts them together, for catalogues that store them in their own way.

CREATE FUNCTION semsg.normal_acl(acl text) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'semsg_normal_acl';
COMMENT ON FUNCTION semsg.normal_acl IS 'an ACL in any spelling as the short form that is sent';

CREATE FUNCTION semsg.acl_entries(acl text)
RETURNS TABLE (is_default boolean, tag text, name text, bits int)
LANGUAGE sql STABLE ROWS 6 BEGIN ATOMIC
    SELECT entry LIKE 'd:%', split_part(entry, ':', -3),
           convert_from(decode(nullif(split_part(entry, ':', -2), ''), 'escape'), getdatabaseencoding()),
           translate(right(entry, 3), 'rwx-', '1110')::bit(3)::int
    FROM string_to_table(semsg.normal_acl(acl), ',') entry;
END;
COMMENT ON FUNCTION semsg.acl_entries IS
    'the entries of an ACL: tag is u, g, m or o, name is NULL if there is none, and bits is 0 to 7';

CREATE FUNCTION semsg.acl_entry(is_default boolean, tag text, name text, bits int) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN is_default THEN 'd:' ELSE '' END || tag || ':'
    || replace(replace(replace(replace(replace(coalesce(name, ''),
           '\', '\134'), ',', '\054'), ':', '\072'), ' ', '\040'), '#', '\043')
    || ':' || (bits & 7)::text;
COMMENT ON FUNCTION semsg.acl_entry IS 'one entry of an ACL, to be joined with others by commas';

CALL semsg_internal.allow('helpers',
    'EXECUTE ON FUNCTION semsg.normal_acl, semsg.acl_entries, semsg.acl_entry');

-- The files that this database signs and verifies with.

CREATE TABLE semsg_internal.identity (
    one_row boolean PRIMARY KEY DEFAULT true CHECK (one_row),
    cert text,
    key text,
    key_password text,
    ca_dir text,
    crl text NOT NULL CHECK (crl IN ('required', 'if present', 'off')));
CALL semsg_internal.keep_in_dumps('semsg_internal.identity');
CALL semsg_internal.tell_workers_of('semsg_internal.identity');

CREATE PROCEDURE semsg_internal.require_superuser(caller name, action text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT (SELECT rolsuper FROM pg_roles WHERE rolname = caller) THEN
        RAISE insufficient_privilege USING MESSAGE = format('only a superuser can %s', action);
    END IF;
END $$;

-- Loads the files as the publisher would.  If "problem" is set, the rest is NULL.
CREATE FUNCTION semsg_internal.inspect_identity(
    cert text, key text, key_password text,
    OUT problem text, OUT remedy text, OUT subject text, OUT expires timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_inspect_identity';

CREATE FUNCTION semsg_internal.inspect_ca_dir(
    ca_dir text,
    OUT problem text, OUT remedy text, OUT crls int, OUT crl_expires timestamptz, OUT crl_file text,
    OUT bad_file text)
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'semsg_inspect_ca_dir';

CREATE FUNCTION semsg.set_identity(
    cert text DEFAULT NULL, key text DEFAULT NULL, ca_dir text DEFAULT NULL,
    key_password text DEFAULT NULL, crl text DEFAULT 'if present')
RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    subject text;
    problem text;
    remedy text;
BEGIN
    CALL semsg_internal.require_superuser(current_user, 'name files on the server');
    crl := translate(lower(btrim(crl)), '_-', '  ');
    IF crl IS NULL OR crl NOT IN ('required', 'if present', 'off') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'crl must be ''required'', ''if present'' or ''off''';
    END IF;
    IF cert IS NULL AND (key IS NOT NULL OR ca_dir IS NULL) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'cert is missing',
            HINT = 'Sending needs cert and key. Receiving needs only ca_dir.';
    END IF;

    IF cert IS NOT NULL THEN
        key := coalesce(key, cert);
        SELECT i.problem, i.remedy, i.subject INTO problem, remedy, subject
        FROM semsg_internal.inspect_identity(cert, key, key_password) i;
    END IF;
    IF problem IS NULL AND ca_dir IS NOT NULL THEN
        SELECT d.problem, d.remedy INTO problem, remedy
        FROM semsg_internal.inspect_ca_dir(ca_dir) d;
    END IF;
    IF problem IS NOT NULL THEN
        RAISE config_file_error USING
            MESSAGE = problem, HINT = coalesce(remedy, 'The server itself reads these files.');
    END IF;

    DELETE FROM semsg_internal.identity;
    INSERT INTO semsg_internal.identity VALUES (true, cert, key, key_password, ca_dir, crl);
    RETURN subject;
END $$;
COMMENT ON FUNCTION semsg.set_identity IS
    'names the certificate, key and CA directory on the server, and returns the certificate''s DN';

CREATE FUNCTION semsg.remove_identity() RETURNS void
LANGUAGE sql BEGIN ATOMIC
    DELETE FROM semsg_internal.identity;
END;
COMMENT ON FUNCTION semsg.remove_identity IS 'forgets the files that set_identity() named';

CREATE FUNCTION semsg_internal.describe_identity(
    OUT dn text, OUT expires timestamptz, OUT cert text, OUT key text, OUT ca_dir text,
    OUT crl text)
RETURNS SETOF record
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp ROWS 1 BEGIN ATOMIC
    SELECT c.subject, c.expires, i.cert, i.key, i.ca_dir, i.crl
    FROM semsg_internal.identity i, semsg_internal.inspect_identity(i.cert, i.key, i.key_password) c;
END;

CREATE VIEW semsg.identity AS SELECT * FROM semsg_internal.describe_identity();
COMMENT ON VIEW semsg.identity IS 'the certificate, key and CA directory in use';

CALL semsg_internal.allow('monitor',
    'SELECT ON semsg.identity', 'EXECUTE ON FUNCTION semsg_internal.describe_identity');

-- Brokers: named sets of independent URLs.

CREATE TABLE semsg_internal.broker (
    name text PRIMARY KEY,
    urls text[] NOT NULL,       -- with their passwords
    ca_file text);
CALL semsg_internal.keep_in_dumps('semsg_internal.broker');
CALL semsg_internal.tell_workers_of('semsg_internal.broker');

-- The URL without its password, or an error.
CREATE FUNCTION semsg_internal.display_url(url text) RETURNS text
LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'semsg_display_url';

-- Raises an error if a route or subscription has an option that one of its URLs cannot honour.
CREATE FUNCTION semsg_internal.check_links() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_check_links';

CREATE FUNCTION semsg.add_broker(name text, urls text[], replace boolean DEFAULT false)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    name := semsg_internal.object_name(name);
    urls := ARRAY(SELECT unnest(urls));
    IF cardinality(urls) = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'a broker needs at least one URL',
            HINT = 'For example, ARRAY[''amqps://mq.example.org''].';
    END IF;
    IF (SELECT count(DISTINCT semsg_internal.display_url(u)) FROM unnest(urls) u)
       < cardinality(urls) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the same URL is given twice';
    END IF;

    INSERT INTO semsg_internal.broker VALUES (name, urls)
    ON CONFLICT ON CONSTRAINT broker_pkey DO UPDATE SET urls = excluded.urls WHERE replace;
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_duplicate('broker', name);
    END IF;
    PERFORM semsg_internal.check_links();
END $$;
COMMENT ON FUNCTION semsg.add_broker IS
    'names a set of independent brokers: messages go to any one, and are taken from all';

CREATE FUNCTION semsg_internal.existing_broker(name text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM semsg_internal.broker b WHERE b.name = btrim(existing_broker.name) FOR KEY SHARE;
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_missing('broker', name, 'brokers');
    END IF;
    RETURN btrim(name);
END $$;

CREATE FUNCTION semsg.set_broker_ca(name text, ca_file text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    CALL semsg_internal.require_superuser(current_user, 'name files on the server');
    name := semsg_internal.existing_broker(name);
    PERFORM pg_read_binary_file(ca_file, 0, 1);
    UPDATE semsg_internal.broker b SET ca_file = ca_file WHERE b.name = name;
END $$;
COMMENT ON FUNCTION semsg.set_broker_ca IS
    'names a file of CAs for a broker''s TLS certificate, besides those in the CA directory';

CREATE FUNCTION semsg.remove_broker(name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    -- The lock insists on READ COMMITTED, so the check sees whatever the delete has waited for.
    PERFORM semsg_internal.lock_sealing();
    name := semsg_internal.existing_broker(name);
    DELETE FROM semsg_internal.broker b WHERE b.name = name;
    IF EXISTS (SELECT FROM semsg_internal.endpoint e WHERE e.broker = name) THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('broker "%s" is in use', name),
            HINT = 'Remove its routes and subscriptions first.';
    END IF;
END $$;
COMMENT ON FUNCTION semsg.remove_broker IS 'removes a broker that nothing uses';

-- A barrier, so that no function in the reader's query can be shown a password.
CREATE VIEW semsg.brokers WITH (security_barrier) AS
SELECT name, ARRAY(SELECT semsg_internal.display_url(u) FROM unnest(urls) u) AS urls, ca_file
FROM semsg_internal.broker;
COMMENT ON VIEW semsg.brokers IS 'the brokers and their URLs, without passwords';

CALL semsg_internal.allow('monitor',
    'SELECT ON semsg.brokers', 'EXECUTE ON FUNCTION semsg_internal.display_url');
CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.add_broker, semsg.remove_broker');

-- Tells this database from its copies.
--
-- A route or subscription records the home in which it was made or resumed.  The token is not
-- dumped, so a restore has a new one, and a copy of a template has another OID.  pg_upgrade and
-- standbys keep both.

CREATE TABLE semsg_internal.installation (token uuid NOT NULL);
INSERT INTO semsg_internal.installation VALUES (gen_random_uuid());

CREATE VIEW semsg_internal.this_home AS
SELECT i.token::text || '/' || d.oid::text AS home
FROM semsg_internal.installation i, pg_database d
WHERE d.datname = current_database();

-- How many entries have ended in each way.
--
-- Workers only insert, and add the rows up now and then.  Updating one row at each commit would
-- slow down for as long as an old snapshot pins its dead versions.

CREATE TABLE semsg_internal.tally (
    kind text NOT NULL CHECK (kind IN ('route', 'subscription')),
    name text,
    outcome text NOT NULL,
    amount bigint NOT NULL);
-- Else a publication FOR ALL TABLES would forbid the deletes.
ALTER TABLE semsg_internal.tally REPLICA IDENTITY FULL;
CALL semsg_internal.keep_in_dumps('semsg_internal.tally');
CALL semsg_internal.vacuum_often('semsg_internal.tally');

CREATE FUNCTION semsg_internal.add_up_tallies(of_kind text) RETURNS void
LANGUAGE sql BEGIN ATOMIC
    WITH parts AS (DELETE FROM semsg_internal.tally WHERE kind = of_kind RETURNING *)
    INSERT INTO semsg_internal.tally
    SELECT kind, name, outcome, sum(amount) FROM parts GROUP BY kind, name, outcome;
END;

CREATE VIEW semsg.counters AS
SELECT kind, name, outcome, sum(amount)::bigint AS total
FROM semsg_internal.tally
GROUP BY kind, name, outcome;
COMMENT ON VIEW semsg.counters IS 'how many entries have ended in each way, since the beginning';

CALL semsg_internal.allow('monitor', 'SELECT ON semsg.counters');

-- Where entries wait between the writer's commit and the broker's acceptance.

-- Written and drained by C code that knows these columns and the primary key.
CREATE TABLE semsg_internal.outbox_chunk (
    id bigint PRIMARY KEY,
    queued_at timestamptz NOT NULL,
    entries int NOT NULL,
    pack bytea NOT NULL);
CALL semsg_internal.compress_fast('semsg_internal.outbox_chunk', 'pack');
CALL semsg_internal.vacuum_often('semsg_internal.outbox_chunk');

-- Ids give the order of changes, so no backend may cache them.
CREATE SEQUENCE semsg_internal.outbox_chunk_id CACHE 1 OWNED BY semsg_internal.outbox_chunk.id;
SELECT setval('semsg_internal.outbox_chunk_id', 1);

-- The sending half of the journal.  Entries that matched no route are kept here too.
CREATE TABLE semsg_internal.sent_message (
    id bigserial PRIMARY KEY,
    queued_at timestamptz NOT NULL,     -- of the oldest entry that was sealed with these
    sealed_at timestamptz NOT NULL,
    route text,
    stream text,
    sequence bigint,
    created bigint,
    expires bigint,
    command text NOT NULL,
    entries int NOT NULL,
    pack bytea NOT NULL,
    -- These order the entries of all routes, and identify one that took several.  A replay, which
    -- holds no new changes, has neither, and nor has a forwarded message.
    round bigint,
    positions int[],
    forwarded bytea);           -- another sender's message, whole
CALL semsg_internal.compress_fast('semsg_internal.sent_message', 'forwarded');
CALL semsg_internal.compress_fast('semsg_internal.sent_message', 'pack');
CALL semsg_internal.compress_fast('semsg_internal.sent_message', 'positions');

CREATE SEQUENCE semsg_internal.seal_round;

-- Sealed messages that no broker has accepted yet.  Rows are added under the sealing lock only, so
-- they become visible in the order of their ids.
CREATE TABLE semsg_internal.send_queue (
    id bigserial,
    route text,
    message bigint NOT NULL,
    PRIMARY KEY (route, id));
CREATE INDEX ON semsg_internal.send_queue (message);
CALL semsg_internal.vacuum_often('semsg_internal.send_queue');

-- The last message of each route.  "created" is indexed so that the live row is found at once,
-- however many dead versions an old snapshot pins.
CREATE TABLE semsg_internal.stream_head (
    route text,
    created bigint,
    sequence bigint,
    stream text NOT NULL,
    era text NOT NULL,          -- the run of the server within which the stream may go on
    PRIMARY KEY (route, created, sequence));
CREATE INDEX ON semsg_internal.stream_head (created);
CALL semsg_internal.vacuum_often('semsg_internal.stream_head');

CALL semsg_internal.keep_in_dumps(
    'semsg_internal.outbox_chunk', 'semsg_internal.outbox_chunk_id',
    'semsg_internal.sent_message', 'semsg_internal.sent_message_id_seq',
    'semsg_internal.send_queue', 'semsg_internal.send_queue_id_seq',
    'semsg_internal.seal_round', 'semsg_internal.stream_head');

-- Held until the transaction ends.  It keeps the publisher from sealing meanwhile.
CREATE FUNCTION semsg_internal.lock_sealing() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_lock_sealing';

-- What this transaction has queued but not yet written.
CREATE FUNCTION semsg_internal.buffered_pack() RETURNS bytea
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_buffered_pack';

CREATE VIEW semsg.outbox AS
SELECT waiting.queued_at, waiting.route, e.command, e.filename,
       semsg_internal.entry_fields(e) AS entry
FROM ((SELECT m.queued_at, m.route, m.pack
       FROM semsg_internal.send_queue q JOIN semsg_internal.sent_message m ON m.id = q.message
       ORDER BY q.id)
      UNION ALL
      (SELECT queued_at, NULL, pack FROM semsg_internal.outbox_chunk ORDER BY id)
      UNION ALL
      SELECT statement_timestamp(), NULL, semsg_internal.buffered_pack()) waiting,
     semsg_internal.unpack(waiting.pack) e;
COMMENT ON VIEW semsg.outbox IS 'what waits to be sent, entry by entry';

CREATE FUNCTION semsg.flush(timeout interval DEFAULT '1 minute') RETURNS boolean
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'semsg_flush';
COMMENT ON FUNCTION semsg.flush IS
    'waits until brokers have accepted all that was committed before; false if they have not';

CREATE FUNCTION semsg.seal(
    OUT route text, OUT stream text, OUT sequence bigint, OUT command text, OUT entries int,
    OUT message bytea)
RETURNS SETOF record
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_seal';
COMMENT ON FUNCTION semsg.seal IS
    'seals the outbox as the publisher would, and returns the new messages, signed';

CALL semsg_internal.allow('notify', 'EXECUTE ON FUNCTION semsg.flush');
CALL semsg_internal.allow('monitor',
    'SELECT ON semsg.outbox', 'EXECUTE ON FUNCTION semsg_internal.buffered_pack');

-- Routes: which entries go to which address.

CREATE TABLE semsg_internal.route (
    name text PRIMARY KEY,
    broker text NOT NULL,
    address text NOT NULL,
    commands text[],            -- NULL for all, and empty for a route that only forwards
    prefixes text[] NOT NULL,
    ttl interval,
    spec_signature boolean NOT NULL,
    max_message_size int NOT NULL,
    capability text,
    home text NOT NULL);
CALL semsg_internal.keep_in_dumps('semsg_internal.route');
CALL semsg_internal.tell_workers_of('semsg_internal.route');

CREATE FUNCTION semsg.add_route(
    name text, broker text, address text, commands text[] DEFAULT NULL,
    prefixes text[] DEFAULT NULL, ttl interval DEFAULT NULL, spec_signature boolean DEFAULT true,
    max_message_size int DEFAULT 1048576, capability text DEFAULT NULL,
    replace boolean DEFAULT false)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    name := semsg_internal.object_name(name);
    IF ttl NOT BETWEEN '1 millisecond' AND '100 years' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'ttl must be between a millisecond and 100 years',
            HINT = 'Leave it out for messages that never expire.';
    END IF;
    IF (max_message_size BETWEEN 16384 AND 8388608) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'max_message_size must be between 16384 and 8388608 bytes';
    END IF;

    INSERT INTO semsg_internal.route
    SELECT name, semsg_internal.existing_broker(broker),
           semsg_internal.required(address, 'address'), semsg_internal.command_list(commands),
           semsg_internal.prefix_list(coalesce(prefixes, '{*}')), ttl,
           spec_signature IS NOT FALSE, max_message_size, lower(btrim(capability)), h.home
    FROM semsg_internal.this_home h
    ON CONFLICT ON CONSTRAINT route_pkey DO UPDATE
    SET broker = excluded.broker, address = excluded.address, commands = excluded.commands,
        prefixes = excluded.prefixes, ttl = excluded.ttl, spec_signature = excluded.spec_signature,
        max_message_size = excluded.max_message_size, capability = excluded.capability
    WHERE replace;
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_duplicate('route', name);
    END IF;
    PERFORM semsg_internal.check_links();
END $$;
COMMENT ON FUNCTION semsg.add_route IS 'sends the entries that match to an address at a broker';

CREATE FUNCTION semsg.remove_route(name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    unsent bigint;
BEGIN
    name := btrim(name);
    PERFORM semsg_internal.lock_sealing();
    DELETE FROM semsg_internal.route r WHERE r.name = name;
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_missing('route', name, 'routes');
    END IF;
    IF EXISTS (SELECT FROM semsg_internal.subscription s WHERE s.forward_to = name) THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('a subscription forwards to route "%s"', name),
            HINT = 'Change or remove that subscription first.';
    END IF;
    -- The row stays so that Created never falls, but no stream is to follow this one.
    UPDATE semsg_internal.stream_head h SET stream = '', era = '' WHERE h.route = name;

    WITH dequeued AS (DELETE FROM semsg_internal.send_queue q WHERE q.route = name RETURNING message),
    unrouted AS (
        UPDATE semsg_internal.sent_message m SET route = NULL
        FROM dequeued WHERE m.id = dequeued.message RETURNING m.entries)
    SELECT sum(entries) INTO unsent FROM unrouted;
    IF unsent > 0 THEN
        INSERT INTO semsg_internal.tally VALUES ('route', NULL, 'unrouted', unsent);
        RAISE WARNING USING
            MESSAGE = format('%s entries that waited for route "%s" are now unrouted', unsent, name),
            HINT = 'semsg.replay() can send them on another route.';
    END IF;
END $$;
COMMENT ON FUNCTION semsg.remove_route IS 'removes a route; what it had not sent becomes unrouted';

CREATE VIEW semsg.routes AS
SELECT name, broker, address, commands, prefixes, ttl, spec_signature, max_message_size, capability
FROM semsg_internal.route;
COMMENT ON VIEW semsg.routes IS 'where entries are sent';

CALL semsg_internal.allow('monitor', 'SELECT ON semsg.routes');
CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.add_route, semsg.remove_route');

-- Queues entries by hand.  They are sent if and when the transaction commits.

CREATE FUNCTION semsg.notify_available(filename text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_notify_available';
COMMENT ON FUNCTION semsg.notify_available(text) IS 'says that a file can be read again';

CREATE FUNCTION semsg.notify_available(filenames text[]) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_notify_each_available';
COMMENT ON FUNCTION semsg.notify_available(text[]) IS 'the same for each of several files';

CREATE FUNCTION semsg.notify_not_available(filename text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_notify_not_available';
COMMENT ON FUNCTION semsg.notify_not_available(text) IS 'says that a file cannot be read';

CREATE FUNCTION semsg.notify_not_available(filenames text[]) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_notify_each_not_available';
COMMENT ON FUNCTION semsg.notify_not_available(text[]) IS 'the same for each of several files';

CREATE FUNCTION semsg.notify_deleted(filename text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_notify_deleted';
COMMENT ON FUNCTION semsg.notify_deleted(text) IS 'says that a file has been deleted';

CREATE FUNCTION semsg.notify_deleted(filenames text[]) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_notify_each_deleted';
COMMENT ON FUNCTION semsg.notify_deleted(text[]) IS 'the same for each of several files';

CREATE FUNCTION semsg.notify_chmod(filename text, mode text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_notify_chmod';
COMMENT ON FUNCTION semsg.notify_chmod(text, text) IS
    'gives a file a mode such as ''644'' or ''rw-r--r--''';

CREATE FUNCTION semsg.notify_chmod(filename text, mode numeric) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_refuse_numeric_mode';
COMMENT ON FUNCTION semsg.notify_chmod(text, numeric) IS
    'refuses a mode given as a number, which could be octal digits or raw bits';

CREATE FUNCTION semsg.notify_chown(
    filename text, username text DEFAULT NULL, groupname text DEFAULT NULL) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_notify_chown';
COMMENT ON FUNCTION semsg.notify_chown IS 'gives a file an owner, a group or both';

CREATE FUNCTION semsg.notify_set_acl(filename text, acl text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_notify_set_acl';
COMMENT ON FUNCTION semsg.notify_set_acl IS 'gives a file a POSIX ACL';

CREATE FUNCTION semsg.notify_add_replica(
    lfn text, guid text DEFAULT NULL, mode text DEFAULT NULL, size bigint DEFAULT NULL,
    csumtype text DEFAULT NULL, csumvalue text DEFAULT NULL, server text DEFAULT NULL,
    sfn text DEFAULT NULL, status text DEFAULT NULL, f_type text DEFAULT NULL,
    poolname text DEFAULT NULL, fs text DEFAULT NULL) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_notify_add_replica';
COMMENT ON FUNCTION
    semsg.notify_add_replica(text, text, text, bigint, text, text, text, text, text, text, text, text)
    IS 'announces a new replica; lfn, size and sfn are required';

CREATE FUNCTION semsg.notify_add_replica(
    lfn text, guid text, mode numeric, size bigint,
    csumtype text DEFAULT NULL, csumvalue text DEFAULT NULL, server text DEFAULT NULL,
    sfn text DEFAULT NULL, status text DEFAULT NULL, f_type text DEFAULT NULL,
    poolname text DEFAULT NULL, fs text DEFAULT NULL) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_refuse_numeric_mode';
COMMENT ON FUNCTION
    semsg.notify_add_replica(text, text, numeric, bigint, text, text, text, text, text, text, text, text)
    IS 'refuses a mode given as a number, which could be octal digits or raw bits';

CREATE FUNCTION semsg.can_notify(command text) RETURNS boolean
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN semsg_internal.command_name(command) IS NOT NULL AND EXISTS (
    SELECT FROM semsg_internal.route r
    WHERE r.commands IS NULL OR semsg_internal.command_name(command) = ANY (r.commands));
COMMENT ON FUNCTION semsg.can_notify IS 'whether a route carries the command';

INSERT INTO semsg_internal.privilege
SELECT 'notify', format('EXECUTE ON FUNCTION %s', oid::regprocedure) FROM pg_proc
WHERE pronamespace = 'semsg'::regnamespace
  AND (starts_with(proname, 'notify_') OR proname = 'can_notify');

-- Subscriptions: the addresses that messages are taken from.

CREATE TABLE semsg_internal.subscription (
    name text PRIMARY KEY,
    broker text NOT NULL,
    address text NOT NULL,
    prefixes text[] NOT NULL,
    gap_timeout interval NOT NULL,
    dry_run boolean NOT NULL,
    selector text,
    durable boolean NOT NULL,
    capability text,
    forward_to text,
    forward_commands text[],    -- NULL for all
    forward_prefixes text[],    -- NULL for the subscription's own
    home text NOT NULL,
    token uuid NOT NULL DEFAULT gen_random_uuid());     -- names a durable subscription at the broker
CALL semsg_internal.keep_in_dumps('semsg_internal.subscription');
CALL semsg_internal.tell_workers_of('semsg_internal.subscription');

CREATE FUNCTION semsg.subscribe(
    name text, broker text, address text, prefixes text[] DEFAULT NULL,
    gap_timeout interval DEFAULT NULL, dry_run boolean DEFAULT false, selector text DEFAULT NULL,
    durable boolean DEFAULT false, capability text DEFAULT NULL, forward_to text DEFAULT NULL,
    forward_commands text[] DEFAULT NULL, forward_prefixes text[] DEFAULT NULL,
    replace boolean DEFAULT false)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    name := semsg_internal.object_name(name);
    selector := nullif(btrim(selector), '');
    forward_to := btrim(forward_to);
    -- Behind a selector, gaps are normal.
    gap_timeout := coalesce(gap_timeout, CASE WHEN selector IS NULL THEN interval '30 s' ELSE '0' END);
    IF gap_timeout NOT BETWEEN '0' AND '1 year' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'gap_timeout must be between 0 and a year';
    END IF;
    IF forward_to IS NULL AND num_nonnulls(forward_commands, forward_prefixes) > 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'forward_commands and forward_prefixes need forward_to',
            HINT = 'Name a route that semsg.add_route() has made.';
    END IF;
    PERFORM FROM semsg_internal.route r WHERE r.name = forward_to FOR KEY SHARE;
    IF NOT FOUND AND forward_to IS NOT NULL THEN
        CALL semsg_internal.refuse_missing('route', forward_to, 'routes');
    END IF;

    INSERT INTO semsg_internal.subscription
    SELECT name, semsg_internal.existing_broker(broker),
           semsg_internal.required(address, 'address'),
           semsg_internal.prefix_list(coalesce(prefixes, '{*}')), gap_timeout, dry_run IS TRUE,
           selector, durable IS TRUE, lower(btrim(capability)), forward_to,
           semsg_internal.command_list(forward_commands),
           semsg_internal.prefix_list(forward_prefixes), h.home
    FROM semsg_internal.this_home h
    ON CONFLICT ON CONSTRAINT subscription_pkey DO UPDATE
    SET broker = excluded.broker, address = excluded.address, prefixes = excluded.prefixes,
        gap_timeout = excluded.gap_timeout, dry_run = excluded.dry_run,
        selector = excluded.selector, durable = excluded.durable, capability = excluded.capability,
        forward_to = excluded.forward_to, forward_commands = excluded.forward_commands,
        forward_prefixes = excluded.forward_prefixes
    WHERE replace;
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_duplicate('subscription', name);
    END IF;
    PERFORM semsg_internal.check_links();
END $$;
COMMENT ON FUNCTION semsg.subscribe IS 'takes messages from an address at a broker, and applies them';

CREATE FUNCTION semsg.unsubscribe(name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    name := btrim(name);
    DELETE FROM semsg_internal.subscription s WHERE s.name = unsubscribe.name;
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_missing('subscription', name, 'subscriptions');
    END IF;
END $$;
COMMENT ON FUNCTION semsg.unsubscribe IS 'removes a subscription; its queue stays at the broker';

CREATE VIEW semsg.subscriptions AS
SELECT name, broker, address, prefixes, gap_timeout, dry_run, selector, durable, capability,
       forward_to, forward_commands, forward_prefixes
FROM semsg_internal.subscription;
COMMENT ON VIEW semsg.subscriptions IS 'where messages are taken from';

CREATE FUNCTION semsg.receive(message bytea, subscription text DEFAULT NULL) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_receive';
COMMENT ON FUNCTION semsg.receive IS
    'verifies and applies a message as the applier would, and says what became of it';

CALL semsg_internal.allow('monitor', 'SELECT ON semsg.subscriptions');
CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.subscribe, semsg.unsubscribe');

-- Endpoints: routes and subscriptions, where they are treated alike.

CREATE VIEW semsg_internal.endpoint AS
SELECT 'route' AS kind, name, broker, address, capability, NULL AS selector, false AS durable,
       (SELECT token FROM semsg_internal.installation)
FROM semsg_internal.route
UNION ALL
SELECT 'subscription', name, broker, address, capability, selector, durable, token
FROM semsg_internal.subscription;

-- All that links are made from.  A worker makes an endpoint's links anew when its row changes.
CREATE VIEW semsg_internal.link_setting AS
SELECT e.kind, e.name, e.address, b.urls, b.ca_file, i.cert, i.key, i.key_password, i.ca_dir,
       format('semsg-%s-%s', e.name, e.token) AS client_id, e.selector, e.durable, e.capability
FROM semsg_internal.endpoint e
JOIN semsg_internal.broker b ON b.name = e.broker
LEFT JOIN semsg_internal.identity i ON true;

-- Who may send what.  DNs are kept in canonical form.

CREATE TABLE semsg_internal.trust (
    subject text PRIMARY KEY,
    issuer text,                -- NULL until the first message pins it
    root text,                  -- pinned too, since any CA can name a sub-CA after the issuer
    commands text[] NOT NULL,
    prefixes text[] NOT NULL,
    lfn_prefixes text[] NOT NULL,
    allow_proxy boolean NOT NULL,
    spec_signature boolean NOT NULL,
    max_entries_per_hour bigint);
CALL semsg_internal.keep_in_dumps('semsg_internal.trust');

CREATE FUNCTION semsg.trust(
    dn text, commands text[], prefixes text[], issuer text DEFAULT NULL,
    lfn_prefixes text[] DEFAULT NULL, allow_proxy boolean DEFAULT false,
    spec_signature boolean DEFAULT false, max_entries_per_hour bigint DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    IF coalesce(cardinality(commands), 0) = 0 OR prefixes IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'a sender must be trusted for some commands and some prefixes',
            HINT = 'For example, commands => ''{Chmod,Chown}'', prefixes => ''{/data}''.';
    END IF;
    IF max_entries_per_hour < 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'max_entries_per_hour must not be negative';
    END IF;

    INSERT INTO semsg_internal.trust AS t
    VALUES (semsg_internal.normal_dn(semsg_internal.required(dn, 'dn')),
            semsg_internal.normal_dn(issuer), NULL, semsg_internal.command_list(commands),
            semsg_internal.prefix_list(prefixes),
            semsg_internal.prefix_list(coalesce(lfn_prefixes, prefixes)),
            allow_proxy IS TRUE, spec_signature IS TRUE, max_entries_per_hour)
    ON CONFLICT (subject) DO UPDATE
    SET issuer = coalesce(excluded.issuer, t.issuer),
        root = CASE WHEN coalesce(excluded.issuer, t.issuer) = t.issuer THEN t.root END,
        commands = excluded.commands, prefixes = excluded.prefixes,
        lfn_prefixes = excluded.lfn_prefixes, allow_proxy = excluded.allow_proxy,
        spec_signature = excluded.spec_signature,
        max_entries_per_hour = excluded.max_entries_per_hour;
END $$;
COMMENT ON FUNCTION semsg.trust IS
    'lets a sender use some commands on some files, in place of what it could do before';

CREATE FUNCTION semsg.distrust(dn text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM semsg_internal.trust WHERE subject = semsg_internal.normal_dn(dn);
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_missing('trusted sender', dn, 'trusted_senders');
    END IF;
END $$;
COMMENT ON FUNCTION semsg.distrust IS 'stops trusting a sender, and forgets its pinned issuer';

CREATE VIEW semsg.trusted_senders AS
SELECT subject AS dn, commands, prefixes, issuer, root, lfn_prefixes, allow_proxy, spec_signature,
       max_entries_per_hour
FROM semsg_internal.trust;
COMMENT ON VIEW semsg.trusted_senders IS 'who may send which commands for which files';

CALL semsg_internal.allow('monitor', 'SELECT ON semsg.trusted_senders');
CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.trust, semsg.distrust');

-- What the applier remembers of verified messages.  All of it is written under the applying lock.

CREATE TABLE semsg_internal.sender (
    id serial PRIMARY KEY,
    subject text NOT NULL,
    issuer text NOT NULL,
    root text NOT NULL,
    uses_signature2 boolean NOT NULL,
    -- The latest of its messages to have left the journal.  No earlier one can be checked.
    pruned_created bigint NOT NULL DEFAULT -1,
    pruned_sequence bigint NOT NULL DEFAULT -1,
    UNIQUE (subject, issuer));

-- Never pruned.  "last" is in the key so that lookups skip the dead versions of a growing range.
CREATE TABLE semsg_internal.seen_range (
    sender int,
    stream text,
    first bigint NOT NULL,
    last bigint,
    PRIMARY KEY (sender, stream, last));
CALL semsg_internal.vacuum_often('semsg_internal.seen_range');

-- Messages that came before the one that they follow.  One that was refused or skipped has no pack,
-- and only keeps its successors in line.
CREATE TABLE semsg_internal.early_message (
    sender int,
    stream text NOT NULL,
    stream_id text,             -- see stream.h; the other tables of order know a stream by this
    sequence bigint,
    created bigint NOT NULL,
    subscription text,
    prefixes text[] NOT NULL,
    dry_run boolean NOT NULL,
    entries int NOT NULL,
    pack bytea,
    follows_stream text NOT NULL,
    follows_sequence bigint NOT NULL,
    received_at timestamptz NOT NULL,
    gap_timeout interval NOT NULL,
    due_at timestamptz NOT NULL,        -- -infinity once the gap has closed
    PRIMARY KEY (stream_id, sequence, sender));
CREATE INDEX ON semsg_internal.early_message (follows_stream, follows_sequence, sender);
CREATE INDEX ON semsg_internal.early_message (sender, created, sequence);
CREATE INDEX ON semsg_internal.early_message (due_at);
CALL semsg_internal.compress_fast('semsg_internal.early_message', 'pack');
CALL semsg_internal.vacuum_often('semsg_internal.early_message');

-- The receiving half of the journal.
CREATE TABLE semsg_internal.received_message (
    id bigserial PRIMARY KEY,
    received_at timestamptz NOT NULL,
    subscription text,
    sender int NOT NULL,
    stream text,
    sequence bigint NOT NULL,           -- without Signature2, 0 or the retried letter's id
    created bigint NOT NULL,            -- without Signature2, counted on from the arrival
    outcomes text NOT NULL,             -- a letter for each entry: see outcome.h
    pack bytea NOT NULL);
CREATE INDEX ON semsg_internal.received_message (sender, created, sequence);
CALL semsg_internal.compress_fast('semsg_internal.received_message', 'pack');
CALL semsg_internal.compress_fast('semsg_internal.received_message', 'outcomes');

-- Entries admitted in each minute of the last hour, for senders that have a limit.
CREATE TABLE semsg_internal.sender_usage (
    sender int,
    minute timestamptz,
    entries bigint NOT NULL,
    PRIMARY KEY (sender, minute));

CALL semsg_internal.keep_in_dumps(
    'semsg_internal.sender', 'semsg_internal.sender_id_seq', 'semsg_internal.seen_range',
    'semsg_internal.early_message', 'semsg_internal.received_message',
    'semsg_internal.received_message_id_seq', 'semsg_internal.sender_usage');

-- How many of the wanted entries fit within the sender's hourly limit.  They are then counted.
CREATE FUNCTION semsg_internal.admit(sender_id int, wanted int, hourly_limit bigint) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    this_minute timestamptz := date_trunc('minute', clock_timestamp());
    admitted int;
BEGIN
    DELETE FROM semsg_internal.sender_usage
    WHERE sender = sender_id AND minute < this_minute - interval '1 hour';
    SELECT greatest(0, least(wanted, hourly_limit - coalesce(sum(entries), 0))) INTO admitted
    FROM semsg_internal.sender_usage WHERE sender = sender_id;
    IF admitted > 0 THEN
        INSERT INTO semsg_internal.sender_usage AS u VALUES (sender_id, this_minute, admitted)
        ON CONFLICT (sender, minute) DO UPDATE SET entries = u.entries + excluded.entries;
    END IF;
    RETURN admitted;
END $$;

-- Removes and returns an early message whose turn has come, if there is one.
--
-- The wait for a gap starts again when the applier does, and for as long as messages from before
-- the gap keep coming: one broker may have a long backlog that the other's messages all follow.
CREATE FUNCTION semsg_internal.take_early_message(listening_since timestamptz)
RETURNS SETOF semsg_internal.early_message
LANGUAGE plpgsql AS $$
DECLARE
    checked_at timestamptz := clock_timestamp();
    early semsg_internal.early_message;
    waiting_since timestamptz;
BEGIN
    LOOP
        SELECT * INTO early FROM semsg_internal.early_message
        WHERE due_at <= checked_at ORDER BY due_at LIMIT 1;
        IF NOT FOUND THEN
            RETURN;
        END IF;
        EXIT WHEN early.due_at = '-infinity';

        SELECT * INTO early FROM semsg_internal.early_message
        WHERE sender = early.sender ORDER BY created, sequence LIMIT 1;
        waiting_since := greatest(listening_since, (
            SELECT received_at FROM semsg_internal.received_message
            WHERE sender = early.sender AND starts_with(stream, early.follows_stream)
              AND (created, sequence) < (early.created, early.sequence)
            ORDER BY created DESC, sequence DESC LIMIT 1));
        IF waiting_since + early.gap_timeout <= checked_at THEN
            INSERT INTO semsg_internal.tally VALUES ('subscription', early.subscription, 'gap', 1);
            EXIT;
        END IF;
        UPDATE semsg_internal.early_message SET due_at = waiting_since + early.gap_timeout
        WHERE sender = early.sender AND due_at <= checked_at;
    END LOOP;

    RETURN QUERY
    DELETE FROM semsg_internal.early_message
    WHERE (stream_id, sequence, sender) = (early.stream_id, early.sequence, early.sender)
    RETURNING *;
END $$;

-- Stops and starts the workers of this database.

CREATE TABLE semsg_internal.pause (one_row boolean PRIMARY KEY DEFAULT true CHECK (one_row));
CALL semsg_internal.keep_in_dumps('semsg_internal.pause');
CALL semsg_internal.tell_workers_of('semsg_internal.pause');

-- Has a row, with the reason, while the workers must not run.
CREATE VIEW semsg_internal.paused AS
(SELECT 'this database was restored from a dump or copied from a template' AS reason
 FROM (SELECT home FROM semsg_internal.route
       UNION ALL
       SELECT home FROM semsg_internal.subscription) made, semsg_internal.this_home here
 WHERE made.home <> here.home)
UNION ALL
SELECT 'semsg.pause() was called' FROM semsg_internal.pause
LIMIT 1;

CREATE FUNCTION semsg.pause() RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp BEGIN ATOMIC
    INSERT INTO semsg_internal.pause VALUES (true) ON CONFLICT DO NOTHING;
END;
COMMENT ON FUNCTION semsg.pause IS 'stops sending and applying; changes still go to the outbox';

CREATE FUNCTION semsg.resume() RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp BEGIN ATOMIC
    DELETE FROM semsg_internal.pause;
    UPDATE semsg_internal.route r SET home = here.home
    FROM semsg_internal.this_home here WHERE r.home <> here.home;
    UPDATE semsg_internal.subscription s SET home = here.home
    FROM semsg_internal.this_home here WHERE s.home <> here.home;
END;
COMMENT ON FUNCTION semsg.resume IS 'starts sending and applying after a pause, a restore or a copy';

CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.pause, semsg.resume');

-- Handlers: the users' functions that apply commands.
--
-- set_handler() runs with its caller's rights, so administrators can write to the table.  A trigger
-- keeps each of them to the functions of roles that they are members of.

-- By name, since pg_upgrade refuses regprocedure columns.
CREATE TABLE semsg_internal.handler (
    command text PRIMARY KEY,
    function text NOT NULL,
    owner name);               -- the function's, unless a superuser named it
CALL semsg_internal.keep_in_dumps('semsg_internal.handler');

CREATE FUNCTION semsg_internal.require_rights_of(owner oid, object text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT pg_has_role(owner, 'USAGE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('must have the rights of role %s, which owns %s', owner::regrole, object);
    END IF;
END $$;

-- Lets the owner of a handler or of an attached table use the helper functions.
CREATE FUNCTION semsg_internal.grant_helpers(owner oid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT has_function_privilege(owner, 'semsg.normal_name(text)', 'EXECUTE') THEN
        -- Two GRANTs at once fail each other, as they would in a parallel restore.
        LOCK semsg_internal.privilege IN SHARE ROW EXCLUSIVE MODE;
        CALL semsg_internal.change_access('GRANT %s TO %s', owner, '{helpers}');
    END IF;
END $$;

-- What keeps a function from being a command's handler, or NULL.
CREATE FUNCTION semsg_internal.handler_problem(command text, function regprocedure) RETURNS text
LANGUAGE c STRICT STABLE AS 'MODULE_PATHNAME', 'semsg_handler_problem';

-- The owner is noted because whoever can rename schemas can make the name mean another function.
CREATE FUNCTION semsg_internal.guard_handler() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner oid;
BEGIN
    IF NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
        SELECT proowner INTO STRICT owner FROM pg_proc WHERE oid = NEW.function::regprocedure;
        PERFORM semsg_internal.require_rights_of(owner, 'function ' || NEW.function);
        NEW.owner := pg_get_userbyid(owner);
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER guard BEFORE INSERT OR UPDATE ON semsg_internal.handler
FOR EACH ROW EXECUTE FUNCTION semsg_internal.guard_handler();
ALTER TABLE semsg_internal.handler ENABLE ALWAYS TRIGGER guard;

CREATE FUNCTION semsg_internal.store_handler(command text, function regprocedure) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    problem text;
BEGIN
    command := semsg_internal.command_name(command);
    PERFORM semsg_internal.required(function::text, 'function');
    problem := semsg_internal.handler_problem(command, function);
    IF problem IS NOT NULL THEN
        RAISE invalid_function_definition USING
            MESSAGE = format('function %s cannot handle %s: %s', function, command, problem),
            HINT = format('A handler is either f(semsg.entry[]) RETURNS SETOF semsg.outcome, or '
                          'f(%s) returning void, boolean or text.',
                          (SELECT string_agg(format('%s %s', f.field, f.type), ', '
                                             ORDER BY f.field_number)
                           FROM semsg_internal.command_fields() f WHERE f.command = command));
    END IF;

    INSERT INTO semsg_internal.handler VALUES (command, function::text)
    ON CONFLICT ON CONSTRAINT handler_pkey DO UPDATE SET function = excluded.function, owner = NULL;
    PERFORM semsg_internal.grant_helpers(proowner) FROM pg_proc WHERE oid = function;
END $$;

CREATE FUNCTION semsg.set_handler(command text, function regprocedure) RETURNS void
LANGUAGE sql RETURN semsg_internal.store_handler(command, function);
COMMENT ON FUNCTION semsg.set_handler(text, regprocedure) IS
    'names the function that applies a command';

-- This has no search_path of its own, so that the name is looked up in the caller's.
CREATE FUNCTION semsg.set_handler(command text, function text) RETURNS void
LANGUAGE sql RETURN semsg_internal.store_handler(
    command, CASE WHEN rtrim(function) LIKE '%)' THEN function::regprocedure
                  ELSE function::regproc::regprocedure END);
COMMENT ON FUNCTION semsg.set_handler(text, text) IS
    'the same by name, with or without the types of its arguments';

CREATE FUNCTION semsg.remove_handler(command text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM semsg_internal.handler h
    WHERE h.command = semsg_internal.command_name(remove_handler.command);
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_missing('handler for', command, 'handlers');
    END IF;
END $$;
COMMENT ON FUNCTION semsg.remove_handler IS 'undoes set_handler()';

CREATE FUNCTION semsg.current_sender() RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'semsg_current_sender';
COMMENT ON FUNCTION semsg.current_sender IS
    'the DN of the sender whose entries are being applied; NULL outside a handler';

CALL semsg_internal.allow('helpers', 'EXECUTE ON FUNCTION semsg.current_sender');
CALL semsg_internal.allow('admin',
    'SELECT, INSERT, UPDATE, DELETE ON semsg_internal.handler',
    'EXECUTE ON FUNCTION semsg.set_handler(text, text), semsg.set_handler(text, regprocedure)',
    'EXECUTE ON FUNCTION semsg.remove_handler, semsg_internal.store_handler',
    'EXECUTE ON FUNCTION semsg_internal.handler_problem, semsg_internal.require_rights_of',
    'EXECUTE ON FUNCTION semsg_internal.grant_helpers');

-- Attachments: tables with a row for each file, whose columns map straight to entries.
--
-- Like set_handler(), attach() runs with its caller's rights, and a trigger guards the table.

CREATE TABLE semsg_internal.attachment (
    relation regclass PRIMARY KEY,
    columns jsonb NOT NULL,     -- from a parameter of attach() to the name of a column
    send text[] NOT NULL,
    apply text[] NOT NULL);
CALL semsg_internal.keep_in_dumps('semsg_internal.attachment');

CREATE FUNCTION semsg_internal.guard_table_setting() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM semsg_internal.require_rights_of(relowner, 'table ' || oid::regclass::text)
    FROM pg_class WHERE oid IN (OLD.relation, NEW.relation);
    IF TG_OP = 'DELETE' THEN
        RETURN OLD;
    END IF;
    -- Else the row would take hold of whichever table gets that OID later.
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = NEW.relation AND relpersistence <> 't') THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a permanent table', NEW.relation);
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE ON semsg_internal.attachment
FOR EACH ROW EXECUTE FUNCTION semsg_internal.guard_table_setting();
ALTER TABLE semsg_internal.attachment ENABLE ALWAYS TRIGGER guard;

CREATE FUNCTION semsg_internal.capture_row() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_capture_row';

-- The column that a user means, spelled as it is or as SQL would fold or quote it.
CREATE FUNCTION semsg_internal.mapped_column(relation regclass, parameter text, given text)
RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found_column record;
    wanted text;
BEGIN
    SELECT attname, atttypid, attgenerated, typcategory INTO found_column
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
      AND attname::text IN (given, lower(btrim(given)), btrim(given, ' "'))
    ORDER BY attname::text <> given LIMIT 1;
    IF NOT FOUND THEN
        RAISE undefined_column USING
            MESSAGE = format('column "%s" of table %s does not exist', given, relation),
            DETAIL = format('It was given as %s.', parameter);
    END IF;
    IF found_column.attgenerated = 'v' THEN
        RAISE feature_not_supported USING
            MESSAGE = format('column "%s" is virtual, so triggers cannot read it', found_column.attname),
            HINT = 'Make it STORED.';
    END IF;

    wanted := CASE
        WHEN parameter IN ('filename', 'lfn', 'acl') AND found_column.typcategory <> 'S' THEN 'text'
        WHEN parameter = 'available' AND found_column.typcategory <> 'B' THEN 'a boolean'
        WHEN parameter = 'size' AND found_column.typcategory <> 'N' THEN 'a number'
        WHEN parameter = 'mode' AND found_column.typcategory NOT IN ('N', 'S')
            THEN 'an integer or text' END;
    IF wanted IS NOT NULL THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "%s" is of type %s, but %s must be %s', found_column.attname,
                             found_column.atttypid::regtype, parameter, wanted);
    END IF;
    RETURN found_column.attname;
END $$;

-- The commands that a user asked for, or else all that the columns allow.
CREATE FUNCTION semsg_internal.attached_commands(columns jsonb, asked text[]) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    need record;
    allowed text[] := '{}'::text[];
BEGIN
    asked := semsg_internal.command_list(asked);
    FOR need IN VALUES
        ('AddReplica', columns ?& '{lfn,size}', 'lfn and size'),
        ('Chmod', columns ? 'mode', 'mode'),
        ('Chown', columns ?| '{username,groupname}', 'username or groupname'),
        ('FileAvailable', columns ? 'available', 'available'),
        ('FileDeleted', true, NULL),
        ('FileNotAvailable', columns ? 'available', 'available'),
        ('SetACL', columns ? 'acl', 'acl')
    LOOP
        IF need.column2 THEN
            allowed := allowed || need.column1;
        ELSIF need.column1 = ANY (asked) THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('%s needs a column for %s', need.column1, need.column3);
        END IF;
    END LOOP;
    IF NOT asked <@ allowed THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('an attached table can send and apply only %s', allowed);
    END IF;
    RETURN coalesce(asked, allowed);
END $$;

CREATE FUNCTION semsg_internal.check_user_table(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class pg_class;
BEGIN
    PERFORM semsg_internal.required(relation::text, 'relation');
    SELECT * INTO class FROM pg_class WHERE oid = relation;
    IF NOT FOUND OR class.relkind NOT IN ('r', 'p') OR class.relpersistence = 't' THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a permanent table', relation);
    END IF;
    IF class.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = relation) THEN
        RAISE wrong_object_type USING
            MESSAGE = format('table %s has children, which do not inherit triggers', relation),
            HINT = 'Name each child table instead, or use declarative partitioning.';
    END IF;
    PERFORM semsg_internal.require_rights_of(class.relowner, 'table ' || relation::text);
    PERFORM semsg_internal.grant_helpers(class.relowner);
END $$;

CREATE FUNCTION semsg.detach(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM semsg_internal.attachment a WHERE a.relation = detach.relation;
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_missing('attachment of', relation::text, 'attachments');
    END IF;
    IF EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgname = 'semsg_capture') THEN
        EXECUTE format('DROP TRIGGER semsg_capture ON %s', relation);
    END IF;
    PERFORM semsg_internal.guard_truncation(relation);
END $$;
COMMENT ON FUNCTION semsg.detach IS 'undoes attach()';

CREATE FUNCTION semsg.attach(
    relation regclass, filename text, mode text DEFAULT NULL, username text DEFAULT NULL,
    groupname text DEFAULT NULL, acl text DEFAULT NULL, available text DEFAULT NULL,
    send text[] DEFAULT NULL, apply text[] DEFAULT NULL,
    lfn text DEFAULT NULL, guid text DEFAULT NULL, size text DEFAULT NULL,
    csumtype text DEFAULT NULL, csumvalue text DEFAULT NULL, server text DEFAULT NULL,
    status text DEFAULT NULL, f_type text DEFAULT NULL, poolname text DEFAULT NULL,
    fs text DEFAULT NULL, replace boolean DEFAULT false)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    columns jsonb;
BEGIN
    PERFORM semsg_internal.check_user_table(relation), semsg_internal.required(filename, 'filename');
    SELECT jsonb_object_agg(key, semsg_internal.mapped_column(relation, key, value)) INTO columns
    FROM jsonb_each_text(jsonb_strip_nulls(jsonb_build_object(
        'filename', filename, 'mode', mode, 'username', username, 'groupname', groupname, 'acl', acl,
        'available', available, 'lfn', lfn, 'guid', guid, 'size', size, 'csumtype', csumtype,
        'csumvalue', csumvalue, 'server', server, 'status', status, 'f_type', f_type,
        'poolname', poolname, 'fs', fs)));
    IF lfn IS NOT NULL AND size IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'AddReplica needs a column for size';
    END IF;
    send := semsg_internal.attached_commands(columns, send);
    apply := CASE WHEN apply IS NULL
                  THEN array_remove(semsg_internal.attached_commands(columns, NULL), 'FileDeleted')
                  ELSE semsg_internal.attached_commands(columns, apply) END;

    IF EXISTS (SELECT FROM semsg_internal.attachment a WHERE a.relation = relation) THEN
        IF replace IS NOT TRUE THEN
            CALL semsg_internal.refuse_duplicate('attachment of', relation::text);
        END IF;
        PERFORM semsg.detach(relation);
    END IF;
    INSERT INTO semsg_internal.attachment VALUES (relation, columns, send, apply);

    IF cardinality(send) > 0 THEN
        EXECUTE format('CREATE TRIGGER semsg_capture AFTER %s UPDATE OR DELETE ON %s
                        FOR EACH ROW EXECUTE FUNCTION semsg_internal.capture_row()',
                       CASE WHEN 'AddReplica' = ANY (send) THEN 'INSERT OR' END, relation);
    END IF;
    PERFORM semsg_internal.guard_truncation(relation);
END $$;
COMMENT ON FUNCTION semsg.attach IS
    'maps the columns of a table of files, so that its changes are sent and others'' are applied';

CREATE VIEW semsg.attachments AS
SELECT relation, columns, send, apply FROM semsg_internal.attachment;
COMMENT ON VIEW semsg.attachments IS 'the attached tables, with their columns and commands';

CREATE VIEW semsg.handlers AS
SELECT command, function, NULL::regclass AS relation FROM semsg_internal.handler
UNION ALL
SELECT command, NULL, relation FROM semsg_internal.attachment, unnest(apply) command
WHERE command NOT IN (SELECT command FROM semsg_internal.handler);
COMMENT ON VIEW semsg.handlers IS 'the function, or else the attached tables, that apply each command';

-- The owner of a partitioned table needs the trigger's function to add a partition.
CALL semsg_internal.allow('helpers', 'EXECUTE ON FUNCTION semsg_internal.capture_row');
CALL semsg_internal.allow('monitor', 'SELECT ON semsg.attachments, semsg.handlers');
CALL semsg_internal.allow('admin',
    'SELECT, INSERT, DELETE ON semsg_internal.attachment',
    'EXECUTE ON FUNCTION semsg.attach, semsg.detach, semsg_internal.check_user_table',
    'EXECUTE ON FUNCTION semsg_internal.mapped_column, semsg_internal.attached_commands');

-- Writes the SQL that applies a command to an attached table.  The applier caches the plans.

CREATE VIEW semsg_internal.attached_column AS
SELECT a.relation, c.key AS parameter, c.value AS column_name, t.attnum, t.atttypid,
       y.typcategory, pg_get_expr(d.adbin, d.adrelid) AS column_default
FROM semsg_internal.attachment a
CROSS JOIN jsonb_each_text(a.columns) c
LEFT JOIN pg_attribute t ON t.attrelid = a.relation AND t.attname = c.value AND NOT t.attisdropped
LEFT JOIN pg_type y ON y.oid = t.atttypid
LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (t.attrelid, t.attnum);

-- The value that a command gives each column, as expressions over the row "t" and the entry "e".
-- NULL leaves a column as it is.
CREATE FUNCTION semsg_internal.attached_values(
    of_relation regclass, command text, OUT target text, OUT if_present text, OUT if_new text)
RETURNS SETOF record
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT quote_ident(c.column_name),
           CASE WHEN c.parameter <> 'mode' THEN format('coalesce(%s, t.%I)', v.typed, c.column_name)
                WHEN c.typcategory = 'S' THEN format(
                    'coalesce(semsg.mode_text((coalesce(semsg.mode_bits(nullif(t.%1$I::text, '''')), 0)'
                    ' & %2$s) | %3$s, t.%1$I::text), t.%1$I)', c.column_name, w.kept_bits, w.value)
                ELSE format('coalesce((coalesce(t.%1$I::bigint, 0) & %2$s) | %3$s, t.%1$I)',
                            c.column_name, w.kept_bits, w.value) END,
           format('coalesce(%s, %s)',
                  CASE WHEN c.parameter = 'mode' AND c.typcategory = 'S'
                       THEN format('semsg.mode_text(%s)', w.value) ELSE v.typed END,
                  coalesce(c.column_default, 'NULL'))
    FROM (VALUES ('Chmod', 'mode', 'e.unixperm', ~4095),
                 ('Chown', 'username', 'e.username', NULL),
                 ('Chown', 'groupname', 'e.groupname', NULL),
                 ('SetACL', 'acl', 'e.aclentries', NULL),
                 ('SetACL', 'mode', 'semsg.acl_mode(e.aclentries)', ~511),
                 ('FileAvailable', 'available', 'true', NULL),
                 ('FileNotAvailable', 'available', 'false', NULL),
                 ('AddReplica', 'available', 'coalesce(e.status = ''-'', true)', NULL)
          UNION ALL
          SELECT f.command, f.field, 'e.' || f.field, ~4095
          FROM semsg_internal.command_fields() f WHERE f.command = 'AddReplica')
         AS w (for_command, parameter, value, kept_bits)
    JOIN semsg_internal.attached_column c ON c.relation = of_relation AND c.parameter = w.parameter,
    -- A cast to a string type would cut a long value short, where an assignment refuses it.
    LATERAL (SELECT CASE WHEN c.typcategory = 'S' THEN w.value
                         ELSE format('%s::%s', w.value, format_type(c.atttypid, -1)) END) v (typed)
    WHERE w.for_command = command
    ORDER BY c.attnum;
END;

-- The name that an entry's file is expected to have in a table: its mapped path, or else as it came.
CREATE FUNCTION semsg_internal.attached_name() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN '(CASE WHEN e.path <> e.normal_name THEN e.path ELSE e.filename END)';

-- The conditions under which a row is an entry's file, to be tried in turn: by that name, and then by
-- the normal form.  An index on semsg.normal_name() finds every spelling at once.
CREATE FUNCTION semsg_internal.attached_lookups(of_relation regclass) RETURNS text[]
LANGUAGE sql STABLE
RETURN (
    SELECT CASE WHEN normal.expression IS NOT NULL
                THEN ARRAY[format('semsg.normal_name(t.%I) = coalesce(e.path, e.normal_name)',
                                  c.column_name)]
                ELSE ARRAY[format('t.%I = %s%s', c.column_name, semsg_internal.attached_name(), padded),
                           format('t.%I = e.normal_name%s AND e.normal_name <> e.filename '
                                  'AND coalesce(e.path = e.normal_name, true)',
                                  c.column_name, padded)] END
    FROM semsg_internal.attached_column c
    CROSS JOIN LATERAL (SELECT CASE c.atttypid WHEN 'bpchar'::regtype THEN '::bpchar' END) p (padded)
    LEFT JOIN LATERAL (
        SELECT expression FROM pg_index i, pg_get_indexdef(i.indexrelid, 1, true) expression
        WHERE i.indrelid = of_relation AND i.indisvalid AND i.indpred IS NULL
          AND expression IN (format('semsg.normal_name(%I)', c.column_name),
                             format('semsg.normal_name(%I::text)', c.column_name))
        LIMIT 1) normal ON true
    WHERE c.relation = of_relation AND c.parameter = 'filename');

-- Statements that each take a semsg.entry[] and return outcomes, like a set handler.  Each is given
-- the entries that those before it left without one.
CREATE FUNCTION semsg_internal.attached_statements(relation regclass, command text)
RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    missing text;
    targets text;
    if_present text;
    if_new text;
    differs text;
    lookup text;
BEGIN
    SELECT min(c.column_name) INTO missing FROM semsg_internal.attached_column c
    WHERE c.relation = relation AND c.attnum IS NULL;
    IF missing IS NOT NULL THEN
        RAISE undefined_column USING
            MESSAGE = format('attached column "%s" of table %s does not exist', missing, relation);
    END IF;

    SELECT string_agg(v.target, ', '), string_agg(v.if_present, ', '), string_agg(v.if_new, ', '),
           string_agg(format('t.%s IS DISTINCT FROM %s', v.target, v.if_present), ' OR ')
    INTO targets, if_present, if_new, differs
    FROM semsg_internal.attached_values(relation, command) v;

    FOREACH lookup IN ARRAY semsg_internal.attached_lookups(relation) LOOP
        IF command = 'FileDeleted' THEN
            RETURN NEXT format('DELETE FROM %s t USING unnest($1) e WHERE %s '
                               'RETURNING e.number, ''applied''::text', relation, lookup);
        ELSE
            RETURN NEXT format('UPDATE %s t SET (%s) = ROW(%s) FROM unnest($1) e WHERE %s AND (%s) '
                               'RETURNING e.number, ''applied''::text',
                               relation, targets, if_present, lookup, differs);
        END IF;
        RETURN NEXT format('SELECT e.number, ''unchanged''::text FROM unnest($1) e, %s t WHERE %s',
                           relation, lookup);
    END LOOP;

    IF command = 'AddReplica' THEN
        RETURN NEXT format(
            'WITH added AS (INSERT INTO %s (%I, %s) SELECT %s, %s FROM unnest($1) e) '
            'SELECT e.number, ''applied''::text FROM unnest($1) e',
            relation,
            (SELECT a.columns ->> 'filename' FROM semsg_internal.attachment a
             WHERE a.relation = relation),
            targets, semsg_internal.attached_name(), if_new);
    END IF;
END $$;

-- Rules: queries that turn a changed row into any number of entries.
--
-- A rule's query, condition and lock_key are kept as functions with SQL-standard bodies.  So
-- PostgreSQL follows renames in them, dumps them, and refuses to drop what they use.  Like attach(),
-- watch() runs with its caller's rights, and a trigger guards the table.

CREATE SCHEMA semsg_rules;
COMMENT ON SCHEMA semsg_rules IS 'the functions that semsg.watch() makes';
REVOKE ALL ON SCHEMA semsg_rules FROM PUBLIC;

-- The three texts are as they were given, and only for display.
CREATE TABLE semsg_internal.rule (
    name text PRIMARY KEY,
    relation regclass NOT NULL,
    command text NOT NULL,
    events text[] NOT NULL,
    query text NOT NULL,
    condition text,
    deferred boolean NOT NULL,
    lock_key text,
    on_error text NOT NULL);
CALL semsg_internal.keep_in_dumps('semsg_internal.rule');
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE ON semsg_internal.rule
FOR EACH ROW EXECUTE FUNCTION semsg_internal.guard_table_setting();
ALTER TABLE semsg_internal.rule ENABLE ALWAYS TRIGGER guard;

-- It never has a live row: see rule_memory.c.
CREATE UNLOGGED TABLE semsg_internal.rule_lock (key bigint PRIMARY KEY);
CALL semsg_internal.vacuum_often('semsg_internal.rule_lock');

CREATE VIEW semsg_internal.rule_function AS
SELECT r.name AS rule, r.relation, given.part, n.function_name, p.oid AS function, c.relowner,
       p.proowner = c.relowner AS is_owned
FROM semsg_internal.rule r
CROSS JOIN LATERAL (VALUES ('query', r.query), ('condition', r.condition), ('lock_key', r.lock_key))
    given (part, text)
CROSS JOIN LATERAL (SELECT given.part || ' of ' || r.name) n (function_name)
LEFT JOIN pg_class c ON c.oid = r.relation
LEFT JOIN pg_proc p
  ON p.proname = n.function_name::name AND p.pronamespace = 'semsg_rules'::regnamespace
 AND p.pronargs = 2 AND p.proargtypes[0] = c.reltype AND p.proargtypes[1] = c.reltype
WHERE given.text IS NOT NULL;

-- Triggers fire in the order of their names, and this one comes before those of foreign keys.
CREATE FUNCTION semsg_internal.rule_trigger_name(rule text) RETURNS name
LANGUAGE sql IMMUTABLE RETURN '0_semsg_' || rule;

CREATE FUNCTION semsg_internal.fire_rule() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_fire_rule';

-- A row for each column of a SELECT that may read OLD and NEW.  Nothing is run.
CREATE FUNCTION semsg_internal.parse_rule(
    relation regclass, sql text, search_path text,
    OUT column_name text, OUT type oid, OUT statement text, OUT reads_old boolean,
    OUT reads_new boolean)
RETURNS SETOF record
LANGUAGE c STRICT ROWS 5 AS 'MODULE_PATHNAME', 'semsg_parse_rule';

CREATE FUNCTION semsg_internal.check_rule_rights(relation regclass, rule text) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'semsg_check_rule_rights';

-- Whoever owns a rule's functions can change what runs with the rights of the table's owner.
CREATE FUNCTION semsg_internal.hand_over_rules(of_relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    f record;
BEGIN
    FOR f IN SELECT * FROM semsg_internal.rule_function WHERE relation = of_relation AND NOT is_owned
    LOOP
        EXECUTE format('ALTER FUNCTION %s OWNER TO %s', f.function::regprocedure, f.relowner::regrole);
        PERFORM semsg_internal.grant_helpers(f.relowner);
    END LOOP;
END $$;

CREATE FUNCTION semsg_internal.tie_function_to_table(function oid, relation oid, untie_type boolean)
RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'semsg_tie_function_to_table';

-- Lets a rule go with its table without CASCADE.  That tie replaces the one to the row type, with
-- which PostgreSQL would refuse to add a column with a default.  The columns that a rule reads keep
-- their own ties, and so does the type if the body holds it as anything but a parameter.
CREATE FUNCTION semsg_internal.tie_rule_to_table(of_rule text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM semsg_internal.tie_function_to_table(
        p.oid, f.relation, p.prosqlbody::text !~ format('(?<!:paramtype) %s\M', p.proargtypes[0]))
    FROM semsg_internal.rule_function f JOIN pg_proc p ON p.oid = f.function
    WHERE f.rule = of_rule AND NOT EXISTS (
        SELECT FROM pg_depend WHERE (classid, objid) = ('pg_proc'::regclass, p.oid) AND deptype = 'a');
END $$;

-- As a trigger, this can be reached only past the guard, and a restore fires it too.
CREATE FUNCTION semsg_internal.hand_over_new_rule() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM semsg_internal.hand_over_rules(NEW.relation), semsg_internal.tie_rule_to_table(NEW.name);
    RETURN NULL;
END $$;
CREATE TRIGGER hand_over AFTER INSERT ON semsg_internal.rule
FOR EACH ROW EXECUTE FUNCTION semsg_internal.hand_over_new_rule();

CREATE FUNCTION semsg_internal.event_list(events text[]) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known CONSTANT text[] := '{INSERT,UPDATE,DELETE}'::text[];
    event text;
BEGIN
    events := ARRAY(SELECT upper(btrim(e)) FROM unnest(events) e);
    FOREACH event IN ARRAY coalesce(nullif(events, '{}'), '{""}') LOOP
        IF (event = ANY (known)) IS NOT TRUE THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('"%s" is not an event', event),
                HINT = 'events holds one or more of INSERT, UPDATE and DELETE.';
        END IF;
    END LOOP;
    RETURN ARRAY(SELECT k FROM unnest(known) k WHERE k = ANY (events));
END $$;

-- The columns of the function that holds a query: the command's fields, in order.
CREATE FUNCTION semsg_internal.rule_columns(command text, names text[], types oid[])
RETURNS TABLE (name text, type text, value text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    fields text[] := ARRAY(SELECT f.field FROM semsg_internal.command_fields() f
                           WHERE f.command = command ORDER BY f.field_number);
    hint text := format('The columns of %s are: %s.', command, array_to_string(fields, ', '));
    field record;
    wanted text;
BEGIN
    FOREACH name IN ARRAY names LOOP
        IF name <> ALL (fields) OR cardinality(array_positions(names, name)) > 1 THEN
            RAISE undefined_column USING HINT = hint, MESSAGE = format(
                CASE WHEN name = ANY (fields) THEN 'the query returns column "%s" twice'
                     ELSE 'the query returns column "%s", which %s does not have' END, name, command);
        END IF;
    END LOOP;
    IF command = 'Chown' AND NOT names && '{username,groupname}' THEN
        RAISE undefined_column USING
            MESSAGE = 'the query must return column "username" or "groupname"', HINT = hint;
    END IF;

    FOR field IN
        SELECT f.field, f.type, f.required, t.oid::regtype AS given, t.typcategory AS category
        FROM semsg_internal.command_fields() f
        LEFT JOIN pg_type t ON t.oid = types[array_position(names, f.field)]
        WHERE f.command = command ORDER BY f.field_number
    LOOP
        name := field.field;
        IF field.required AND field.given IS NULL THEN
            RAISE undefined_column USING
                MESSAGE = format('the query must return column "%s"', name), HINT = hint;
        END IF;
        wanted := CASE field.type
            WHEN 'bigint'::regtype THEN CASE WHEN field.category <> 'N' THEN 'a number' END
            WHEN 'int'::regtype THEN
                CASE WHEN field.category NOT IN ('N', 'S') THEN 'an integer or text' END
            ELSE CASE WHEN field.category NOT IN ('S', 'E')
                       AND field.given NOT IN ('"char"'::regtype, 'uuid'::regtype) THEN 'text' END END;
        IF wanted IS NOT NULL THEN
            RAISE datatype_mismatch USING MESSAGE = format(
                'the query''s column "%s" is of type %s, but must be %s', name, field.given, wanted);
        END IF;
        type := CASE field.category WHEN 'N' THEN 'pg_catalog.int8' ELSE 'pg_catalog.text' END;
        value := CASE WHEN field.given IS NULL THEN 'NULL' ELSE format('q.%I', name) END;
        RETURN NEXT;
    END LOOP;
END $$;

CREATE FUNCTION semsg_internal.execute_on_path(statement text, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('search_path', path, true);
    EXECUTE statement;
END $$;

-- Checks one part of a rule, and makes its function.  All return sets, which the planner inlines
-- even if they have subqueries.
CREATE FUNCTION semsg_internal.compile_rule(
    rule semsg_internal.rule, part text, given text, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    function text := format('semsg_rules.%I(old %2$s, new %2$s)', part || ' of ' || rule.name,
                            rule.relation);
    parsed record;
    result text;
    body text;
BEGIN
    IF part <> 'query' THEN
        given := format(E'SELECT (%s\n) AS %s', rtrim(given, E'; \t\r\n'), part);
    END IF;
    SELECT coalesce(array_agg(column_name), '{}') AS names, array_agg(type) AS types,
           min(statement) AS statement, bool_or(reads_old) AS reads_old, bool_or(reads_new) AS reads_new
    INTO parsed FROM semsg_internal.parse_rule(rule.relation, given, path);

    IF parsed.reads_old <> parsed.reads_new
       AND rule.events = ARRAY[CASE WHEN parsed.reads_old THEN 'INSERT' ELSE 'DELETE' END] THEN
        RAISE invalid_object_definition USING MESSAGE = format(
            'the %s reads %s, which is NULL on %s',
            part, CASE WHEN parsed.reads_old THEN 'OLD' ELSE 'NEW' END, rule.events[1]);
    ELSIF part = 'condition' AND parsed.types <> ARRAY['boolean'::regtype::oid] THEN
        RAISE datatype_mismatch USING MESSAGE = format(
            'the condition is of type %s, but must be a boolean', parsed.types[1]::regtype);
    END IF;

    IF part = 'query' THEN
        SELECT string_agg(format('%I %s', name, type), ', '),
               string_agg(format('%s::%s', value, type), ', ')
        INTO result, body FROM semsg_internal.rule_columns(rule.command, parsed.names, parsed.types);
    ELSE
        body := CASE part WHEN 'condition' THEN 'pg_catalog.bool' ELSE 'pg_catalog.text' END;
        result := format('%s %s', part, body);
        body := format('q.%s::%s', part, body);
    END IF;
    PERFORM semsg_internal.execute_on_path(
        format(E'CREATE FUNCTION %s RETURNS TABLE (%s) LANGUAGE sql STABLE '
               'BEGIN ATOMIC SELECT %s FROM (%s\n) q; END', function, result, body, parsed.statement),
        path);
    EXECUTE format('REVOKE ALL ON FUNCTION %s FROM %s', function, semsg_internal.default_grantees());
END $$;

-- The row goes first, so that the rest may be dropped.
CREATE FUNCTION semsg.unwatch(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    functions text;
    relation regclass;
BEGIN
    name := btrim(name);
    SELECT string_agg(f.function::regprocedure::text, ', ') INTO functions
    FROM semsg_internal.rule_function f WHERE f.rule = name;
    DELETE FROM semsg_internal.rule r WHERE r.name = name RETURNING r.relation INTO relation;
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_missing('rule', name, 'rules');
    END IF;

    IF EXISTS (SELECT FROM pg_trigger
               WHERE tgrelid = relation AND tgname = semsg_internal.rule_trigger_name(name)) THEN
        EXECUTE format('DROP TRIGGER %I ON %s', semsg_internal.rule_trigger_name(name), relation);
    END IF;
    IF functions IS NOT NULL THEN
        EXECUTE 'DROP FUNCTION ' || functions;
    END IF;
    PERFORM semsg_internal.guard_truncation(relation);
END $$;
COMMENT ON FUNCTION semsg.unwatch IS 'undoes watch()';

CREATE FUNCTION semsg_internal.add_rule(rule semsg_internal.rule, replace boolean, path text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    rule.name := semsg_internal.required(rule.name, 'name');
    IF octet_length(rule.name) > 50 OR rule.name ~ '[[:cntrl:]]' THEN
        RAISE invalid_name USING
            MESSAGE = 'the name of a rule may have at most 50 bytes, and no control characters';
    END IF;
    PERFORM semsg_internal.check_user_table(rule.relation),
            semsg_internal.required(rule.query, 'query');
    rule.command := semsg_internal.command_name(rule.command);
    IF rule.command = 'Reconcile' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'a rule cannot send Reconcile', HINT = 'Call semsg.reconcile() or semsg.ping().';
    END IF;
    rule.events := semsg_internal.event_list(rule.events);
    rule.on_error := translate(lower(btrim(rule.on_error)), '_-', '  ');
    IF (rule.on_error IN ('abort', 'dead letter')) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'on_error must be ''abort'' or ''dead letter''';
    END IF;

    IF EXISTS (SELECT FROM semsg_internal.rule r WHERE r.name = rule.name) THEN
        IF replace IS NOT TRUE THEN
            CALL semsg_internal.refuse_duplicate('rule', rule.name);
        END IF;
        PERFORM semsg.unwatch(rule.name);
    END IF;
    PERFORM semsg_internal.compile_rule(rule, part, given, path)
    FROM (VALUES ('query', rule.query), ('condition', rule.condition), ('lock_key', rule.lock_key))
         parts (part, given)
    WHERE given IS NOT NULL;
    INSERT INTO semsg_internal.rule SELECT rule.*;

    -- A row that moves between partitions comes as a delete and an insert.
    EXECUTE format(
        'CREATE %s TRIGGER %I AFTER %s ON %s %s FOR EACH ROW EXECUTE FUNCTION semsg_internal.fire_rule(%L)',
        CASE WHEN rule.deferred THEN 'CONSTRAINT' END, semsg_internal.rule_trigger_name(rule.name),
        array_to_string(semsg_internal.event_list(rule.events || CASE
            WHEN rule.events <> '{DELETE}' AND pg_partition_root(rule.relation) IS NOT NULL
            THEN ARRAY['INSERT', 'DELETE'] END), ' OR '),
        rule.relation, CASE WHEN rule.deferred THEN 'INITIALLY DEFERRED' END, rule.name);
    PERFORM semsg_internal.guard_truncation(rule.relation),
            semsg_internal.check_rule_rights(rule.relation, rule.name);
END $$;

-- This has no search_path of its own, so that the names in the rule are looked up in the caller's.
CREATE FUNCTION semsg.watch(
    name text, relation regclass, command text, events text[], query text,
    condition text DEFAULT NULL, deferred boolean DEFAULT false, lock_key text DEFAULT NULL,
    on_error text DEFAULT 'abort', replace boolean DEFAULT false)
RETURNS void
LANGUAGE sql RETURN semsg_internal.add_rule(
    ROW(name, relation, command, events, query, nullif(btrim(condition), ''), deferred IS TRUE,
        nullif(btrim(lock_key), ''), on_error)::semsg_internal.rule,
    replace, current_setting('search_path'));
COMMENT ON FUNCTION semsg.watch IS 'sends the entries that a query returns for each changed row';

CREATE VIEW semsg.rules AS SELECT * FROM semsg_internal.rule;
COMMENT ON VIEW semsg.rules IS 'the rules, as they were given to watch()';

CALL semsg_internal.allow('helpers',
    'USAGE ON SCHEMA semsg_rules', 'EXECUTE ON FUNCTION semsg_internal.fire_rule');
CALL semsg_internal.allow('monitor', 'SELECT ON semsg.rules');
CALL semsg_internal.allow('admin',
    'CREATE ON SCHEMA semsg_rules',
    'SELECT, INSERT, DELETE ON semsg_internal.rule', 'SELECT ON semsg_internal.rule_function',
    'EXECUTE ON FUNCTION semsg.watch, semsg.unwatch, semsg_internal.add_rule',
    'EXECUTE ON FUNCTION semsg_internal.compile_rule, semsg_internal.parse_rule',
    'EXECUTE ON FUNCTION semsg_internal.rule_columns, semsg_internal.event_list',
    'EXECUTE ON FUNCTION semsg_internal.execute_on_path, semsg_internal.rule_trigger_name',
    'EXECUTE ON FUNCTION semsg_internal.check_rule_rights');

-- Keeps what is stored by name in step with the users' tables and functions.

-- The event does not tell the old name, but it is the one that has just ceased to exist.
CREATE FUNCTION semsg_internal.follow_renamed_column() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    renamed record;
BEGIN
    FOR renamed IN
        SELECT c.relation, c.parameter, t.attname
        FROM pg_event_trigger_ddl_commands() d
        JOIN pg_attribute t ON (t.attrelid, t.attnum) = (d.objid, d.objsubid)
        JOIN semsg_internal.attached_column c ON c.attnum IS NULL
        WHERE d.object_type = 'table column'
          AND d.objid IN (SELECT c.relation UNION SELECT pg_partition_ancestors(c.relation)
                          UNION SELECT inhparent FROM pg_inherits WHERE inhrelid = c.relation)
    LOOP
        UPDATE semsg_internal.attachment
        SET columns = columns || jsonb_build_object(renamed.parameter, renamed.attname)
        WHERE relation = renamed.relation;
    END LOOP;
END $$;
CREATE EVENT TRIGGER semsg_follow_renamed_column ON ddl_command_end WHEN tag IN ('ALTER TABLE')
EXECUTE FUNCTION semsg_internal.follow_renamed_column();
ALTER EVENT TRIGGER semsg_follow_renamed_column ENABLE ALWAYS;

CREATE FUNCTION semsg_internal.follow_drop() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropped record;
    lost_column text;
BEGIN
    FOR dropped IN
        SELECT a.relation, d.objsubid, d.address_names[3] AS column_name
        FROM pg_event_trigger_dropped_objects() d
        JOIN semsg_internal.attachment a ON d.classid = 'pg_class'::regclass AND d.objid = a.relation
    LOOP
        IF NOT EXISTS (SELECT FROM pg_class WHERE oid = dropped.relation) THEN
            DELETE FROM semsg_internal.attachment WHERE relation = dropped.relation;
        ELSIF EXISTS (SELECT FROM semsg_internal.attached_column
                      WHERE relation = dropped.relation AND column_name = dropped.column_name) THEN
            RAISE dependent_objects_still_exist USING
                MESSAGE = format('cannot drop column "%s" of table %s because semsg uses it',
                                 dropped.column_name, dropped.relation),
                HINT = 'Call semsg.attach() again without it, or semsg.detach().';
        END IF;
    END LOOP;

    FOR dropped IN
        SELECT DISTINCT f.rule, f.relowner IS NOT NULL AS table_stays
        FROM pg_event_trigger_dropped_objects() d
        JOIN semsg_internal.rule_function f ON f.function IS NULL
        WHERE d.classid = 'pg_proc'::regclass
          AND d.address_names = ARRAY['semsg_rules', f.function_name]
    LOOP
        SELECT min(object_identity) INTO lost_column FROM pg_event_trigger_dropped_objects()
        WHERE original AND object_type = 'table column';
        IF lost_column IS NOT NULL THEN
            RAISE dependent_objects_still_exist USING
                MESSAGE = format('cannot drop column %s because semsg rule "%s" uses it',
                                 lost_column, dropped.rule),
                HINT = 'Call semsg.watch() again without it, or semsg.unwatch().';
        ELSIF dropped.table_stays THEN
            RAISE WARNING 'semsg rule "%" is removed along with what it used', dropped.rule;
        END IF;
        PERFORM semsg.unwatch(dropped.rule);
    END LOOP;
END $$;
CREATE EVENT TRIGGER semsg_follow_drop ON sql_drop EXECUTE FUNCTION semsg_internal.follow_drop();
ALTER EVENT TRIGGER semsg_follow_drop ENABLE ALWAYS;

-- pg_upgrade brings the rules without inserting them, and loses their ties.
CREATE FUNCTION semsg_internal.prepare_for_table_change() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM semsg_internal.tie_rule_to_table(name) FROM semsg_internal.rule;
END $$;
CREATE EVENT TRIGGER semsg_prepare_for_table_change ON ddl_command_start
WHEN tag IN ('ALTER TABLE', 'DROP TABLE') EXECUTE FUNCTION semsg_internal.prepare_for_table_change();
ALTER EVENT TRIGGER semsg_prepare_for_table_change ENABLE ALWAYS;

CREATE FUNCTION semsg_internal.follow_new_owner() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM semsg_internal.hand_over_rules(c.oid), semsg_internal.grant_helpers(c.relowner)
    FROM pg_event_trigger_ddl_commands() d JOIN pg_class c ON c.oid = d.objid
    WHERE d.object_type = 'table'
      AND d.objid IN (SELECT relation FROM semsg_internal.rule
                      UNION ALL SELECT relation FROM semsg_internal.attachment);
END $$;
CREATE EVENT TRIGGER semsg_follow_new_owner ON ddl_command_end WHEN tag IN ('ALTER TABLE')
EXECUTE FUNCTION semsg_internal.follow_new_owner();
ALTER EVENT TRIGGER semsg_follow_new_owner ENABLE ALWAYS;

-- Refuses TRUNCATE on tables whose deletions are sent, since it fires no trigger for their rows.
--
-- Partitions do not inherit a trigger for TRUNCATE, so each gets one of its own.

CREATE FUNCTION semsg_internal.sends_deletions(of_relation regclass) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (
    (SELECT relation FROM semsg_internal.attachment WHERE 'FileDeleted' = ANY (send)
     UNION ALL
     SELECT relation FROM semsg_internal.rule WHERE command = 'FileDeleted' OR 'DELETE' = ANY (events))
    INTERSECT
    (SELECT of_relation UNION ALL SELECT pg_partition_ancestors(of_relation)));

-- It looks again, because a partition keeps the trigger when it is detached.
CREATE FUNCTION semsg_internal.refuse_truncation() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF semsg_internal.sends_deletions(TG_RELID) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot truncate table %s because semsg sends its deletions',
                             TG_RELID::regclass),
            HINT = 'Use DELETE. To send nothing, first call semsg.detach() or semsg.unwatch().';
    END IF;
    RETURN NULL;
END $$;

-- Adds or drops the triggers of a table and its partitions, as they need them now.
CREATE FUNCTION semsg_internal.guard_truncation(relation regclass) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    member record;
BEGIN
    FOR member IN
        SELECT c.oid::regclass AS name, t.oid IS NOT NULL AS is_guarded
        FROM (SELECT relation UNION SELECT relid FROM pg_partition_tree(relation)) tree (id)
        JOIN pg_class c ON c.oid = tree.id AND c.relkind IN ('r', 'p')
        LEFT JOIN pg_trigger t ON t.tgrelid = c.oid AND t.tgname = 'semsg_truncate'
        WHERE semsg_internal.sends_deletions(c.oid) <> (t.oid IS NOT NULL)
    LOOP
        EXECUTE format(CASE WHEN member.is_guarded THEN 'DROP TRIGGER semsg_truncate ON %s'
                            ELSE 'CREATE TRIGGER semsg_truncate BEFORE TRUNCATE ON %s
                                  EXECUTE FUNCTION semsg_internal.refuse_truncation()' END,
                       member.name);
    END LOOP;
END $$;

-- Only partitions that this transaction has added to a guarded table: a restore brings the triggers
-- itself, and would fail on finding them there.
CREATE FUNCTION semsg_internal.follow_new_partition() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM semsg_internal.guard_truncation(i.inhrelid)
    FROM pg_event_trigger_ddl_commands() d
    JOIN pg_inherits i ON d.objid IN (i.inhrelid, i.inhparent) AND age(i.xmin) <= 0
    JOIN pg_trigger t ON t.tgrelid = i.inhparent AND t.tgname = 'semsg_truncate'
    WHERE d.object_type = 'table';
END $$;
CREATE EVENT TRIGGER semsg_follow_new_partition ON ddl_command_end
WHEN tag IN ('CREATE TABLE', 'ALTER TABLE', 'CREATE SCHEMA')
EXECUTE FUNCTION semsg_internal.follow_new_partition();
ALTER EVENT TRIGGER semsg_follow_new_partition ENABLE ALWAYS;

CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg_internal.guard_truncation');

-- Tries the dead letters of failed rules again: the rule, as it is now, on the rows as they were.

-- The file of each entry, and the parts of its state that the entry writes.  "send" also queues it.
CREATE FUNCTION semsg_internal.run_rule(
    relation regclass, rule text, old_row text, new_row text, send boolean,
    OUT filename text, OUT writes int)
RETURNS SETOF record
LANGUAGE c ROWS 5 AS 'MODULE_PATHNAME', 'semsg_run_rule';

CREATE FUNCTION semsg_internal.keep_rule_letter(letter bigint, why text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE semsg_internal.dead_letter
    SET attempts = attempts + 1, detail = left(format('rule "%s": %s', rule, why), 2000)
    WHERE id = letter;
END $$;

-- Old rows must not undo what was sent after them, so such a letter stays unless it is forced.
CREATE FUNCTION semsg_internal.retry_rules(ids bigint[], force boolean) RETURNS bigint
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    letter record;
    entry record;
    ready bigint[] := '{}';
    letters bigint[] := '{}';
    files bytea[] := '{}';
    written int[] := '{}';
    since timestamptz;
    late bigint[];
    sent bigint := 0;
BEGIN
    FOR letter IN
        SELECT d.*, r.relation FROM semsg_internal.dead_letter d
        LEFT JOIN semsg_internal.rule r ON r.name = d.rule
        WHERE d.id = ANY (ids) ORDER BY d.id FOR UPDATE OF d
    LOOP
        BEGIN
            FOR entry IN SELECT * FROM semsg_internal.run_rule(
                letter.relation, letter.rule, letter.old_row, letter.new_row, false)
            LOOP
                letters := letters || letter.id;
                files := files || convert_to(semsg.normal_name(semsg.to_url(entry.filename)), 'UTF8');
                written := written || entry.writes;
            END LOOP;
            ready := ready || letter.id;
            since := least(since, letter.failed_at);
        EXCEPTION WHEN OTHERS THEN
            PERFORM semsg_internal.keep_rule_letter(
                letter.id, format('%s (SQLSTATE %s)', SQLERRM, SQLSTATE));
        END;
    END LOOP;

    late := ARRAY(
        SELECT d.id
        FROM (SELECT sealed_at, pack FROM semsg_internal.sent_message WHERE sealed_at >= since
              UNION ALL SELECT queued_at, pack FROM semsg_internal.outbox_chunk
              UNION ALL SELECT 'infinity', semsg_internal.buffered_pack()) later (at, pack)
        CROSS JOIN semsg_internal.split_pack(later.pack) e
        JOIN unnest(letters, files, written) own (id, file, writes)
          ON own.file = e.file AND own.writes & e.writes <> 0
        JOIN semsg_internal.dead_letter d ON d.id = own.id AND d.failed_at <= later.at
        WHERE NOT force);

    FOR letter IN
        SELECT d.*, r.relation, d.id IN (SELECT unnest(late)) AS is_late
        FROM semsg_internal.dead_letter d JOIN semsg_internal.rule r ON r.name = d.rule
        WHERE d.id = ANY (ready) ORDER BY d.id
    LOOP
        IF letter.is_late THEN
            PERFORM semsg_internal.keep_rule_letter(
                letter.id, 'later entries for its files were sent; force => true would undo them');
        ELSIF NOT force
              AND letter.failed_at < now() - current_setting('semsg.journal_retention')::interval THEN
            PERFORM semsg_internal.keep_rule_letter(
                letter.id, 'it is older than the journal; force => true could undo later entries');
        ELSE
            PERFORM FROM semsg_internal.run_rule(
                letter.relation, letter.rule, letter.old_row, letter.new_row, true);
            DELETE FROM semsg_internal.dead_letter WHERE id = letter.id;
            sent := sent + 1;
        END IF;
    END LOOP;
    RETURN sent;
END $$;

CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg_internal.retry_rules');

-- What the extensions in catalogues/ share: linking one to a catalogue's tables, and unlinking it.
--
-- Each has a public schema of its own name, and a private one whose name adds "_internal".  Its code is
-- written against views in the private one.  Linking makes those views, and handlers that call that
-- code.  All that it makes belongs to the catalogue's owner, so that the catalogue's triggers never run
-- as a superuser.  An extension's rules and its listing are named after it.

-- For the end of an extension's first script.
CREATE PROCEDURE semsg_internal.close_catalogue(extension name)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('REVOKE ALL ON SCHEMA %1$I, %2$I FROM %3$s;
                    REVOKE ALL ON ALL ROUTINES IN SCHEMA %1$I, %2$I FROM %3$s;
                    REVOKE ALL ON ALL TABLES IN SCHEMA %1$I, %2$I FROM %3$s',
                   extension, extension || '_internal', semsg_internal.default_grantees());
END $$;

-- Unlinking

-- Handlers and listings are stored by name, so they do not go with what they call.
CREATE FUNCTION semsg_internal.forget_catalogue(extension text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM semsg.remove_handler(command) FROM semsg.handlers
    WHERE starts_with(function, extension || '_internal.');
    PERFORM semsg.remove_listing(name) FROM semsg.listings WHERE name = extension;
END $$;

CREATE FUNCTION semsg_internal.follow_dropped_catalogue() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM semsg_internal.forget_catalogue(object_name) FROM pg_event_trigger_dropped_objects()
    WHERE object_type = 'extension' AND starts_with(object_name, 'semsg_');
END $$;
CREATE EVENT TRIGGER semsg_follow_dropped_catalogue ON sql_drop WHEN tag IN ('DROP EXTENSION')
EXECUTE FUNCTION semsg_internal.follow_dropped_catalogue();
ALTER EVENT TRIGGER semsg_follow_dropped_catalogue ENABLE ALWAYS;

CREATE FUNCTION semsg_internal.unlink_catalogue(extension name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    private regnamespace := extension || '_internal';
    owner regrole;
    object record;
BEGIN
    PERFORM semsg.unwatch(name) FROM semsg.rules WHERE starts_with(name, extension || ' ');
    PERFORM semsg_internal.forget_catalogue(extension);

    -- The handlers tell for whom it was linked, even if the catalogue has been dropped.
    FOR owner IN SELECT DISTINCT proowner FROM pg_proc JOIN pg_namespace n ON n.oid = pronamespace
                 WHERE n.oid = private AND starts_with(proname, 'handle_') AND proowner <> nspowner
    LOOP
        EXECUTE format('REVOKE ALL ON SCHEMA %1$I, %2$s FROM %3$s;
                        REVOKE ALL ON ALL ROUTINES IN SCHEMA %1$I, %2$s FROM %3$s;
                        REVOKE ALL ON ALL TABLES IN SCHEMA %1$I FROM %3$s', extension, private, owner);
    END LOOP;

    FOR object IN
        SELECT 'trigger' AS type, format('%I ON %s', tgname, tgrelid::regclass) AS identity
        FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid WHERE pronamespace = private AND tgparentid = 0
        UNION ALL
        SELECT o.type, o.identity FROM pg_depend d, pg_identify_object(d.classid, d.objid, 0) o
        WHERE (d.refclassid, d.refobjid) = ('pg_namespace'::regclass, private)
          AND o.type IN ('view', 'function')
          AND NOT EXISTS (SELECT FROM pg_depend m
                          WHERE (m.classid, m.objid, m.deptype) = (d.classid, d.objid, 'e'))
        ORDER BY type DESC      -- the functions last
    LOOP
        EXECUTE format('DROP %s %s', object.type, object.identity);
    END LOOP;
END $$;

-- Linking

-- "tables" holds each table's name and then its columns.  Returns the catalogue's owner, which is that
-- of the first.
CREATE FUNCTION semsg_internal.link_catalogue(
    extension name, schema regnamespace, VARIADIC tables text[]) RETURNS regrole
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    private regnamespace := extension || '_internal';
    owner regrole;
BEGIN
    PERFORM semsg_internal.required(schema::text, 'schema'), semsg_internal.unlink_catalogue(extension);
    SELECT relowner INTO owner FROM pg_class WHERE oid = format('%s.%I', schema, tables[1])::regclass;
    FOR i IN 1 .. cardinality(tables) BY 2 LOOP
        EXECUTE format('CREATE VIEW %1$s.%2$I AS SELECT %3$s FROM %4$s.%2$I;
                        REVOKE ALL ON %1$s.%2$I FROM %5$s;
                        ALTER VIEW %1$s.%2$I OWNER TO %6$s',
                       private, tables[i], tables[i + 1], schema, semsg_internal.default_grantees(), owner);
    END LOOP;
    EXECUTE format('GRANT USAGE ON SCHEMA %1$I, %2$s TO %3$s;
                    GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA %2$s TO %3$s;
                    GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA %1$I TO %3$s',
                   extension, private, owner);
    PERFORM semsg_internal.grant_helpers(owner);
    RETURN owner;
END $$;

-- Makes a function in the private schema.  "definition" is all that follows its signature.
CREATE FUNCTION semsg_internal.link_function(
    extension name, owner regrole, signature text, definition text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('CREATE FUNCTION %1$I.%2$s %3$s;
                    REVOKE ALL ON FUNCTION %1$I.%2$s FROM %4$s;
                    ALTER FUNCTION %1$I.%2$s OWNER TO %5$s',
                   extension || '_internal', signature, definition, semsg_internal.default_grantees(), owner);
END $$;

-- The same for one that stands for a function of the user's, which "option" named.  Its body is parsed
-- now, so it follows a rename, and no function that is made later can take the place of that one.
CREATE FUNCTION semsg_internal.link_option(
    extension name, owner regrole, option text, given regproc, arguments text, result text, query text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM semsg_internal.link_function(extension, owner, format('%s(%s)', option, arguments), format(
        'RETURNS %s LANGUAGE sql STABLE BEGIN ATOMIC %s; END', result, format(query, given)));
    IF NOT has_function_privilege(owner, given, 'EXECUTE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('role %s, which owns the catalogue, may not call %s', owner, given);
    END IF;
EXCEPTION WHEN undefined_function OR undefined_column OR invalid_function_definition THEN
    RAISE invalid_function_definition USING
        MESSAGE = format('%s must be a function of (%s) that returns %s', option, arguments, result),
        DETAIL = SQLERRM;
END $$;

-- What every site has: its URL, and the function identify() in the private schema.
CREATE FUNCTION semsg_internal.link_site(extension name, owner regrole, site_url text, identify regproc)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF site_url IS NOT NULL THEN
        PERFORM semsg.unmap_names(url) FROM semsg.name_maps WHERE path = '/' AND send;
        PERFORM semsg.map_names('/', site_url);
    END IF;
    PERFORM semsg_internal.link_option(
        extension, owner, 'identify', identify, 'path text', 'TABLE (lfn text, guid text)',
        CASE WHEN identify IS NULL THEN 'SELECT $1, NULL' ELSE 'SELECT lfn, guid FROM %s($1)' END);
END $$;

-- "outcome" is an expression that applies the entry "e".  The settings keep a plan that was made
-- while the catalogue was small from reading all of it later.
CREATE FUNCTION semsg_internal.link_handler(extension name, owner regrole, command text, outcome text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    signature text := format('handle_%s(semsg.entry[])', lower(command));
BEGIN
    PERFORM semsg_internal.link_function(extension, owner, signature, format(
        'RETURNS SETOF semsg.outcome LANGUAGE sql SET enable_seqscan = off SET jit = off
         BEGIN ATOMIC SELECT e.number, %s FROM unnest($1) e; END', outcome));
    PERFORM semsg.set_handler(command, format('%I.%s', extension || '_internal', signature));
END $$;

-- set_listing() would plan the queries with the caller's rights, and planning can run the owner's code.
CREATE FUNCTION semsg_internal.link_listing(
    extension name, owner regrole, query text, batch_query text, send text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO semsg_internal.listing (name, query, batch_query, send, owner)
    VALUES (extension, query, batch_query, send, pg_get_userbyid(owner));
    PERFORM semsg_internal.check_listing(extension);
END $$;

-- Dead letters: what could not be applied or sent, kept until a DBA retries or discards it.

-- A letter holds one of: a received message as it came (wire); the entries of a verified message
-- (pack); one of those entries (pack and number); a message that a broker refused (sent_message); or
-- the rows that a rule failed on.
CREATE TABLE semsg_internal.dead_letter (
    id bigserial PRIMARY KEY,
    failed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    reason text NOT NULL,
    detail text NOT NULL,
    attempts int NOT NULL,
    route text,
    subscription text,
    verified boolean NOT NULL,
    sender_dn text,             -- only a claim unless verified
    sender int,
    stream text,
    sequence bigint,
    created bigint,
    command text,
    entries int,
    number int,
    pack bytea,
    wire bytea,
    cut_short boolean NOT NULL DEFAULT false,
    sent_message bigint,
    rule text,
    old_row text,
    new_row text);
CREATE INDEX ON semsg_internal.dead_letter (id) WHERE NOT verified;
CREATE INDEX ON semsg_internal.dead_letter (sent_message) WHERE sent_message IS NOT NULL;
CREATE INDEX ON semsg_internal.dead_letter (sender_dn, stream, sequence)
    WHERE verified AND wire IS NOT NULL;
CALL semsg_internal.compress_fast('semsg_internal.dead_letter', 'wire');
CALL semsg_internal.keep_in_dumps('semsg_internal.dead_letter', 'semsg_internal.dead_letter_id_seq');

-- Anyone who can reach the broker can make unverified letters, so only the newest are kept.
CREATE FUNCTION semsg_internal.cap_unverified_letters(max_count int, max_bytes bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH newest_first AS (
        SELECT id, count(*) OVER newer AS letters, sum(octet_length(wire)) OVER newer AS bytes
        FROM semsg_internal.dead_letter WHERE NOT verified
        WINDOW newer AS (ORDER BY id DESC)),
    dropped AS (
        DELETE FROM semsg_internal.dead_letter
        WHERE id = ANY (ARRAY(SELECT id FROM newest_first
                              WHERE letters > max_count OR bytes > max_bytes))
        RETURNING subscription)
    INSERT INTO semsg_internal.tally
    SELECT 'subscription', subscription, 'dropped letter', count(*) FROM dropped GROUP BY subscription;
END $$;

CREATE VIEW semsg.dead_letters AS
SELECT d.id, d.failed_at, d.reason, d.detail, d.attempts, d.route, d.subscription,
       d.sender_dn AS sender, d.verified, d.stream,
       CASE WHEN d.stream IS NOT NULL THEN d.sequence END AS sequence, d.command, d.entries, e.filename,
       semsg_internal.entry_fields(e) AS entry, d.wire AS message, d.rule
FROM semsg_internal.dead_letter d
LEFT JOIN semsg_internal.unpack(CASE WHEN d.number IS NOT NULL THEN d.pack END) e ON true;
COMMENT ON VIEW semsg.dead_letters IS 'the entries and messages that could not be applied or sent';

-- In the order in which their senders made them.
CREATE FUNCTION semsg_internal.chosen_letters(
    id bigint, reason text, sender text, command text, prefix text, before timestamptz)
RETURNS TABLE (letter bigint, kind text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan AS $$
#variable_conflict use_variable
DECLARE
    reasons CONSTANT text[] := '{malformed, bad signature, untrusted, forbidden, expired, late,
                                 over limit, handler failed, refused by the broker, rule failed}'::text[];
BEGIN
    IF num_nonnulls(id, reason, sender, command, prefix, before) = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'no dead letter was named',
            HINT = 'Give an id or a filter. To choose all, use before => now().';
    END IF;
    reason := translate(lower(btrim(reason)), '_-', '  ');
    IF reason <> ALL (reasons) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('"%s" is not a reason for a dead letter', reason),
            HINT = format('The reasons are: %s.', array_to_string(reasons, ', '));
    END IF;
    sender := semsg_internal.normal_dn(sender);
    IF command IS NOT NULL THEN
        command := semsg_internal.command_name(command);
    END IF;
    IF prefix IS NOT NULL THEN
        prefix := semsg_internal.normal_prefix(prefix);
    END IF;
    IF id IS NOT NULL AND NOT EXISTS (SELECT FROM semsg_internal.dead_letter d WHERE d.id = id) THEN
        CALL semsg_internal.refuse_missing('dead letter', id::text, 'dead_letters');
    END IF;

    RETURN QUERY
    SELECT d.id, CASE WHEN d.sent_message IS NOT NULL THEN 'refused'
                      WHEN d.rule IS NOT NULL THEN 'rule' ELSE 'received' END
    FROM semsg_internal.dead_letter d
    WHERE (id IS NULL OR d.id = id)
      AND (reason IS NULL OR d.reason = reason)
      AND (sender IS NULL OR d.sender_dn = sender)
      AND (command IS NULL OR d.command = command)
      AND (before IS NULL OR d.failed_at <= before)
      AND (prefix IS NULL OR (SELECT bool_and(semsg_internal.file_within(e.file, ARRAY[prefix]))
                              FROM semsg_internal.split_pack(d.pack) e))
    ORDER BY d.sender_dn, coalesce(d.created, 0), coalesce(d.sequence, 0), d.number, d.id;
END $$;

-- Tries received letters again, in the order given, and returns how many are gone.
CREATE FUNCTION semsg_internal.retry_received(ids bigint[], force boolean) RETURNS bigint
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'semsg_retry_received';

-- Queues again the messages that a broker refused.  They keep their numbers, so receivers can tell
-- that they are late.
CREATE FUNCTION semsg_internal.retry_refused(ids bigint[]) RETURNS bigint
LANGUAGE sql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp BEGIN ATOMIC
    SELECT semsg_internal.lock_sealing();
    WITH taken AS (
        DELETE FROM semsg_internal.dead_letter
        WHERE id = ANY (ids) AND route IN (SELECT name FROM semsg_internal.route)
        RETURNING route, sent_message),
    queued AS (
        INSERT INTO semsg_internal.send_queue (route, message)
        SELECT route, sent_message FROM taken ORDER BY sent_message)
    SELECT count(*) FROM taken;
END;

-- Not SECURITY DEFINER: it fires the caller's deferred triggers, which must not gain rights by that.
CREATE FUNCTION semsg.retry(
    id bigint DEFAULT NULL, reason text DEFAULT NULL, sender text DEFAULT NULL,
    command text DEFAULT NULL, prefix text DEFAULT NULL, before timestamptz DEFAULT NULL,
    force boolean DEFAULT false)
RETURNS bigint
LANGUAGE sql BEGIN ATOMIC
    -- In this order, since a forwarding applier takes the two locks so.
    SELECT coalesce(semsg_internal.retry_received(
               array_agg(c.letter ORDER BY c.place) FILTER (WHERE c.kind = 'received'),
               force IS TRUE), 0)
           + coalesce(semsg_internal.retry_refused(
                 array_agg(c.letter) FILTER (WHERE c.kind = 'refused')), 0)
           + coalesce(semsg_internal.retry_rules(
                 array_agg(c.letter) FILTER (WHERE c.kind = 'rule'), force IS TRUE), 0)
    FROM semsg_internal.chosen_letters(id, reason, sender, command, prefix, before)
         WITH ORDINALITY c (letter, kind, place);
END;
COMMENT ON FUNCTION semsg.retry IS
    'tries dead letters again, by id or by filter, and returns how many are gone';

CREATE FUNCTION semsg.discard(
    id bigint DEFAULT NULL, reason text DEFAULT NULL, sender text DEFAULT NULL,
    command text DEFAULT NULL, prefix text DEFAULT NULL, before timestamptz DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    -- Apart from the DELETE, which would not check the arguments if there were no letters.
    chosen bigint[] := ARRAY(
        SELECT letter FROM semsg_internal.chosen_letters(id, reason, sender, command, prefix, before));
    discarded bigint;
BEGIN
    WITH gone AS (
        DELETE FROM semsg_internal.dead_letter d WHERE d.id IN (SELECT unnest(chosen))
        RETURNING d.sent_message),
    -- Else the journal would show them as sent.
    unrouted AS (
        UPDATE semsg_internal.sent_message m SET route = NULL FROM gone WHERE m.id = gone.sent_message)
    SELECT count(*) INTO discarded FROM gone;
    RETURN discarded;
END $$;
COMMENT ON FUNCTION semsg.discard IS 'deletes dead letters, by id or by filter, and returns how many';

CALL semsg_internal.allow('monitor', 'SELECT ON semsg.dead_letters');
CALL semsg_internal.allow('admin',
    'EXECUTE ON FUNCTION semsg.retry, semsg.discard, semsg_internal.chosen_letters',
    'EXECUTE ON FUNCTION semsg_internal.retry_received, semsg_internal.retry_refused');

-- The journal: what was sent and received, kept for semsg.journal_retention.

CREATE FUNCTION semsg_internal.outcome_name(letter text) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'semsg_outcome_name_of_letter';

CREATE VIEW semsg.journal AS
SELECT 'sent' AS direction, m.sealed_at AS at, m.route, NULL AS subscription, NULL AS sender,
       m.stream, m.sequence, e.number, e.command, e.filename,
       semsg_internal.entry_fields(e) AS entry,
       CASE WHEN m.route IS NULL THEN 'unrouted'
            WHEN q.message IS NOT NULL THEN 'waiting'
            WHEN d.sent_message IS NOT NULL THEN 'dead letter'
            ELSE 'sent' END AS outcome
FROM semsg_internal.sent_message m
LEFT JOIN semsg_internal.send_queue q ON q.message = m.id
LEFT JOIN semsg_internal.dead_letter d ON d.sent_message = m.id,
     semsg_internal.unpack(m.pack) e
UNION ALL
SELECT 'received', m.received_at, NULL, m.subscription, s.subject,
       m.stream, CASE WHEN m.stream IS NOT NULL THEN m.sequence END,
       e.number, e.command, e.filename,
       semsg_internal.entry_fields(e), semsg_internal.outcome_name(substr(m.outcomes, e.number, 1))
FROM semsg_internal.received_message m
JOIN semsg_internal.sender s ON s.id = m.sender,
     semsg_internal.unpack(m.pack) e;
COMMENT ON VIEW semsg.journal IS 'what was sent and received, entry by entry, with its outcome';

-- The latest round of which a message has been pruned.  What is left of that round and of those
-- before it may have been superseded by what is gone, so it cannot be replayed.
CREATE TABLE semsg_internal.replay_horizon (
    one_row boolean PRIMARY KEY DEFAULT true CHECK (one_row),
    round bigint NOT NULL,
    sealed_at timestamptz NOT NULL);
CALL semsg_internal.keep_in_dumps('semsg_internal.replay_horizon');

-- Each of these two prunes a bounded number of messages.  It returns the time of the oldest that it
-- left, from which the worker knows when to call again.  Ids rise with time.

CREATE FUNCTION semsg_internal.prune_sent(cutoff timestamptz) RETURNS timestamptz
LANGUAGE plpgsql AS $$
DECLARE
    doomed bigint[];
    oldest_left timestamptz;
BEGIN
    SELECT array_agg(id) FILTER (WHERE sealed_at < cutoff),
           coalesce(min(sealed_at) FILTER (WHERE sealed_at >= cutoff),
                    CASE WHEN count(*) = 500 THEN max(sealed_at) END)
    INTO doomed, oldest_left
    FROM (SELECT id, sealed_at FROM semsg_internal.sent_message m
          WHERE NOT EXISTS (SELECT FROM semsg_internal.send_queue q WHERE q.message = m.id)
            AND NOT EXISTS (SELECT FROM semsg_internal.dead_letter d WHERE d.sent_message = m.id)
          ORDER BY id LIMIT 500) oldest;

    WITH pruned AS (
        DELETE FROM semsg_internal.sent_message WHERE id = ANY (doomed) RETURNING round, sealed_at)
    INSERT INTO semsg_internal.replay_horizon AS h
    SELECT true, round, sealed_at FROM pruned WHERE round IS NOT NULL ORDER BY round DESC LIMIT 1
    ON CONFLICT (one_row) DO UPDATE SET round = excluded.round, sealed_at = excluded.sealed_at
    WHERE excluded.round > h.round;
    RETURN oldest_left;
END $$;

CREATE FUNCTION semsg_internal.prune_received(cutoff timestamptz) RETURNS timestamptz
LANGUAGE plpgsql AS $$
BEGIN
    WITH pruned AS (
        DELETE FROM semsg_internal.received_message
        WHERE id = ANY (ARRAY(SELECT id FROM semsg_internal.received_message ORDER BY id LIMIT 500))
          AND received_at < cutoff
        RETURNING sender, created, sequence)
    UPDATE semsg_internal.sender s
    SET pruned_created = latest.created, pruned_sequence = latest.sequence
    FROM (SELECT DISTINCT ON (sender) * FROM pruned ORDER BY sender, created DESC, sequence DESC) latest
    WHERE s.id = latest.sender
      AND (latest.created, latest.sequence) > (s.pruned_created, s.pruned_sequence);
    RETURN (SELECT received_at FROM semsg_internal.received_message ORDER BY id LIMIT 1);
END $$;

CALL semsg_internal.allow('monitor',
    'SELECT ON semsg.journal', 'EXECUTE ON FUNCTION semsg_internal.outcome_name');

-- Sends entries from the journal again, as new messages.
--
-- Receivers take these for the latest word on their files.  So whenever an entry is replayed, each
-- later one that writes any of the same state must follow it, even if the filter would leave it out.

-- Seals packed entries for one route.
CREATE FUNCTION semsg_internal.seal_replay(route text, packs bytea[]) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'semsg_seal_replay';

CREATE FUNCTION semsg.replay(
    route text, since timestamptz, until timestamptz DEFAULT NULL, commands text[] DEFAULT NULL,
    prefixes text[] DEFAULT NULL, full_history boolean DEFAULT false)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    carrier semsg_internal.route;
    horizon semsg_internal.replay_horizon;
    first_round bigint;
    packs bytea[];
    replayed bigint := 0;
BEGIN
    PERFORM semsg_internal.required(since::text, 'since'), semsg_internal.lock_sealing();
    route := btrim(route);
    commands := semsg_internal.command_list(commands);
    prefixes := semsg_internal.prefix_list(coalesce(prefixes, '{*}'));
    SELECT * INTO carrier FROM semsg_internal.route r WHERE r.name = route;
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_missing('route', route, 'routes');
    END IF;
    SELECT * INTO horizon FROM semsg_internal.replay_horizon;
    IF since <= horizon.sealed_at THEN
        RAISE WARNING USING
            MESSAGE = format('the journal reaches back only to %s', horizon.sealed_at),
            HINT = 'semsg.journal_retention says how long it is kept.';
    END IF;
    SELECT min(m.round) INTO first_round FROM semsg_internal.sent_message m
    WHERE m.sealed_at >= since AND m.round > coalesce(horizon.round, 0);

    FOR packs IN
        WITH history AS (
            SELECT DISTINCT ON (m.round, m.positions[e.number])
                   m.round, m.positions[e.number] AS place, e.file, e.writes, e.entry,
                   (m.sealed_at <= coalesce(until, 'infinity')
                    AND coalesce(m.command = ANY (commands), true)) AS asked
            FROM semsg_internal.sent_message m, semsg_internal.split_pack(m.pack) e
            WHERE m.round >= first_round AND m.command <> 'Reconcile'
              AND coalesce(m.command = ANY (carrier.commands), true)
              AND semsg_internal.file_within(e.file, carrier.prefixes)
              AND semsg_internal.file_within(e.file, prefixes)),
        with_later AS (
            SELECT *, bit_or(writes) OVER (PARTITION BY file ORDER BY round DESC, place DESC
                                           ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS later
            FROM history),
        live AS (
            SELECT * FROM with_later WHERE full_history OR (writes & ~later = 0) IS NOT TRUE),
        -- Twice, since a follower may write more than the entry that it follows.
        followed AS (
            SELECT *, asked OR writes & bit_or(writes) FILTER (WHERE asked)
                               OVER (PARTITION BY file ORDER BY round, place) <> 0 AS needed
            FROM live),
        followed_again AS (
            SELECT *, needed OR writes & bit_or(writes) FILTER (WHERE needed)
                                OVER (PARTITION BY file ORDER BY round, place) <> 0 AS chosen
            FROM followed),
        numbered AS (
            SELECT entry, row_number() OVER (ORDER BY round, place) AS n,
                   sum(length(entry)) OVER (ORDER BY round, place) / 4194304 AS part
            FROM followed_again WHERE chosen)
        SELECT array_agg(entry ORDER BY n) FROM numbered GROUP BY part ORDER BY part
    LOOP
        PERFORM semsg_internal.seal_replay(route, packs);
        replayed := replayed + cardinality(packs);
    END LOOP;
    RETURN replayed;
END $$;
COMMENT ON FUNCTION semsg.replay IS
    'sends journalled entries again on a route, and returns how many';

CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.replay');

-- How each route and subscription is doing.

-- Written by the workers, and only when something changes.
CREATE TABLE semsg_internal.condition (
    kind text,
    name text,                  -- empty for the worker as a whole
    url text,                   -- empty for the route or subscription as a whole
    pid int NOT NULL,           -- a row from a worker that has ended says nothing of the present
    ok boolean NOT NULL,
    error text,                 -- kept after it has ended
    error_at timestamptz,
    PRIMARY KEY (kind, name, url));

-- The running workers of this database: 'route' for the publisher, 'subscription' for the applier.
CREATE FUNCTION semsg_internal.workers(OUT kind text, OUT pid int) RETURNS SETOF record
LANGUAGE c ROWS 2 AS 'MODULE_PATHNAME', 'semsg_workers';

-- Why no worker runs anywhere on this server, or in this database's version of the extension.
CREATE FUNCTION semsg_internal.why_stopped(OUT problem text, OUT remedy text)
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_why_stopped';

CREATE VIEW semsg.links AS
SELECT e.kind, e.name, u.url,
       CASE WHEN w.pid IS NULL THEN 'stopped'
            WHEN c.pid IS DISTINCT FROM w.pid THEN 'connecting'
            WHEN c.ok THEN 'up' ELSE 'down' END AS state,
       c.error AS last_error, c.error_at AS last_error_at
FROM semsg_internal.endpoint e
JOIN semsg.brokers b ON b.name = e.broker
CROSS JOIN unnest(b.urls) u (url)
LEFT JOIN semsg_internal.workers() w ON w.kind = e.kind
LEFT JOIN semsg_internal.condition c ON (c.kind, c.name, c.url) = (e.kind, e.name, u.url);
COMMENT ON VIEW semsg.links IS 'the connection of each route and subscription to each of its URLs';

CREATE VIEW semsg_internal.backlog AS
SELECT 'route' AS kind, r.name, unsealed.entries, unsealed.oldest
FROM semsg_internal.route r,
     (SELECT sum(entries) AS entries, min(queued_at) AS oldest
      FROM semsg_internal.outbox_chunk) unsealed
UNION ALL
SELECT 'route', q.route, sum(m.entries), min(m.queued_at)
FROM semsg_internal.send_queue q JOIN semsg_internal.sent_message m ON m.id = q.message
GROUP BY q.route
UNION ALL
SELECT 'subscription', subscription, sum(entries), min(received_at)
FROM semsg_internal.early_message GROUP BY subscription;

CREATE VIEW semsg.status AS
SELECT e.kind, e.name,
       CASE WHEN paused.reason IS NOT NULL THEN 'paused'
            WHEN w.pid IS NULL THEN 'stopped'
            WHEN trouble.current THEN 'stalled'
            WHEN links.all_up THEN 'up'
            WHEN links.any_up THEN 'degraded'
            WHEN links.any_down THEN 'down'
            ELSE 'connecting' END AS state,
       coalesce(backlog.entries, 0)::bigint AS backlog,
       statement_timestamp() - backlog.oldest AS oldest_age,
       counted.sent, counted.unrouted, counted.applied, counted.unchanged, counted.superseded,
       counted.skipped, counted.unknown_file, counted.duplicates,
       (SELECT count(*) FROM semsg_internal.dead_letter d
        WHERE e.name = CASE e.kind WHEN 'route' THEN d.route ELSE d.subscription END) AS dead_letters,
       coalesce(paused.reason, stopped.problem, trouble.error) AS last_error,
       CASE WHEN paused.reason IS NULL AND stopped.problem IS NULL THEN trouble.error_at END
           AS last_error_at
FROM semsg_internal.endpoint e
CROSS JOIN semsg_internal.why_stopped() stopped
LEFT JOIN semsg_internal.paused ON true
LEFT JOIN semsg_internal.workers() w ON w.kind = e.kind
LEFT JOIN (SELECT kind, name, sum(entries) AS entries, min(oldest) AS oldest
           FROM semsg_internal.backlog GROUP BY kind, name) backlog
       ON (backlog.kind, backlog.name) = (e.kind, e.name)
LEFT JOIN (SELECT kind, name, bool_and(state = 'up') AS all_up, bool_or(state = 'up') AS any_up,
                  bool_or(state = 'down') AS any_down
           FROM semsg.links GROUP BY kind, name) links
       ON (links.kind, links.name) = (e.kind, e.name)
LEFT JOIN LATERAL (
    SELECT concat_ws(': ', nullif(c.url, ''), c.error) AS error, c.error_at,
           '' IN (c.name, c.url) AND lasting AS current
    FROM semsg_internal.condition c, coalesce(NOT c.ok AND c.pid = w.pid, false) lasting
    WHERE c.kind = e.kind AND c.name IN (e.name, '') AND c.error IS NOT NULL
    ORDER BY lasting DESC, '' IN (c.name, c.url) AND lasting DESC, c.error_at DESC LIMIT 1) trouble ON true
CROSS JOIN LATERAL (
    SELECT coalesce(sum(amount) FILTER (WHERE outcome = 'sent'), 0)::bigint AS sent,
           coalesce(sum(amount) FILTER (WHERE outcome = 'unrouted'), 0)::bigint AS unrouted,
           coalesce(sum(amount) FILTER (WHERE outcome = 'applied'), 0)::bigint AS applied,
           coalesce(sum(amount) FILTER (WHERE outcome = 'unchanged'), 0)::bigint AS unchanged,
           coalesce(sum(amount) FILTER (WHERE outcome = 'superseded'), 0)::bigint AS superseded,
           coalesce(sum(amount) FILTER (WHERE outcome = 'skipped'), 0)::bigint AS skipped,
           coalesce(sum(amount) FILTER (WHERE outcome = 'unknown file'), 0)::bigint AS unknown_file,
           coalesce(sum(amount) FILTER (WHERE outcome = 'duplicate'), 0)::bigint AS duplicates
    FROM semsg_internal.tally t
    WHERE t.kind = e.kind AND (t.name = e.name OR t.outcome = 'unrouted')) counted;
COMMENT ON VIEW semsg.status IS 'the state, backlog, counters and last error of each route and subscription';

CALL semsg_internal.allow('monitor', 'SELECT ON semsg.status, semsg.links',
    'EXECUTE ON FUNCTION semsg_internal.workers, semsg_internal.why_stopped');

-- Tests the whole set-up.  Each function named semsg_internal.diagnose_* looks at one part of it.

CREATE TYPE semsg.problem AS (severity text, subject text, problem text, remedy text);
COMMENT ON TYPE semsg.problem IS 'an error or a warning from diagnose(), and how to mend it';

CREATE FUNCTION semsg_internal.diagnose_workers() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT 'error', 'server', problem, remedy FROM semsg_internal.why_stopped() WHERE problem IS NOT NULL
    UNION ALL
    SELECT 'warning', 'database', 'semsg is paused: ' || reason,
           'Call semsg.resume(), once no other copy of this database is running.'
    FROM semsg_internal.paused
    UNION ALL
    SELECT 'error', CASE kind WHEN 'route' THEN 'publisher' ELSE 'applier' END,
           'the worker is not running',
           format('It needs a free worker slot, of the %s that max_worker_processes allows. Raise '
                  'that setting, or look in the server log.', current_setting('max_worker_processes'))
    FROM (SELECT kind FROM semsg_internal.endpoint
          EXCEPT SELECT kind FROM semsg_internal.workers()) missing
    WHERE (semsg_internal.why_stopped()).problem IS NULL
      AND NOT EXISTS (SELECT FROM semsg_internal.paused)
    UNION ALL
    SELECT 'error', format('%s %s', kind, name), 'it is stalled: ' || last_error,
           'It goes on by itself once the cause is mended.'
    FROM semsg.status WHERE state = 'stalled';
END;

CREATE FUNCTION semsg_internal.diagnose_identity() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT 'error', 'identity', 'there are routes, but no certificate and key to sign with',
           'Call semsg.set_identity() with cert and key.'
    WHERE EXISTS (SELECT FROM semsg_internal.route WHERE commands IS DISTINCT FROM '{}')
      AND NOT EXISTS (SELECT FROM semsg_internal.identity WHERE cert IS NOT NULL)
    UNION ALL
    SELECT 'error', 'identity', 'there are subscriptions, but no CA directory to verify with',
           'Call semsg.set_identity() with ca_dir.'
    WHERE EXISTS (SELECT FROM semsg_internal.subscription)
      AND NOT EXISTS (SELECT FROM semsg_internal.identity WHERE ca_dir IS NOT NULL)
    UNION ALL
    SELECT CASE WHEN c.problem IS NULL THEN 'warning' ELSE 'error' END, 'identity',
           coalesce(c.problem, format('certificate "%s" expires at %s', i.cert, c.expires)),
           coalesce(c.remedy, 'Replace the files. They are read again without a restart.')
    FROM semsg_internal.identity i, semsg_internal.inspect_identity(i.cert, i.key, i.key_password) c
    WHERE c.problem IS NOT NULL OR c.expires < now() + interval '14 days'
    UNION ALL
    SELECT found.severity, 'CA directory', found.problem,
           coalesce(d.remedy, 'Check the directory and the job that fetches its revocation lists.')
    FROM semsg_internal.identity i, semsg_internal.inspect_ca_dir(i.ca_dir) d,
         LATERAL (VALUES
             ('error', d.problem, d.problem IS NOT NULL),
             ('error', d.bad_file, d.bad_file IS NOT NULL),
             ('error', 'revocation lists are required, but there are none',
              i.crl = 'required' AND d.crls = 0),
             ('error', format('revocation list "%s" expired at %s', d.crl_file, d.crl_expires),
              i.crl <> 'off' AND d.crl_expires <= now()),
             ('warning', format('revocation list "%s" expires at %s', d.crl_file, d.crl_expires),
              i.crl <> 'off' AND d.crl_expires - now() BETWEEN '1 microsecond' AND '12 hours'))
             found (severity, problem, applies)
    WHERE found.applies;
END;

-- Connects to every address at once, and sends and takes nothing.  A link that a worker has up
-- needs no second connection.
CREATE FUNCTION semsg_internal.probe_links(OUT kind text, OUT name text, OUT url text, OUT problem text)
RETURNS SETOF record
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_probe_links';

CREATE FUNCTION semsg_internal.diagnose_brokers() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT 'error', format('%s %s', kind, name), format('%s: %s', url, problem),
           'Check the broker, the URL with its credentials, and the address.'
    FROM semsg_internal.probe_links()
    UNION ALL
    SELECT 'warning', 'broker ' || name, 'no route or subscription uses it',
           'Call semsg.add_route() or semsg.subscribe().'
    FROM semsg_internal.broker WHERE name NOT IN (SELECT broker FROM semsg_internal.endpoint);
END;

CREATE FUNCTION semsg_internal.diagnose_sending() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT 'warning', 'outbox', format('%s entries wait, and there is no route', sum(entries)),
           'Call semsg.add_route(), or attach with send => ''{}'' to send nothing.'
    FROM semsg_internal.outbox_chunk WHERE NOT EXISTS (SELECT FROM semsg_internal.route)
    HAVING count(*) > 0
    UNION ALL
    SELECT 'error', format('table %s', t.tgrelid::regclass),
           format('trigger %s is disabled, so changes are not sent', t.tgname),
           format('ALTER TABLE %s ENABLE TRIGGER %I', t.tgrelid::regclass, t.tgname)
    FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid JOIN pg_class c ON c.oid = t.tgrelid
    WHERE p.pronamespace = 'semsg_internal'::regnamespace AND t.tgenabled IN ('D', 'R')
      AND c.relkind = 'r'
    UNION ALL
    SELECT 'error', format('table %s', a.relation), 'its trigger is gone, so changes are not sent',
           'Call semsg.attach() again with replace => true.'
    FROM semsg_internal.attachment a
    WHERE cardinality(a.send) > 0 AND NOT EXISTS (
        SELECT FROM pg_trigger WHERE tgrelid = a.relation AND tgname = 'semsg_capture');
END;

CREATE FUNCTION semsg_internal.diagnose_rules() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT 'error', 'rule ' || name, 'its trigger is gone, so changes are not sent',
           'Call semsg.watch() again with replace => true.'
    FROM semsg_internal.rule
    WHERE NOT EXISTS (SELECT FROM pg_trigger
                      WHERE tgrelid = relation AND tgname = semsg_internal.rule_trigger_name(name))
    UNION ALL
    SELECT 'error', 'rule ' || rule,
           format('its %s is gone, or does not belong to the owner of %s', part, relation),
           'Call semsg.watch() again with replace => true.'
    FROM semsg_internal.rule_function WHERE is_owned IS NOT TRUE;
END;

CREATE FUNCTION semsg_internal.diagnose_applying() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT 'error', 'trust', 'there are subscriptions, but no sender is trusted',
           'Call semsg.trust().'
    WHERE EXISTS (SELECT FROM semsg_internal.subscription)
      AND NOT EXISTS (SELECT FROM semsg_internal.trust)
    UNION ALL
    SELECT 'warning', 'early messages',
           format('%s entries wait for earlier ones, and there is no subscription', sum(entries)),
           'Call semsg.subscribe(). They are applied once an applier runs.'
    FROM semsg_internal.early_message WHERE NOT EXISTS (SELECT FROM semsg_internal.subscription)
    HAVING count(*) > 0
    UNION ALL
    SELECT 'warning', 'handler for ' || command, 'a sender is trusted for it, but there is none',
           'Its entries are skipped. Call semsg.attach() or semsg.set_handler().'
    FROM (SELECT unnest(array_remove(commands, 'Reconcile')) FROM semsg_internal.trust
          EXCEPT SELECT command FROM semsg.handlers) unhandled (command)
    UNION ALL
    SELECT 'error', 'handler for ' || command, format('function %s: %s', function, problem),
           'Create the function again, or call semsg.set_handler().'
    FROM semsg_internal.handler,
         LATERAL (SELECT CASE WHEN to_regprocedure(function) IS NULL THEN 'it does not exist'
                              ELSE semsg_internal.handler_problem(command, to_regprocedure(function))
                         END) found (problem)
    WHERE problem IS NOT NULL
    UNION ALL
    SELECT 'warning', format('table %s', c.relation),
           format('column "%s" has no index, so each message reads the whole table', c.column_name),
           format('CREATE INDEX ON %s (%I)', c.relation, c.column_name)
    FROM semsg_internal.attached_column c
    WHERE c.parameter = 'filename' AND c.relation IN (SELECT relation FROM semsg.handlers)
      AND cardinality(semsg_internal.attached_lookups(c.relation)) > 1
      AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.relation AND indkey[0] = c.attnum)
    UNION ALL
    SELECT 'warning', 'dead letters', format('%s with the reason "%s"', count(*), reason),
           'See semsg.dead_letters, and call semsg.retry() or semsg.discard().'
    FROM semsg_internal.dead_letter GROUP BY reason;
END;

-- The commands that this database's triggers send.
CREATE VIEW semsg_internal.captured_command AS
SELECT unnest(send) AS command FROM semsg_internal.attachment
UNION SELECT command FROM semsg_internal.rule;

CREATE FUNCTION semsg_internal.diagnose_conflicts() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT DISTINCT 'warning', 'command ' || h.command,
           format('it is both sent on route "%s" and applied from %s for the same files',
                  r.name, t.subject),
           'Conflicts are not resolved. Give the command one source for each file.'
    FROM semsg.handlers h
    JOIN semsg_internal.trust t ON h.command = ANY (t.commands)
    JOIN semsg_internal.route r
      ON coalesce(h.command = ANY (r.commands),
                  h.command IN (SELECT command FROM semsg_internal.captured_command))
    WHERE EXISTS (SELECT FROM semsg_internal.subscription s,
                              unnest(r.prefixes || t.prefixes || s.prefixes) prefix
                  WHERE semsg.name_within(prefix, r.prefixes) AND semsg.name_within(prefix, t.prefixes)
                    AND semsg.name_within(prefix, s.prefixes));
END;

CREATE FUNCTION semsg.diagnose() RETURNS SETOF semsg.problem
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN QUERY EXECUTE (
        SELECT string_agg(format('SELECT * FROM %s', oid::regprocedure), ' UNION ALL ')
        FROM pg_proc
        WHERE pronamespace = 'semsg_internal'::regnamespace AND starts_with(proname, 'diagnose_'))
        || ' ORDER BY 1, 2, 3';
END $$;
COMMENT ON FUNCTION semsg.diagnose IS 'tests the whole set-up, and says what is wrong and how to mend it';

CALL semsg_internal.allow('monitor', 'EXECUTE ON FUNCTION semsg.diagnose');

-- The state of this database as numbers, for a monitoring system.

-- Only what the workers use: the certificate if one is named, and the CA directory likewise.
CREATE FUNCTION semsg_internal.identity_health(
    OUT part text, OUT ok boolean, OUT expires timestamptz)
RETURNS SETOF record
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp ROWS 2 BEGIN ATOMIC
    SELECT 'certificate', c.problem IS NULL, c.expires
    FROM semsg_internal.identity i, semsg_internal.inspect_identity(i.cert, i.key, i.key_password) c
    WHERE i.cert IS NOT NULL
    UNION ALL
    SELECT 'ca_dir',
           d.problem IS NULL AND d.bad_file IS NULL AND (i.crl <> 'required' OR d.crls > 0),
           CASE WHEN i.crl <> 'off' THEN d.crl_expires END
    FROM semsg_internal.identity i, semsg_internal.inspect_ca_dir(i.ca_dir) d
    WHERE i.ca_dir IS NOT NULL;
END;

-- Each branch names its metric as a constant, so a query for one metric runs one branch.  A series
-- that an alert or a rate depends on has a row even while it is zero.
CREATE VIEW semsg.metrics (metric, kind, name, detail, value) AS
SELECT 'state', s.kind, s.name, possible.state, (s.state = possible.state)::int::float8
FROM semsg.status s,
     unnest('{up, degraded, connecting, down, stalled, stopped, paused}'::text[]) possible (state)
UNION ALL
SELECT 'backlog_entries', kind, name, '', backlog::float8 FROM semsg.status
UNION ALL
SELECT 'lag_seconds', kind, name, '', greatest(extract(epoch FROM oldest_age), 0)::float8
FROM semsg.status
UNION ALL
SELECT 'outbox_entries', '', '', '', coalesce(sum(entries), 0)::float8
FROM semsg_internal.outbox_chunk
UNION ALL
SELECT 'entries_total', kind, coalesce(name, ''), outcome, sum(amount)::float8
FROM (SELECT kind, name, outcome, amount FROM semsg_internal.tally
      UNION ALL
      SELECT kind, name, outcome, 0
      FROM semsg_internal.endpoint,
           unnest(CASE kind WHEN 'route' THEN '{sent, dead letter}'::text[]
                  ELSE '{applied, unchanged, superseded, skipped, unknown file, duplicate,
                         dead letter}' END) outcome
      UNION ALL
      SELECT 'route', NULL, 'unrouted', 0) counted
GROUP BY 2, 3, 4
UNION ALL
SELECT 'dead_letters', kind, coalesce(name, ''), '', sum(letters)::float8
FROM (SELECT CASE WHEN rule IS NOT NULL THEN 'rule' WHEN route IS NOT NULL THEN 'route'
                  ELSE 'subscription' END AS kind,
             coalesce(rule, route, subscription) AS name, 1 AS letters
      FROM semsg_internal.dead_letter
      UNION ALL
      SELECT kind, name, 0 FROM semsg_internal.endpoint
      UNION ALL
      SELECT 'rule', name, 0 FROM semsg_internal.rule WHERE on_error = 'dead letter') counted
GROUP BY 2, 3
UNION ALL
SELECT 'link_up', kind, name, url, (state = 'up')::int::float8 FROM semsg.links
UNION ALL
SELECT 'worker_running', needed.kind, '', '', (w.pid IS NOT NULL)::int::float8
FROM (SELECT DISTINCT kind FROM semsg_internal.endpoint) needed
LEFT JOIN semsg_internal.workers() w USING (kind)
UNION ALL
SELECT 'paused', '', '', '', count(*)::float8 FROM semsg_internal.paused
UNION ALL
SELECT 'standby', '', '', '', pg_is_in_recovery()::int::float8
UNION ALL
SELECT 'identity_ok', '', '', part, ok::int::float8 FROM semsg_internal.identity_health()
UNION ALL
SELECT 'expiry_timestamp_seconds', '', '', part, extract(epoch FROM expires)::float8
FROM semsg_internal.identity_health() WHERE expires IS NOT NULL
UNION ALL
SELECT 'collected_timestamp_seconds', '', '', '', extract(epoch FROM statement_timestamp())::float8;
COMMENT ON VIEW semsg.metrics IS 'states, backlogs, counters and expiry times as numbers to monitor';

CALL semsg_internal.allow('monitor',
    'SELECT ON semsg.metrics', 'EXECUTE ON FUNCTION semsg_internal.identity_health');

-- Listings: the queries that tell backfill(), compare() and reconcile() which files there are.
--
-- An attached table has one by itself.  Those that are supplied with set_listing() take the place of
-- the attached tables', unless a run names one.
-- docs/drift.md says what the queries must return.
--
-- They run with the rights of the role that supplied them.  So like set_handler(), set_listing()
-- runs with its caller's rights, and a trigger guards the table.

CREATE TABLE semsg_internal.listing (
    name text PRIMARY KEY,
    query text NOT NULL,
    batch_query text,
    send text[],                -- the commands that say a file's state; NULL for all
    owner name NOT NULL,
    schema name);
CALL semsg_internal.keep_in_dumps('semsg_internal.listing');

CREATE FUNCTION semsg_internal.guard_listing() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
        NEW.owner := current_user;
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER guard BEFORE INSERT OR UPDATE ON semsg_internal.listing
FOR EACH ROW EXECUTE FUNCTION semsg_internal.guard_listing();
ALTER TABLE semsg_internal.listing ENABLE ALWAYS TRIGGER guard;

-- Something to read files from: a listing of either kind, or a dump.  listing.c knows the columns.
CREATE TYPE semsg_internal.source AS (
    name text, query text, batch_query text, send text[], owner oid, schema oid);

CREATE VIEW semsg.listings AS
SELECT name, NULL::regclass AS relation, query, batch_query, send, owner, schema
FROM semsg_internal.listing
UNION ALL
SELECT format('%I.%I', n.nspname, c.relname), a.relation,
       format('SELECT %s FROM %I.%I',
              (SELECT string_agg(format('%I AS %I', value, key), ', ')
               FROM jsonb_each_text(a.columns)), n.nspname, c.relname),
       NULL, a.send, pg_get_userbyid(c.relowner), n.nspname
FROM semsg_internal.attachment a
JOIN pg_class c ON c.oid = a.relation
JOIN pg_namespace n ON n.oid = c.relnamespace;
COMMENT ON VIEW semsg.listings IS 'the queries that list files, supplied or of attached tables';

-- The named listing, or by default all of one kind.  A table's schema may be left out.
CREATE FUNCTION semsg_internal.sources(listing text) RETURNS semsg_internal.source[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sources semsg_internal.source[];
BEGIN
    SELECT array_agg((l.name, l.query, l.batch_query, l.send, quote_ident(l.owner)::regrole,
                      coalesce(to_regnamespace(quote_ident(l.schema)), 'pg_catalog')
                     )::semsg_internal.source ORDER BY l.name COLLATE "C")
    INTO sources
    FROM (SELECT * FROM semsg.listings
          WHERE listing IS NULL
             OR listing IN (name, (SELECT relname::text FROM pg_class WHERE oid = relation))
          ORDER BY relation IS NOT NULL FETCH FIRST ROW WITH TIES) l;
    IF cardinality(sources) > 1 AND listing IS NOT NULL THEN
        RAISE ambiguous_alias USING
            MESSAGE = format('several attached tables are named "%s"', listing),
            HINT = 'Give its name as it is in semsg.listings.';
    ELSIF sources IS NULL AND listing IS NOT NULL THEN
        CALL semsg_internal.refuse_missing('listing', listing, 'listings');
    ELSIF sources IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'this database has no listing of its files',
            HINT = 'Call semsg.attach() or semsg.set_listing().';
    END IF;
    RETURN sources;
END $$;

-- pg_temp cannot be left out of a search_path, so a listing may take a temporary object for the one
-- that it means.  Dumps are often temporary, so this allows tables that bring no code with them.
CREATE FUNCTION semsg_internal.refuse_temporary_code() RETURNS void
LANGUAGE plpgsql SET enable_nestloop = on AS $$
DECLARE
    culprit text;
BEGIN
    WITH RECURSIVE own (class, id) AS (
        SELECT 'pg_namespace'::regclass::oid, nullif(pg_my_temp_schema(), 0)
        UNION
        SELECT classid, objid FROM own JOIN pg_depend ON (refclassid, refobjid) = (class, id))
    SELECT min(pg_describe_object(class, id, 0)) INTO culprit
    FROM own JOIN pg_depend ON (classid, objid) = (class, id)
    WHERE class NOT IN ('pg_class'::regclass, 'pg_type'::regclass, 'pg_constraint'::regclass)
       OR class = 'pg_constraint'::regclass AND (SELECT contype FROM pg_constraint WHERE oid = id) = 'c'
       OR refclassid <> 'pg_collation'::regclass AND (refclassid, refobjid) NOT IN (TABLE own);
    IF culprit IS NOT NULL THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'another role''s listing cannot run in a session with temporary objects other '
                      'than plain tables',
            DETAIL = format('This session has %s.', culprit),
            HINT = 'Drop it, or use a new session.';
    END IF;
END $$;

-- Plans the queries, and returns the columns that semsg knows, or raises what is wrong with them.
CREATE FUNCTION semsg_internal.source_columns(source semsg_internal.source) RETURNS text[]
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'semsg_source_columns';

CREATE FUNCTION semsg_internal.check_listing(name text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp BEGIN ATOMIC
    SELECT semsg_internal.source_columns(s) FROM unnest(semsg_internal.sources(name)) s;
END;

CREATE FUNCTION semsg_internal.store_listing(
    name text, query text, batch_query text, send text[], schema name)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    name := semsg_internal.object_name(name);
    INSERT INTO semsg_internal.listing
    VALUES (name, rtrim(semsg_internal.required(query, 'query'), E'; \t\r\n'),
            rtrim(batch_query, E'; \t\r\n'), semsg_internal.command_list(send), current_user, schema)
    ON CONFLICT ON CONSTRAINT listing_pkey DO UPDATE
    SET query = excluded.query, batch_query = excluded.batch_query, send = excluded.send,
        owner = excluded.owner, schema = excluded.schema;
    PERFORM semsg_internal.check_listing(name);
END $$;

-- This has no search_path of its own, so that it can note the caller's schema.
CREATE FUNCTION semsg.set_listing(
    name text, query text, batch_query text DEFAULT NULL, send text[] DEFAULT NULL)
RETURNS void
LANGUAGE sql
RETURN semsg_internal.store_listing(name, query, batch_query, send, current_schema());
COMMENT ON FUNCTION semsg.set_listing IS
    'supplies a query that lists the files under the prefix $1, to be run with the caller''s rights';

CREATE FUNCTION semsg.remove_listing(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM semsg_internal.listing l WHERE l.name = remove_listing.name;
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_missing('supplied listing', name, 'listings');
    END IF;
END $$;
COMMENT ON FUNCTION semsg.remove_listing IS 'undoes set_listing()';

CALL semsg_internal.allow('monitor', 'SELECT ON semsg.listings');
CALL semsg_internal.allow('admin',
    'SELECT, INSERT, UPDATE, DELETE ON semsg_internal.listing',
    'EXECUTE ON FUNCTION semsg.set_listing, semsg.remove_listing, semsg_internal.store_listing',
    'EXECUTE ON FUNCTION semsg_internal.check_listing, semsg_internal.object_name');

-- Runs: each call of backfill(), compare(), reconcile() or ping(), and each answer to a peer.

-- digest.c reads path, prefixes, token and attributes.
CREATE TABLE semsg_internal.run (
    id bigserial PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('backfill', 'compare', 'reconcile', 'answer', 'ping')),
    state text NOT NULL DEFAULT 'running' CHECK (state IN ('running', 'done', 'failed')),
    peer text,
    listing text,
    prefixes text[],            -- as on the wire; the first is the one that was asked for
    path text,                  -- the listing's $1
    token uuid NOT NULL DEFAULT gen_random_uuid(),      -- its name on the wire, and its hash key
    attributes text[],
    timeout interval,
    started_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at timestamptz,
    due_at timestamptz DEFAULT '-infinity',     -- NULL once the reconciler is through with it
    served_at timestamptz NOT NULL DEFAULT '-infinity',
    worked interval NOT NULL DEFAULT '0',
    progress text,
    files_here bigint,
    files_there bigint,
    findings bigint,
    in_flight bigint,
    entries bigint,
    unusable bigint,
    error text);
CREATE INDEX ON semsg_internal.run (token);
CALL semsg_internal.vacuum_often('semsg_internal.run');
CALL semsg_internal.keep_in_dumps('semsg_internal.run', 'semsg_internal.run_id_seq');

-- The publisher then asks for a reconciler, also after COMMIT PREPARED.
CREATE TRIGGER tell_workers AFTER INSERT ON semsg_internal.run
FOR EACH ROW WHEN (NEW.kind IN ('backfill', 'reconcile', 'ping'))
EXECUTE FUNCTION semsg_internal.configuration_changed();
ALTER TABLE semsg_internal.run ENABLE ALWAYS TRIGGER tell_workers;

-- Where a prefix's files are on the wire: under its own URL, and under those of the maps below it.
CREATE FUNCTION semsg_internal.scope_of(prefix text, OUT prefixes text[], OUT path text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    wire text;
BEGIN
    prefix := semsg_internal.normal_prefix(btrim(prefix));
    path := coalesce(semsg.to_path(prefix), prefix);
    wire := semsg.normal_name(semsg.to_url(path));
    prefixes := wire || ARRAY(
        SELECT m.normal_url FROM semsg_internal.name_map m
        WHERE m.send AND semsg.name_within(m.path, ARRAY[scope_of.path])
          AND NOT semsg.name_within(m.normal_url, ARRAY[wire]));
    IF path = '*' OR EXISTS (SELECT FROM semsg_internal.name_map m
                             WHERE semsg.name_within(m.normal_url, ARRAY[wire])
                               AND NOT semsg.name_within(m.path, ARRAY[scope_of.path])) THEN
        path := '';
    END IF;
END $$;

CREATE FUNCTION semsg_internal.warn_if_stopped() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    reason text := coalesce((SELECT p.reason FROM semsg_internal.paused p),
                            (semsg_internal.why_stopped()).problem);
BEGIN
    IF reason IS NOT NULL THEN
        RAISE WARNING USING MESSAGE = 'the run will wait for semsg''s workers', DETAIL = reason;
    END IF;
END $$;

CREATE FUNCTION semsg_internal.existing_run(id bigint) RETURNS semsg_internal.run
LANGUAGE plpgsql AS $$
DECLARE
    found_run semsg_internal.run;
BEGIN
    SELECT * INTO found_run FROM semsg_internal.run r WHERE r.id = existing_run.id FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_missing('run', id::text, 'runs');
    END IF;
    RETURN found_run;
END $$;

-- For runs that clear_run() is through with.
CREATE FUNCTION semsg_internal.delete_runs(ids bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM semsg_internal.run WHERE id = ANY (ids);
    DELETE FROM semsg_internal.finding WHERE run = ANY (ids);
    DELETE FROM semsg_internal.ping WHERE run = ANY (ids);
END $$;

-- Keeps the latest hundred runs of a kind, and all of the last hour's.
CREATE FUNCTION semsg_internal.prune_runs(of_kind text) RETURNS void
LANGUAGE sql RETURN semsg_internal.delete_runs(ARRAY(
    SELECT id FROM semsg_internal.run
    WHERE kind = of_kind AND due_at IS NULL AND finished_at < clock_timestamp() - interval '1 hour'
      AND id < (SELECT id FROM semsg_internal.run WHERE kind = of_kind ORDER BY id DESC OFFSET 99 LIMIT 1)
    FOR UPDATE SKIP LOCKED));

-- The reconciler then clears away what the run was working with.
CREATE FUNCTION semsg_internal.end_run(run bigint, problem text) RETURNS void
LANGUAGE sql BEGIN ATOMIC
    UPDATE semsg_internal.run
    SET state = CASE WHEN problem IS NULL THEN 'done' ELSE 'failed' END, error = problem,
        progress = NULL, finished_at = clock_timestamp(), due_at = '-infinity'
    WHERE id = end_run.run AND state = 'running';
END;

CREATE VIEW semsg.runs AS
SELECT id, kind, state, peer, prefixes[1] AS prefix, listing, attributes, started_at, finished_at,
       CASE WHEN state = 'running' THEN coalesce(progress, 'waiting for its turn') END AS progress,
       files_here, files_there, findings, in_flight, entries, unusable, error
FROM semsg_internal.run;
COMMENT ON VIEW semsg.runs IS 'each backfill, comparison, reconciliation and ping, and how far it is';

CALL semsg_internal.allow('monitor', 'SELECT ON semsg.runs');

-- Findings: the files that a run reads, how two of them differ, and which were changing meanwhile.

-- A file of a listing, a dump or a peer.  What is not compared is NULL.  Bytes are as on the wire.
CREATE TYPE semsg_internal.listed_file AS (
    file bytea,                 -- its name in normal form
    name bytea,                 -- as it would be sent, if that is not the same
    filename bytea,             -- as it was listed, if that is not the same
    place bigint,               -- see digest.c
    hash bigint,
    size bigint,
    checksum text,
    mode int,
    username bytea,
    groupname bytea,
    available boolean,
    entries bytea);             -- a pack of the entries that say what its state is

-- Like the other tables that can be large, this has no foreign key to check for each row.
CREATE TABLE semsg_internal.finding (
    run bigint,
    id bigserial,
    file bytea NOT NULL,
    kind text NOT NULL,
    differences text[] NOT NULL,
    here semsg_internal.listed_file,
    there semsg_internal.listed_file,
    notified text,              -- the outcomes of repair()
    applied text,
    planned bytea[],            -- what repair() has still to send or apply; NULL outside it
    PRIMARY KEY (run, id));
CALL semsg_internal.keep_in_dumps('semsg_internal.finding', 'semsg_internal.finding_id_seq');

-- The run's files, or only those in some buckets of a depth.  With commands, "entries" is filled in.
CREATE FUNCTION semsg_internal.listed_files(
    sources semsg_internal.source[], run semsg_internal.run, depth int DEFAULT 0,
    buckets bigint[] DEFAULT '{0}', commands text[] DEFAULT '{}')
RETURNS SETOF semsg_internal.listed_file
LANGUAGE c STRICT ROWS 1000000 AS 'MODULE_PATHNAME', 'semsg_listed_files';

CREATE FUNCTION semsg_internal.display(wire bytea) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'semsg_display_bytes';

-- The command of a pack's first entry.
CREATE FUNCTION semsg_internal.command_of(pack bytea) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'semsg_command_of';

-- The normal form of a name as this database would send it, or NULL.
CREATE FUNCTION semsg_internal.file_of(name bytea) RETURNS bytea
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'semsg_file_of';

-- Those of the wanted attributes, by default all, that every source has.
CREATE FUNCTION semsg_internal.common_attributes(sources semsg_internal.source[], wanted text[])
RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    known CONSTANT text[] := '{size,checksum,mode,username,groupname,available}';
BEGIN
    wanted := ARRAY(SELECT lower(btrim(w)) FROM unnest(coalesce(wanted, known)) w);
    IF NOT wanted <@ known THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('only these attributes can be compared: %s', array_to_string(known, ', '));
    END IF;
    RETURN ARRAY(
        SELECT a FROM unnest(known) a
        WHERE a = ANY (wanted) AND NOT EXISTS (
            SELECT FROM unnest(sources) s
            WHERE NOT a = ANY (array_replace(semsg_internal.source_columns(s), 'csumvalue', 'checksum'))));
END $$;

-- Checksums are compared if they are of one type, or as long as each other where one has none.
CREATE FUNCTION semsg_internal.checksums_differ(a text, b text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN a <> b AND ltrim(split_part(a, ':', -1), '0') <> ltrim(split_part(b, ':', -1), '0')
       AND CASE WHEN a LIKE '%:%' AND b LIKE '%:%' THEN split_part(a, ':', 1) = split_part(b, ':', 1)
                ELSE length(split_part(a, ':', -1)) = length(split_part(b, ':', -1)) END;

CREATE FUNCTION semsg_internal.differences(a semsg_internal.listed_file, b semsg_internal.listed_file)
RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN array_remove(ARRAY[
    CASE WHEN (a).file IS NULL OR (b).file IS NULL THEN 'existence' END,
    CASE WHEN (a).size <> (b).size THEN 'size' END,
    CASE WHEN semsg_internal.checksums_differ((a).checksum, (b).checksum) THEN 'checksum' END,
    CASE WHEN (a).mode <> (b).mode THEN 'mode' END,
    CASE WHEN (a).username <> (b).username THEN 'username' END,
    CASE WHEN (a).groupname <> (b).groupname THEN 'groupname' END,
    CASE WHEN (a).available <> (b).available THEN 'available' END], NULL);

CREATE FUNCTION semsg_internal.finding_kind(here bytea, there bytea) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN there IS NULL THEN 'only_here' WHEN here IS NULL THEN 'only_there' ELSE 'differs' END;

-- The SEMSG_WRITES_* bit of the entries that can change an attribute.
CREATE FUNCTION semsg_internal.written_by(attribute text) RETURNS int
LANGUAGE sql IMMUTABLE
RETURN CASE attribute WHEN 'mode' THEN 1 WHEN 'username' THEN 4 WHEN 'groupname' THEN 8
                      WHEN 'available' THEN 16 ELSE 32 END;

-- The files of the entries that were sent or received since a time, what those write, and whether
-- they all say that it is missing.  With "waiting", also of earlier ones that are still on their way.
-- An entry that was refused or skipped does not count, or any sender could hide any finding.
CREATE FUNCTION semsg_internal.changed_files(
    since timestamptz, waiting boolean, OUT file bytea, OUT writes int, OUT only_missing boolean)
RETURNS SETOF record
LANGUAGE sql STABLE SET enable_nestloop = on BEGIN ATOMIC
    SELECT semsg_internal.file_of(e.file), bit_or(e.writes),
           bool_and(semsg_internal.command_of(e.entry) IN ('FileNotAvailable', 'FileDeleted'))
    FROM (SELECT pack, NULL::text AS outcomes, NULL::text[] AS allowed
          FROM (SELECT pack FROM semsg_internal.outbox_chunk WHERE waiting OR queued_at >= since
                UNION ALL
                SELECT semsg_internal.buffered_pack()
                UNION ALL
                SELECT pack FROM semsg_internal.sent_message
                WHERE command <> 'Reconcile'
                  AND (sealed_at >= since
                       OR waiting AND id IN (SELECT message FROM semsg_internal.send_queue))) sent
          UNION ALL
          SELECT early.pack, NULL, t.prefixes
          FROM semsg_internal.early_message early
          JOIN semsg_internal.sender s ON s.id = early.sender
          JOIN semsg_internal.trust t ON t.subject = s.subject
          WHERE (waiting OR early.received_at >= since)
            AND semsg_internal.command_of(early.pack) = ANY (t.commands)
          UNION ALL
          SELECT pack, outcomes, NULL FROM semsg_internal.received_message WHERE received_at >= since) m,
         LATERAL (SELECT convert_to(m.outcomes, 'UTF8') OFFSET 0) o (letters),  -- expanded only once
         semsg_internal.split_pack(m.pack) e
    WHERE e.writes <> 0 AND semsg_internal.file_within(e.file, m.allowed) IS NOT FALSE
      AND coalesce(semsg_internal.outcome_name(chr(get_byte(o.letters, e.number - 1))), '')
          NOT IN ('dead letter', 'skipped')
    GROUP BY 1;
END;

CREATE FUNCTION semsg_internal.describe_file(f semsg_internal.listed_file) RETURNS jsonb
LANGUAGE sql STABLE
RETURN CASE WHEN (f).file IS NOT NULL THEN jsonb_strip_nulls(jsonb_build_object(
    'size', (f).size, 'checksum', (f).checksum, 'mode', semsg.mode_text((f).mode),
    'username', semsg_internal.display((f).username),
    'groupname', semsg_internal.display((f).groupname), 'available', (f).available)) END;

CREATE VIEW semsg.findings AS
SELECT run, id,
       semsg_internal.display(CASE WHEN kind = 'only_there' THEN coalesce((there).filename, file)
                                   ELSE coalesce((here).filename, file) END) AS filename,
       kind, array_remove(differences, 'existence') AS differences,
       semsg_internal.describe_file(here) AS here, semsg_internal.describe_file(there) AS there,
       notified, applied
FROM semsg_internal.finding;
COMMENT ON VIEW semsg.findings IS 'the files that a run found only here, only there, or different';

CALL semsg_internal.allow('monitor', 'SELECT ON semsg.findings',
    'EXECUTE ON FUNCTION semsg_internal.display, semsg_internal.describe_file');

-- Requests and replies between two databases, as Reconcile entries.  docs/drift.md has their form.
--
-- The applier only stores what it hears, and answers pings.  It changes no row that the reconciler
-- or a user may have locked.

-- The state of either end of a reconciliation.  One request is under way at a time.
CREATE TABLE semsg_internal.exchange (
    run bigint PRIMARY KEY,
    step int NOT NULL DEFAULT 0,        -- of the request or reply that is awaited
    verb text,
    depth int NOT NULL DEFAULT 0,
    buckets bigint[],
    deadline timestamptz,
    refusal text,               -- what the peer may know of why the run failed
    leaves_read boolean NOT NULL DEFAULT false,
    files_read boolean NOT NULL DEFAULT false);

-- The entries of the next request or reply.  A request to close has step 0.  Each may come by several
-- routes, and a copy would wait for whoever is deleting the first.  So they stay until a later step.
CREATE TABLE semsg_internal.heard_part (
    run bigint,
    step bigint,
    part bigint,
    total bigint NOT NULL,
    verb text NOT NULL,
    data text NOT NULL,
    PRIMARY KEY (run, step, part));

CALL semsg_internal.keep_in_dumps('semsg_internal.exchange', 'semsg_internal.heard_part');

-- A pack of one entry.  The fields come in the command's order, and bytea is taken as on the wire.
CREATE FUNCTION semsg_internal.make_entry(command text, VARIADIC fields "any") RETURNS bytea
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_make_entry';

CREATE FUNCTION semsg_internal.queue_pack(pack bytea) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'semsg_queue_pack';

CREATE FUNCTION semsg_internal.wake_reconciler() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_wake_reconciler';

-- The data is ASCII.  Parts are small enough for the smallest max_message_size.
CREATE FUNCTION semsg_internal.tell(
    prefix text, peer text, token uuid, verb text, step bigint, data text DEFAULT '')
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    bytes bytea := convert_to(data, 'UTF8');
    total int := greatest(1, (length(bytes) + 6999) / 7000);
BEGIN
    IF total > 1000 THEN
        RAISE protocol_violation USING MESSAGE = 'a request or reply would exceed 7 MB';
    END IF;
    FOR part IN 1..total LOOP
        PERFORM semsg_internal.queue_pack(semsg_internal.make_entry(
            'Reconcile', prefix, peer, replace(token::text, '-', ''), verb, step, part, total,
            substring(bytes FROM (part - 1) * 7000 + 1 FOR 7000)));
    END LOOP;
END $$;

-- Why no message about a prefix can be sent, or NULL.  A ping's prefix is "*".
CREATE FUNCTION semsg_internal.why_no_route(prefix text) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN NOT EXISTS (
    SELECT FROM semsg_internal.route r
    WHERE coalesce('Reconcile' = ANY (r.commands), true)
      AND (prefix = '*' OR semsg.name_within(prefix, r.prefixes)))
THEN 'no route carries the command Reconcile' || coalesce(' for ' || nullif(prefix, '*'), '') END;

CREATE FUNCTION semsg_internal.trusts_peer(peer text, prefix text) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM semsg_internal.trust t
               WHERE t.subject = peer AND 'Reconcile' = ANY (t.commands)
                 AND (prefix = '*' OR semsg.name_within(prefix, t.prefixes)));

-- Why a peer has had its share of the reconciler, or NULL.
CREATE FUNCTION semsg_internal.why_rationed(of_peer text) RETURNS text
LANGUAGE sql
RETURN (SELECT CASE WHEN count(*) FILTER (WHERE state = 'running') >= 8
                    THEN 'it has too many runs open for this database'
                    WHEN count(*) >= 1000 OR sum(worked) >= '30 minutes'
                    THEN 'it has done enough for this database in the last hour' END
        FROM semsg_internal.run
        WHERE kind = 'answer' AND peer = of_peer
          AND coalesce(finished_at, 'infinity') > clock_timestamp() - interval '1 hour');

-- Takes an entry that is addressed to this database, from a sender who is trusted for Reconcile.
-- Returns false if it is of no use, as when its run has ended.  It must raise no error.
CREATE FUNCTION semsg_internal.hear(
    sender text, prefix text, token_text text, verb text, step bigint, part bigint, total bigint,
    data text, within_trust boolean)
RETURNS boolean
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    token uuid;
    refusal text;
    run_id bigint;
BEGIN
    IF token_text !~ '^[0123456789abcdef]{32}$' OR step < 1 OR part NOT BETWEEN 1 AND total
       OR total > 1000 OR octet_length(verb) > 32 OR octet_length(data) > 7000 OR octet_length(prefix) > 4096 THEN
        RETURN false;
    END IF;
    token := token_text;

    IF verb = 'ping' THEN
        PERFORM semsg_internal.tell('*', sender, token, 'pong', step);
        RETURN true;
    ELSIF verb = 'pong' THEN
        UPDATE semsg_internal.ping p SET answered_at = clock_timestamp()
        FROM semsg_internal.run r
        WHERE r.token = token AND r.state = 'running' AND p.run = r.id AND p.peer = sender
          AND p.answered_at IS NULL
        RETURNING r.id INTO run_id;
    ELSIF verb = 'open' AND step = 1 AND NOT EXISTS (
        SELECT FROM semsg_internal.run r WHERE (r.token, r.peer, r.kind) = (token, sender, 'answer')) THEN
        refusal := CASE WHEN NOT within_trust OR prefix = '*'
                        THEN 'it does not trust this database for that prefix'
                        WHEN semsg_internal.why_no_route(prefix) IS NOT NULL
                        THEN 'none of its routes carries Reconcile for that prefix'
                        ELSE semsg_internal.why_rationed(sender) END;
        IF refusal IS NOT NULL THEN
            PERFORM semsg_internal.tell('*', sender, token, 'refuse', step, refusal);
            RETURN true;
        END IF;
        WITH answer AS (
            INSERT INTO semsg_internal.run (kind, peer, prefixes, token, timeout)
            VALUES ('answer', sender, ARRAY[prefix], token, '1 hour') RETURNING id, timeout)
        INSERT INTO semsg_internal.exchange (run, step, deadline)
        SELECT id, 1, clock_timestamp() + timeout FROM answer;
    END IF;

    IF verb <> 'pong' AND within_trust THEN
        INSERT INTO semsg_internal.heard_part AS h
        SELECT r.id, CASE verb WHEN 'close' THEN 0 ELSE step END, part, total, verb, data
        FROM semsg_internal.run r JOIN semsg_internal.exchange x ON x.run = r.id
        WHERE r.token = token AND r.peer = sender AND r.state = 'running'
          AND r.kind = CASE WHEN verb IN ('reply', 'refuse') THEN 'reconcile' ELSE 'answer' END
          AND (step = x.step OR verb = 'close')
        ON CONFLICT DO NOTHING RETURNING h.run INTO run_id;
    END IF;
    PERFORM semsg_internal.wake_reconciler() WHERE run_id IS NOT NULL;
    RETURN run_id IS NOT NULL;
END $$;

-- The awaited requests and replies of which all parts have come.
CREATE VIEW semsg_internal.heard_whole AS
SELECT h.run, h.step, min(h.verb) AS verb, string_agg(h.data, '' ORDER BY h.part) AS data
FROM semsg_internal.heard_part h JOIN semsg_internal.exchange x ON x.run = h.run
WHERE h.step IN (0, x.step)
GROUP BY h.run, h.step HAVING count(*) >= max(h.total);

-- Raises an error if this end is not set up to talk with the peer.
CREATE FUNCTION semsg_internal.check_exchange(peer text, prefix text, timeout interval) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF (timeout BETWEEN '1 millisecond' AND '1 day') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'timeout must be between a millisecond and a day';
    ELSIF NOT semsg_internal.trusts_peer(peer, prefix) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = coalesce(peer || ' is not', 'no sender is') || ' trusted for the command Reconcile'
                      || coalesce(' on ' || nullif(prefix, '*'), ''),
            HINT = 'Each side must call semsg.trust() for the other, with Reconcile among the commands.';
    ELSIF semsg_internal.why_no_route(prefix) IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = semsg_internal.why_no_route(prefix),
            HINT = 'Add Reconcile to the commands of the route that reaches the peer.';
    ELSIF NOT EXISTS (SELECT FROM semsg_internal.subscription s
                      WHERE prefix = '*' OR semsg.name_within(prefix, s.prefixes)) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'no subscription would take the peer''s replies',
            HINT = 'Call semsg.subscribe(), with prefixes that cover the whole of this one.';
    ELSIF NOT EXISTS (SELECT FROM semsg_internal.identity WHERE cert IS NOT NULL) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'there is no certificate to sign requests with',
            HINT = 'Call semsg.set_identity() with cert and key.';
    END IF;
END $$;

CREATE FUNCTION semsg_internal.silence(peers text, timeout interval) RETURNS text
LANGUAGE sql STABLE
RETURN format('timed out: %s did not answer within %s s. Check that the broker delivers both ways, and '
              'that the peer runs, trusts this database for Reconcile and has a route that carries it.',
              peers, trim_scale(extract(epoch FROM timeout)));

-- Pings, which prove the whole path to a peer and back.  The peer's applier answers them.

CREATE TABLE semsg_internal.ping (
    run bigint,
    peer text,
    sent_at timestamptz,
    answered_at timestamptz,
    PRIMARY KEY (run, peer));
CALL semsg_internal.keep_in_dumps('semsg_internal.ping');

CREATE FUNCTION semsg.ping(peer text DEFAULT NULL, timeout interval DEFAULT '10 seconds')
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    peers text[] := ARRAY(
        SELECT t.subject FROM semsg_internal.trust t
        WHERE 'Reconcile' = ANY (t.commands) AND coalesce(t.subject = semsg_internal.normal_dn(peer), true));
    run_id bigint;
BEGIN
    peer := semsg_internal.normal_dn(peer);
    PERFORM semsg_internal.check_exchange(coalesce(peer, peers[1]), '*', timeout),
            semsg_internal.warn_if_stopped();
    INSERT INTO semsg_internal.run (kind, peer, timeout) VALUES ('ping', peer, timeout)
    RETURNING id INTO run_id;
    INSERT INTO semsg_internal.ping SELECT run_id, unnest(peers);
    RETURN run_id;
END $$;
COMMENT ON FUNCTION semsg.ping IS
    'proves the whole path to a peer and back, or to every peer, and returns the run';

CREATE FUNCTION semsg_internal.advance_ping(r semsg_internal.run) RETURNS timestamptz
LANGUAGE plpgsql AS $$
DECLARE
    silent text;
    deadline timestamptz;
BEGIN
    PERFORM semsg_internal.tell('*', peer, r.token, 'ping', 1)
    FROM semsg_internal.ping WHERE run = r.id AND sent_at IS NULL;
    UPDATE semsg_internal.ping SET sent_at = clock_timestamp() WHERE run = r.id AND sent_at IS NULL;

    SELECT string_agg(peer, ' and ' ORDER BY peer), max(sent_at) + r.timeout INTO silent, deadline
    FROM semsg_internal.ping WHERE run = r.id AND answered_at IS NULL;
    UPDATE semsg_internal.run SET progress = 'waiting for ' || silent WHERE id = r.id;
    IF silent IS NULL THEN
        PERFORM semsg_internal.end_run(r.id, NULL);
    ELSIF deadline <= clock_timestamp() THEN
        PERFORM semsg_internal.end_run(r.id, semsg_internal.silence(silent, r.timeout));
    END IF;
    RETURN deadline;
END $$;

CREATE VIEW semsg.pings AS
SELECT run, peer, sent_at, answered_at - sent_at AS round_trip FROM semsg_internal.ping;
COMMENT ON VIEW semsg.pings IS 'how long each peer took to answer a ping; NULL if it did not';

CREATE FUNCTION semsg_internal.diagnose_peers() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT 'warning', 'peer ' || t.subject,
           coalesce(semsg_internal.why_no_route('*'),
                    'it did not answer the last ping; a broker may accept messages and drop them'),
           'Check the routes and the trust on both sides, and prove the path with semsg.ping().'
    FROM semsg_internal.trust t
    WHERE 'Reconcile' = ANY (t.commands)
      AND (semsg_internal.why_no_route('*') IS NOT NULL
           OR (SELECT p.answered_at IS NULL
               FROM semsg_internal.ping p JOIN semsg_internal.run r ON r.id = p.run
               WHERE p.peer = t.subject AND r.state <> 'running' AND p.sent_at IS NOT NULL
               ORDER BY r.id DESC LIMIT 1))
    UNION ALL
    SELECT 'warning', 'peers', 'no ping has shown that messages reach the peers',
           'Call semsg.ping(). It catches a broker that accepts messages and drops them.'
    WHERE EXISTS (SELECT FROM semsg_internal.trust WHERE 'Reconcile' = ANY (commands))
      AND NOT EXISTS (SELECT FROM semsg_internal.ping)
      AND NOT EXISTS (SELECT FROM semsg_internal.run WHERE peer IS NOT NULL AND state = 'done');
END;

CALL semsg_internal.allow('monitor', 'SELECT ON semsg.pings');
CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.ping');

-- Buckets of files, as both ends of a reconciliation need them.  See digest.c.
--
-- Each end reads its listing twice: for the digests of the buckets of depth 20, and then for the
-- files of those few that differ.  Deeper digests are summed from these files.

CREATE TABLE semsg_internal.leaves (run bigint PRIMARY KEY, digests bytea NOT NULL);
CALL semsg_internal.compress_fast('semsg_internal.leaves', 'digests');

CREATE TABLE semsg_internal.bucket_file (
    run bigint NOT NULL,
    place bigint NOT NULL,
    listed semsg_internal.listed_file,
    writes int);                -- instead: what the entries that are in flight for that place write
CREATE INDEX ON semsg_internal.bucket_file (run, place);
ALTER TABLE semsg_internal.bucket_file REPLICA IDENTITY FULL;

-- The buckets that differ, and that the asking end has not looked into yet.
CREATE TABLE semsg_internal.open_bucket (
    run bigint, depth int, bucket bigint, PRIMARY KEY (run, depth, bucket));

CALL semsg_internal.keep_in_dumps(
    'semsg_internal.leaves', 'semsg_internal.bucket_file', 'semsg_internal.open_bucket');

CREATE FUNCTION semsg_internal.leaf_digests(
    sources semsg_internal.source[], run semsg_internal.run,
    OUT digests bytea, OUT files bigint, OUT unusable bigint)
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'semsg_leaf_digests';

CREATE FUNCTION semsg_internal.sum_leaves(leaves bytea, depth int, buckets bigint[]) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'semsg_sum_leaves';

CREATE FUNCTION semsg_internal.place_of(token uuid, file bytea) RETURNS bigint
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'semsg_place_of';

CREATE FUNCTION semsg_internal.read_leaves(r semsg_internal.run) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH counted AS (SELECT * FROM semsg_internal.leaf_digests(semsg_internal.sources(r.listing), r)),
    stored AS (INSERT INTO semsg_internal.leaves SELECT r.id, digests FROM counted)
    UPDATE semsg_internal.run SET files_here = c.files, unusable = c.unusable
    FROM counted c WHERE id = r.id;
    UPDATE semsg_internal.exchange SET leaves_read = true WHERE run = r.id;
END $$;

-- A change that one end had read and the other had not is in this end's outbox or journal by now,
-- or in the other's.  One that was sealed before the run began went ahead of its first message.
CREATE FUNCTION semsg_internal.read_buckets(r semsg_internal.run, depth int, buckets bigint[])
RETURNS void
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    IF r.files_here::numeric * cardinality(buckets) / (1::bigint << depth) > 20000000 THEN
        RAISE protocol_violation USING
            MESSAGE = 'more than 20 million files are in buckets that differ; use a narrower prefix';
    END IF;
    INSERT INTO semsg_internal.bucket_file
    SELECT r.id, f.place, f
    FROM semsg_internal.listed_files(semsg_internal.sources(r.listing), r, depth, buckets) f;

    INSERT INTO semsg_internal.bucket_file
    SELECT r.id, c.place, NULL, c.writes
    FROM (SELECT semsg_internal.place_of(r.token, file) AS place, writes
          FROM semsg_internal.changed_files(r.started_at, true)
          WHERE semsg_internal.file_within(file, r.prefixes)) c
    WHERE c.place >> (48 - depth) IN (SELECT unnest(buckets));
    UPDATE semsg_internal.exchange SET files_read = true WHERE run = r.id;
END $$;

CREATE FUNCTION semsg_internal.files_in(of_run bigint, depth int, buckets bigint[])
RETURNS SETOF semsg_internal.bucket_file
LANGUAGE sql STABLE SET enable_nestloop = on SET enable_seqscan = off BEGIN ATOMIC
    SELECT f.* FROM unnest(buckets) b, LATERAL (
        SELECT * FROM semsg_internal.bucket_file
        WHERE run = of_run AND place >= b << (48 - depth) AND place < (b + 1) << (48 - depth)
        OFFSET 0) f;
END;

-- The root has 256 children, and every other bucket 16.
CREATE FUNCTION semsg_internal.child_depth(depth int) RETURNS int
LANGUAGE sql IMMUTABLE RETURN greatest(depth + 4, 8);

CREATE FUNCTION semsg_internal.children(depth int, buckets bigint[]) RETURNS bigint[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT (b << (semsg_internal.child_depth(depth) - depth)) + i
             FROM unnest(buckets) b,
                  generate_series(0, (1 << (semsg_internal.child_depth(depth) - depth)) - 1) i
             ORDER BY 1);

-- Four bytes for each bucket.
CREATE FUNCTION semsg_internal.digests(of_run bigint, depth int, buckets bigint[]) RETURNS bytea
LANGUAGE sql STABLE
RETURN CASE WHEN depth <= 20
    THEN (SELECT semsg_internal.sum_leaves(digests, depth, buckets)
          FROM semsg_internal.leaves WHERE run = of_run)
    ELSE (SELECT string_agg(int4send(coalesce(s.total, 0)::bigint::bit(32)::int), '' ORDER BY b)
          FROM unnest(buckets) b LEFT JOIN (
              SELECT place >> (48 - depth) AS bucket, sum((listed).hash) AS total
              FROM semsg_internal.files_in(of_run, depth, buckets) GROUP BY 1) s ON s.bucket = b) END;

CREATE FUNCTION semsg_internal.base64(bytes bytea) RETURNS text
LANGUAGE sql IMMUTABLE RETURN replace(encode(bytes, 'base64'), E'\n', '');

-- Buckets travel in rising order, each as its distance from the one before.
CREATE FUNCTION semsg_internal.buckets_to_json(depth int, buckets bigint[]) RETURNS jsonb
LANGUAGE sql STABLE
RETURN jsonb_build_object('depth', depth, 'buckets', ARRAY(
    SELECT b - lag(b, 1, -1::bigint) OVER (ORDER BY b) FROM unnest(buckets) b ORDER BY b));

CREATE FUNCTION semsg_internal.buckets_from_json(request jsonb, most int) RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    depth int := request ->> 'depth';
    buckets bigint[];
BEGIN
    IF depth BETWEEN 0 AND 44 AND jsonb_array_length(request -> 'buckets') <= most THEN
        SELECT array_agg(bucket ORDER BY n) INTO buckets
        FROM (SELECT n, gap::bigint, sum(gap::bigint) OVER (ORDER BY n) - 1 AS bucket
              FROM jsonb_array_elements_text(request -> 'buckets') WITH ORDINALITY g (gap, n)) b
        HAVING bool_and(coalesce(gap, 0) > 0) AND max(bucket) < 1::bigint << depth;
    END IF;
    IF buckets IS NULL THEN
        RAISE protocol_violation USING MESSAGE = 'the request names no valid buckets, or too many';
    END IF;
    RETURN buckets;
END $$;

CREATE FUNCTION semsg_internal.file_to_json(f semsg_internal.listed_file) RETURNS jsonb
LANGUAGE sql STABLE
RETURN jsonb_build_array(
    encode(coalesce((f).name, (f).file), 'escape'), (f).size, (f).checksum, (f).mode,
    encode((f).username, 'escape'), encode((f).groupname, 'escape'), (f).available);

CREATE FUNCTION semsg_internal.file_from_json(token uuid, j jsonb) RETURNS semsg_internal.listed_file
LANGUAGE sql STABLE
RETURN (SELECT (file, name, name, semsg_internal.place_of(token, file), NULL, (j ->> 1)::bigint, j ->> 2,
                (j ->> 3)::int, decode(j ->> 4, 'escape'), decode(j ->> 5, 'escape'),
                (j ->> 6)::boolean, NULL)::semsg_internal.listed_file
        FROM decode(j ->> 0, 'escape') name, semsg_internal.file_of(name) file);

-- Reconciliation with a live peer: the end that asks.

CREATE FUNCTION semsg.reconcile(
    peer text, prefix text, listing text DEFAULT NULL, attributes text[] DEFAULT NULL,
    timeout interval DEFAULT '1 minute')
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    scope record := semsg_internal.scope_of(prefix);
    run_id bigint;
BEGIN
    peer := semsg_internal.normal_dn(semsg_internal.required(peer, 'peer'));
    IF scope.prefixes[1] = '*' OR cardinality(scope.prefixes) > 1 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the files under %s are not under one path or URL on the wire', prefix),
            HINT = 'Reconcile each host, or each path in semsg.name_maps, by itself.';
    END IF;
    PERFORM semsg_internal.check_exchange(peer, scope.prefixes[1], timeout);

    INSERT INTO semsg_internal.run (kind, peer, listing, prefixes, path, attributes, timeout)
    VALUES ('reconcile', peer, listing, scope.prefixes, scope.path,
            semsg_internal.common_attributes(semsg_internal.sources(listing), attributes), timeout)
    RETURNING id INTO run_id;
    INSERT INTO semsg_internal.exchange VALUES (run_id);
    PERFORM semsg_internal.warn_if_stopped();
    RETURN run_id;
END $$;
COMMENT ON FUNCTION semsg.reconcile IS
    'starts to find the files under a prefix that differ from a peer''s, and returns the run';

CREATE FUNCTION semsg_internal.ask(
    r semsg_internal.run, verb text, depth int, buckets bigint[], request jsonb)
RETURNS void
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    next_step int;
BEGIN
    UPDATE semsg_internal.exchange x
    SET step = x.step + 1, verb = verb, depth = depth, buckets = buckets,
        deadline = clock_timestamp() + r.timeout
    WHERE x.run = r.id RETURNING x.step INTO next_step;
    PERFORM semsg_internal.tell(r.prefixes[1], r.peer, r.token, verb, next_step, request::text);
    UPDATE semsg_internal.run
    SET progress = CASE verb WHEN 'open' THEN 'waiting for the peer''s first reply'
                             ELSE format('request %s, at depth %s', next_step, depth) END
    WHERE id = r.id;
END $$;

-- Goes on with the shallowest open buckets, and ends the run if there are none.
CREATE FUNCTION semsg_internal.ask_next(r semsg_internal.run, files_read boolean) RETURNS void
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    depth int := (SELECT min(b.depth) FROM semsg_internal.open_bucket b WHERE b.run = r.id);
    -- Then a hash for each file costs less than another round trip.
    small boolean := depth = 44 OR greatest(r.files_here, r.files_there) >> depth <= 32;
    verb text := CASE WHEN (small OR depth = 20) AND NOT files_read THEN 'load'
                      WHEN small THEN 'files' ELSE 'split' END;
    buckets bigint[] := ARRAY(
        SELECT b.bucket FROM semsg_internal.open_bucket b WHERE b.run = r.id AND b.depth = depth
        ORDER BY 1 LIMIT CASE verb WHEN 'files' THEN 256 WHEN 'split' THEN 4096 END);
    request jsonb := semsg_internal.buckets_to_json(depth, buckets);
BEGIN
    IF depth IS NULL THEN
        PERFORM semsg_internal.end_run(r.id, NULL);
        RETURN;
    END IF;
    IF verb <> 'load' THEN
        DELETE FROM semsg_internal.open_bucket b
        WHERE b.run = r.id AND b.depth = depth AND b.bucket <= buckets[cardinality(buckets)];
    END IF;
    IF verb = 'files' THEN
        request := request || jsonb_build_object('hashes', ARRAY(
            SELECT semsg_internal.base64(coalesce(h.hashes, ''))
            FROM unnest(buckets) b LEFT JOIN (
                SELECT f.place >> (48 - depth) AS bucket,
                       string_agg(DISTINCT int4send((f.listed).hash::bit(32)::int), '') AS hashes
                FROM semsg_internal.files_in(r.id, depth, buckets) f GROUP BY 1) h ON h.bucket = b
            ORDER BY b));
    END IF;
    PERFORM semsg_internal.ask(r, verb, depth, buckets, request);
END $$;

CREATE FUNCTION semsg_internal.open_children(
    r semsg_internal.run, x semsg_internal.exchange, reply jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    below int := semsg_internal.child_depth(x.depth);
    children bigint[] := semsg_internal.children(x.depth, x.buckets);
    ours bytea := semsg_internal.digests(r.id, below, children);
    theirs bytea := decode(reply ->> 'digests', 'base64');
    their_count bigint := reply ->> 'count';
BEGIN
    IF (length(theirs) = length(ours) AND their_count >= 0) IS NOT TRUE THEN
        RAISE protocol_violation USING MESSAGE = 'the peer''s reply does not fit the request';
    END IF;
    UPDATE semsg_internal.run SET files_there = their_count WHERE id = r.id AND x.depth = 0;

    INSERT INTO semsg_internal.open_bucket
    SELECT r.id, below, c.bucket FROM unnest(children) WITH ORDINALITY c (bucket, n)
    WHERE substring(ours FROM c.n::int * 4 - 3 FOR 4) <> substring(theirs FROM c.n::int * 4 - 3 FOR 4);
    IF (SELECT count(*) FROM semsg_internal.open_bucket WHERE run = r.id) > 2000000 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'too many files differ; use a narrower prefix';
    END IF;
END $$;

CREATE FUNCTION semsg_internal.record_findings(
    r semsg_internal.run, x semsg_internal.exchange, reply jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF (jsonb_array_length(reply -> 'files') <= 16384
        AND jsonb_typeof(reply -> 'lacks') = 'array') IS NOT TRUE THEN
        RAISE protocol_violation USING MESSAGE = 'the peer''s reply does not fit the request';
    ELSIF r.findings > 20000000 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'too many files differ; use a narrower prefix';
    END IF;

    WITH own AS (SELECT * FROM semsg_internal.files_in(r.id, x.depth, x.buckets)),
    lacking AS (
        SELECT DISTINCT (l ->> 0)::bigint AS bucket, (l ->> 1)::bigint AS hash
        FROM jsonb_array_elements(reply -> 'lacks') l),
    here AS (
        SELECT o.listed AS f, l.hash IS NULL AS agreed
        FROM own o LEFT JOIN lacking l ON (l.bucket, l.hash) = (o.place >> (48 - x.depth), (o.listed).hash)
        WHERE o.writes IS NULL),
    there AS MATERIALIZED (
        SELECT semsg_internal.file_from_json(r.token, j) AS f FROM jsonb_array_elements(reply -> 'files') j),
    busy AS (
        SELECT place, bit_or(writes) AS writes
        FROM (SELECT place, writes FROM own WHERE writes IS NOT NULL
              UNION ALL
              SELECT (b ->> 0)::bigint, (b ->> 1)::int FROM jsonb_array_elements(reply -> 'busy') b) b
        GROUP BY place),
    -- A file that is listed twice is in order if the ends agree on one of its rows.
    pairs AS (
        SELECT DISTINCT ON (1) coalesce((h.f).file, (t.f).file) AS file,
               coalesce((h.f).place, (t.f).place) AS place, h.f AS ours, t.f AS theirs,
               CASE WHEN h.agreed THEN '{}' ELSE semsg_internal.differences(h.f, t.f) END AS differences
        FROM here h FULL JOIN there t ON (h.f).file = (t.f).file
        ORDER BY 1, differences),
    judged AS (
        SELECT p.*, ARRAY(SELECT d FROM unnest(p.differences) d
                          WHERE semsg_internal.written_by(d) & coalesce(b.writes, 0) = 0) AS lasting
        FROM pairs p LEFT JOIN busy b USING (place)
        WHERE p.differences <> '{}' AND semsg_internal.file_within(p.file, r.prefixes)),
    added AS (
        INSERT INTO semsg_internal.finding (run, file, kind, differences, here, there)
        SELECT r.id, file, semsg_internal.finding_kind((ours).file, (theirs).file), lasting, ours, theirs
        FROM judged WHERE lasting <> '{}')
    UPDATE semsg_internal.run
    SET findings = findings + (SELECT count(*) FROM judged WHERE lasting <> '{}'),
        in_flight = in_flight + (SELECT count(*) FROM judged WHERE lasting = '{}')
    WHERE id = r.id;
END $$;

-- Like each advance_* function, this does one step, and returns when to be called again at latest.
CREATE FUNCTION semsg_internal.advance_reconcile(r semsg_internal.run) RETURNS timestamptz
LANGUAGE plpgsql AS $$
DECLARE
    x semsg_internal.exchange := (SELECT e FROM semsg_internal.exchange e WHERE run = r.id);
    began timestamptz := clock_timestamp();
    heard record;
BEGIN
    IF x.step = 0 THEN
        UPDATE semsg_internal.run SET started_at = began, findings = 0, in_flight = 0 WHERE id = r.id;
        PERFORM semsg_internal.ask(r, 'open', 0, NULL,
                                   jsonb_build_object('version', 1, 'attributes', r.attributes));
        RETURN '-infinity';
    END IF;

    -- The request has been committed, so both ends read their listings at the same time.
    IF x.verb = 'split' AND NOT x.leaves_read OR x.verb = 'load' AND NOT x.files_read THEN
        PERFORM CASE x.verb WHEN 'split' THEN semsg_internal.read_leaves(r)
                            ELSE semsg_internal.read_buckets(r, x.depth, x.buckets) END;
        UPDATE semsg_internal.exchange SET deadline = deadline + 4 * (clock_timestamp() - began)
        WHERE run = r.id;
        RETURN '-infinity';
    END IF;

    SELECT * INTO heard FROM semsg_internal.heard_whole WHERE run = r.id;
    IF heard.verb IS NULL AND x.deadline > began THEN
        RETURN x.deadline;
    ELSIF heard.verb IS NULL THEN
        RAISE USING MESSAGE = semsg_internal.silence(r.peer, r.timeout);
    ELSIF heard.verb = 'refuse' THEN
        RAISE USING MESSAGE = format('%s refused: %s', r.peer,
                                     left(semsg_internal.display(decode(heard.data, 'escape')), 500));
    END IF;

    IF x.verb = 'open' THEN
        UPDATE semsg_internal.run
        SET attributes = ARRAY(SELECT a FROM unnest(attributes) a WHERE heard.data::jsonb -> 'attributes' ? a)
        WHERE id = r.id;
        PERFORM semsg_internal.ask(r, 'split', 0, '{0}', semsg_internal.buckets_to_json(0, '{0}'));
        RETURN '-infinity';
    ELSIF x.verb = 'split' THEN
        PERFORM semsg_internal.open_children(r, x, heard.data::jsonb);
    ELSIF x.verb = 'files' THEN
        PERFORM semsg_internal.record_findings(r, x, heard.data::jsonb);
    END IF;
    SELECT * INTO r FROM semsg_internal.run WHERE id = r.id;
    PERFORM semsg_internal.ask_next(r, x.files_read);
    RETURN '-infinity';
END $$;

CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.reconcile');

-- Reconciliation with a live peer: the end that answers.
--
-- The peer is told the message of a protocol_violation, and of no other error.

CREATE FUNCTION semsg_internal.answer_open(r semsg_internal.run, request jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    common text[] := ARRAY(
        SELECT a FROM unnest(semsg_internal.common_attributes(semsg_internal.sources(NULL), NULL)) a
        WHERE request -> 'attributes' ? a);
    scope record := semsg_internal.scope_of(r.prefixes[1]);
BEGIN
    IF request -> 'version' IS DISTINCT FROM '1' THEN
        RAISE protocol_violation USING MESSAGE = 'it speaks only version 1 of Reconcile';
    ELSIF scope.prefixes[1] <> r.prefixes[1] THEN
        RAISE protocol_violation USING MESSAGE = 'it sends the files under that prefix by another name';
    END IF;
    UPDATE semsg_internal.run SET attributes = common, path = scope.path WHERE id = r.id;
    RETURN jsonb_build_object('attributes', common);
END $$;

CREATE FUNCTION semsg_internal.answer_files(r semsg_internal.run, request jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    depth int := request ->> 'depth';
    buckets bigint[] := semsg_internal.buckets_from_json(request, 256);
BEGIN
    IF r.files_here >> depth > 32 OR length(request ->> 'hashes') > 200000 THEN
        RAISE protocol_violation USING MESSAGE = 'the request asks for too many files at once';
    END IF;
    RETURN (
        WITH own AS (SELECT * FROM semsg_internal.files_in(r.id, depth, buckets)),
        theirs AS (
            SELECT buckets[h.n] AS bucket,
                   ('x' || encode(substring(bytes FROM i FOR 4), 'hex'))::bit(32)::bigint AS hash
            FROM jsonb_array_elements_text(request -> 'hashes') WITH ORDINALITY h (encoded, n),
                 decode(h.encoded, 'base64') bytes, generate_series(1, length(bytes) - 3, 4) i)
        SELECT jsonb_build_object(
            'files', coalesce(jsonb_agg(semsg_internal.file_to_json(o.listed))
                              FILTER (WHERE t.hash IS NULL), '[]'),
            'lacks', coalesce(jsonb_agg(ARRAY[t.bucket, t.hash]) FILTER (WHERE o.place IS NULL), '[]'),
            'busy', ARRAY(SELECT ARRAY[place, writes] FROM own WHERE writes IS NOT NULL))
        FROM (SELECT * FROM own WHERE writes IS NULL) o
        FULL JOIN theirs t ON (t.bucket, t.hash) = (o.place >> (48 - depth), (o.listed).hash));
END $$;

-- A run has the listing read twice at most, whatever the peer asks.
CREATE FUNCTION semsg_internal.advance_answer(r semsg_internal.run) RETURNS timestamptz
LANGUAGE plpgsql AS $$
DECLARE
    x semsg_internal.exchange := (SELECT e FROM semsg_internal.exchange e WHERE run = r.id);
    heard record;
    request jsonb;
    asked_depth int;
    asked bigint[];
    reply jsonb := '{}';
BEGIN
    SELECT * INTO heard FROM semsg_internal.heard_whole WHERE run = r.id ORDER BY step LIMIT 1;
    IF heard.verb IS NULL AND x.deadline > clock_timestamp() THEN
        RETURN x.deadline;
    ELSIF heard.verb IS NULL OR heard.verb = 'close' THEN
        PERFORM semsg_internal.end_run(r.id, CASE WHEN heard.verb IS NULL THEN 'the peer fell silent' END);
        RETURN NULL;
    ELSIF NOT semsg_internal.trusts_peer(r.peer, r.prefixes[1]) THEN
        RAISE protocol_violation USING MESSAGE = 'the trust has been withdrawn';
    ELSIF x.step > 100000 THEN
        RAISE protocol_violation USING MESSAGE = 'the run has made too many requests';
    END IF;

    request := heard.data;
    asked_depth := request ->> 'depth';
    IF heard.verb = 'open' AND x.step = 1 THEN
        reply := semsg_internal.answer_open(r, request);
    ELSIF heard.verb = 'split' AND x.step > 1 AND (asked_depth <= 16 OR x.files_read) THEN
        asked := semsg_internal.buckets_from_json(request, 4096);
        PERFORM semsg_internal.read_leaves(r) WHERE NOT x.leaves_read;
        reply := jsonb_build_object(
            'count', (SELECT files_here FROM semsg_internal.run WHERE id = r.id),
            'digests', semsg_internal.base64(semsg_internal.digests(
                r.id, semsg_internal.child_depth(asked_depth), semsg_internal.children(asked_depth, asked))));
    ELSIF heard.verb = 'load' AND x.leaves_read AND NOT x.files_read THEN
        PERFORM semsg_internal.read_buckets(r, asked_depth, semsg_internal.buckets_from_json(request, 1048576));
    ELSIF heard.verb = 'files' AND x.files_read THEN
        reply := semsg_internal.answer_files(r, request);
    ELSE
        RAISE protocol_violation USING MESSAGE = 'the request is unknown, or out of turn';
    END IF;

    PERFORM semsg_internal.tell(r.prefixes[1], r.peer, r.token, 'reply', x.step, reply::text);
    UPDATE semsg_internal.exchange SET step = step + 1, deadline = clock_timestamp() + r.timeout
    WHERE run = r.id;
    UPDATE semsg_internal.run SET progress = format('answered request %s', x.step) WHERE id = r.id;
    RETURN clock_timestamp() + r.timeout;
END $$;

-- Sends the present state of the files under a prefix, a batch at a time.

CREATE TABLE semsg_internal.backfill (
    run bigint PRIMARY KEY,
    commands text[],
    batch_size int NOT NULL,
    listings text[] NOT NULL,   -- that are left; the first is being read
    batch_key text,
    routes text[]);             -- that the last batch went to
CALL semsg_internal.keep_in_dumps('semsg_internal.backfill');

-- Seals a round of the outbox.  If that was all of it, seals a batch from the same snapshot too.
CREATE FUNCTION semsg_internal.backfill_batch(
    source semsg_internal.source, run semsg_internal.run, commands text[], batch_size int, after text,
    OUT was_read boolean, OUT batch_key text, OUT files bigint, OUT entries bigint, OUT unusable bigint)
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_backfill_batch';

-- Those of the commands, by default of all, that some route carries.
CREATE FUNCTION semsg_internal.routed_commands(wanted text[]) RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT DISTINCT f.command FROM semsg_internal.command_fields() f
             WHERE coalesce(f.command = ANY (wanted), true) AND semsg.can_notify(f.command));

CREATE FUNCTION semsg.backfill(
    prefix text DEFAULT '*', listing text DEFAULT NULL, commands text[] DEFAULT NULL,
    batch_size int DEFAULT 5000)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    listings text[];
    run_id bigint;
BEGIN
    IF (batch_size BETWEEN 1 AND 100000) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'batch_size must be between 1 and 100000';
    END IF;
    commands := semsg_internal.command_list(commands);
    listings := ARRAY(
        SELECT s.name FROM unnest(semsg_internal.sources(listing)) s
        WHERE array_remove(semsg_internal.routed_commands(coalesce(commands, s.send)), 'FileDeleted') <> '{}');
    IF listings = '{}' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'no route carries a command that the listing could send',
            HINT = 'Compare semsg.routes with "send" in semsg.listings, or give commands.';
    END IF;

    INSERT INTO semsg_internal.run (kind, listing, prefixes, path, files_here, entries, unusable)
    SELECT 'backfill', listing, s.prefixes, s.path, 0, 0, 0
    FROM semsg_internal.scope_of(coalesce(prefix, '*')) s
    RETURNING id INTO run_id;
    INSERT INTO semsg_internal.backfill VALUES (run_id, commands, batch_size, listings);
    PERFORM semsg_internal.warn_if_stopped();
    RETURN run_id;
END $$;
COMMENT ON FUNCTION semsg.backfill IS
    'starts to send the present state of the files under a prefix, and returns the run';

-- The routes that took some of the last entries of the last round.  Its earlier ones are live changes.
CREATE FUNCTION semsg_internal.routes_of_batch(after_message bigint, batch_entries bigint) RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(
    SELECT DISTINCT route
    FROM (SELECT route, positions[entries] AS own_last,
                 first_value(positions[entries]) OVER latest AS last_of_all,
                 round = first_value(round) OVER latest AS in_last_round
          FROM semsg_internal.sent_message WHERE id > after_message AND round IS NOT NULL
          WINDOW latest AS (ORDER BY round DESC, positions[entries] DESC)) m
    WHERE in_last_round AND own_last > last_of_all - batch_entries AND route IS NOT NULL);

CREATE FUNCTION semsg_internal.advance_backfill(r semsg_internal.run) RETURNS timestamptz
LANGUAGE plpgsql SET enable_seqscan = off SET enable_nestloop = on AS $$
DECLARE
    b semsg_internal.backfill := (SELECT f FROM semsg_internal.backfill f WHERE run = r.id);
    source semsg_internal.source := (semsg_internal.sources(b.listings[1]))[1];
    commands text[] := semsg_internal.routed_commands(coalesce(b.commands, source.send));
    last_queued bigint := (SELECT coalesce(max(id), 0) FROM semsg_internal.sent_message);
    batch record;
BEGIN
    -- Live changes queue behind the batches, so these go no faster than their fastest route.
    IF (SELECT bool_and(EXISTS (SELECT FROM semsg_internal.send_queue q WHERE q.route = name OFFSET 64))
        FROM unnest(b.routes) name) THEN
        UPDATE semsg_internal.run SET progress = 'waiting for a broker' WHERE id = r.id;
        RETURN clock_timestamp() + interval '200 ms';
    ELSIF commands = '{}' THEN
        RAISE USING MESSAGE = 'no route carries its commands any more';
    END IF;

    batch := semsg_internal.backfill_batch(source, r, commands, b.batch_size, b.batch_key);
    IF NOT batch.was_read THEN
        RETURN '-infinity';
    END IF;
    UPDATE semsg_internal.backfill
    SET batch_key = batch.batch_key,
        listings = CASE WHEN batch.batch_key IS NULL THEN listings[2:] ELSE listings END,
        routes = semsg_internal.routes_of_batch(last_queued, batch.entries)
    WHERE run = r.id RETURNING * INTO b;
    UPDATE semsg_internal.run
    SET files_here = files_here + batch.files, entries = entries + batch.entries,
        unusable = unusable + batch.unusable,
        progress = format('%s, through %s', source.name, coalesce(batch.batch_key, 'its end'))
    WHERE id = r.id;
    PERFORM semsg_internal.end_run(r.id, NULL) WHERE b.listings = '{}';
    RETURN '-infinity';
END $$;

CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.backfill');

-- What the reconciler does with runs: serves them in turn, a step in each transaction, and clears
-- up after them.

-- A peer is asked by one run at a time.
CREATE VIEW semsg_internal.due_run AS
SELECT id, served_at,
       CASE WHEN id IN (SELECT run FROM semsg_internal.heard_whole)
                 OR kind = 'ping' AND id NOT IN (SELECT run FROM semsg_internal.ping WHERE answered_at IS NULL)
            THEN '-infinity' ELSE due_at END AS due_at
FROM semsg_internal.run r
WHERE due_at IS NOT NULL
  AND NOT (kind = 'reconcile' AND state = 'running' AND served_at = '-infinity' AND EXISTS (
      SELECT FROM semsg_internal.run o
      WHERE o.kind = 'reconcile' AND o.peer = r.peer AND o.state = 'running' AND o.id < r.id));

-- A peer is told why its request was refused, but nothing of this database's own faults.
CREATE FUNCTION semsg_internal.fail_run(id bigint, problem text, is_for_peer boolean, began timestamptz)
RETURNS void
LANGUAGE sql BEGIN ATOMIC
    SELECT semsg_internal.end_run(fail_run.id, problem);
    UPDATE semsg_internal.run r SET worked = worked + (clock_timestamp() - began) WHERE r.id = fail_run.id;
    UPDATE semsg_internal.exchange SET refusal = problem WHERE run = fail_run.id AND is_for_peer;
END;

CREATE FUNCTION semsg_internal.clear_run(r semsg_internal.run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    x semsg_internal.exchange;
BEGIN
    DELETE FROM semsg_internal.exchange WHERE run = r.id RETURNING * INTO x;
    IF r.kind = 'reconcile' AND x.step > 0 THEN
        PERFORM semsg_internal.tell('*', r.peer, r.token, 'close', x.step + 1);
    ELSIF r.kind = 'answer' AND r.state = 'failed' AND x.run IS NOT NULL THEN
        PERFORM semsg_internal.tell('*', r.peer, r.token, 'refuse', x.step, encode(convert_to(
            coalesce(x.refusal, 'it could not answer; see semsg.runs there'), 'UTF8'), 'escape'));
    END IF;
    DELETE FROM semsg_internal.backfill WHERE run = r.id;
    DELETE FROM semsg_internal.leaves WHERE run = r.id;
    DELETE FROM semsg_internal.bucket_file WHERE run = r.id;
    DELETE FROM semsg_internal.open_bucket WHERE run = r.id;
    DELETE FROM semsg_internal.heard_part WHERE run NOT IN (SELECT run FROM semsg_internal.exchange);
    UPDATE semsg_internal.run SET due_at = NULL WHERE id = r.id;
END $$;

-- The work tables have no statistics while they are in use, so plans must not count on few rows.
CREATE FUNCTION semsg_internal.advance_run(run_id bigint) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = on SET enable_bitmapscan = on SET enable_nestloop = off
SET jit = off AS $$
DECLARE
    r semsg_internal.run := (SELECT u FROM semsg_internal.run u WHERE id = run_id);
    awaited int := (SELECT step FROM semsg_internal.exchange WHERE run = run_id);
    began timestamptz := clock_timestamp();
    due timestamptz;
BEGIN
    IF r.state = 'running' THEN
        due := CASE r.kind WHEN 'backfill' THEN semsg_internal.advance_backfill(r)
                           WHEN 'reconcile' THEN semsg_internal.advance_reconcile(r)
                           WHEN 'answer' THEN semsg_internal.advance_answer(r)
                           WHEN 'ping' THEN semsg_internal.advance_ping(r) END;
        DELETE FROM semsg_internal.heard_part WHERE run = run_id AND step BETWEEN 1 AND awaited - 1;
        UPDATE semsg_internal.run
        SET due_at = due, served_at = clock_timestamp(), worked = worked + (clock_timestamp() - began)
        WHERE id = run_id RETURNING * INTO r;
    END IF;
    -- It may also have been cancelled, and even removed, during this step.
    IF r.id IS NULL THEN
        r.id := run_id;
        PERFORM semsg_internal.clear_run(r), semsg_internal.delete_runs(ARRAY[run_id]);
    ELSIF r.state <> 'running' THEN
        PERFORM semsg_internal.clear_run(r), semsg_internal.prune_runs(r.kind);
    END IF;
END $$;

CREATE FUNCTION semsg.cancel_run(id bigint) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp BEGIN ATOMIC
    SELECT semsg_internal.end_run((semsg_internal.existing_run(id)).id, 'it was cancelled');
    SELECT semsg_internal.wake_reconciler();
END;
COMMENT ON FUNCTION semsg.cancel_run IS 'ends a run as failed, unless it has ended already';

CREATE FUNCTION semsg.remove_run(id bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    r semsg_internal.run := semsg_internal.existing_run(id);
BEGIN
    IF r.state = 'running' THEN
        RAISE object_in_use USING
            MESSAGE = format('run %s has not ended', id), HINT = 'Call semsg.cancel_run() first.';
    END IF;
    PERFORM semsg_internal.clear_run(r), semsg_internal.delete_runs(ARRAY[id]);
END $$;
COMMENT ON FUNCTION semsg.remove_run IS 'deletes a run that has ended, with its findings';

CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.cancel_run, semsg.remove_run');

-- Compares the listing with a storage dump.

-- Dumps name files as the storage does: without the host, or even relative to the prefix.
CREATE FUNCTION semsg_internal.dump_source(dump regclass, caller oid, prefix text)
RETURNS semsg_internal.source
LANGUAGE plpgsql AS $$
DECLARE
    others text;
    completed text := 'filename';
BEGIN
    SELECT string_agg(format(', %I', attname), '') INTO others FROM pg_attribute
    WHERE attrelid = dump AND attnum > 0 AND NOT attisdropped AND attname <> 'filename';
    IF prefix <> '*' THEN
        completed := format(
            $sql$CASE WHEN starts_with(filename, '/') THEN %L || filename
                      WHEN filename LIKE '%%://%%' OR starts_with(filename, %L) THEN filename
                      ELSE %L || nullif(filename, '') END$sql$,
            split_part(prefix, '/', 1), prefix, rtrim(prefix, '/') || '/');
    END IF;
    RETURN (dump::text, format('SELECT %s AS filename%s FROM %s', completed, others, dump),
            NULL::text, NULL::text[], caller, 'pg_catalog'::regnamespace::oid)::semsg_internal.source;
END $$;

CREATE FUNCTION semsg_internal.run_comparison(
    caller oid, dump regclass, prefix text, dumped_at timestamptz, listing text, attributes text[])
RETURNS bigint
LANGUAGE plpgsql SET enable_seqscan = on SET enable_bitmapscan = on SET enable_nestloop = off
SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    sources semsg_internal.source[] := semsg_internal.sources(listing);
    stored semsg_internal.source;
    r semsg_internal.run;
BEGIN
    PERFORM semsg_internal.required(dump::text, 'dump');
    prefix := semsg_internal.normal_prefix(btrim(coalesce(prefix, '*')));
    stored := semsg_internal.dump_source(dump, caller, coalesce(semsg.to_path(prefix), prefix));
    INSERT INTO semsg_internal.run (kind, listing, prefixes, path, attributes, due_at)
    SELECT 'compare', listing, s.prefixes, s.path,
           semsg_internal.common_attributes(sources || stored, attributes), NULL
    FROM semsg_internal.scope_of(prefix) s
    RETURNING * INTO r;

    WITH here AS MATERIALIZED (SELECT f FROM semsg_internal.listed_files(sources, r) f),
    there AS MATERIALIZED (SELECT f FROM semsg_internal.listed_files(ARRAY[stored], r) f),
    added AS (
        INSERT INTO semsg_internal.finding (run, file, kind, differences, here, there)
        SELECT DISTINCT ON (2) r.id, coalesce((h.f).file, (t.f).file),
               semsg_internal.finding_kind((h.f).file, (t.f).file),
               semsg_internal.differences(h.f, t.f), h.f, t.f
        FROM here h FULL JOIN there t ON (h.f).file = (t.f).file
        WHERE semsg_internal.differences(h.f, t.f) <> '{}'
        RETURNING 1)
    SELECT (SELECT count(*) FROM here), (SELECT count(*) FROM there), (SELECT count(*) FROM added)
    INTO r.files_here, r.files_there, r.findings;

    -- A later statement, so that it sees every change that the listing saw.
    DELETE FROM semsg_internal.finding f
    USING semsg_internal.changed_files(coalesce(dumped_at, r.started_at), false) c
    WHERE f.run = r.id AND f.file = c.file;
    GET DIAGNOSTICS r.in_flight = ROW_COUNT;

    UPDATE semsg_internal.run
    SET state = 'done', finished_at = clock_timestamp(), files_here = r.files_here,
        files_there = r.files_there, findings = r.findings - r.in_flight, in_flight = r.in_flight
    WHERE id = r.id;
    PERFORM semsg_internal.prune_runs('compare');
    RETURN r.id;
END $$;

-- In C, because SECURITY DEFINER would hide the caller, with whose rights the dump is read.
CREATE FUNCTION semsg.compare(
    dump regclass, prefix text DEFAULT '*', dumped_at timestamptz DEFAULT NULL,
    listing text DEFAULT NULL, attributes text[] DEFAULT NULL)
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_compare';
COMMENT ON FUNCTION semsg.compare IS
    'finds lost, dark and differing files against a table that holds a dump, and returns the run';

CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.compare');

-- Turns findings into notifications, which make the other side like this one, or into handler
-- calls, which make this side like the other.

CREATE FUNCTION semsg_internal.check_repair_arguments(
    action text, kinds text[], missing text, max_share double precision)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    problem text := CASE
        WHEN (action IN ('notify', 'apply')) IS NOT TRUE THEN 'action must be notify or apply'
        WHEN NOT kinds <@ '{only_here,only_there,differs}'
            THEN 'kinds must be among only_here, only_there and differs'
        WHEN missing NOT IN ('FileNotAvailable', 'FileDeleted')
            THEN 'missing must be FileNotAvailable or FileDeleted'
        WHEN (max_share BETWEEN 0 AND 1) IS NOT TRUE THEN 'max_share must be between 0 and 1' END;
BEGIN
    IF problem IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = problem;
    END IF;
END $$;

-- The share is of the files that either side has.  files_there is only the other side's word, and
-- counts a file as often as a dump repeats it.
CREATE FUNCTION semsg_internal.check_repairable(r semsg_internal.run, max_share double precision)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    share numeric := least(1, r.findings::numeric / greatest(1, r.files_here + (
        SELECT count(*) FROM semsg_internal.finding WHERE run = r.id AND kind = 'only_there')));
BEGIN
    IF r.kind NOT IN ('compare', 'reconcile') OR r.state <> 'done' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('run %s is not a comparison or reconciliation that is done', r.id);
    ELSIF share > max_share THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('too many files differ to be repaired: %s, with %s here and %s there',
                             r.findings, r.files_here, r.files_there),
            DETAIL = 'That usually means a wrong prefix or a truncated dump.',
            HINT = format('If the findings are right, add max_share => %s.',
                          trim_scale(ceil(share * 100) / 100));
    END IF;
END $$;

-- The entries that mend one finding.  "state" is this side's, as entries.  A dump is right about
-- which files exist, so then either action reports the lost ones.
CREATE FUNCTION semsg_internal.mending_entries(
    f semsg_internal.finding, state bytea, is_dump boolean, applying boolean, missing text)
RETURNS SETOF bytea
LANGUAGE plpgsql AS $$
DECLARE
    name bytea := coalesce((f.here).name, (f.there).name, f.file);
    mended int := (SELECT bit_or(semsg_internal.written_by(d)) FROM unnest(f.differences) d);
BEGIN
    IF f.kind <> 'differs' AND (f.kind = 'only_here') = (is_dump OR applying) THEN
        RETURN NEXT semsg_internal.make_entry(missing, name);
    ELSIF applying THEN
        RETURN QUERY
        SELECT semsg_internal.make_entry(
            'Chown', name, CASE WHEN 'username' = ANY (f.differences) THEN (f.there).username END,
            CASE WHEN 'groupname' = ANY (f.differences) THEN (f.there).groupname END)
        WHERE f.differences && '{username,groupname}'
        UNION ALL
        SELECT semsg_internal.make_entry('Chmod', name, (f.there).mode) WHERE 'mode' = ANY (f.differences)
        UNION ALL
        SELECT semsg_internal.make_entry(
            CASE WHEN (f.there).available THEN 'FileAvailable' ELSE 'FileNotAvailable' END, name)
        WHERE 'available' = ANY (f.differences);
    -- AddReplica comes first in a state, and all the rest must follow it, since it writes everything.
    ELSIF NOT is_dump AND (f.kind = 'only_here' OR f.differences && '{size,checksum}'
                                                   AND semsg_internal.command_of(state) = 'AddReplica') THEN
        RETURN QUERY SELECT e.entry FROM semsg_internal.split_pack(state) e;
    ELSE
        RETURN QUERY SELECT e.entry FROM semsg_internal.split_pack(state) e
        WHERE e.writes & mended <> 0 AND semsg_internal.command_of(e.entry) NOT IN ('AddReplica', 'SetACL');
    END IF;
END $$;

CREATE FUNCTION semsg_internal.lock_applying() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_lock_applying';

-- Stores the entries for the chosen findings, and notes why the others have none.  It reads the
-- listing again, and only then takes the worker's lock, under which the journal stands still.
CREATE FUNCTION semsg_internal.plan_repair(
    run bigint, action text, kinds text[], prefixes text[], ids bigint[], missing text,
    max_share double precision, OUT applying boolean, OUT peer text)
LANGUAGE plpgsql SET enable_seqscan = on SET enable_bitmapscan = on SET enable_nestloop = off
SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    r semsg_internal.run := semsg_internal.existing_run(run);
    routed text[] := semsg_internal.routed_commands(NULL);
    within text[] := ARRAY(SELECT unnest((semsg_internal.scope_of(p)).prefixes)
                           FROM unnest(coalesce(prefixes, '{*}')) p);
BEGIN
    action := lower(btrim(action));
    kinds := ARRAY(SELECT lower(btrim(k)) FROM unnest(coalesce(kinds, '{only_here,only_there,differs}')) k);
    missing := semsg_internal.command_name(missing);
    applying := action = 'apply';
    peer := coalesce(r.peer, '');
    PERFORM semsg_internal.check_repair_arguments(action, kinds, missing, max_share),
            semsg_internal.check_repairable(r, max_share);
    IF NOT applying AND routed = '{}' THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'there is no route to send repairs on';
    END IF;

    -- Under the negative id, where the reconciler's clearing up does not look.
    INSERT INTO semsg_internal.bucket_file
    SELECT -run, l.place, l FROM semsg_internal.listed_files(
        semsg_internal.sources(r.listing), r, 20,
        ARRAY(SELECT DISTINCT semsg_internal.place_of(r.token, f.file) >> 28
              FROM semsg_internal.finding f WHERE f.run = run),
        CASE WHEN applying THEN '{}' ELSE routed END) l
    WHERE l.file IN (SELECT f.file FROM semsg_internal.finding f WHERE f.run = run);
    PERFORM CASE WHEN applying THEN semsg_internal.lock_applying() ELSE semsg_internal.lock_sealing() END;

    WITH present AS (DELETE FROM semsg_internal.bucket_file b WHERE b.run = -run RETURNING b.listed),
    chosen AS (
        SELECT DISTINCT ON (f.id) f.id, e.entries,
               ((f.here).file IS NULL) <> ((p.listed).file IS NULL)
               OR applying AND f.kind = 'differs'
                  AND semsg_internal.differences(f.here, p.listed) && f.differences
               -- That a lost file was reported is no change to it.
               OR (r.kind = 'compare' AND f.notified = 'sent' AND c.only_missing) IS NOT TRUE
                  AND EXISTS (SELECT FROM unnest(e.entries) one, semsg_internal.split_pack(one) s
                              WHERE s.writes & c.writes <> 0) AS outdated
        FROM semsg_internal.finding f
        LEFT JOIN present p ON (p.listed).file = f.file
        LEFT JOIN semsg_internal.changed_files(r.started_at, false) c ON c.file = f.file,
        LATERAL (SELECT ARRAY(
            SELECT one FROM semsg_internal.mending_entries(
                f, (p.listed).entries, r.kind = 'compare', applying, missing) one
            WHERE applying OR EXISTS (
                SELECT FROM semsg_internal.route t
                WHERE coalesce(semsg_internal.command_of(one) = ANY (t.commands), true)
                  AND semsg_internal.file_within(f.file, t.prefixes) IS NOT FALSE)) OFFSET 0) e (entries)
        WHERE f.run = run AND f.kind = ANY (kinds) AND coalesce(f.id = ANY (ids), ids IS NULL)
          AND semsg_internal.file_within(f.file, within)
          AND CASE WHEN applying THEN f.applied IS DISTINCT FROM 'applied'
                   ELSE f.notified IS DISTINCT FROM 'sent' END
        ORDER BY f.id)
    UPDATE semsg_internal.finding f
    SET notified = CASE WHEN applying THEN f.notified ELSE coalesce(o.obstacle, 'sent') END,
        applied = CASE WHEN applying THEN o.obstacle ELSE f.applied END,
        planned = CASE WHEN o.obstacle IS NULL THEN o.entries END
    FROM (SELECT c.*, CASE WHEN c.outdated THEN 'changed since'
                           WHEN c.entries = '{}' THEN 'no command' END AS obstacle FROM chosen c) o
    WHERE f.run = run AND f.id = o.id;
END $$;

-- Removes and returns the planned entries of the next findings.  Handlers take one command at a time.
CREATE FUNCTION semsg_internal.take_planned(
    of_run bigint, after bigint, most bigint, by_command boolean, OUT finding bigint, OUT entry bytea)
RETURNS SETOF record
LANGUAGE sql BEGIN ATOMIC
    WITH taken AS (
        SELECT id, planned FROM semsg_internal.finding
        WHERE run = of_run AND id > after AND planned IS NOT NULL ORDER BY id LIMIT most),
    cleared AS (
        UPDATE semsg_internal.finding SET planned = NULL
        WHERE run = of_run AND id = ANY (ARRAY(SELECT id FROM taken)))
    SELECT t.id, e.one FROM taken t, unnest(t.planned) WITH ORDINALITY e (one, n)
    ORDER BY CASE WHEN by_command THEN semsg_internal.command_of(e.one) END COLLATE "C", t.id, e.n;
END;

-- In C, and not SECURITY DEFINER, for the same reason as retry().
CREATE FUNCTION semsg.repair(
    run bigint, action text DEFAULT 'notify', kinds text[] DEFAULT NULL, prefixes text[] DEFAULT NULL,
    ids bigint[] DEFAULT NULL, missing text DEFAULT 'FileNotAvailable',
    max_share double precision DEFAULT 0.05)
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_repair';
COMMENT ON FUNCTION semsg.repair IS
    'turns a run''s findings into notifications or handler calls, and returns how many entries';

CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.repair');

-- Closes everything to PUBLIC, and opens it to roles by level.  This file comes last.

CREATE PROCEDURE semsg_internal.change_access(statement text, grantee oid, levels text[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    granted text;
BEGIN
    FOR granted IN SELECT privilege FROM semsg_internal.privilege WHERE level = ANY (levels) LOOP
        EXECUTE format(statement, granted, grantee::regrole);
    END LOOP;
END $$;

-- A level and those that come with it.
CREATE FUNCTION semsg_internal.access_levels(level text) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    level := lower(btrim(level));
    IF level IN ('notify', 'monitor') THEN
        RETURN ARRAY['helpers', level];
    ELSIF level = 'admin' THEN
        RETURN '{helpers, notify, monitor, admin}'::text[];
    END IF;
    RAISE invalid_parameter_value USING
        MESSAGE = 'level must be ''notify'', ''monitor'' or ''admin''';
END $$;

-- PostgreSQL's own privileges are the record, so dumps and DROP OWNED need no help.
CREATE VIEW semsg.access AS
SELECT acl.grantee::regrole AS role, marker.level
FROM (VALUES ('notify', 'can_notify'), ('monitor', 'diagnose'), ('admin', 'pause'))
     marker (level, function)
JOIN pg_proc p ON p.pronamespace = 'semsg'::regnamespace AND p.proname = marker.function,
     aclexplode(p.proacl) acl
WHERE acl.grantee <> p.proowner;
COMMENT ON VIEW semsg.access IS 'the levels of access that each role was granted';

CREATE FUNCTION semsg_internal.existing_role(role text) RETURNS oid
LANGUAGE sql STABLE
RETURN coalesce((SELECT oid FROM pg_roles WHERE rolname = role),
                semsg_internal.required(role, 'role')::regrole);

CREATE FUNCTION semsg.grant_access(role name, level text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CALL semsg_internal.change_access('GRANT %s TO %s', semsg_internal.existing_role(role),
                                      semsg_internal.access_levels(level));
END $$;
COMMENT ON FUNCTION semsg.grant_access IS 'lets a role notify, monitor or administer';

CREATE FUNCTION semsg.revoke_access(role name, level text DEFAULT 'admin') RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee oid := semsg_internal.existing_role(role);
BEGIN
    -- An administrator cannot do without the other levels.
    CALL semsg_internal.change_access(
        'REVOKE %s FROM %s', grantee,
        array_remove(semsg_internal.access_levels(level), 'helpers') || '{admin}');

    -- A handler or an attached table needs the helpers.  They would keep any other role from being
    -- dropped.
    IF NOT EXISTS (SELECT FROM semsg.access a WHERE a.role = grantee
                   UNION ALL SELECT FROM pg_proc WHERE proowner = grantee
                   UNION ALL SELECT FROM pg_class WHERE relowner = grantee) THEN
        CALL semsg_internal.change_access('REVOKE %s FROM %s', grantee, '{helpers}');
    END IF;
END $$;
COMMENT ON FUNCTION semsg.revoke_access IS 'undoes grant_access(); by default, every level';

CALL semsg_internal.allow('monitor', 'SELECT ON semsg.access');

-- When an update script calls allow(), the roles that have that level get the new privilege.  This
-- waits for the commit, because pg_dump leaves out whatever an extension's script has granted.
-- For the same reason a script revokes from PUBLIC on its new objects only, not on whole schemas.
CREATE FUNCTION semsg_internal.extend_access() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    holder regrole;
BEGIN
    FOR holder IN SELECT DISTINCT role FROM semsg.access
                  WHERE NEW.level IN (level, 'helpers') AND role <> 0 LOOP
        EXECUTE format('GRANT %s TO %s', NEW.privilege, holder);
    END LOOP;
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER extend_access AFTER INSERT ON semsg_internal.privilege
INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION semsg_internal.extend_access();

-- ALTER DEFAULT PRIVILEGES may have opened the new objects to other roles besides PUBLIC.
DO $$
DECLARE
    others text := semsg_internal.default_grantees();
    type regtype;
BEGIN
    EXECUTE format('REVOKE ALL ON SCHEMA semsg, semsg_internal, semsg_rules FROM %1$s;
                    REVOKE ALL ON ALL ROUTINES IN SCHEMA semsg, semsg_internal FROM %1$s;
                    REVOKE ALL ON ALL TABLES IN SCHEMA semsg, semsg_internal FROM %1$s;
                    REVOKE ALL ON ALL SEQUENCES IN SCHEMA semsg, semsg_internal FROM %1$s', others);

    -- Arrays and the row types of tables have no privileges that a dump would keep.
    FOR type IN
        SELECT t.oid FROM pg_type t LEFT JOIN pg_class c ON c.oid = t.typrelid
        WHERE t.typnamespace IN ('semsg'::regnamespace, 'semsg_internal'::regnamespace)
          AND t.typcategory <> 'A' AND coalesce(c.relkind, 'c') = 'c'
    LOOP
        EXECUTE format('REVOKE ALL ON TYPE %s FROM %s', type, others);
        CALL semsg_internal.allow('helpers', format('USAGE ON TYPE %s', type));
    END LOOP;
END $$;
