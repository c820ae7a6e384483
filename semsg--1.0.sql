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

-- Makes pg_dump keep the rows of these tables, and the positions of these sequences.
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

CREATE TYPE semsg.outcome AS (number int, result text);
COMMENT ON TYPE semsg.outcome IS
    'what a set handler did with an entry: applied, unchanged, skipped or unknown file';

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
    name := semsg_internal.existing_broker(name);
    DELETE FROM semsg_internal.broker b WHERE b.name = name;
EXCEPTION WHEN foreign_key_violation THEN
    RAISE dependent_objects_still_exist USING
        MESSAGE = format('broker "%s" is in use', name),
        HINT = 'Remove its routes and subscriptions first.';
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

-- Written and drained by C code that knows these columns and the one index.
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
    -- holds no new changes, has neither.
    round bigint,
    positions int[]);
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
    broker text NOT NULL REFERENCES semsg_internal.broker,
    address text NOT NULL,
    commands text[],            -- NULL for all
    prefixes text[] NOT NULL,
    ttl interval,
    spec_signature boolean NOT NULL,
    max_message_size int NOT NULL,
    home text NOT NULL);
CALL semsg_internal.keep_in_dumps('semsg_internal.route');
CALL semsg_internal.tell_workers_of('semsg_internal.route');

CREATE FUNCTION semsg.add_route(
    name text, broker text, address text, commands text[] DEFAULT NULL,
    prefixes text[] DEFAULT NULL, ttl interval DEFAULT NULL, spec_signature boolean DEFAULT true,
    max_message_size int DEFAULT 1048576, replace boolean DEFAULT false)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    name := semsg_internal.object_name(name);
    IF cardinality(commands) = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'a route without commands would carry nothing',
            HINT = 'Leave commands out to carry all of them.';
    END IF;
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
           spec_signature IS NOT FALSE, max_message_size, h.home
    FROM semsg_internal.this_home h
    ON CONFLICT ON CONSTRAINT route_pkey DO UPDATE
    SET broker = excluded.broker, address = excluded.address, commands = excluded.commands,
        prefixes = excluded.prefixes, ttl = excluded.ttl, spec_signature = excluded.spec_signature,
        max_message_size = excluded.max_message_size
    WHERE replace;
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_duplicate('route', name);
    END IF;
END $$;
COMMENT ON FUNCTION semsg.add_route IS 'sends the entries that match to an address at a broker';

CREATE FUNCTION semsg.remove_route(name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    unsent bigint;
BEGIN
    PERFORM semsg_internal.lock_sealing();
    DELETE FROM semsg_internal.route r WHERE r.name = name;
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_missing('route', name, 'routes');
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
SELECT name, broker, address, commands, prefixes, ttl, spec_signature, max_message_size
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
    broker text NOT NULL REFERENCES semsg_internal.broker,
    address text NOT NULL,
    prefixes text[] NOT NULL,
    gap_timeout interval NOT NULL,
    home text NOT NULL);
CALL semsg_internal.keep_in_dumps('semsg_internal.subscription');
CALL semsg_internal.tell_workers_of('semsg_internal.subscription');

CREATE FUNCTION semsg.subscribe(
    name text, broker text, address text, prefixes text[] DEFAULT NULL,
    gap_timeout interval DEFAULT '30 seconds', replace boolean DEFAULT false)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    name := semsg_internal.object_name(name);
    IF (gap_timeout BETWEEN '0' AND '1 year') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'gap_timeout must be between 0 and a year';
    END IF;

    INSERT INTO semsg_internal.subscription
    SELECT name, semsg_internal.existing_broker(broker),
           semsg_internal.required(address, 'address'),
           semsg_internal.prefix_list(coalesce(prefixes, '{*}')), gap_timeout, h.home
    FROM semsg_internal.this_home h
    ON CONFLICT ON CONSTRAINT subscription_pkey DO UPDATE
    SET broker = excluded.broker, address = excluded.address, prefixes = excluded.prefixes,
        gap_timeout = excluded.gap_timeout
    WHERE replace;
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_duplicate('subscription', name);
    END IF;
END $$;
COMMENT ON FUNCTION semsg.subscribe IS 'takes messages from an address at a broker, and applies them';

CREATE FUNCTION semsg.unsubscribe(name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM semsg_internal.subscription s WHERE s.name = unsubscribe.name;
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_missing('subscription', name, 'subscriptions');
    END IF;
END $$;
COMMENT ON FUNCTION semsg.unsubscribe IS 'removes a subscription; its queue stays at the broker';

CREATE VIEW semsg.subscriptions AS
SELECT name, broker, address, prefixes, gap_timeout FROM semsg_internal.subscription;
COMMENT ON VIEW semsg.subscriptions IS 'where messages are taken from';

CREATE FUNCTION semsg.receive(message bytea, subscription text DEFAULT NULL) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_receive';
COMMENT ON FUNCTION semsg.receive IS
    'verifies and applies a message as the applier would, and says what became of it';

CALL semsg_internal.allow('monitor', 'SELECT ON semsg.subscriptions');
CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.subscribe, semsg.unsubscribe');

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
    sequence bigint NOT NULL,           -- without Signature2, 0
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
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = NEW.relation) THEN
        RAISE undefined_table USING MESSAGE = format('table %s does not exist', NEW.relation);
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
    SELECT attname, atttypid, typcategory INTO found_column
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
      AND attname::text IN (given, lower(btrim(given)), btrim(given, ' "'))
    ORDER BY attname::text <> given LIMIT 1;
    IF NOT FOUND THEN
        RAISE undefined_column USING
            MESSAGE = format('column "%s" of table %s does not exist', given, relation),
            DETAIL = format('It was given as %s.', parameter);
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
    allowed text[] := '{}';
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

-- The conditions under which a row is an entry's file, to be tried in turn: by the name as it was
-- sent, and then by its normal form.  An index on semsg.normal_name() finds every spelling at once.
CREATE FUNCTION semsg_internal.attached_lookups(of_relation regclass) RETURNS text[]
LANGUAGE sql STABLE
RETURN (
    SELECT CASE WHEN normal.expression IS NOT NULL
                THEN ARRAY[format('semsg.normal_name(t.%I) = e.normal_name', c.column_name)]
                ELSE ARRAY[format('t.%I = e.filename%s', c.column_name, padded),
                           format('t.%I = e.normal_name%s AND e.normal_name <> e.filename',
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
            'WITH added AS (INSERT INTO %s (%I, %s) SELECT e.filename, %s FROM unnest($1) e) '
            'SELECT e.number, ''applied''::text FROM unnest($1) e',
            relation,
            (SELECT a.columns ->> 'filename' FROM semsg_internal.attachment a
             WHERE a.relation = relation),
            targets, if_new);
    END IF;
END $$;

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
END $$;
CREATE EVENT TRIGGER semsg_follow_drop ON sql_drop EXECUTE FUNCTION semsg_internal.follow_drop();
ALTER EVENT TRIGGER semsg_follow_drop ENABLE ALWAYS;

-- Dead letters: what could not be applied or sent, kept until a DBA retries or discards it.

-- A letter holds one of: a received message as it came (wire); the entries of a verified message
-- (pack); one of those entries (pack and number); or a message that a broker refused (sent_message).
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
    sent_message bigint);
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
       d.sender_dn AS sender, d.verified, d.stream, d.sequence, d.command, d.entries, e.filename,
       semsg_internal.entry_fields(e) AS entry, d.wire AS message
FROM semsg_internal.dead_letter d
LEFT JOIN semsg_internal.unpack(CASE WHEN d.number IS NOT NULL THEN d.pack END) e ON true;
COMMENT ON VIEW semsg.dead_letters IS 'the entries and messages that could not be applied or sent';

-- In the order in which their senders made them.
CREATE FUNCTION semsg_internal.chosen_letters(
    id bigint, reason text, sender text, command text, prefix text, before timestamptz)
RETURNS TABLE (letter bigint, was_refused boolean)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan AS $$
#variable_conflict use_variable
DECLARE
    reasons CONSTANT text[] := '{malformed, bad signature, untrusted, forbidden, expired, late,
                                 over limit, handler failed, refused by the broker}';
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
    SELECT d.id, d.sent_message IS NOT NULL FROM semsg_internal.dead_letter d
    WHERE (id IS NULL OR d.id = id)
      AND (reason IS NULL OR d.reason = reason)
      AND (sender IS NULL OR d.sender_dn = sender)
      AND (command IS NULL OR d.command = command)
      AND (before IS NULL OR d.failed_at <= before)
      AND (prefix IS NULL OR (SELECT bool_and(semsg_internal.file_within(e.file, ARRAY[prefix]))
                              FROM semsg_internal.split_pack(d.pack) e))
    ORDER BY d.sender_dn, d.created, d.sequence, d.number, d.id;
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
    SELECT coalesce(semsg_internal.retry_refused(array_agg(c.letter) FILTER (WHERE c.was_refused)), 0)
           + coalesce(semsg_internal.retry_received(
                 array_agg(c.letter ORDER BY c.place) FILTER (WHERE NOT c.was_refused),
                 force IS TRUE), 0)
    FROM semsg_internal.chosen_letters(id, reason, sender, command, prefix, before)
         WITH ORDINALITY c (letter, was_refused, place);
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
    discarded bigint;
BEGIN
    WITH gone AS (
        DELETE FROM semsg_internal.dead_letter d
        WHERE d.id IN (SELECT letter
                       FROM semsg_internal.chosen_letters(id, reason, sender, command, prefix, before))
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
       m.stream, nullif(m.sequence, 0), e.number, e.command, e.filename,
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
            WHERE m.round >= first_round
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

CREATE VIEW semsg_internal.endpoint AS
SELECT 'route' AS kind, name, broker, address FROM semsg_internal.route
UNION ALL
SELECT 'subscription', name, broker, address FROM semsg_internal.subscription;

-- All that links are made from.  A worker makes an endpoint's links anew when its row changes.
CREATE VIEW semsg_internal.link_setting AS
SELECT e.kind, e.name, e.address, b.urls, b.ca_file, i.cert, i.key, i.key_password, i.ca_dir,
       format('semsg-%s-%s-%s', (SELECT token FROM semsg_internal.installation), e.kind, e.name)
           AS client_id
FROM semsg_internal.endpoint e
JOIN semsg_internal.broker b ON b.name = e.broker
LEFT JOIN semsg_internal.identity i ON true;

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
    WHERE EXISTS (SELECT FROM semsg_internal.route)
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

CREATE FUNCTION semsg_internal.diagnose_applying() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT 'error', 'trust', 'there are subscriptions, but no sender is trusted',
           'Call semsg.trust().'
    WHERE EXISTS (SELECT FROM semsg_internal.subscription)
      AND NOT EXISTS (SELECT FROM semsg_internal.trust)
    UNION ALL
    SELECT 'warning', 'handler for ' || command, 'a sender is trusted for it, but there is none',
           'Its entries are skipped. Call semsg.attach() or semsg.set_handler().'
    FROM (SELECT unnest(commands) FROM semsg_internal.trust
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
SELECT unnest(send) AS command FROM semsg_internal.attachment;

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
        RETURN '{helpers, notify, monitor, admin}';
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
    -- An administrator cannot do without the other levels, and a handler not without the helpers.
    CALL semsg_internal.change_access(
        'REVOKE %s FROM %s', grantee,
        array_remove(semsg_internal.access_levels(level), 'helpers') || '{admin}');
END $$;
COMMENT ON FUNCTION semsg.revoke_access IS 'undoes grant_access(); by default, every level';

CALL semsg_internal.allow('monitor', 'SELECT ON semsg.access');

REVOKE ALL ON SCHEMA semsg, semsg_internal FROM PUBLIC;
REVOKE ALL ON ALL ROUTINES IN SCHEMA semsg, semsg_internal FROM PUBLIC;
REVOKE ALL ON ALL TABLES IN SCHEMA semsg, semsg_internal FROM PUBLIC;
REVOKE ALL ON ALL SEQUENCES IN SCHEMA semsg, semsg_internal FROM PUBLIC;
