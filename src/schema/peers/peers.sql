-- Peers: the receivers that a route's messages must reach, and what is known of each.

CALL semsg_internal.tell_workers_of('semsg_internal.peer');

-- The newest message of each route that has had one.
CREATE OR REPLACE VIEW semsg_internal.route_head AS
SELECT r.name AS route, h.stream, h.sequence, h.created
FROM semsg_internal.route r,
     LATERAL (SELECT * FROM semsg_internal.stream_head WHERE route = r.name
              ORDER BY created DESC, sequence DESC LIMIT 1) h
WHERE h.stream <> '';

-- How the id of a route's first stream will start.  Probes name the origin as an empty stream, so a
-- peer can report a first stream that this database has lost just as it reports a later one.  The
-- Created that a removed route leaves behind gives a later one of its name another origin.
CREATE OR REPLACE FUNCTION semsg_internal.route_origin(of_route text) RETURNS text
LANGUAGE sql STABLE
RETURN left(encode(sha256(convert_to(
    format('%s %s', of_route, (SELECT max(created) FROM semsg_internal.stream_head WHERE route = of_route)),
    getdatabaseencoding())), 'hex'), 12);

-- Each stream of each peer, with the numbers that the peer is owed and has not confirmed.
CREATE OR REPLACE VIEW semsg_internal.peer_debt AS
SELECT s.peer, p.route, s.stream, s.opened, s.first, l.last, s.has, s.surplus,
       semsg_internal.numbers(s.first, l.last) - s.has AS lacking
FROM semsg_internal.peer p
JOIN semsg_internal.peer_stream s ON s.peer = p.name,
     LATERAL (SELECT coalesce(s.last, (SELECT sequence FROM semsg_internal.route_head h
                                       WHERE h.route = p.route)) OFFSET 0) l (last);

-- Called by the sealer as it opens a route's new stream.  previous_last ends the one before.
CREATE OR REPLACE FUNCTION semsg_internal.open_peer_streams(
    of_route text, new_stream text, previous_last bigint, created bigint) RETURNS void
LANGUAGE sql BEGIN ATOMIC
    UPDATE semsg_internal.peer_stream SET last = previous_last
    WHERE last IS NULL AND peer IN (SELECT name FROM semsg_internal.peer WHERE route = of_route);
    INSERT INTO semsg_internal.peer_stream (peer, stream, opened, first)
    SELECT name, new_stream, created, 1 FROM semsg_internal.peer WHERE route = of_route;
END;

-- Asks for a probe on the route soon.  Needs the sealing lock.
CREATE OR REPLACE FUNCTION semsg_internal.outdate_probe(of_route text) RETURNS void
LANGUAGE sql BEGIN ATOMIC
    UPDATE semsg_internal.route_probe SET head_created = NULL
    WHERE route = of_route AND head_created IS NOT NULL;
END;

CREATE OR REPLACE FUNCTION semsg.remove_peer(name text, if_exists boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    name := btrim(name);
    IF if_exists AND NOT EXISTS (SELECT FROM semsg_internal.peer p WHERE p.name = name) THEN
        RETURN;
    END IF;
    -- Before the sealing lock, since this may have to wait for the applier.
    DELETE FROM semsg_internal.peer_receipt r USING semsg_internal.peer p
    WHERE p.name = name AND r.token = p.token;
    PERFORM semsg_internal.lock_sealing();
    -- A peer that is declared again starts in sync, so this is the last chance to tell.
    IF EXISTS (SELECT FROM semsg_internal.peer_state s, semsg_internal.peer_backlog(s.peer) owed
               WHERE s.peer = name AND (s.diverged_at IS NOT NULL OR owed.is_behind)) THEN
        RAISE WARNING USING
            MESSAGE = format('peer "%s" may lack changes, and nothing will report that from now on', name),
            HINT = 'If it stays in use or comes back, call semsg.reconcile() and semsg.repair().';
    END IF;
    UPDATE semsg_internal.route_probe r SET is_wanted = true
    FROM semsg_internal.peer p WHERE p.name = name AND r.route = p.route;
    DELETE FROM semsg_internal.peer p WHERE p.name = name;
    IF NOT FOUND AND if_exists IS NOT TRUE THEN
        CALL semsg_internal.refuse_missing('peer', name, 'peers');
    END IF;
    DELETE FROM semsg_internal.peer_stream WHERE peer = name;
    DELETE FROM semsg_internal.peer_state WHERE peer = name;
END $$;
COMMENT ON FUNCTION semsg.remove_peer IS 'undoes add_peer(); the journal stops keeping what it lacks';

CREATE OR REPLACE FUNCTION semsg.add_peer(
    name text, dn text, route text, issuer text DEFAULT NULL, key text DEFAULT NULL,
    replace boolean DEFAULT false)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    old semsg_internal.peer;
    carried text[];
    other text;
BEGIN
    name := semsg_internal.object_name(name);
    dn := semsg_internal.normal_dn(semsg_internal.required(dn, 'dn'));
    route := semsg_internal.required(route, 'route');
    issuer := semsg_internal.normal_dn(issuer);
    key := semsg_internal.normal_fingerprint(key);

    SELECT * INTO old FROM semsg_internal.peer p WHERE p.name = name;
    IF FOUND AND replace IS NOT TRUE THEN
        CALL semsg_internal.refuse_duplicate('peer', name);
    ELSIF (old.dn, old.route) = (dn, route) THEN
        -- It is the same receiver, and is still owed what it was.
        UPDATE semsg_internal.peer p SET issuer = issuer, key = key
        WHERE p.name = name AND (p.issuer, p.key) IS DISTINCT FROM (issuer, key);
        RETURN;
    ELSIF FOUND THEN
        PERFORM semsg.remove_peer(name);
    END IF;

    PERFORM semsg_internal.lock_sealing();
    SELECT r.commands INTO carried FROM semsg_internal.route r WHERE r.name = route;
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_missing('route', route, 'routes');
    ELSIF carried = '{}' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('route "%s" only forwards the messages of others', route),
            HINT = 'Declare the peer at the database that sends them.';
    END IF;
    SELECT p.name INTO other FROM semsg_internal.peer p WHERE (p.route, p.dn) = (route, dn);
    IF FOUND THEN
        RAISE duplicate_object USING
            MESSAGE = format('%s is already peer "%s" on route "%s"', dn, other, route);
    ELSIF (SELECT count(*) FROM semsg_internal.peer p WHERE p.route = route) >= 1000 THEN
        RAISE program_limit_exceeded USING
            MESSAGE = format('route "%s" has 1000 peers, which is all that one probe can name', route);
    END IF;

    INSERT INTO semsg_internal.peer (name, dn, route, issuer, key)
    VALUES (name, dn, route, issuer, key);
    INSERT INTO semsg_internal.peer_state (peer) VALUES (name);
    INSERT INTO semsg_internal.peer_stream (peer, stream, opened, first)
    SELECT name, h.stream, h.created, h.sequence + 1 FROM semsg_internal.route_head h
    WHERE h.route = route;
    IF NOT FOUND THEN
        INSERT INTO semsg_internal.peer_stream (peer, stream, opened, first, last)
        VALUES (name, semsg_internal.route_origin(route), 0, 1, 0);
    END IF;
    UPDATE semsg_internal.route_probe p SET is_wanted = true WHERE p.route = route;
END $$;
COMMENT ON FUNCTION semsg.add_peer IS
    'declares that a receiver should get all that a route sends from now on';

-- Marks a peer as diverged.  Needs the sealing lock.
CREATE OR REPLACE FUNCTION semsg_internal.mark_diverged(of_peer text, why text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM semsg_internal.peer_state WHERE peer = of_peer AND diverged_at IS NULL) THEN
        RAISE WARNING USING
            MESSAGE = format('semsg peer "%s" has diverged: %s', of_peer, why),
            HINT = 'Call semsg.backfill(), or semsg.reconcile() and semsg.repair().';
    END IF;
    UPDATE semsg_internal.peer_state SET diverged_at = clock_timestamp(), diverged_why = why
    WHERE peer = of_peer;
    PERFORM semsg_internal.outdate_probe(route) FROM semsg_internal.peer WHERE name = of_peer;
END $$;

-- Stops owing a peer a stream's messages up to one that the journal no longer has.
CREATE OR REPLACE FUNCTION semsg_internal.give_up_on(of_peer text, of_stream text, through bigint)
RETURNS void
LANGUAGE sql BEGIN ATOMIC
    UPDATE semsg_internal.peer_stream SET first = greatest(first, through + 1)
    WHERE peer = of_peer AND stream = of_stream;
    SELECT semsg_internal.mark_diverged(of_peer, 'it lacks messages that the journal no longer has');
END;

CREATE OR REPLACE FUNCTION semsg_internal.all_within(names text[], prefixes text[]) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (SELECT bool_and(semsg.name_within(name, prefixes)) FROM unnest(names) name);

-- A run mends a diverged peer if it began afterwards, and covers all the files that the route sends
-- or all that the peer takes.  It must be a whole backfill, or a reconciliation that compared
-- all that the route carries and found no difference, not even one that may be in flight.
CREATE OR REPLACE FUNCTION semsg_internal.end_divergence() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mended text[] := ARRAY(
        SELECT p.name FROM semsg_internal.peer p
        JOIN semsg_internal.peer_state s ON s.peer = p.name
        JOIN semsg_internal.route r ON r.name = p.route
        LEFT JOIN semsg_internal.peer_receipt c ON c.token = p.token
        WHERE s.diverged_at <= NEW.started_at
          AND CASE NEW.kind
              WHEN 'reconcile' THEN NEW.peer = p.dn AND semsg_internal.proves_agreement(NEW, r.commands)
              ELSE EXISTS (SELECT FROM semsg_internal.backfill WHERE run = NEW.id AND commands IS NULL) END
          AND (NEW.listing IS NULL OR (SELECT count(*) = 1 FROM semsg.listings))
          AND (semsg_internal.all_within(r.prefixes, NEW.prefixes)
               OR semsg_internal.all_within(c.trusted_prefixes, NEW.prefixes)
               OR semsg_internal.all_within(c.subscribed_prefixes, NEW.prefixes)));
BEGIN
    IF mended <> '{}' THEN
        PERFORM semsg_internal.lock_sealing();
        UPDATE semsg_internal.peer_state SET diverged_at = NULL, diverged_why = NULL
        WHERE peer = ANY (mended) AND diverged_at <= NEW.started_at;
        PERFORM semsg_internal.outdate_probe(route) FROM semsg_internal.peer WHERE name = ANY (mended);
    END IF;
    RETURN NULL;
END $$;
CREATE OR REPLACE TRIGGER end_divergence AFTER UPDATE OF state ON semsg_internal.run
FOR EACH ROW WHEN (OLD.state <> 'done' AND NEW.state = 'done' AND NEW.kind IN ('backfill', 'reconcile'))
EXECUTE FUNCTION semsg_internal.end_divergence();

-- What a peer has not confirmed.  The planner expects a hundred ranges in each stream, so as a part
-- of the view this would cost every reader a second of JIT compilation.
CREATE OR REPLACE FUNCTION semsg_internal.peer_backlog(
    of_peer text, OUT is_behind boolean, OUT entries numeric, OUT oldest timestamptz)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    SELECT count(*) > 0, sum(m.entries), min(m.oldest) INTO is_behind, entries, oldest
    FROM semsg_internal.peer_debt d, unnest(d.lacking) r,
         LATERAL (SELECT sum(s.entries) AS entries, min(s.queued_at) AS oldest
                  FROM semsg_internal.sent_message s
                  WHERE s.stream = d.stream AND s.sequence >= lower(r) AND s.sequence < upper(r)) m
    WHERE d.peer = of_peer;
END $$;

CREATE OR REPLACE VIEW semsg.peers AS
SELECT p.name, p.dn, p.route,
       CASE WHEN s.diverged_at IS NOT NULL THEN 'diverged'
            WHEN (c.heard_at > statement_timestamp() - 3 * semsg_internal.peer_interval()) IS NOT TRUE
                THEN 'silent'
            WHEN c.dead_letters > 0 OR c.unfit IS NOT NULL THEN 'refusing'
            WHEN owed.is_behind OR s.was_unfit OR c.discarded > s.discarded OR c.counted_as <> s.counted_as
                THEN 'behind'
            ELSE 'in sync' END AS state,
       coalesce(owed.entries, 0)::bigint AS backlog,
       greatest(statement_timestamp() - owed.oldest, '0') AS lag,
       c.heard_at AS last_heard_at, c.dead_letters, c.unknown_file,
       coalesce(c.unfit, c.last_refusal) AS last_refusal,
       coalesce(c.mostly_unknown, false) AS mostly_unknown, s.diverged_why, p.added_at
FROM semsg_internal.peer p
JOIN semsg_internal.peer_state s ON s.peer = p.name
LEFT JOIN semsg_internal.peer_receipt c ON c.token = p.token,
     semsg_internal.peer_backlog(p.name) owed;
COMMENT ON VIEW semsg.peers IS 'the declared receivers, and what each lacks or has refused';

-- For wait_applied(): the last number of each stream that the named peers, or all, are owed now.
CREATE OR REPLACE FUNCTION semsg_internal.peer_targets(peers text[]) RETURNS jsonb
LANGUAGE sql STABLE
RETURN (SELECT coalesce(jsonb_object_agg(stream, last), '{}') FROM semsg_internal.peer_debt
        WHERE peers IS NULL OR peer = ANY (peers));

-- Whether each of them has confirmed all up to those numbers, and has no entry waiting for a lock.
CREATE OR REPLACE FUNCTION semsg_internal.peers_have(peers text[], targets jsonb) RETURNS boolean
LANGUAGE sql STABLE
RETURN NOT EXISTS (
    SELECT FROM semsg_internal.peer p
    JOIN semsg_internal.peer_state s ON s.peer = p.name
    LEFT JOIN semsg_internal.peer_receipt c ON c.token = p.token
    WHERE (peers IS NULL OR p.name = ANY (peers))
      AND (s.diverged_at IS NOT NULL OR c.unfit IS NOT NULL OR s.was_unfit OR c.locked > 0
           OR c.discarded > s.discarded OR c.counted_as <> s.counted_as
           OR EXISTS (SELECT FROM semsg_internal.peer_debt d
                      WHERE d.peer = p.name AND lower(d.lacking) <= (targets ->> d.stream)::bigint)));

-- Raises an error for a name that is no peer's, and warns if there is nobody to wait for.
CREATE OR REPLACE FUNCTION semsg_internal.check_peer_names(peers text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    missing text;
BEGIN
    FOR missing IN SELECT unnest(peers) EXCEPT SELECT name FROM semsg_internal.peer LOOP
        CALL semsg_internal.refuse_missing('peer', missing, 'peers');
    END LOOP;
    IF NOT EXISTS (SELECT FROM semsg_internal.peer WHERE peers IS NULL OR name = ANY (peers)) THEN
        RAISE WARNING USING MESSAGE = 'there is no peer to wait for', HINT = 'Call semsg.add_peer().';
    END IF;
END $$;

CREATE OR REPLACE FUNCTION semsg.wait_applied(
    timeout interval DEFAULT '1 minute', peers text[] DEFAULT NULL) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_wait_applied';
COMMENT ON FUNCTION semsg.wait_applied IS
    'waits until the peers have dealt with all that was committed before; false if they have not';

CALL semsg_internal.allow('notify', 'EXECUTE ON FUNCTION semsg.wait_applied');
CALL semsg_internal.allow('monitor', 'SELECT ON semsg.peers');
CALL semsg_internal.allow('monitor', 'EXECUTE ON FUNCTION semsg_internal.peer_backlog');
CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.add_peer, semsg.remove_peer');
