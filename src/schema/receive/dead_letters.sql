-- Dead letters: what could not be applied or sent, kept until a DBA retries or discards it.

-- Deletes and counts the oldest unverified letters beyond either limit.  Anyone who can reach the
-- broker can cause such letters.
CREATE OR REPLACE FUNCTION semsg_internal.cap_unverified_letters(max_count int, max_bytes bigint) RETURNS void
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
    INSERT INTO semsg_internal.tally (kind, name, outcome, amount)
    SELECT 'subscription', subscription, 'dropped letter', count(*) FROM dropped GROUP BY subscription;
END $$;

CREATE OR REPLACE VIEW semsg.dead_letters AS
SELECT d.id, d.failed_at, d.reason, d.detail, d.attempts, d.route, d.subscription,
       d.sender_dn AS sender, d.verified, d.stream,
       CASE WHEN d.stream IS NOT NULL THEN d.sequence END AS sequence, d.command, d.entries, e.filename,
       semsg_internal.entry_fields(e) AS entry, d.wire AS message, d.rule,
       d.sqlstate, d.error_detail, d.error_hint, d.error_context
FROM semsg_internal.dead_letter d
LEFT JOIN semsg_internal.unpack(CASE WHEN d.number IS NOT NULL THEN d.pack END) e ON true;
COMMENT ON VIEW semsg.dead_letters IS 'the entries and messages that could not be applied or sent';

-- Returns the letters that match the arguments of retry() or discard().
-- kind is 'received', 'refused' (by a broker), 'rule' or 'name', which cannot be retried.  Raises an
-- error for a bad argument.
CREATE OR REPLACE FUNCTION semsg_internal.chosen_letters(
    id bigint, reason text, sender text, command text, prefix text, before timestamptz)
RETURNS TABLE (letter bigint, kind text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan AS $$
#variable_conflict use_variable
DECLARE
    reasons CONSTANT text[] := '{malformed, bad signature, untrusted, forbidden, expired, late,
                                 blocked, locked, renamed in, over limit, handler failed,
                                 refused by the broker, rule failed, bad name}'::text[];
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
                      WHEN d.reason = 'bad name' THEN 'name'
                      WHEN d.rule IS NOT NULL THEN 'rule' ELSE 'received' END
    FROM semsg_internal.dead_letter d
    WHERE (id IS NULL OR d.id = id)
      AND (reason IS NULL OR d.reason = reason)
      AND (sender IS NULL OR d.sender_dn = sender)
      AND (command IS NULL OR d.command = command)
      AND (before IS NULL OR d.failed_at <= before)
      AND (prefix IS NULL OR semsg_internal.prefixes_take(ARRAY[prefix], d.pack));
END $$;

-- The letters that have one of these keys: see apply/blocking.c.
CREATE OR REPLACE FUNCTION semsg_internal.letters_holding(keys bigint[])
RETURNS SETOF semsg_internal.dead_letter
LANGUAGE plpgsql STABLE SET enable_bitmapscan = on AS $$
BEGIN
    RETURN QUERY SELECT * FROM semsg_internal.dead_letter
    WHERE id = ANY (ARRAY(
        SELECT d.id FROM (SELECT DISTINCT unnest(keys)) k (key),
             LATERAL (SELECT id FROM semsg_internal.dead_letter
                      WHERE holds IS NOT NULL AND holds @> ARRAY[k.key] OFFSET 0) d))
    ORDER BY id;
END $$;

-- The chosen letters, in the order in which their senders made them.  If a sender's rename is among
-- them, its blocked letters come along, since they may be waiting for just that.
CREATE OR REPLACE FUNCTION semsg_internal.letters_to_retry(ids bigint[])
RETURNS TABLE (id bigint, is_chosen boolean)
LANGUAGE sql STABLE SET enable_seqscan = on BEGIN ATOMIC
    WITH chosen AS (
        SELECT id, sender_dn, created, sequence, number, holds IS NOT NULL AS is_rename
        FROM semsg_internal.dead_letter WHERE id IN (SELECT unnest(ids)))
    SELECT l.id, bool_or(l.is_chosen)
    FROM (SELECT id, sender_dn, created, sequence, number, true AS is_chosen FROM chosen
          UNION ALL
          SELECT id, sender_dn, created, sequence, number, false FROM semsg_internal.dead_letter
          WHERE reason = 'blocked' AND sender_dn IN (SELECT sender_dn FROM chosen WHERE is_rename)) l
    GROUP BY l.sender_dn, l.created, l.sequence, l.number, l.id
    ORDER BY l.sender_dn, coalesce(l.created, 0), coalesce(l.sequence, 0), l.number, l.id;
END;

-- Tries received letters again, with those that they block, and returns how many are gone.
CREATE OR REPLACE FUNCTION semsg_internal.retry_received(ids bigint[], force boolean) RETURNS bigint
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'semsg_retry_received';

-- Queues again the messages that a broker refused.  They keep their numbers, so receivers can tell
-- that they are late.
CREATE OR REPLACE FUNCTION semsg_internal.retry_refused(ids bigint[]) RETURNS bigint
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
CREATE OR REPLACE FUNCTION semsg.retry(
    id bigint DEFAULT NULL, reason text DEFAULT NULL, sender text DEFAULT NULL,
    command text DEFAULT NULL, prefix text DEFAULT NULL, before timestamptz DEFAULT NULL,
    force boolean DEFAULT false)
RETURNS bigint
LANGUAGE sql BEGIN ATOMIC
    -- Take the applying lock before the sealing lock, as a forwarding applier does.
    SELECT coalesce(semsg_internal.retry_received(
               array_agg(c.letter) FILTER (WHERE c.kind = 'received'),
               force IS TRUE), 0)
           + coalesce(semsg_internal.retry_refused(
                 array_agg(c.letter) FILTER (WHERE c.kind = 'refused')), 0)
           + coalesce(semsg_internal.retry_rules(
                 array_agg(c.letter) FILTER (WHERE c.kind = 'rule'), force IS TRUE), 0)
    FROM semsg_internal.chosen_letters(id, reason, sender, command, prefix, before) c;
END;
COMMENT ON FUNCTION semsg.retry IS
    'tries dead letters again, by id or by filter, and returns how many are gone';

CREATE OR REPLACE FUNCTION semsg.discard(
    id bigint DEFAULT NULL, reason text DEFAULT NULL, sender text DEFAULT NULL,
    command text DEFAULT NULL, prefix text DEFAULT NULL, before timestamptz DEFAULT NULL,
    if_exists boolean DEFAULT false)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    chosen bigint[];
    discarded bigint;
BEGIN
    IF if_exists AND id IS NOT NULL AND NOT EXISTS (SELECT FROM semsg_internal.dead_letter d WHERE d.id = id) THEN
        RETURN 0;
    END IF;
    -- Not a subquery of the DELETE, which would skip the check of the arguments if the table
    -- were empty.
    chosen := ARRAY(
        SELECT letter FROM semsg_internal.chosen_letters(id, reason, sender, command, prefix, before));

    WITH gone AS (
        DELETE FROM semsg_internal.dead_letter d WHERE d.id IN (SELECT unnest(chosen))
        RETURNING d.sent_message, d.verified, d.sender, d.reason, d.command, d.entries, d.created),
    -- Receipts report the changes that are now never applied.  An unverified letter has not used up
    -- its message's number, and the rename behind a "renamed in" letter was applied.
    unapplied AS (
        SELECT g.sender, coalesce(g.entries, 1) AS entries, g.created FROM gone g
        WHERE g.verified AND g.sender IS NOT NULL AND g.reason <> 'renamed in'
          AND (g.command IN ('Reconcile', 'Probe', 'Receipt')) IS NOT TRUE),
    earlier AS (
        DELETE FROM semsg_internal.discarded t WHERE t.sender IN (SELECT u.sender FROM unapplied u)
        RETURNING t.sender, t.entries, t.created),
    counted AS (
        INSERT INTO semsg_internal.discarded (sender, entries, created)
        SELECT t.sender, sum(t.entries), max(t.created) FROM (TABLE unapplied UNION ALL TABLE earlier) t
        GROUP BY t.sender),
    -- Otherwise the journal would show them as sent.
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
