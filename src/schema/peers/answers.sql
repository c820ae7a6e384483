-- A peer takes its senders' probes, and answers them with receipts.

-- For the applier: stores the entry of a verified probe that names this database, unless a newer one
-- is stored.  Returns whether it did.  Raises a data exception if the entry is malformed.
CREATE OR REPLACE FUNCTION semsg_internal.store_probe(
    of_sender int, of_route text, new_token text, new_number bigint, on_subscription text,
    was_filtered boolean, data jsonb)
RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    streams jsonb;
BEGIN
    SELECT coalesce(jsonb_object_agg(semsg_internal.id_from_wire(key), jsonb_build_object(
               'from', greatest((value ->> 'from')::bigint, 1),
               'to', least(coalesce((value ->> 'to')::bigint, 0), 1e18::bigint))), '{}')
    INTO streams FROM (SELECT * FROM jsonb_each(data -> 'streams') LIMIT 20) named;

    IF (SELECT count(*) FROM semsg_internal.probe
        WHERE sender = of_sender AND route <> left(of_route, 255)
          AND received_at > now() - interval '30 days') >= 100 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'its sender already probes 100 routes';
    END IF;

    -- A sender that was restored may number its probes lower.  They count once the last is stale.
    INSERT INTO semsg_internal.probe AS old (
        sender, route, token, number, received_at, subscription, every, owed, is_diverged, unfit)
    SELECT of_sender, left(of_route, 255), left(new_token, 255), new_number, clock_timestamp(),
           on_subscription,
           least(greatest((data ->> 'interval')::bigint, 100), 86400000) * interval '1 ms', streams,
           (data ->> 'diverged')::boolean IS TRUE,
           CASE WHEN was_filtered THEN 'it is behind a forwarder that filters, where gaps are normal'
                WHEN s.selector IS NOT NULL THEN 'its subscription has a selector, so gaps are normal'
                WHEN s.dry_run THEN 'its subscription is a dry run, which applies nothing' END
    FROM (SELECT) one LEFT JOIN semsg_internal.subscription s ON s.name = on_subscription
    ON CONFLICT (sender, route) DO UPDATE
    SET token = excluded.token, number = excluded.number, received_at = excluded.received_at,
        subscription = excluded.subscription, every = excluded.every, owed = excluded.owed,
        is_diverged = excluded.is_diverged, unfit = excluded.unfit
    WHERE excluded.number > old.number
       OR excluded.number < old.number
          AND excluded.received_at NOT BETWEEN old.received_at AND old.received_at + 3 * old.every;
    IF NOT FOUND THEN
        RETURN false;
    END IF;

    -- A DN that has become another sender is answered only as that one.  Tokens are no secret, so
    -- the probes of other DNs stay.
    DELETE FROM semsg_internal.probe p USING semsg_internal.sender former, semsg_internal.sender present
    WHERE p.token = left(new_token, 255) AND (former.id, present.id) = (p.sender, of_sender)
      AND former.subject = present.subject AND former.id <> present.id;

    -- Nothing waits for what is not owed, and nothing lacks it once the sender has mended that.
    UPDATE semsg_internal.early_message SET due_at = '-infinity'
    WHERE sender = of_sender AND follows_sequence < (streams -> follows_stream ->> 'from')::bigint
      AND due_at <> '-infinity';
    DELETE FROM semsg_internal.gap
    WHERE sender = of_sender
      AND (last < (streams -> stream ->> 'from')::bigint AND (data ->> 'diverged')::boolean IS NOT TRUE
           OR semsg_internal.seen_numbers(sender, stream) @> int8range(first, last, '[]'));
    RETURN true;
END $$;

-- Whether this site starts after a message that has not come, and so does not miss it.  A site that
-- has not heard of the sender yet joins in the middle, and a peer starts with what it is owed.
CREATE OR REPLACE FUNCTION semsg_internal.starts_after(of_sender int, of_stream text, number bigint)
RETURNS boolean
LANGUAGE sql STABLE
RETURN (SELECT (NOT EXISTS (SELECT FROM semsg_internal.seen_range WHERE sender = of_sender) AND count(*) = 0
                OR bool_or(starts_after.number < (p.owed -> of_stream ->> 'from')::bigint)) IS TRUE
        FROM semsg_internal.probe p WHERE p.sender = of_sender AND p.unfit IS NULL);

-- How long a message waits for the one that it follows, which has not come.  A declared peer waits
-- longer than gap_timeout, so that the loss can be reported and the message sent again.
CREATE OR REPLACE FUNCTION semsg_internal.gap_wait(
    of_sender int, follows_stream text, follows_sequence bigint, gap_timeout interval)
RETURNS interval
LANGUAGE sql STABLE
RETURN (SELECT CASE WHEN semsg_internal.starts_after(of_sender, follows_stream, follows_sequence)
                    THEN interval '0'
                    ELSE gap_timeout + coalesce(max(greatest(gap_timeout, 3 * p.every)), '0') END
        FROM semsg_internal.probe p WHERE p.sender = of_sender AND p.unfit IS NULL);

-- The gaps that timed out, and are still open.
CREATE OR REPLACE VIEW semsg_internal.open_gap AS
SELECT g.sender, g.stream, g.last, g.subscription, g.noticed_at, m.missing
FROM semsg_internal.gap g,
     LATERAL (SELECT semsg_internal.numbers(g.first, g.last)
                     - semsg_internal.seen_numbers(g.sender, g.stream)) m (missing)
WHERE NOT isempty(m.missing);

-- Whether most of a sender's latest entries, and at least ten, were for files that are unknown here.
CREATE OR REPLACE FUNCTION semsg_internal.mostly_unknown(of_sender int) RETURNS boolean
LANGUAGE sql STABLE
RETURN (SELECT coalesce(unknown >= 10 AND unknown > known, false)
        FROM (SELECT sum(length(outcomes) - length(replace(outcomes, 'n', ''))) AS unknown,
                     sum(length(outcomes) - length(replace(replace(outcomes, 'a', ''), 'u', ''))) AS known
              FROM (SELECT outcomes FROM semsg_internal.received_message WHERE sender = of_sender
                    ORDER BY created DESC, sequence DESC LIMIT 50) latest) counted);

-- A range map of what a probe says is owed, and has neither been dealt with nor stored as early.
CREATE OR REPLACE FUNCTION semsg_internal.missing_numbers(p semsg_internal.probe) RETURNS jsonb
LANGUAGE sql STABLE
RETURN (SELECT coalesce(jsonb_object_agg(o.key, m.missing::text), '{}')
        FROM jsonb_each((p).owed) o,
             LATERAL (SELECT semsg_internal.numbers((o.value ->> 'from')::bigint, (o.value ->> 'to')::bigint)
                             - semsg_internal.seen_numbers((p).sender, o.key)
                             - coalesce(range_agg(int8range(sequence, sequence, '[]')), '{}')
                      FROM semsg_internal.early_message
                      WHERE stream_id = o.key AND sender = (p).sender
                        AND sequence <= (o.value ->> 'to')::bigint) m (missing)
        WHERE NOT isempty(m.missing));

-- Brings the suspects and the lost of an answer up to date, and says when to look again.  While
-- suspects keep arriving the rest are not lost: the probe has only overtaken them.
CREATE OR REPLACE FUNCTION semsg_internal.review_losses(p semsg_internal.probe, INOUT a semsg_internal.answer)
LANGUAGE plpgsql AS $$
DECLARE
    checked_at timestamptz := clock_timestamp();
    missing jsonb := CASE WHEN p.unfit IS NULL THEN semsg_internal.missing_numbers(p) ELSE '{}' END;
    still_missing jsonb := semsg_internal.intersect_maps(a.suspects, missing);
    patience interval := coalesce((
        SELECT CASE gap_timeout WHEN '0' THEN '1 second' ELSE gap_timeout END
        FROM semsg_internal.subscription WHERE name = p.subscription), '30 seconds');
BEGIN
    a.lost := semsg_internal.intersect_maps(a.lost, missing);
    IF still_missing = '{}' THEN
        a.suspects := missing;
        a.suspects_since := checked_at;
    ELSIF still_missing <> a.suspects OR a.suspects_since > checked_at THEN
        a.suspects := still_missing;
        a.suspects_since := checked_at;
    ELSIF a.suspects_since + patience <= checked_at THEN
        a.lost := still_missing;
        a.suspects := missing;
        a.suspects_since := checked_at;
    END IF;

    -- Later than the next probe, so that an idle pair has nothing to do in between.
    a.review_at := least(checked_at + 1.5 * p.every,
                         CASE WHEN a.suspects <> a.lost THEN a.suspects_since + patience END);
END $$;

-- The Data of a receipt.  Besides the probe's streams it has the one that messages last came in,
-- since the probe that names that one may be far back in the queue.  "follows" lets a sender that
-- was restored find out that it has lost a whole stream.
CREATE OR REPLACE FUNCTION semsg_internal.receipt_data(p semsg_internal.probe, lost jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    named text[] := ARRAY(
        SELECT jsonb_object_keys(p.owed)
        UNION (SELECT semsg_internal.stream_id(stream) FROM semsg_internal.received_message
               WHERE sender = p.sender ORDER BY created DESC, sequence DESC LIMIT 1));
BEGIN
    RETURN jsonb_strip_nulls(jsonb_build_object(
        'probe', p.number,
        'sender', (SELECT subject FROM semsg_internal.sender WHERE id = p.sender),
        'anchor', (SELECT issuer FROM semsg_internal.sender WHERE id = p.sender),
        'has', semsg_internal.map_to_wire((
            SELECT jsonb_object_agg(id, (semsg_internal.seen_numbers(p.sender, id) - semsg_internal.numbers(
                       1, (p.owed -> id ->> 'from')::bigint - 1))::text)
            FROM unnest(named) id WHERE id IS NOT NULL)),
        'lost', semsg_internal.map_to_wire(lost),
        'dry_run', (
            SELECT jsonb_object_agg(stream, highest)
            FROM (SELECT stream, max(last_dry_run) FROM semsg_internal.seen_range
                  WHERE sender = p.sender AND stream = ANY (named) AND last_dry_run IS NOT NULL
                  GROUP BY stream) used_up (stream, highest)),
        'follows', (
            SELECT jsonb_object_agg(stream, follows)
            FROM (SELECT stream, follows FROM semsg_internal.seen_range
                  WHERE sender = p.sender AND p.owed ? follows AND NOT p.owed ? stream
                  GROUP BY stream, follows ORDER BY max(created) DESC LIMIT 5) newest),
        'dead_letters', (SELECT coalesce(sum(coalesce(entries, 1)), 0) FROM semsg_internal.dead_letter
                         WHERE sender = p.sender AND verified),
        'locked', (SELECT nullif(count(*), 0) FROM semsg_internal.dead_letter
                   WHERE awaited_lock IS NOT NULL AND sender = p.sender),
        'last_refusal', (SELECT left(reason || ': ' || detail, 500) FROM semsg_internal.dead_letter
                         WHERE sender = p.sender AND verified ORDER BY id DESC LIMIT 1),
        'discarded', (SELECT sum(entries) FROM semsg_internal.discarded WHERE sender = p.sender),
        'discarded_created', (SELECT max(created) FROM semsg_internal.discarded WHERE sender = p.sender),
        'unknown_file', (SELECT coalesce(sum(amount), 0) FROM semsg_internal.tally
                         WHERE sender = p.sender AND outcome = 'unknown file'),
        'mostly_unknown', semsg_internal.mostly_unknown(p.sender),
        'unfit', p.unfit,
        'trusted', (SELECT t.prefixes FROM semsg_internal.trust t JOIN semsg_internal.sender s USING (subject)
                    WHERE s.id = p.sender AND octet_length(t.prefixes::text) <= 2000
                      AND cardinality(t.prefixes) <= 50),
        'subscribed', (SELECT prefixes FROM semsg_internal.subscription
                       WHERE name = p.subscription AND octet_length(prefixes::text) <= 2000
                         AND cardinality(prefixes) <= 50)));
END $$;

-- The routes on which receipts go to a sender: those on which it is declared, or else all.
CREATE OR REPLACE FUNCTION semsg_internal.routes_back_to(sender_dn text) RETURNS SETOF text
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT route FROM semsg_internal.peer WHERE dn = sender_dn
    UNION ALL
    SELECT name FROM semsg_internal.route
    WHERE NOT EXISTS (SELECT FROM semsg_internal.peer WHERE dn = sender_dn);
END;

-- The probes that are answered: not those of a sender that has been quiet for a month, or is no
-- longer trusted.
CREATE OR REPLACE VIEW semsg_internal.live_probe AS
SELECT p AS probe, s.subject AS sender_dn
FROM semsg_internal.probe p
JOIN semsg_internal.sender s ON s.id = p.sender
JOIN semsg_internal.trust t ON t.subject = s.subject
WHERE p.received_at > now() - interval '30 days';

-- For the publisher: the receipts to send now.  One is sent for each new probe, at the start, and
-- whenever a review finds that the answer has changed.
CREATE OR REPLACE FUNCTION semsg_internal.due_receipts(is_starting boolean)
RETURNS SETOF semsg_internal.control_message
LANGUAGE plpgsql AS $$
DECLARE
    due record;
    a semsg_internal.answer;
    data_now jsonb;
BEGIN
    DELETE FROM semsg_internal.answer old WHERE NOT EXISTS (
        SELECT FROM semsg_internal.live_probe l WHERE ((l.probe).sender, (l.probe).route) = (old.sender, old.route));
    INSERT INTO semsg_internal.answer (sender, route)
    SELECT (probe).sender, (probe).route FROM semsg_internal.live_probe
    EXCEPT SELECT sender, route FROM semsg_internal.answer;

    FOR due IN
        SELECT l.probe, l.sender_dn, old AS answer
        FROM semsg_internal.live_probe l
        JOIN semsg_internal.answer old ON (old.sender, old.route) = ((l.probe).sender, (l.probe).route)
        WHERE is_starting OR old.probe_received_at IS DISTINCT FROM (l.probe).received_at
           OR old.review_at <= clock_timestamp()
    LOOP
        a := due.answer;
        IF is_starting THEN
            a.suspects_since := clock_timestamp();
        END IF;
        a := semsg_internal.review_losses(due.probe, a);
        data_now := semsg_internal.receipt_data(due.probe, a.lost);

        IF is_starting OR data_now IS DISTINCT FROM a.data THEN
            a.created := greatest(extract(epoch FROM clock_timestamp()) * 1000, a.created + 1);
            RETURN QUERY
            SELECT back, format('receipt %s %s', a.sender, (due.probe).token), a.created, (due.probe).every,
                   semsg_internal.make_entry('Receipt', (due.probe).token, data_now::text), NULL::bytea
            FROM semsg_internal.routes_back_to(due.sender_dn) back;
        END IF;
        UPDATE semsg_internal.answer
        SET probe_received_at = (due.probe).received_at, created = a.created, data = data_now,
            review_at = a.review_at, suspects = a.suspects, suspects_since = a.suspects_since, lost = a.lost
        WHERE (sender, route) = (a.sender, a.route);
    END LOOP;
END $$;
