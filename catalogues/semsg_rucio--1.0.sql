\echo Use "CREATE EXTENSION semsg_rucio" to load this file. \quit

-- Rucio as the central catalogue.
--
-- Only Rucio may change its replicas, because of its locks, rules and counters.  So sites' reports go
-- to bad_pfns, for its daemons to act on.  Except for new_replicas, the relations in this schema are
-- views of Rucio's tables, which enable() makes.  Rucio's times are in UTC, without a zone.

CREATE SCHEMA semsg_rucio;
COMMENT ON SCHEMA semsg_rucio IS 'semsg for Rucio';

CREATE TABLE semsg_rucio.new_replicas (
    rse text,
    path text,                  -- below the RSE's prefix
    pfn text NOT NULL,
    scope text,                 -- with name, NULL on storage that is not deterministic
    name text,
    lfn text NOT NULL,
    guid text,
    bytes bigint NOT NULL,
    csumtype text,
    csumvalue text,
    sender text,
    received_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (rse, path));
COMMENT ON TABLE semsg_rucio.new_replicas IS 'what sites have announced, to be added through Rucio''s API';
SELECT pg_extension_config_dump('semsg_rucio.new_replicas', '');

-- Names.  enable() makes layout() and replica_key() from these two, or from the experiment's own.

CREATE FUNCTION semsg_rucio.hash_path(scope text, name text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN scope ~ '^(user|group)' THEN translate(scope, '.', '/') ELSE scope END
       || '/' || overlay(left(md5(scope || ':' || name), 4) PLACING '/' FROM 3 FOR 0) || '/' || name;
COMMENT ON FUNCTION semsg_rucio.hash_path IS
    'internal: the path of a replica in the default layout';

-- The keys that a path could have.  Both the scope and the name may hold slashes.
CREATE FUNCTION semsg_rucio.hash_keys(path text) RETURNS TABLE (scope text, name text)
LANGUAGE sql IMMUTABLE ROWS 1 BEGIN ATOMIC
    SELECT array_to_string(parts[:n], '.'), array_to_string(parts[n + 3:], '/')
    FROM string_to_array(path, '/') parts, generate_series(1, cardinality(parts) - 3) n;
END;
COMMENT ON FUNCTION semsg_rucio.hash_keys IS
    'internal: the keys that a path in the default layout could have';

-- As Rucio itself writes it in bad_pfns: for SRM, without the port and the service's path.
CREATE FUNCTION semsg_rucio.pfn(scheme text, host text, port int, prefix text, path text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN scheme || '://' || host || CASE WHEN port > 0 AND scheme <> 'srm' THEN ':' || port::text ELSE '' END
       || rtrim(coalesce(prefix, ''), '/') || '/' || path;
COMMENT ON FUNCTION semsg_rucio.pfn IS 'internal: a URL as Rucio writes it';

-- The place that a URL names, if an RSE that Rucio's daemon would accept has it.  "state" is that of
-- the replica there, or NULL.
CREATE FUNCTION semsg_rucio.locate(e semsg.entry)
RETURNS TABLE (rse_id uuid, rse text, path text, pfn text, scope text, name text, state text)
LANGUAGE plpgsql STABLE ROWS 1 AS $$
#variable_conflict use_variable
DECLARE
    deterministic boolean;
BEGIN
    FOR rse_id, rse, deterministic, path, pfn IN
        SELECT r.id, r.rse, r.deterministic, below,
               semsg_rucio.pfn(p.scheme, p.hostname, p.port, p.prefix, below)
        FROM semsg_rucio.rse_protocols p JOIN semsg_rucio.rses r ON r.id = p.rse_id,
             semsg.normal_name(semsg_rucio.pfn(p.scheme, p.hostname, p.port, p.prefix, '')) base,
             substr(e.normal_name, length(base) + 2) below
        WHERE lower(p.hostname) = split_part(e.normal_name, '/', 1) AND p.hostname <> ''
          AND starts_with(e.normal_name, base || '/') AND NOT r.deleted AND NOT r.staging_area
        ORDER BY length(base) DESC, p.scheme <> lower(split_part(e.filename, ':', 1)), p.scheme, p.port
        LIMIT 1
    LOOP
        IF deterministic THEN
            SELECT k.scope, k.name INTO scope, name FROM semsg_rucio.replica_key(path) k
            WHERE semsg_rucio.layout(k.scope, k.name) = path;
            EXIT WHEN NOT FOUND;
            SELECT r.state INTO state FROM semsg_rucio.replicas r
            WHERE r.scope = scope AND r.name = name AND r.rse_id = rse_id;
        ELSE
            SELECT r.scope, r.name, r.state INTO scope, name, state FROM semsg_rucio.replicas r
            WHERE r.path IN (path, '/' || path) AND r.rse_id = rse_id;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;
COMMENT ON FUNCTION semsg_rucio.locate IS 'internal: the replica that a URL names';

-- What is applied

-- Moves the end of a replica's outage, whether Rucio's daemon has taken it up or not.  To end it, the
-- report that is still pending is withdrawn, under whichever protocol it came.
CREATE FUNCTION semsg_rucio.end_outage(place record, at timestamp) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    utc timestamp := now() AT TIME ZONE 'UTC';
    withdrawn boolean;
BEGIN
    DELETE FROM semsg_rucio.bad_pfns
    WHERE state = 'T' AND path = ANY (ARRAY(
        SELECT semsg_rucio.pfn(scheme, hostname, port, prefix, place.path)
        FROM semsg_rucio.rse_protocols WHERE rse_id = place.rse_id));
    withdrawn := FOUND;
    UPDATE semsg_rucio.bad_replicas SET expires_at = at, updated_at = utc
    WHERE scope = place.scope AND name = place.name AND rse_id = place.rse_id AND state = 'T'
      AND greatest(expires_at, at) > utc;
    RETURN withdrawn OR FOUND;
END $$;
COMMENT ON FUNCTION semsg_rucio.end_outage IS 'internal: moves the end of a replica''s outage';

CREATE FUNCTION semsg_rucio.report_available(e semsg.entry) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    place record;
BEGIN
    SELECT * INTO place FROM semsg_rucio.locate(e);
    RETURN CASE WHEN place.state IS NULL THEN 'unknown file'
                WHEN semsg_rucio.end_outage(place, now() AT TIME ZONE 'UTC') THEN 'applied'
                ELSE 'unchanged' END;
END $$;
COMMENT ON FUNCTION semsg_rucio.report_available IS 'internal: applies FileAvailable';

-- Reports a replica as unavailable for a time, or with NULL for that as lost.
CREATE FUNCTION semsg_rucio.report_bad(e semsg.entry, reporter text, outage interval) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    utc timestamp := now() AT TIME ZONE 'UTC';
    place record;
    kind semsg_rucio.bad_pfns.state%TYPE := CASE WHEN outage IS NULL THEN 'B' ELSE 'T' END;
BEGIN
    SELECT * INTO place FROM semsg_rucio.locate(e);
    IF e.command = 'FileDeleted' THEN
        DELETE FROM semsg_rucio.new_replicas WHERE rse = place.rse AND path = place.path;
    END IF;
    IF place.state IS NULL THEN
        RETURN CASE WHEN FOUND AND e.command = 'FileDeleted' THEN 'applied' ELSE 'unknown file' END;
    ELSIF place.state IN ('B', 'D') THEN   -- being deleted, or known to be bad
        RETURN 'unchanged';
    END IF;

    PERFORM semsg_rucio.end_outage(place, coalesce(utc + outage, utc));
    INSERT INTO semsg_rucio.bad_pfns (path, state, reason, account, expires_at, created_at, updated_at)
    VALUES (place.pfn, kind, left(format('%s from %s', e.command, e.sender), 255), reporter,
            utc + outage, utc, utc)
    ON CONFLICT DO NOTHING;
    RETURN CASE WHEN FOUND THEN 'applied' ELSE 'unchanged' END;
END $$;
COMMENT ON FUNCTION semsg_rucio.report_bad IS 'internal: applies FileNotAvailable and FileDeleted';

CREATE FUNCTION semsg_rucio.stage_replica(e semsg.entry) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    place record;
BEGIN
    SELECT * INTO place FROM semsg_rucio.locate(e);
    IF NOT FOUND THEN
        RETURN 'unknown file';
    ELSIF e.status <> '-' THEN
        RETURN 'skipped';
    ELSIF place.state IS NOT NULL THEN
        RETURN semsg_rucio.report_available(e);
    END IF;
    DELETE FROM semsg_rucio.new_replicas WHERE rse = place.rse AND path = place.path;
    INSERT INTO semsg_rucio.new_replicas
    VALUES (place.rse, place.path, place.pfn, place.scope, place.name, e.lfn, e.guid, e.size,
            e.csumtype, e.csumvalue, e.sender);
    RETURN 'applied';
END $$;
COMMENT ON FUNCTION semsg_rucio.stage_replica IS 'internal: applies AddReplica';

-- The switches

CREATE FUNCTION semsg_rucio.enable(
    schema regnamespace, account text DEFAULT 'root', unavailable_for interval DEFAULT '1 day',
    apply_deletions boolean DEFAULT false, layout regproc DEFAULT 'semsg_rucio.hash_path',
    keys regproc DEFAULT 'semsg_rucio.hash_keys')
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
    END IF;

    EXECUTE format('CREATE FUNCTION semsg_rucio.layout(text, text) RETURNS text
                    LANGUAGE sql STABLE RETURN %s($1, $2);
                    CREATE FUNCTION semsg_rucio.replica_key(text) RETURNS TABLE (scope text, name text)
                    LANGUAGE sql STABLE BEGIN ATOMIC SELECT * FROM %s($1); END', layout, keys);

    PERFORM semsg_internal.link_handler('semsg_rucio', owner, command, outcome)
    FROM format('semsg_rucio.report_bad(e, %L, %L)', account, unavailable_for) as_outage,
         LATERAL (VALUES ('AddReplica', 'semsg_rucio.stage_replica(e)'),
                 ('FileAvailable', 'semsg_rucio.report_available(e)'),
                 ('FileNotAvailable', as_outage),
                 ('FileDeleted', CASE WHEN apply_deletions
                      THEN format('semsg_rucio.report_bad(e, %L, NULL)', account) ELSE as_outage END))
         handlers (command, outcome);

    -- Each RSE is listed under one protocol that the prefix can cover.
    PERFORM semsg_internal.link_listing('semsg_rucio', owner, $$
        SELECT p.base || CASE WHEN p.deterministic THEN semsg_rucio.layout(r.scope, r.name)
                              ELSE ltrim(r.path, '/') END AS filename,
               r.bytes AS size, coalesce('adler32:' || r.adler32, 'md5:' || r.md5) AS checksum,
               r.state = 'A' AS available
        FROM (SELECT DISTINCT ON (id) id, deterministic, base
              FROM semsg_rucio.rses JOIN semsg_rucio.rse_protocols ON rse_id = id,
                   semsg_rucio.pfn(scheme, hostname, port, prefix, '') base, semsg.normal_name(base) n
              WHERE NOT deleted AND (starts_with(n, $1) OR starts_with($1, n || '/'))
              ORDER BY id, nullif(read_wan, 0), scheme) p
        JOIN semsg_rucio.replicas r ON r.rse_id = p.id AND r.state IN ('A', 'T')$$, NULL, '{}');
END $body$;
COMMENT ON FUNCTION semsg_rucio.enable IS 'makes the Rucio in this schema the central catalogue';

CREATE FUNCTION semsg_rucio.disable() RETURNS void
LANGUAGE sql RETURN semsg_internal.unlink_catalogue('semsg_rucio');
COMMENT ON FUNCTION semsg_rucio.disable IS 'undoes enable()';

REVOKE ALL ON FUNCTION semsg_rucio.enable, semsg_rucio.disable FROM PUBLIC;
