-- The sender takes its peers' receipts, and sends again what they have lost.

-- The issuers and keys that may sign a receipt with this token, or one NULL for any CA.  They are
-- those that add_peer() named.  Those of the trust in the same DN count too, if it has one of them
-- or none was named.  If neither names any, the first receipt decides.
CREATE OR REPLACE VIEW semsg_internal.peer_policy AS
SELECT p.token, p.dn, a.anchor,
       coalesce((SELECT root FROM semsg_internal.trusted_anchor WHERE (subject, anchor) = (p.dn, a.anchor)),
                CASE a.anchor WHEN c.issuer THEN c.root END) AS root,
       coalesce(t.allow_proxy, false) AS allow_proxy
FROM semsg_internal.peer p
LEFT JOIN semsg_internal.trust t ON t.subject = p.dn
LEFT JOIN semsg_internal.peer_receipt c ON c.token = p.token,
     LATERAL (SELECT array_remove(ARRAY[p.issuer, p.key], NULL),
                     ARRAY(SELECT anchor FROM semsg_internal.trusted_anchor WHERE subject = p.dn)) n (declared, trusted),
     LATERAL (SELECT DISTINCT unnest(
                  CASE WHEN declared || trusted = '{}' THEN ARRAY[c.issuer]
                       WHEN declared = '{}' OR declared && trusted THEN declared || trusted
                       ELSE declared END)) a (anchor);

CREATE OR REPLACE FUNCTION semsg_internal.prefixes_from_wire(wire jsonb) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN nullif(ARRAY(SELECT p FROM jsonb_array_elements_text(nullif(wire, 'null')) p LIMIT 50), '{}');
END $$;

-- Bounds a count, so that those of all peers can be added up.
CREATE OR REPLACE FUNCTION semsg_internal.count_from_wire(wire text) RETURNS bigint
LANGUAGE sql IMMUTABLE RETURN least(greatest(wire::bigint, 0), 1e12::bigint);

-- For the applier: stores a verified receipt, unless one as new has been stored or it is meant for
-- another DN.  Returns whether it did.  Raises a data exception if the receipt is malformed.
--
-- A receipt is newer if its Created is.  The peer's clock may go back, so it is also newer if it
-- answers a probe that was made after the stored one came.
CREATE OR REPLACE FUNCTION semsg_internal.store_receipt(
    of_token text, signer_issuer text, signer_root text, created bigint, data jsonb)
RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    last_probe bigint := coalesce((
        SELECT number FROM semsg_internal.route_probe JOIN semsg_internal.peer USING (route)
        WHERE token = of_token), 0);
    answered bigint := least(coalesce((data ->> 'probe')::bigint, 0), last_probe);
BEGIN
    -- Another sender can probe with the same token, as a clone of this database does.
    IF data ->> 'sender' <> (SELECT max(dn) FROM semsg.identity) THEN
        RETURN false;
    END IF;

    -- A receipt keeps only one root, so the trust has to keep those of a peer with several issuers.
    PERFORM semsg_internal.pin_anchor(p.dn, signer_issuer, signer_root)
    FROM semsg_internal.peer p JOIN semsg_internal.trusted_anchor a ON a.subject = p.dn
    WHERE p.token = of_token AND a.anchor = signer_issuer AND a.root IS NULL;

    INSERT INTO semsg_internal.peer_receipt AS old (
        token, issuer, root, serial, heard_at, probe, last_probe, highest_created, has, lost, follows,
        dead_letters, unknown_file, mostly_unknown, last_refusal, unfit, trusted_prefixes,
        subscribed_prefixes, locked, dry_run, discarded, discarded_created, counted_as)
    VALUES (of_token, signer_issuer, signer_root, 1, clock_timestamp(), answered, last_probe, created,
            semsg_internal.map_from_wire(data -> 'has'), semsg_internal.map_from_wire(data -> 'lost'),
            (SELECT coalesce(jsonb_object_agg(semsg_internal.id_from_wire(key),
                                              semsg_internal.id_from_wire(value)), '{}')
             FROM (SELECT * FROM jsonb_each_text(data -> 'follows') LIMIT 5) named),
            semsg_internal.count_from_wire(data ->> 'dead_letters'),
            semsg_internal.count_from_wire(data ->> 'unknown_file'),
            (data ->> 'mostly_unknown')::boolean IS TRUE,
            left(regexp_replace(data ->> 'last_refusal', '[[:cntrl:]]', ' ', 'g'), 500),
            left(regexp_replace(data ->> 'unfit', '[[:cntrl:]]', ' ', 'g'), 500),
            semsg_internal.prefixes_from_wire(data -> 'trusted'),
            semsg_internal.prefixes_from_wire(data -> 'subscribed'),
            semsg_internal.count_from_wire(data ->> 'locked'),
            (SELECT coalesce(jsonb_object_agg(semsg_internal.id_from_wire(key), value::bigint), '{}')
             FROM jsonb_each_text(data -> 'dry_run')),
            semsg_internal.count_from_wire(data ->> 'discarded'),
            coalesce((data ->> 'discarded_created')::bigint, 0),
            nullif(concat_ws(' ', data ->> 'sender', data ->> 'anchor'), ''))
    ON CONFLICT (token) DO UPDATE
    SET issuer = excluded.issuer, root = excluded.root, serial = old.serial + 1,
        heard_at = excluded.heard_at, probe = excluded.probe,
        last_probe = excluded.last_probe, follows = excluded.follows,
        highest_created = greatest(old.highest_created, excluded.highest_created),
        has = excluded.has, lost = excluded.lost, dead_letters = excluded.dead_letters,
        unknown_file = excluded.unknown_file, mostly_unknown = excluded.mostly_unknown,
        last_refusal = excluded.last_refusal, unfit = excluded.unfit, locked = excluded.locked,
        trusted_prefixes = excluded.trusted_prefixes, subscribed_prefixes = excluded.subscribed_prefixes,
        dry_run = excluded.dry_run, discarded = excluded.discarded,
        discarded_created = excluded.discarded_created, counted_as = excluded.counted_as
    WHERE excluded.probe > old.last_probe OR excluded.highest_created > old.highest_created;
    RETURN FOUND;
END $$;

-- The functions below need the sealing lock.

-- Takes a receipt's ranges for what the peer has.
CREATE OR REPLACE FUNCTION semsg_internal.note_ranges(of_peer text, reported jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    d record;
    -- A receipt names the stream that the peer last heard, so it should have nothing of a later one.
    was_restored boolean := EXISTS (
        SELECT FROM semsg_internal.peer_stream
        WHERE peer = of_peer AND NOT isempty(has) AND last IS DISTINCT FROM 0
          AND opened > ALL (SELECT opened FROM semsg_internal.peer_stream
                            WHERE peer = of_peer AND reported ? semsg_internal.stream_id(stream)));
BEGIN
    FOR d IN
        SELECT *, semsg_internal.ranges_in(reported, semsg_internal.stream_id(stream)) AS has_now
        FROM semsg_internal.peer_debt
        WHERE peer = of_peer AND reported ? semsg_internal.stream_id(stream)
    LOOP
        CONTINUE WHEN d.has_now = d.has;
        UPDATE semsg_internal.peer_stream
        SET has = d.has_now,
            surplus = greatest(surplus, CASE WHEN upper(d.has_now) - 1 > d.last THEN upper(d.has_now) - 1 END)
        WHERE (peer, stream) = (of_peer, d.stream);

        IF upper(d.has_now) - 1 > greatest(d.last, d.surplus) THEN
            PERFORM semsg_internal.mark_diverged(
                of_peer, 'it has messages that this database, since a restore or failover, does not know');
        END IF;
        was_restored := was_restored OR NOT d.has_now @> (d.has * semsg_internal.numbers(d.first, d.last));
    END LOOP;

    -- It may then have lost any stream that the receipt does not name.
    IF was_restored THEN
        UPDATE semsg_internal.peer_stream SET has = '{}'
        WHERE peer = of_peer AND NOT reported ? semsg_internal.stream_id(stream);
        PERFORM semsg_internal.outdate_probe(route) FROM semsg_internal.peer WHERE name = of_peer;
    END IF;
END $$;

-- A dry run uses messages up, so the peer's ranges count what it never applied.  A peer that is
-- still unfit does not diverge until that ends.
CREATE OR REPLACE FUNCTION semsg_internal.note_dry_runs(of_peer text, reported jsonb, is_unfit boolean)
RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE semsg_internal.peer_stream SET last_dry_run = value::bigint
    FROM jsonb_each_text(reported)
    WHERE peer = of_peer AND semsg_internal.stream_id(stream) = key
      AND value::bigint >= first AND value::bigint <> last_dry_run;
    IF FOUND AND NOT is_unfit THEN
        PERFORM semsg_internal.mark_diverged(of_peer, 'it was sent messages while it was a dry run');
    END IF;
END $$;

-- A stream that follows one of the peer's, and is not one of them, was lost in a restore or failover
-- of this database.  It gets a row, so that it makes the peer diverge only once.
CREATE OR REPLACE FUNCTION semsg_internal.note_unknown_streams(of_peer text, follows jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO semsg_internal.peer_stream (peer, stream, opened, first, last, surplus)
    SELECT of_peer, f.key, s.opened, 1, 0, 9223372036854775807
    FROM jsonb_each_text(follows) f
    JOIN semsg_internal.peer_stream s ON s.peer = of_peer AND semsg_internal.stream_id(s.stream) = f.value
    WHERE NOT EXISTS (SELECT FROM semsg_internal.peer_stream
                      WHERE peer = of_peer AND semsg_internal.stream_id(stream) = f.key)
      -- Only a peer that lies can name more.
      AND (SELECT count(*) FROM semsg_internal.peer_stream WHERE peer = of_peer AND last = 0) < 100;
    IF FOUND THEN
        PERFORM semsg_internal.mark_diverged(
            of_peer, 'it has messages that this database, since a restore or failover, does not know');
    END IF;
END $$;

-- A peer that takes this database for a new sender reports all the earlier messages as lost.  It would
-- apply them a second time, so it is owed none of them any more.
CREATE OR REPLACE FUNCTION semsg_internal.note_new_identity(of_peer text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE semsg_internal.peer_stream s SET first = d.last + 1 FROM semsg_internal.peer_debt d
    WHERE s.peer = of_peer AND (d.peer, d.stream) = (s.peer, s.stream) AND s.first <= d.last;
    PERFORM semsg_internal.mark_diverged(
        of_peer, 'it takes this database for a new sender, since its DN, issuer or key has changed');
END $$;

-- Queues again, within a budget, a stream's messages that a peer has lost.  Returns how many.
-- "probe" is the number of the probe that the receipt answers.
CREATE OR REPLACE FUNCTION semsg_internal.resend_lost(
    d semsg_internal.peer_debt, lost int8multirange, probe bigint, budget int) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    most CONSTANT int := 1000;
    ids bigint[];
    kept int8multirange;
    resent int;
BEGIN
    SELECT array_agg(id), coalesce(range_agg(int8range(sequence, sequence, '[]')), '{}') INTO ids, kept
    FROM (SELECT m.id, m.sequence
          FROM unnest(lost) r,
               LATERAL (SELECT id, sequence FROM semsg_internal.sent_message
                        WHERE stream = d.stream AND sequence >= lower(r) AND sequence < upper(r)
                          AND route = d.route AND forwarded IS NULL
                        ORDER BY sequence LIMIT most) m
          LIMIT most) lowest;
    IF cardinality(ids) = most THEN
        lost := lost * semsg_internal.numbers(1, upper(kept) - 1);
    END IF;
    IF NOT kept @> lost THEN
        PERFORM semsg_internal.give_up_on(d.peer, d.stream, upper(lost - kept) - 1);
    END IF;

    WITH marked AS (
        UPDATE semsg_internal.sent_message
        SET resent_after = (SELECT number FROM semsg_internal.route_probe WHERE route = d.route)
        WHERE id = ANY (ARRAY(
            SELECT id FROM semsg_internal.sent_message m
            WHERE id = ANY (ids) AND coalesce(resent_after < probe, true)
              AND NOT EXISTS (SELECT FROM semsg_internal.send_queue q WHERE q.message = m.id)
              AND NOT EXISTS (SELECT FROM semsg_internal.dead_letter l WHERE l.sent_message = m.id)
            ORDER BY id LIMIT budget))
        RETURNING id, entries),
    queued AS (
        INSERT INTO semsg_internal.send_queue (route, message) SELECT d.route, id FROM marked ORDER BY id),
    counted AS (
        INSERT INTO semsg_internal.tally (kind, name, outcome, amount)
        SELECT 'route', d.route, 'resent', sum(entries) FROM marked HAVING count(*) > 0)
    SELECT count(*) INTO resent FROM marked;
    IF resent > 0 THEN
        RAISE LOG 'semsg sends % messages again that peer "%" has lost', resent, d.peer;
        PERFORM semsg_internal.outdate_probe(d.route);
    END IF;
    RETURN resent;
END $$;

-- Acts on the receipts that the applier has stored since the last call.  Returns how many messages
-- it has queued again.
CREATE OR REPLACE FUNCTION semsg_internal.act_on_receipts() RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    c record;
    d semsg_internal.peer_debt;
    lost int8multirange;
    resent int;
    total int := 0;
BEGIN
    FOR c IN
        SELECT s.peer, r.serial, r.probe, r.has, r.lost, r.follows, r.dry_run, r.unfit, s.was_unfit,
               r.discarded, r.counted_as, r.counted_as <> s.counted_as AS has_new_identity,
               -- The first receipt's count may be all from before the peer was declared.
               r.discarded > s.discarded
               AND (s.receipt_serial > 0
                    OR r.discarded_created >= floor(extract(epoch FROM p.added_at) * 1000)) AS has_discarded,
               CASE WHEN w.goes_on THEN s.resends ELSE 0 END AS resends,
               CASE WHEN w.goes_on THEN s.resends_since ELSE clock_timestamp() END AS resends_since
        FROM semsg_internal.peer p
        JOIN semsg_internal.peer_state s ON s.peer = p.name
        JOIN semsg_internal.peer_receipt r ON r.token = p.token,
             LATERAL (SELECT s.resends_since BETWEEN clock_timestamp() - semsg_internal.peer_interval()
                                                 AND clock_timestamp()) w (goes_on)
        WHERE r.serial <> s.receipt_serial
    LOOP
        PERFORM semsg_internal.note_ranges(c.peer, c.has);
        IF c.follows <> '{}' THEN
            PERFORM semsg_internal.note_unknown_streams(c.peer, c.follows);
        END IF;
        IF c.dry_run <> '{}' THEN
            PERFORM semsg_internal.note_dry_runs(c.peer, c.dry_run, c.unfit IS NOT NULL);
        END IF;
        -- Nothing was kept or resent for it while it was unfit.
        IF c.was_unfit AND c.unfit IS NULL THEN
            PERFORM semsg_internal.mark_diverged(
                c.peer, 'it was sent messages while it was a dry run or behind a filter')
            WHERE EXISTS (SELECT FROM semsg_internal.peer_debt WHERE peer = c.peer AND first <= last);
        END IF;
        IF c.has_discarded THEN
            PERFORM semsg_internal.mark_diverged(c.peer, 'it has discarded changes that it had not applied');
        END IF;
        IF c.has_new_identity THEN
            PERFORM semsg_internal.note_new_identity(c.peer);
        END IF;
        IF c.lost <> '{}' AND c.unfit IS NULL THEN
            FOR d IN SELECT * FROM semsg_internal.peer_debt WHERE peer = c.peer ORDER BY opened LOOP
                lost := d.lacking * semsg_internal.ranges_in(c.lost, semsg_internal.stream_id(d.stream));
                CONTINUE WHEN isempty(lost);
                resent := semsg_internal.resend_lost(
                    d, lost, c.probe, greatest(current_setting('semsg.max_resends')::int - c.resends, 0));
                c.resends := c.resends + resent;
                total := total + resent;
            END LOOP;
        END IF;
        UPDATE semsg_internal.peer_state
        SET receipt_serial = c.serial, was_unfit = c.unfit IS NOT NULL, discarded = c.discarded,
            counted_as = c.counted_as, resends = c.resends, resends_since = c.resends_since
        WHERE peer = c.peer;
    END LOOP;
    RETURN total;
END $$;

-- For pruning: a range map, by the streams' whole names, of what any peer lacks and can be sent.
CREATE OR REPLACE FUNCTION semsg_internal.lacked_by_peers() RETURNS jsonb
LANGUAGE sql STABLE
RETURN (SELECT coalesce(jsonb_object_agg(stream, lacking::text), '{}')
        FROM (SELECT d.stream, range_agg(r) AS lacking
              FROM semsg_internal.peer_debt d
              JOIN semsg_internal.peer p ON p.name = d.peer
              LEFT JOIN semsg_internal.peer_receipt c ON c.token = p.token, unnest(d.lacking) r
              WHERE c.unfit IS NULL GROUP BY d.stream) each_stream);

-- Called before these messages are pruned.  Gives up on them for the peers that lack them.
CREATE OR REPLACE FUNCTION semsg_internal.give_up_on_messages(ids bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM semsg_internal.give_up_on(d.peer, d.stream, upper(d.lacking * m.pruned) - 1)
    FROM (SELECT stream, range_agg(int8range(sequence, sequence, '[]')) AS pruned
          FROM semsg_internal.sent_message WHERE id = ANY (ids) AND forwarded IS NULL GROUP BY stream) m
    JOIN semsg_internal.peer_debt d ON d.stream = m.stream
    JOIN semsg_internal.peer p ON p.name = d.peer
    LEFT JOIN semsg_internal.peer_receipt c ON c.token = p.token
    WHERE d.lacking && m.pruned AND c.unfit IS NULL;
END $$;

-- Forgets the streams that a peer has whole and that have left the journal.  The newest of those
-- stays, since a peer that is restored to before it must be seen to lack it.  Streams go oldest
-- first, since note_unknown_streams() relies on each one's successor being known.
CREATE OR REPLACE FUNCTION semsg_internal.forget_settled_streams() RETURNS void
LANGUAGE sql BEGIN ATOMIC
    WITH settled AS (
        SELECT * FROM (
            SELECT peer, stream, opened, first <= last AS has_messages,
                   bool_and(last IS NOT NULL AND has @> semsg_internal.numbers(first, last)
                            AND NOT EXISTS (SELECT FROM semsg_internal.sent_message m WHERE m.stream = s.stream))
                       OVER (PARTITION BY peer ORDER BY opened) AS with_all_older
            FROM semsg_internal.peer_stream s) each_stream
        WHERE with_all_older)
    DELETE FROM semsg_internal.peer_stream
    WHERE (peer, stream) IN (
        SELECT peer, stream FROM settled s
        WHERE EXISTS (SELECT FROM settled n WHERE n.peer = s.peer AND n.opened > s.opened AND n.has_messages));
END;
