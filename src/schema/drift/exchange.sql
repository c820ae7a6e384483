-- Requests and replies between two databases, as Reconcile entries (see docs/protocol.md).
--
-- The applier only stores what it receives, and answers pings.  It changes no row that the reconciler
-- or a user may have locked.

-- A pack of one entry.  The fields come in the command's order, and bytea is taken as on the wire.
CREATE OR REPLACE FUNCTION semsg_internal.make_entry(command text, VARIADIC fields "any") RETURNS bytea
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_make_entry';

-- Wakes the reconciler, or has one started, when this transaction commits.
CREATE OR REPLACE FUNCTION semsg_internal.wake_reconciler() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_wake_reconciler';

-- Queues a request or a reply for the peer, to be sent at commit.  The data must be ASCII.  It is
-- cut into parts that fit the smallest max_message_size.
CREATE OR REPLACE FUNCTION semsg_internal.send_reconcile(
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
CREATE OR REPLACE FUNCTION semsg_internal.why_no_route(prefix text) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN NOT EXISTS (
    SELECT FROM semsg_internal.route r
    WHERE coalesce('Reconcile' = ANY (r.commands), true)
      AND (prefix = '*' OR semsg.name_within(prefix, r.prefixes)))
THEN 'no route carries the command Reconcile' || coalesce(' for ' || nullif(prefix, '*'), '') END;

-- Whether the peer is trusted for Reconcile on the prefix.  For "*", any prefix will do.
CREATE OR REPLACE FUNCTION semsg_internal.trusts_for_reconcile(peer text, prefix text) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM semsg_internal.trust t
               WHERE t.subject = peer AND 'Reconcile' = ANY (t.commands)
                 AND (prefix = '*' OR semsg.name_within(prefix, t.prefixes)));

-- Why a peer may not open another run now, or NULL.
CREATE OR REPLACE FUNCTION semsg_internal.why_over_quota(of_peer text) RETURNS text
LANGUAGE sql
RETURN (SELECT CASE WHEN count(*) FILTER (WHERE state = 'running') >= 8
                    THEN 'it has too many runs open for this database'
                    WHEN count(*) >= 1000 OR sum(worked) >= '30 minutes'
                    THEN 'it has done enough for this database in the last hour' END
        FROM semsg_internal.run
        WHERE kind = 'answer' AND peer = of_peer
          AND coalesce(finished_at, 'infinity') > clock_timestamp() - interval '1 hour');

-- The applier calls this for each Reconcile entry that is addressed to this database, from a sender
-- who is trusted for that command.  It answers a ping, and stores any other part for the
-- reconciler.  Returns false if the entry is of no use, as when its run has ended.  It must raise
-- no error.
CREATE OR REPLACE FUNCTION semsg_internal.receive_reconcile(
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
        PERFORM semsg_internal.send_reconcile('*', sender, token, 'pong', step);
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
                        ELSE semsg_internal.why_over_quota(sender) END;
        IF refusal IS NOT NULL THEN
            PERFORM semsg_internal.send_reconcile('*', sender, token, 'refuse', step, refusal);
            RETURN true;
        END IF;
        WITH answer AS (
            INSERT INTO semsg_internal.run (kind, peer, prefixes, token, timeout)
            VALUES ('answer', sender, ARRAY[prefix], token, '1 hour') RETURNING id, timeout)
        INSERT INTO semsg_internal.exchange (run, step, deadline)
        SELECT id, 1, clock_timestamp() + timeout FROM answer;
    END IF;

    IF verb <> 'pong' AND within_trust THEN
        INSERT INTO semsg_internal.heard_part AS h (run, step, part, total, verb, data)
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
CREATE OR REPLACE VIEW semsg_internal.reassembled AS
SELECT h.run, h.step, min(h.verb) AS verb, string_agg(h.data, '' ORDER BY h.part) AS data
FROM semsg_internal.heard_part h JOIN semsg_internal.exchange x ON x.run = h.run
WHERE h.step IN (0, x.step)
GROUP BY h.run, h.step HAVING count(*) >= max(h.total);

-- The DN of a peer that is given by its name in semsg.peers, or by its DN.
CREATE OR REPLACE FUNCTION semsg_internal.dn_of_peer(peer text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    declared text := (SELECT p.dn FROM semsg_internal.peer p WHERE p.name = btrim(dn_of_peer.peer));
BEGIN
    -- In a coalesce(), the planner could call normal_dn() ahead of time, which refuses a name.
    IF declared IS NOT NULL THEN
        RETURN declared;
    END IF;
    RETURN semsg_internal.normal_dn(peer);
END $$;

-- Raises an error if this end is not set up to talk with the peer.
CREATE OR REPLACE FUNCTION semsg_internal.check_exchange(peer text, prefix text, timeout interval)
RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF (timeout BETWEEN '1 millisecond' AND '1 day') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'timeout must be between a millisecond and a day';
    ELSIF NOT semsg_internal.trusts_for_reconcile(peer, prefix) THEN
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
    ELSIF NOT semsg_internal.can_sign() THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'there is no certificate to sign requests with',
            HINT = 'Call semsg.create_identity(), or semsg.set_identity() with cert and key.';
    END IF;
END $$;

-- The error of a run whose peers did not answer in time.
CREATE OR REPLACE FUNCTION semsg_internal.timeout_message(peers text, timeout interval) RETURNS text
LANGUAGE sql STABLE
RETURN format('timed out: %s did not answer within %s s. Check that the broker delivers both ways, and '
              'that the peer runs, trusts this database for Reconcile and has a route that carries it.',
              peers, trim_scale(extract(epoch FROM timeout)));
