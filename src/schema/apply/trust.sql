-- Who may send what.  DNs are kept in canonical form.

-- Returns the anchor columns of a trust that names these anchors, or keeps its own if there are none.
-- An issuer that it already has keeps its pinned root.
CREATE OR REPLACE FUNCTION semsg_internal.with_anchors(
    t semsg_internal.trust, named text[], OUT issuer text, OUT root text, OUT other_anchors jsonb)
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF named = '{}' THEN
        SELECT t.issuer, t.root, coalesce(t.other_anchors, '{}') INTO issuer, root, other_anchors;
        RETURN;
    END IF;
    SELECT jsonb_object_agg(anchor, CASE WHEN semsg_internal.is_fingerprint(anchor) THEN anchor ELSE a.root END),
           min(anchor COLLATE "C") FILTER (WHERE NOT semsg_internal.is_fingerprint(anchor))
    INTO other_anchors, issuer
    FROM unnest(named) anchor LEFT JOIN semsg_internal.anchors(t) a USING (anchor);
    root := other_anchors ->> issuer;
    other_anchors := other_anchors - coalesce(issuer, '');
END $$;

-- Warns if a sender that has been heard goes on under anchors that were never named with its old ones.
CREATE OR REPLACE PROCEDURE semsg_internal.warn_of_new_sender(t semsg_internal.trust, named text[])
LANGUAGE plpgsql AS $$
DECLARE
    former text[] := ARRAY(SELECT anchor FROM semsg_internal.anchors(t) ORDER BY anchor COLLATE "C");
    ids int[] := semsg_internal.sender_ids(t.subject, former);
BEGIN
    IF named <> '{}' AND ids <> '{}' AND NOT ids && semsg_internal.sender_ids(t.subject, named) THEN
        RAISE WARNING USING
            MESSAGE = format('%s now counts as another sender than it did under %s',
                             t.subject, array_to_string(former, ' and ')),
            DETAIL = 'The messages of the two are not ordered, so an older value can replace a newer one. '
                     'A sender that has this database as a peer will report it as diverged.',
            HINT = 'If they are one sender, name both in "issuers" or "keys" at once, and then reconcile.';
    END IF;
END $$;

CREATE OR REPLACE FUNCTION semsg.trust(
    dn text, commands text[], prefixes text[], issuer text DEFAULT NULL,
    lfn_prefixes text[] DEFAULT NULL, allow_proxy boolean DEFAULT false,
    spec_signature boolean DEFAULT false, max_entries_per_hour bigint DEFAULT NULL,
    key text DEFAULT NULL, issuers text[] DEFAULT NULL, keys text[] DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    wanted semsg_internal.trust;
    present semsg_internal.trust;
    named text[];
BEGIN
    IF coalesce(cardinality(commands), 0) = 0 OR prefixes IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'a sender must be trusted for some commands and some prefixes',
            HINT = 'For example, commands => ''{Chmod,Chown}'', prefixes => ''{/data}''.';
    END IF;
    IF max_entries_per_hour < 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'max_entries_per_hour must not be negative';
    END IF;

    -- Taken for "none named", an empty list would go on trusting what it was meant to withdraw.
    IF num_nonnulls(issuers, keys) > 0 AND num_nonnulls(VARIADIC issuers || keys || issuer || key) = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'no issuer or key is named',
            HINT = 'Leave "issuers" and "keys" out to keep the present ones, or call semsg.distrust().';
    END IF;

    wanted.subject := semsg_internal.normal_dn(semsg_internal.required(dn, 'dn'));
    named := ARRAY(
        SELECT semsg_internal.normal_dn(i) FROM unnest(issuers || issuer) i WHERE i IS NOT NULL
        UNION
        SELECT semsg_internal.normal_fingerprint(k) FROM unnest(keys || key) k WHERE k IS NOT NULL);
    wanted.commands := semsg_internal.command_list(commands);
    wanted.prefixes := semsg_internal.prefix_list(prefixes);
    wanted.lfn_prefixes := semsg_internal.prefix_list(coalesce(lfn_prefixes, prefixes));
    wanted.allow_proxy := allow_proxy IS TRUE;
    wanted.spec_signature := spec_signature IS TRUE;
    wanted.max_entries_per_hour := max_entries_per_hour;

    SELECT * INTO present FROM semsg_internal.trust t WHERE t.subject = wanted.subject;
    SELECT * INTO wanted.issuer, wanted.root, wanted.other_anchors
    FROM semsg_internal.with_anchors(present, named);
    IF wanted IS NOT DISTINCT FROM present THEN
        RETURN;
    END IF;
    IF cardinality(named) > 1
       AND NOT named <@ ARRAY(SELECT anchor FROM semsg_internal.anchors(present)) THEN
        CALL semsg_internal.join_senders(wanted.subject, named);
    END IF;
    CALL semsg_internal.warn_of_new_sender(present, named);

    -- The anchors are worked out again, since the applier may have pinned one meanwhile.
    INSERT INTO semsg_internal.trust AS t (
        subject, issuer, root, other_anchors, commands, prefixes, lfn_prefixes, allow_proxy,
        spec_signature, max_entries_per_hour)
    VALUES (wanted.subject, wanted.issuer, wanted.root, wanted.other_anchors, wanted.commands,
            wanted.prefixes, wanted.lfn_prefixes, wanted.allow_proxy, wanted.spec_signature,
            wanted.max_entries_per_hour)
    ON CONFLICT (subject) DO UPDATE
    SET (issuer, root, other_anchors) = (SELECT * FROM semsg_internal.with_anchors(t, named)),
        commands = excluded.commands, prefixes = excluded.prefixes,
        lfn_prefixes = excluded.lfn_prefixes, allow_proxy = excluded.allow_proxy,
        spec_signature = excluded.spec_signature,
        max_entries_per_hour = excluded.max_entries_per_hour;
END $$;
COMMENT ON FUNCTION semsg.trust IS
    'lets a sender use some commands on some files, in place of what it could do before';

CREATE OR REPLACE FUNCTION semsg.distrust(dn text, if_exists boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM semsg_internal.trust WHERE subject = semsg_internal.normal_dn(dn);
    IF NOT FOUND AND if_exists IS NOT TRUE THEN
        CALL semsg_internal.refuse_missing('trusted sender', dn, 'trusted_senders');
    END IF;
END $$;
COMMENT ON FUNCTION semsg.distrust IS 'stops trusting a sender, and forgets its issuers and keys';

CREATE OR REPLACE VIEW semsg.trusted_senders AS
SELECT subject AS dn, commands, prefixes, issuer, root, lfn_prefixes, allow_proxy, spec_signature,
       max_entries_per_hour, coalesce(a.issuers, '{}') AS issuers, coalesce(a.roots, '{}') AS roots,
       coalesce(a.keys, '{}') AS keys,
       (SELECT max(renew_by) FROM semsg_internal.sender s
        WHERE s.subject = t.subject AND s.issuer = ANY (a.issuers || a.keys)) AS expires
FROM semsg_internal.trust t,
     LATERAL (SELECT array_agg(anchor) FILTER (WHERE NOT is_key) AS issuers,
                     array_agg(root) FILTER (WHERE NOT is_key) AS roots,
                     array_agg(anchor) FILTER (WHERE is_key) AS keys
              FROM (SELECT anchor, root, NOT starts_with(anchor, '/') AS is_key
                    FROM semsg_internal.trusted_anchor WHERE subject = t.subject
                    ORDER BY anchor COLLATE "C") sorted) a;
COMMENT ON VIEW semsg.trusted_senders IS 'who may send which commands for which files';

-- Returns how many of the wanted entries fit within the sender's hourly limit, and adds those to
-- its usage.  Needs the applying lock.
CREATE OR REPLACE FUNCTION semsg_internal.charge_hourly_limit(
    sender_id int, wanted int, hourly_limit bigint)
RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    this_minute timestamptz := date_trunc('minute', clock_timestamp());
    allowed int;
BEGIN
    DELETE FROM semsg_internal.sender_usage
    WHERE sender = sender_id AND minute < this_minute - interval '1 hour';
    -- What was charged while the clock was ahead counts for an hour from now.
    WITH ahead AS (
        DELETE FROM semsg_internal.sender_usage WHERE sender = sender_id AND minute > this_minute
        RETURNING entries)
    INSERT INTO semsg_internal.sender_usage AS u (sender, minute, entries)
    SELECT sender_id, this_minute, sum(entries) FROM ahead HAVING count(*) > 0
    ON CONFLICT (sender, minute) DO UPDATE SET entries = u.entries + excluded.entries;

    SELECT greatest(0, least(wanted, hourly_limit - coalesce(sum(entries), 0))) INTO allowed
    FROM semsg_internal.sender_usage WHERE sender = sender_id;
    IF allowed > 0 THEN
        INSERT INTO semsg_internal.sender_usage AS u (sender, minute, entries)
        VALUES (sender_id, this_minute, allowed)
        ON CONFLICT (sender, minute) DO UPDATE SET entries = u.entries + excluded.entries;
    END IF;
    RETURN allowed;
END $$;

CALL semsg_internal.allow('monitor', 'SELECT ON semsg.trusted_senders');
CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.trust, semsg.distrust');
