-- Whether a reconciliation without findings proves that lost messages have left no trace.
--
-- A run notes in "passed_over" the attributes that this side lists and that may differ all the same:
-- those that it was told to leave out, ACLs that the peer's version cannot compare, owners and ACLs
-- that only one side has, and checksums of different types.  A file with an invalid name does not
-- count, since no message can have named it.
-- end_divergence() and dismiss_reconciled_gaps() go by that.

-- Those of the attributes that one of the commands carries.  NULL stands for all commands.
CREATE OR REPLACE FUNCTION semsg_internal.carried_attributes(attributes text[], commands text[]) RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY(
    SELECT a FROM unnest(semsg_internal.known_attributes()) a
    WHERE a = ANY (attributes)
      AND (commands IS NULL OR commands && CASE
          WHEN a IN ('size', 'checksum') THEN '{AddReplica,FileChanged}'
          WHEN a IN ('username', 'groupname') THEN '{Chown}'
          WHEN a = 'mode' THEN '{Chmod,SetACL}'
          WHEN a = 'acl' THEN '{SetACL}'
          ELSE '{AddReplica,FileAvailable,FileNotAvailable}'::text[] END));

-- Whether a run that is done shows that both sides agree on all that the commands carry.
CREATE OR REPLACE FUNCTION semsg_internal.proves_agreement(r semsg_internal.run, commands text[]) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (r).findings = 0 AND (r).in_flight = 0 AND (r).passed_over IS NOT NULL
       AND semsg_internal.carried_attributes((r).passed_over, commands) = '{}';

-- Whether a SetACL may have been lost on the way to or from a DN, and nobody has mended that yet.
CREATE OR REPLACE FUNCTION semsg_internal.may_have_lost_acls(of_dn text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM semsg_internal.peer p
                   JOIN semsg_internal.peer_state s ON s.peer = p.name
                   JOIN semsg_internal.route r ON r.name = p.route
                   WHERE p.dn = of_dn AND s.diverged_at IS NOT NULL AND coalesce('SetACL' = ANY (r.commands), true))
        OR EXISTS (SELECT FROM semsg_internal.gap g
                   JOIN semsg_internal.sender s ON s.id = g.sender
                   JOIN semsg_internal.trust t USING (subject)
                   WHERE s.subject = of_dn AND 'SetACL' = ANY (t.commands));
END $$;

-- If the latest reconciliation with a diverged peer had no findings, a sentence on why it did not end
-- that state and what to run.  Otherwise NULL.
CREATE OR REPLACE FUNCTION semsg_internal.why_still_diverged(of_peer text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT format('Run %s found nothing, but ', r.id) || CASE
            WHEN r.in_flight > 0 THEN 'files were in flight. Run it again.'
            WHEN NOT r.attributes @> missed
            THEN format('did not compare %s. Leave out attributes. A peer of version 1.0 cannot compare ACLs.',
                        array_to_string(ARRAY(SELECT a FROM unnest(missed) a WHERE a <> ALL (r.attributes)), ', '))
            WHEN 'checksum' = ANY (missed)
            THEN 'some checksums have different types. Have both sides list one type, or run a backfill.'
            WHEN missed <> '{}'
            THEN format('some files have their %s on one side only. Add nulls_differ => true to see those.',
                        array_to_string(missed, ' or '))
            ELSE 'did not cover the whole prefix in every listing.' END
        FROM semsg_internal.peer p
        JOIN semsg_internal.peer_state s ON s.peer = p.name
        JOIN semsg_internal.route t ON t.name = p.route,
             LATERAL (SELECT * FROM semsg_internal.run
                      WHERE kind = 'reconcile' AND state = 'done' AND peer = p.dn AND started_at >= s.diverged_at
                      ORDER BY id DESC LIMIT 1) r,
             semsg_internal.carried_attributes(r.passed_over, t.commands) missed
        WHERE p.name = of_peer AND r.findings = 0);
END $$;
