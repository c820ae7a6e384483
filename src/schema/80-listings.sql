-- Listings: the queries that tell backfill(), compare() and reconcile() which files there are.
--
-- An attached table has one by itself.  Those that are supplied with set_listing() take the place of
-- the attached tables', unless a run names one.
--
-- THE QUERY is one SELECT with a row for each file, in any order.  Columns are known by name, and
-- others are ignored.  Only filename is required.  NULL means "not known".
--
--   filename             the name that a notification would be given: a local path or a URL
--   size                 in bytes
--   checksum             such as 'adler32:0a1b2c3d'; or else csumtype and csumvalue
--   mode                 a number, which is raw bits, or text such as '644'
--   username, groupname
--   available            a boolean
--   acl                  not compared, but sent as SetACL
--   lfn, guid, server, status, f_type, poolname, fs
--                        not compared, but sent as AddReplica, which needs lfn and size
--
-- $1 is the prefix, in normal form and as a local path where it has one: '/data/run7' or
-- 'se.example.org/data'.  It is '' for all files.  The query may ignore it or use it loosely, since
-- the rows are filtered again.
--
-- BATCHES.  A backfill reads a few thousand rows at a time, each in a transaction of its own.  By
-- default it pages through the query in the order of filename, which is linear only if an index
-- gives that order.  Where names are computed, supply batch_query too.  It has the same columns and
-- one more, batch_key, of any type that can be sorted.  $2 is the greatest key so far, as text, or
-- NULL at first, and $3 is about how many rows are wanted:
--
--   SELECT id AS batch_key, path_of(id) AS filename, ...
--   FROM (SELECT * FROM inodes WHERE id > coalesce($2::bigint, -1) ORDER BY id LIMIT $3) i
--
-- All rows with one key must come in one batch.  The backfill ends at the first batch without rows,
-- so apply no filter after the LIMIT: give a row that is no file a NULL filename instead.  The query
-- must see only the batch's snapshot, so the functions that it calls should be STABLE.
--
-- RIGHTS.  Both run with the rights of the role that supplied them, as a security-restricted
-- operation.  The search_path is pg_catalog, and the schema that was current then, unless others can
-- create objects in it.  Like set_handler(), set_listing() runs with its caller's rights, and a
-- trigger guards the table.

CREATE TABLE semsg_internal.listing (
    name text PRIMARY KEY,
    query text NOT NULL,
    batch_query text,
    send text[],                -- what backfill and repair send; NULL for all that the columns allow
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

-- The named listing, or by default all of one kind.
CREATE FUNCTION semsg_internal.sources(listing text) RETURNS semsg_internal.source[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sources semsg_internal.source[];
BEGIN
    SELECT array_agg((l.name, l.query, l.batch_query, l.send, quote_ident(l.owner)::regrole,
                      coalesce(to_regnamespace(quote_ident(l.schema)), 'pg_catalog')
                     )::semsg_internal.source ORDER BY l.name COLLATE "C")
    INTO sources
    FROM semsg.listings l
    WHERE CASE WHEN listing IS NULL
               THEN l.relation IS NULL OR NOT EXISTS (SELECT FROM semsg_internal.listing)
               ELSE listing IN (l.name, (SELECT relname::text FROM pg_class WHERE oid = l.relation))
          END;
    IF sources IS NULL AND listing IS NOT NULL THEN
        CALL semsg_internal.refuse_missing('listing', listing, 'listings');
    ELSIF sources IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'this database has no listing of its files',
            HINT = 'Call semsg.attach() or semsg.set_listing().';
    END IF;
    RETURN sources;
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
