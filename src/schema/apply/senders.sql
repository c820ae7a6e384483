-- Who is one sender.
--
-- An anchor is what vouches for a DN: an issuer, or a key.  semsg_internal.sender has a row for each
-- DN and anchor.  Order, duplicates, lateness and limits go by a row's id, so that two holders of one
-- DN cannot disturb each other.  Once trust() has named anchors together, their rows all count as
-- one of them, for good.

CREATE OR REPLACE FUNCTION semsg_internal.normal_fingerprint(key text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    key := rtrim(btrim(key, E' \t\r\n'), '=');
    IF key !~* '^SHA256:[a-z0-9+/]{43}$' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('"%s" is not the fingerprint of a key', key),
            HINT = 'It is SHA256: and 43 characters of base64.';
    END IF;
    RETURN 'SHA256:' || right(key, 43);
END $$;

CREATE OR REPLACE FUNCTION semsg_internal.is_fingerprint(anchor text) RETURNS boolean
LANGUAGE sql IMMUTABLE RETURN NOT starts_with(anchor, '/');

-- The anchors of a trusted sender.  A root is NULL until it is pinned, and a key is its own root.
CREATE OR REPLACE FUNCTION semsg_internal.anchors(t semsg_internal.trust, OUT anchor text, OUT root text)
RETURNS SETOF record
LANGUAGE sql IMMUTABLE ROWS 2 BEGIN ATOMIC
    SELECT (t).issuer, (t).root WHERE (t).issuer IS NOT NULL
    UNION ALL
    SELECT key, value FROM jsonb_each_text((t).other_anchors);
END;

-- The same for all senders.  It calls no private function, since monitoring roles read through it.
CREATE OR REPLACE VIEW semsg_internal.trusted_anchor AS
SELECT subject, issuer AS anchor, root FROM semsg_internal.trust WHERE issuer IS NOT NULL
UNION ALL
SELECT subject, key, value FROM semsg_internal.trust, jsonb_each_text(other_anchors);

-- For the applier: pins the root of a named issuer, or both for a sender that has no anchor yet.
-- Returns false if the sender is not trusted under that issuer.
CREATE OR REPLACE FUNCTION semsg_internal.pin_anchor(dn text, signer_issuer text, signer_root text)
RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE semsg_internal.trust SET issuer = signer_issuer, root = signer_root
    WHERE subject = dn AND (issuer = signer_issuer OR issuer IS NULL AND other_anchors = '{}');
    IF NOT FOUND THEN
        UPDATE semsg_internal.trust
        SET other_anchors = other_anchors || jsonb_build_object(signer_issuer, signer_root)
        WHERE subject = dn AND other_anchors ? signer_issuer;
    END IF;
    RETURN FOUND;
END $$;

-- Notes who signed a verified message, and returns the sender's id.  Needs the applying lock.
CREATE OR REPLACE FUNCTION semsg_internal.record_signer(
    dn text, signer_issuer text, signer_root text, used_signature2 boolean, issued timestamptz,
    ends timestamptz)
RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    own semsg_internal.sender;
BEGIN
    INSERT INTO semsg_internal.sender (subject, issuer, root, uses_signature2)
    VALUES (dn, signer_issuer, signer_root, false)
    ON CONFLICT (subject, issuer) DO UPDATE SET root = signer_root RETURNING * INTO own;

    -- A message that was on its way during a renewal must not bring the old dates back.
    UPDATE semsg_internal.sender SET issued_at = issued, renew_by = ends
    WHERE id = own.id AND (issued_at, renew_by) >= (issued, ends) IS NOT true;
    UPDATE semsg_internal.sender SET uses_signature2 = true
    WHERE id = coalesce(own.counts_as, own.id) AND used_signature2 AND NOT uses_signature2;
    RETURN coalesce(own.counts_as, own.id);
END $$;

-- Gives all that is known of sender "other" to sender "kept".  Needs the applying lock.
CREATE OR REPLACE PROCEDURE semsg_internal.merge_sender(kept int, other int)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stream_ids text[] := ARRAY(SELECT DISTINCT stream FROM semsg_internal.seen_range WHERE sender = other);
    stream_id text;
    numbers nummultirange;
    stream_follows text;
    highest_dry_run bigint;
    relation regclass;
BEGIN
    FOREACH stream_id IN ARRAY stream_ids LOOP
        WITH old AS (DELETE FROM semsg_internal.seen_range
                     WHERE sender IN (kept, other) AND stream = stream_id RETURNING *)
        SELECT range_agg(numrange(first, last + 1.0)), max(follows), max(last_dry_run)
        INTO numbers, stream_follows, highest_dry_run FROM old;
        INSERT INTO semsg_internal.seen_range (sender, stream, first, last, follows, last_dry_run)
        SELECT kept, stream_id, lower(r), upper(r) - 1, stream_follows, highest_dry_run FROM unnest(numbers) r;
    END LOOP;

    WITH old AS (DELETE FROM semsg_internal.sender_usage WHERE sender = other RETURNING minute, entries)
    INSERT INTO semsg_internal.sender_usage AS u (sender, minute, entries)
    SELECT kept, minute, entries FROM old
    ON CONFLICT (sender, minute) DO UPDATE SET entries = u.entries + excluded.entries;

    -- These would break a key.  The next probe makes the last two anew.
    DELETE FROM semsg_internal.early_message e USING semsg_internal.early_message k
    WHERE (e.sender, k.sender) = (other, kept) AND (e.stream_id, e.sequence) = (k.stream_id, k.sequence);
    DELETE FROM semsg_internal.gap g USING semsg_internal.gap k
    WHERE g.sender IN (kept, other) AND k.sender IN (kept, other) AND (g.stream, g.last) = (k.stream, k.last)
      AND (g.first, g.sender) > (k.first, k.sender);
    DELETE FROM semsg_internal.probe WHERE sender = other;
    DELETE FROM semsg_internal.answer WHERE sender = other;

    FOR relation IN
        SELECT c.oid FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
        WHERE (c.relnamespace, c.relkind) = ('semsg_internal'::regnamespace, 'r')
          AND (a.attname, a.atttypid) = ('sender', 'int'::regtype)
    LOOP
        EXECUTE format('UPDATE %s SET sender = $1 WHERE sender = $2', relation) USING kept, other;
    END LOOP;

    -- A waiting message, or the one that it waits for, may have come under the other anchor.
    DELETE FROM semsg_internal.early_message e USING semsg_internal.seen_range r
    WHERE (e.sender, r.sender, r.stream) = (kept, kept, e.stream_id) AND e.sequence BETWEEN r.first AND r.last;
    UPDATE semsg_internal.early_message e SET due_at = '-infinity' FROM semsg_internal.seen_range r
    WHERE (e.sender, r.sender, r.stream) = (kept, kept, e.follows_stream)
      AND e.follows_sequence BETWEEN r.first AND r.last;

    UPDATE semsg_internal.sender
    SET (uses_signature2, pruned_created, pruned_sequence, forgotten_created) = (
        SELECT bool_or(s.uses_signature2) OVER (), s.pruned_created, s.pruned_sequence,
               max(s.forgotten_created) OVER ()
        FROM semsg_internal.sender s WHERE s.id IN (kept, other) ORDER BY 2 DESC, 3 DESC LIMIT 1)
    WHERE id = kept;
    UPDATE semsg_internal.sender SET counts_as = kept WHERE other IN (id, counts_as);
END $$;

-- The ids that a DN's messages have gone by under these anchors.
CREATE OR REPLACE FUNCTION semsg_internal.sender_ids(dn text, anchors text[]) RETURNS int[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT DISTINCT coalesce(counts_as, id) FROM semsg_internal.sender
             WHERE subject = dn AND issuer = ANY (anchors) ORDER BY 1);

-- Makes a DN one sender under all these anchors, with all that it has sent under each so far.
CREATE OR REPLACE PROCEDURE semsg_internal.join_senders(dn text, anchors text[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ids int[];
    blocked int[];
    kept int;
    other int;
BEGIN
    PERFORM semsg_internal.lock_applying();
    ids := semsg_internal.sender_ids(dn, anchors);

    -- The keys of a failed rename or a locked entry are hashed with its sender's id, which therefore has to stay.
    blocked := ARRAY(SELECT DISTINCT sender FROM semsg_internal.dead_letter
                     WHERE holds IS NOT NULL AND sender = ANY (ids));
    IF cardinality(blocked) > 1 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('%s has failed renames or locked entries under more than one of these issuers and keys', dn),
            HINT = 'Retry or discard those dead letters first.';
    END IF;
    -- Otherwise the one that receipts name stays, since a change of it makes this database a diverged peer.
    kept := coalesce(
        blocked[1],
        (SELECT sender FROM semsg_internal.probe WHERE sender = ANY (ids) ORDER BY received_at DESC LIMIT 1),
        ids[1]);
    FOREACH other IN ARRAY array_remove(ids, kept) LOOP
        CALL semsg_internal.merge_sender(kept, other);
    END LOOP;

    IF kept IS NULL THEN
        INSERT INTO semsg_internal.sender (subject, issuer, uses_signature2)
        VALUES (dn, anchors[1], false) RETURNING id INTO kept;
    END IF;
    INSERT INTO semsg_internal.sender (subject, issuer, uses_signature2, counts_as)
    SELECT dn, anchor, false, kept FROM unnest(anchors) anchor ON CONFLICT DO NOTHING;
END $$;
