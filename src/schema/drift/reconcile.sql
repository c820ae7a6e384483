-- Reconciliation with a live peer: the end that asks.

-- Raises an error unless a reconciliation with the DN "peer" could start now.
CREATE OR REPLACE FUNCTION semsg_internal.check_reconcile(peer text, prefix text, timeout interval) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    scope record := semsg_internal.scope_of(prefix);
BEGIN
    IF scope.prefixes[1] = '*' OR cardinality(scope.prefixes) > 1 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the files under %s are not under one path or URL on the wire', prefix),
            HINT = 'Reconcile each host, or each path in semsg.name_maps, by itself.';
    END IF;
    PERFORM semsg_internal.check_exchange(peer, scope.prefixes[1], timeout);
END $$;

-- The body of reconcile(), which audits share.  Returns the run.
CREATE OR REPLACE FUNCTION semsg_internal.start_reconcile(
    peer text, prefix text, listing text, attributes text[], timeout interval, nulls_differ boolean,
    min_age interval, audit text)
RETURNS bigint
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    sources semsg_internal.source[];
    run_id bigint;
BEGIN
    PERFORM semsg_internal.check_reconcile(peer, prefix, timeout);
    sources := semsg_internal.sources(listing);
    attributes := semsg_internal.common_attributes(sources, attributes);

    INSERT INTO semsg_internal.run (kind, peer, listing, prefixes, path, attributes, timeout, passed_over,
                                    nulls_differ, min_age, audit)
    SELECT 'reconcile', peer, listing, s.prefixes, s.path, attributes, timeout,
           ARRAY(SELECT unnest(semsg_internal.common_attributes(sources, semsg_internal.known_attributes()))
                 EXCEPT SELECT unnest(attributes)),
           nulls_differ IS TRUE, semsg_internal.checked_min_age(min_age), audit
    FROM semsg_internal.scope_of(prefix) s
    RETURNING id INTO run_id;
    INSERT INTO semsg_internal.exchange (run) VALUES (run_id);
    RETURN run_id;
END $$;

CREATE OR REPLACE FUNCTION semsg.reconcile(
    peer text, prefix text, listing text DEFAULT NULL, attributes text[] DEFAULT NULL,
    timeout interval DEFAULT '1 minute', nulls_differ boolean DEFAULT false, min_age interval DEFAULT '0')
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dn text := semsg_internal.dn_of_peer(semsg_internal.required(peer, 'peer'));
    run_id bigint := semsg_internal.start_reconcile(
        dn, prefix, listing,
        semsg_internal.wanted_attributes(attributes, nulls_differ OR semsg_internal.may_have_lost_acls(dn)),
        timeout, nulls_differ, min_age, NULL);
BEGIN
    PERFORM semsg_internal.warn_if_stopped();
    RETURN run_id;
END $$;
COMMENT ON FUNCTION semsg.reconcile IS
    'starts to find the files under a prefix that differ from a peer''s, and returns the run';

-- Queues the next request, and notes it in the exchange with the deadline for its reply.
CREATE OR REPLACE FUNCTION semsg_internal.send_request(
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
    PERFORM semsg_internal.send_reconcile(r.prefixes[1], r.peer, r.token, verb, next_step, request::text);
    UPDATE semsg_internal.run
    SET progress = CASE verb WHEN 'open' THEN 'waiting for the peer''s first reply'
                             ELSE format('request %s, at depth %s', next_step, depth) END
    WHERE id = r.id;
END $$;

-- Goes on with the shallowest open buckets, and ends the run if there are none.
CREATE OR REPLACE FUNCTION semsg_internal.send_next_request(r semsg_internal.run, files_read boolean) RETURNS void
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    depth int := (SELECT min(b.depth) FROM semsg_internal.open_bucket b WHERE b.run = r.id);
    -- In small buckets, a hash for each file costs less than another round trip.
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
    PERFORM semsg_internal.send_request(r, verb, depth, buckets, request);
END $$;

-- Takes the reply to "split", and opens each child bucket whose digests differ.
CREATE OR REPLACE FUNCTION semsg_internal.open_children(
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

    INSERT INTO semsg_internal.open_bucket (run, depth, bucket)
    SELECT r.id, below, c.bucket FROM unnest(children) WITH ORDINALITY c (bucket, n)
    WHERE substring(ours FROM c.n::int * 4 - 3 FOR 4) <> substring(theirs FROM c.n::int * 4 - 3 FOR 4);
    IF (SELECT count(*) FROM semsg_internal.open_bucket WHERE run = r.id) > 2000000 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'too many files differ; use a narrower prefix';
    END IF;
END $$;

-- Takes the reply to "files", and stores the differences that no change in flight explains.
CREATE OR REPLACE FUNCTION semsg_internal.record_findings(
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
    moving (directory) AS (
        SELECT * FROM semsg_internal.moving_directories(r.id)
        UNION
        SELECT semsg_internal.file_of(decode(d, 'escape')) FROM jsonb_array_elements_text(reply -> 'moving') d),
    -- A file that is listed twice is in order if the ends agree on one of its rows.
    pairs AS (
        SELECT DISTINCT ON (1) coalesce((h.f).file, (t.f).file) AS file,
               coalesce((h.f).place, (t.f).place) AS place, h.f AS ours, t.f AS theirs,
               CASE WHEN h.agreed THEN '{}'
                    ELSE semsg_internal.differences(h.f, t.f, r.nulls_differ) END AS differences
        FROM here h FULL JOIN there t ON (h.f).file = (t.f).file
        ORDER BY 1, differences),
    judged AS (
        SELECT p.*, ARRAY(SELECT d FROM unnest(p.differences) d
                          WHERE semsg_internal.writes_must_follow(
                                    semsg_internal.attribute_writes(d), b.writes) IS NOT TRUE
                            AND m.is_moving IS NOT TRUE) AS lasting
        FROM pairs p LEFT JOIN busy b USING (place),
             LATERAL (SELECT bool_or(name IN (SELECT directory FROM moving))
                      FROM unnest(semsg_internal.enclosing_names(p.file)) name) m (is_moving)
        WHERE p.differences <> '{}' AND semsg_internal.file_within(p.file, r.prefixes)),
    unlike_checksums AS (
        SELECT FROM pairs WHERE semsg_internal.checksums_unchecked((ours).checksum, (theirs).checksum)),
    added AS (
        INSERT INTO semsg_internal.finding (run, file, kind, differences, here, there)
        SELECT r.id, file, semsg_internal.finding_kind((ours).file, (theirs).file), lasting, ours, theirs
        FROM judged WHERE lasting <> '{}')
    UPDATE semsg_internal.run
    SET findings = findings + (SELECT count(*) FROM judged WHERE lasting <> '{}'),
        in_flight = in_flight + (SELECT count(*) FROM judged WHERE lasting = '{}'),
        unchecked = unchecked + (SELECT count(*) FROM unlike_checksums),
        -- An owner or ACL that one side lacks is no finding by default, nor is a checksum of another
        -- type, but either may be what was lost.
        passed_over = CASE WHEN passed_over IS NOT NULL THEN ARRAY(
            SELECT unnest(passed_over)
            UNION
            SELECT unnest(semsg_internal.differences(p.ours, p.theirs, true))
            FROM pairs p WHERE p.differences = '{}' AND (p.theirs).file IS NOT NULL
            UNION
            SELECT 'checksum' FROM unlike_checksums) END
    WHERE id = r.id;
END $$;

-- One step of a reconciliation.  Returns when the next is due, unless a reply comes first.
CREATE OR REPLACE FUNCTION semsg_internal.advance_reconcile(r semsg_internal.run) RETURNS timestamptz
LANGUAGE plpgsql AS $$
DECLARE
    x semsg_internal.exchange := (SELECT e FROM semsg_internal.exchange e WHERE run = r.id);
    began timestamptz := clock_timestamp();
    received record;
BEGIN
    IF x.step = 0 THEN
        UPDATE semsg_internal.run SET started_at = began, findings = 0, in_flight = 0, unchecked = 0
        WHERE id = r.id;
        PERFORM semsg_internal.send_request(r, 'open', 0, NULL,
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

    SELECT * INTO received FROM semsg_internal.reassembled WHERE run = r.id;
    IF received.verb IS NULL AND x.deadline > began THEN
        RETURN x.deadline;
    ELSIF received.verb IS NULL THEN
        RAISE USING MESSAGE = semsg_internal.timeout_message(r.peer, r.timeout);
    ELSIF received.verb = 'refuse' THEN
        RAISE USING MESSAGE = format('%s refused: %s', r.peer,
                                     left(semsg_internal.display(decode(received.data, 'escape')), 500));
    END IF;

    IF x.verb = 'open' THEN
        UPDATE semsg_internal.run
        SET attributes = ARRAY(SELECT a FROM unnest(attributes) a
                               WHERE received.data::jsonb -> 'attributes' ? a),
            -- Version 1.0 leaves out ACLs even if it has them.
            passed_over = CASE WHEN 'acl' = ANY (attributes) AND received.data::jsonb -> 'lists_acl' IS NULL
                               THEN passed_over || '{acl}' ELSE passed_over END
        WHERE id = r.id;
        PERFORM semsg_internal.send_request(r, 'split', 0, '{0}', semsg_internal.buckets_to_json(0, '{0}'));
        RETURN '-infinity';
    ELSIF x.verb = 'split' THEN
        PERFORM semsg_internal.open_children(r, x, received.data::jsonb);
    ELSIF x.verb = 'files' THEN
        PERFORM semsg_internal.record_findings(r, x, received.data::jsonb);
    END IF;
    SELECT * INTO r FROM semsg_internal.run WHERE id = r.id;
    PERFORM semsg_internal.send_next_request(r, x.files_read);
    RETURN '-infinity';
END $$;

CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.reconcile');
