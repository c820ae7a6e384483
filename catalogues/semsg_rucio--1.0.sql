\echo Use "CREATE EXTENSION semsg_rucio" to load this file. \quit

-- Rucio as the central catalogue.
--
-- Only Rucio may change its replicas, because of its locks, rules and counters.  So sites' reports go
-- to bad_pfns, for its daemons to act on.  The relations in the private schema are views of Rucio's
-- tables, which enable() makes.  Rucio's times are in UTC, without a zone.

CREATE SCHEMA semsg_rucio;
COMMENT ON SCHEMA semsg_rucio IS 'semsg for Rucio';
CREATE SCHEMA semsg_rucio_internal;
COMMENT ON SCHEMA semsg_rucio_internal IS 'semsg_rucio''s helpers, which may change in any release';

CREATE TABLE semsg_rucio.new_replicas (
    rse text,
    path text,                  -- below the RSE's prefix
    pfn text NOT NULL,
    scope text,                 -- with name, NULL on storage that is not deterministic
    name text,
    lfn text NOT NULL,
    guid text,
    size bigint NOT NULL,
    csumtype text,
    csumvalue text,
    sender text,
    received_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (rse, path));
COMMENT ON TABLE semsg_rucio.new_replicas IS 'what sites have announced, to be added through Rucio''s API';
SELECT pg_extension_config_dump('semsg_rucio.new_replicas', '');

-- Names.  enable() makes layout() and keys() from these two, or from the experiment's own.

CREATE FUNCTION semsg_rucio_internal.hash_path(scope text, name text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN scope ~ '^(user|group)' THEN translate(scope, '.', '/') ELSE scope END
       || '/' || overlay(left(md5(scope || ':' || name), 4) PLACING '/' FROM 3 FOR 0) || '/' || name;

-- The keys that a path could have.  Both the scope and the name may hold slashes.
CREATE FUNCTION semsg_rucio_internal.hash_keys(path text) RETURNS TABLE (scope text, name text)
LANGUAGE sql IMMUTABLE ROWS 1 BEGIN ATOMIC
    SELECT array_to_string(parts[:n], '.'), array_to_string(parts[n + 3:], '/')
    FROM string_to_array(path, '/') parts, generate_series(1, cardinality(parts) - 3) n;
END;

-- As Rucio itself writes it in bad_pfns: for SRM, without the port and the service's path.
CREATE FUNCTION semsg_rucio_internal.pfn(scheme text, host text, port int, prefix text, path text)
RETURNS text
LANGUAGE sql IMMUTABLE
RETURN scheme || '://' || host || CASE WHEN port > 0 AND scheme <> 'srm' THEN ':' || port::text ELSE '' END
       || rtrim(coalesce(prefix, ''), '/') || '/' || path;

-- A path on an RSE, and the replica that Rucio has there.
CREATE TYPE semsg_rucio_internal.place AS (
    rse_id uuid,
    rse text,
    path text,
    pfn text,                   -- under the protocol that was matched
    pfns text[],                -- under each of the RSE's protocols
    scope text,
    name text,
    state text,                 -- NULL, like the rest, if there is no replica
    bytes bigint,
    adler32 text,
    md5 text);
REVOKE ALL ON TYPE semsg_rucio_internal.place FROM PUBLIC;

-- The place that a URL names, or NULL unless an RSE that Rucio's daemon would accept has it.  The
-- scheme and the port count only between RSEs that share a host and a prefix.
CREATE FUNCTION semsg_rucio_internal.locate(e semsg.entry) RETURNS semsg_rucio_internal.place
LANGUAGE plpgsql STABLE AS $$
DECLARE
    place semsg_rucio_internal.place;
    is_deterministic boolean;
BEGIN
    SELECT r.id, r.rse, r.deterministic, below,
           semsg_rucio_internal.pfn(p.scheme, p.hostname, p.port, p.prefix, below)
    INTO place.rse_id, place.rse, is_deterministic, place.path, place.pfn
    FROM semsg_rucio_internal.rse_protocols p JOIN semsg_rucio_internal.rses r ON r.id = p.rse_id,
         semsg.normal_name(semsg_rucio_internal.pfn(p.scheme, p.hostname, p.port, p.prefix, '')) base,
         substr(e.normal_name, length(base) + 2) below
    WHERE lower(p.hostname) = split_part(e.normal_name, '/', 1) AND p.hostname <> ''
      AND starts_with(e.normal_name, base || '/') AND NOT r.deleted AND NOT r.staging_area
    ORDER BY length(base) DESC, p.scheme <> lower(split_part(e.filename, ':', 1)),
             p.port::text <> split_part(split_part(e.filename, '/', 3), ':', -1), p.scheme, p.port
    LIMIT 1;
    IF NOT FOUND THEN
        RETURN NULL;
    ELSIF is_deterministic THEN
        SELECT k.scope, k.name, r.state, r.bytes, r.adler32, r.md5
        INTO place.scope, place.name, place.state, place.bytes, place.adler32, place.md5
        FROM semsg_rucio_internal.keys(place.path) k
        LEFT JOIN LATERAL (SELECT * FROM semsg_rucio_internal.replicas
                           WHERE (scope, name, rse_id) = (k.scope, k.name, place.rse_id) OFFSET 0) r ON true
        WHERE semsg_rucio_internal.layout(k.scope, k.name) = place.path
        ORDER BY r.state IS NULL LIMIT 1;
        IF NOT FOUND THEN
            RETURN NULL;
        END IF;
    ELSE
        SELECT scope, name, state, bytes, adler32, md5
        INTO place.scope, place.name, place.state, place.bytes, place.adler32, place.md5
        FROM semsg_rucio_internal.replicas
        WHERE path IN (place.path, '/' || place.path) AND rse_id = place.rse_id;
    END IF;
    place.pfns := ARRAY(SELECT semsg_rucio_internal.pfn(scheme, hostname, port, prefix, place.path)
                        FROM semsg_rucio_internal.rse_protocols WHERE rse_id = place.rse_id);
    RETURN place;
END $$;

-- What is applied

-- Moves the end of the outage that Rucio's daemon has begun, and withdraws the reports that it has not
-- yet taken up.  Returns whether there was either.
CREATE FUNCTION semsg_rucio_internal.end_outage(place semsg_rucio_internal.place, at timestamp)
RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    utc timestamp := now() AT TIME ZONE 'UTC';
    withdrawn boolean;
BEGIN
    DELETE FROM semsg_rucio_internal.bad_pfns WHERE state = 'T' AND path = ANY (place.pfns);
    withdrawn := FOUND;
    UPDATE semsg_rucio_internal.bad_replicas SET expires_at = at, updated_at = utc
    WHERE scope = place.scope AND name = place.name AND rse_id = place.rse_id AND state = 'T'
      AND greatest(expires_at, at) > utc;
    RETURN withdrawn OR FOUND;
END $$;

CREATE FUNCTION semsg_rucio_internal.report_available(e semsg.entry) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    place semsg_rucio_internal.place := semsg_rucio_internal.locate(e);
BEGIN
    RETURN CASE WHEN place.state IS NULL THEN 'unknown file'
                WHEN semsg_rucio_internal.end_outage(place, now() AT TIME ZONE 'UTC') THEN 'applied'
                ELSE 'unchanged' END;
END $$;

-- Reports a replica as unavailable for a time, or with NULL for that as lost.
--
-- Rucio makes a replica available when its outage ends, whatever it was before.  So one that is still
-- to be copied, is being deleted or has been reported as bad must get none.  A transfer also deletes
-- what an earlier attempt has left, which is no loss.
CREATE FUNCTION semsg_rucio_internal.report_bad(e semsg.entry, reporter text, outage interval)
RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    utc timestamp := now() AT TIME ZONE 'UTC';
    place semsg_rucio_internal.place := semsg_rucio_internal.locate(e);
    kind semsg_rucio_internal.bad_pfns.state%TYPE := CASE WHEN outage IS NULL THEN 'B' ELSE 'T' END;
    ends_at timestamp;
BEGIN
    DELETE FROM semsg_rucio.new_replicas
    WHERE e.command = 'FileDeleted' AND rse = place.rse AND path = place.path;
    IF place.state IS NULL THEN
        RETURN CASE WHEN FOUND THEN 'applied' ELSE 'unknown file' END;
    ELSIF place.state NOT IN ('A', 'T') OR EXISTS (SELECT FROM semsg_rucio_internal.bad_pfns
                                                   WHERE state = 'B' AND path = ANY (place.pfns)) THEN
        RETURN 'unchanged';
    END IF;

    -- The daemon takes the end from the latest report, which must not cut a longer outage short.
    IF outage IS NOT NULL THEN
        ends_at := greatest(
            utc + outage,
            (SELECT max(expires_at) FROM semsg_rucio_internal.bad_pfns
             WHERE state = 'T' AND path = ANY (place.pfns)),
            (SELECT max(expires_at) FROM semsg_rucio_internal.bad_replicas
             WHERE scope = place.scope AND name = place.name AND rse_id = place.rse_id AND state = 'T'));
    END IF;
    PERFORM semsg_rucio_internal.end_outage(place, coalesce(ends_at, utc));
    INSERT INTO semsg_rucio_internal.bad_pfns
        (path, state, reason, account, expires_at, created_at, updated_at)
    VALUES (place.pfn, kind, left(format('%s from %s', e.command, e.sender), 255), reporter, ends_at,
            utc, utc)
    ON CONFLICT DO NOTHING;
    RETURN CASE WHEN FOUND THEN 'applied' ELSE 'unchanged' END;
END $$;

-- An AddReplica for a replica that Rucio has.  If it is the same file, the site's reports are void.
CREATE FUNCTION semsg_rucio_internal.restore_replica(e semsg.entry, place semsg_rucio_internal.place)
RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    checksum text := CASE WHEN upper(e.csumtype) IN ('AD', 'ADLER32') THEN place.adler32
                          WHEN upper(e.csumtype) IN ('MD', 'MD5') THEN place.md5 END;
    problem text := CASE WHEN place.bytes <> e.size THEN format('size %s, not %s', place.bytes, e.size)
                         WHEN ltrim(lower(checksum), '0') <> ltrim(lower(e.csumvalue), '0')
                             THEN format('checksum %s, not %s', checksum, e.csumvalue) END;
    ended boolean;
BEGIN
    IF problem IS NOT NULL THEN
        RAISE data_exception USING MESSAGE = format('"%s:%s" has %s', place.scope, place.name, problem);
    END IF;
    ended := semsg_rucio_internal.end_outage(place, now() AT TIME ZONE 'UTC');
    DELETE FROM semsg_rucio_internal.bad_pfns
    WHERE state = 'B' AND path = ANY (place.pfns) AND starts_with(reason, 'FileDeleted from ');
    RETURN CASE WHEN ended OR FOUND THEN 'applied' ELSE 'unchanged' END;
END $$;

CREATE FUNCTION semsg_rucio_internal.add_replica(e semsg.entry) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    place semsg_rucio_internal.place := semsg_rucio_internal.locate(e);
BEGIN
    IF place.rse IS NULL THEN
        RETURN 'unknown file';
    ELSIF e.status <> '-' THEN
        RETURN 'skipped';
    ELSIF place.state IS NOT NULL THEN
        RETURN semsg_rucio_internal.restore_replica(e, place);
    END IF;
    DELETE FROM semsg_rucio.new_replicas WHERE rse = place.rse AND path = place.path;
    INSERT INTO semsg_rucio.new_replicas
    VALUES (place.rse, place.path, place.pfn, place.scope, place.name, e.lfn, e.guid, e.size,
            e.csumtype, e.csumvalue, e.sender);
    RETURN 'applied';
END $$;

-- The switches

CREATE FUNCTION semsg_rucio.enable(
    schema regnamespace, apply_deletions boolean DEFAULT false, account text DEFAULT 'root',
    unavailable_for interval DEFAULT '1 day', layout regproc DEFAULT NULL, keys regproc DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    owner regrole := semsg_internal.link_catalogue('semsg_rucio', schema,
        'bad_pfns', 'path, state, reason, account, expires_at, created_at, updated_at',
        'bad_replicas', 'scope, name, rse_id, state, expires_at, updated_at',
        'replicas', 'scope, name, rse_id, path, state, bytes, adler32, md5',
        'rses', 'id, rse, deterministic, staging_area, deleted',
        'rse_protocols', 'rse_id, scheme, hostname, port, prefix, read_wan');
    account_exists boolean := true;
BEGIN
    account := semsg_internal.required(account, 'account');
    IF to_regclass(schema || '.accounts') IS NOT NULL THEN
        EXECUTE format('SELECT EXISTS (SELECT FROM %s.accounts WHERE account = $1)', schema)
        INTO account_exists USING account;
    END IF;
    IF NOT account_exists THEN
        RAISE undefined_object USING MESSAGE = format('Rucio has no account "%s"', account);
    ELSIF (unavailable_for > '0') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'unavailable_for must be more than 0';
    ELSIF num_nulls(layout, keys) = 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'layout and keys must be given together';
    END IF;

    PERFORM semsg_internal.link_option(
        'semsg_rucio', owner, 'layout', coalesce(layout, 'semsg_rucio_internal.hash_path'),
        'scope text, name text', 'text', 'SELECT %s($1, $2)');
    PERFORM semsg_internal.link_option(
        'semsg_rucio', owner, 'keys', coalesce(keys, 'semsg_rucio_internal.hash_keys'),
        'path text', 'TABLE (scope text, name text)', 'SELECT * FROM %s($1)');

    PERFORM semsg_internal.link_handler('semsg_rucio', owner, command, outcome)
    FROM format('semsg_rucio_internal.report_bad(e, %L, %L)', account, unavailable_for) as_outage,
         LATERAL (VALUES ('AddReplica', 'semsg_rucio_internal.add_replica(e)'),
                 ('FileAvailable', 'semsg_rucio_internal.report_available(e)'),
                 ('FileNotAvailable', as_outage),
                 ('FileDeleted', CASE WHEN apply_deletions
                      THEN format('semsg_rucio_internal.report_bad(e, %L, NULL)', account)
                      ELSE as_outage END))
         handlers (command, outcome);

    -- Each RSE is listed under one protocol that the prefix can cover.
    PERFORM semsg_internal.link_listing('semsg_rucio', owner, $$
        SELECT p.base || CASE WHEN p.deterministic THEN semsg_rucio_internal.layout(r.scope, r.name)
                              ELSE ltrim(r.path, '/') END AS filename,
               r.bytes AS size, coalesce('adler32:' || r.adler32, 'md5:' || r.md5) AS checksum,
               r.state = 'A' AS available
        FROM (SELECT DISTINCT ON (id) id, deterministic, base
              FROM semsg_rucio_internal.rses JOIN semsg_rucio_internal.rse_protocols ON rse_id = id,
                   semsg_rucio_internal.pfn(scheme, hostname, port, prefix, '') base,
                   semsg.normal_name(base) n
              WHERE NOT deleted AND (starts_with(n, $1) OR starts_with($1, n || '/'))
              ORDER BY id, nullif(read_wan, 0), scheme) p
        JOIN semsg_rucio_internal.replicas r ON r.rse_id = p.id AND r.state IN ('A', 'T')$$, NULL, '{}');
END $body$;
COMMENT ON FUNCTION semsg_rucio.enable IS 'makes the Rucio in this schema the central catalogue';

CREATE FUNCTION semsg_rucio.disable() RETURNS void
LANGUAGE sql RETURN semsg_internal.unlink_catalogue('semsg_rucio');
COMMENT ON FUNCTION semsg_rucio.disable IS 'undoes enable()';

CALL semsg_internal.close_catalogue('semsg_rucio');
