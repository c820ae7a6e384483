-- Findings: the files that a run reads, how two of them differ, and which were changing meanwhile.

-- The run's files, or only those in some buckets of a depth.  With commands, "entries" is filled in.
CREATE OR REPLACE FUNCTION semsg_internal.listed_files(
    sources semsg_internal.source[], run semsg_internal.run, depth int DEFAULT 0,
    buckets bigint[] DEFAULT '{0}', commands text[] DEFAULT '{}')
RETURNS SETOF semsg_internal.listed_file
LANGUAGE c STRICT ROWS 1000000 AS 'MODULE_PATHNAME', 'semsg_listed_files';

-- All the run's files, and a row of NULLs for each invalid name, so that one reading counts those too.
CREATE OR REPLACE FUNCTION semsg_internal.listed_rows(sources semsg_internal.source[], run semsg_internal.run)
RETURNS SETOF semsg_internal.listed_file
LANGUAGE c STRICT ROWS 1000000 AS 'MODULE_PATHNAME', 'semsg_listed_rows';

-- Bytes from the wire as text that is safe to show in the database's encoding.
CREATE OR REPLACE FUNCTION semsg_internal.display(wire bytea) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'semsg_display_bytes';

-- The command of a pack's first entry.
CREATE OR REPLACE FUNCTION semsg_internal.command_of(pack bytea) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'semsg_command_of';

-- The normal form of a name as this database would send it, or NULL.
CREATE OR REPLACE FUNCTION semsg_internal.file_of(name bytea) RETURNS bytea
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'semsg_file_of';

-- The ACL that a pack sets, in normal form, or NULL.
CREATE OR REPLACE FUNCTION semsg_internal.acl_in(pack bytea) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'semsg_acl_in';

-- The attributes that can be compared.
CREATE OR REPLACE FUNCTION semsg_internal.known_attributes() RETURNS text[]
LANGUAGE sql IMMUTABLE RETURN '{size,checksum,mode,username,groupname,available,acl}'::text[];

-- Those of the wanted attributes that every source has.  The default is all but the ACL.
CREATE OR REPLACE FUNCTION semsg_internal.common_attributes(sources semsg_internal.source[], wanted text[])
RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    known CONSTANT text[] := semsg_internal.known_attributes();
BEGIN
    wanted := ARRAY(SELECT lower(btrim(w)) FROM unnest(coalesce(wanted, array_remove(known, 'acl'))) w);
    IF NOT wanted <@ known THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('only these attributes can be compared: %s', array_to_string(known, ', '));
    END IF;
    RETURN ARRAY(
        SELECT a FROM unnest(known) a
        WHERE a = ANY (wanted) AND NOT EXISTS (
            SELECT FROM unnest(sources) s
            WHERE NOT a = ANY (array_replace(semsg_internal.source_columns(s), 'csumvalue', 'checksum'))));
END $$;

-- A run's attributes for common_attributes().  With "with_acl", the default includes the ACL.
CREATE OR REPLACE FUNCTION semsg_internal.wanted_attributes(attributes text[], with_acl boolean) RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN coalesce(attributes, CASE WHEN with_acl THEN semsg_internal.known_attributes() END);

-- Checksums are compared if they are of one type, or as long as each other where one has none.
CREATE OR REPLACE FUNCTION semsg_internal.checksums_comparable(a text, b text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN a LIKE '%:%' AND b LIKE '%:%' THEN split_part(a, ':', 1) = split_part(b, ':', 1)
            ELSE length(split_part(a, ':', -1)) = length(split_part(b, ':', -1)) END;

-- Whether both sides have a checksum, and nothing can be said of the two.
CREATE OR REPLACE FUNCTION semsg_internal.checksums_unchecked(a text, b text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN a <> b AND NOT semsg_internal.checksums_comparable(a, b);

CREATE OR REPLACE FUNCTION semsg_internal.checksums_differ(a text, b text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN a <> b AND ltrim(split_part(a, ':', -1), '0') <> ltrim(split_part(b, ':', -1), '0')
       AND semsg_internal.checksums_comparable(a, b);

-- An ACL of only the owner, the group and the others says no more than a mode, and so equals none.
CREATE OR REPLACE FUNCTION semsg_internal.acls_differ(a bytea, b bytea, nulls_differ boolean) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN coalesce(a <> b, nulls_differ AND coalesce(a, b) NOT LIKE 'u::___,g::___,o::___');

-- The attributes that both files have and that differ, or {existence} if either is missing.  With
-- nulls_differ, also an owner or an ACL that only one of them has.
CREATE OR REPLACE FUNCTION semsg_internal.differences(
    a semsg_internal.listed_file, b semsg_internal.listed_file, nulls_differ boolean)
RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN (a).file IS NULL OR (b).file IS NULL THEN '{existence}' ELSE array_remove(ARRAY[
    CASE WHEN (a).size <> (b).size THEN 'size' END,
    CASE WHEN semsg_internal.checksums_differ((a).checksum, (b).checksum) THEN 'checksum' END,
    CASE WHEN (a).mode <> (b).mode THEN 'mode' END,
    CASE WHEN coalesce((a).username <> (b).username,
                       nulls_differ AND num_nulls((a).username, (b).username) = 1) THEN 'username' END,
    CASE WHEN coalesce((a).groupname <> (b).groupname,
                       nulls_differ AND num_nulls((a).groupname, (b).groupname) = 1) THEN 'groupname' END,
    CASE WHEN (a).available <> (b).available THEN 'available' END,
    CASE WHEN semsg_internal.acls_differ(semsg_internal.acl_in((a).entries), semsg_internal.acl_in((b).entries),
                                         nulls_differ) THEN 'acl' END], NULL) END;

CREATE OR REPLACE FUNCTION semsg_internal.with_availability(f semsg_internal.listed_file, available boolean)
RETURNS semsg_internal.listed_file
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN (f).file IS NOT NULL
            THEN ((f).file, (f).name, (f).filename, (f).place, (f).hash, (f).size, (f).checksum, (f).mode,
                  (f).username, (f).groupname, available, (f).entries)::semsg_internal.listed_file END;

-- The kind of a finding, from the file's name on each side, which is NULL where it is missing.
CREATE OR REPLACE FUNCTION semsg_internal.finding_kind(here bytea, there bytea) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN there IS NULL THEN 'only_here' WHEN here IS NULL THEN 'only_there' ELSE 'differs' END;

-- The names of the entries that were sent or received since a time, what those write, and whether
-- they all say that the file is missing, or all that it is available.  With "waiting", also of earlier
-- ones that are still on their way.  A renamed directory stands for all that is under it.
-- An entry that was refused or skipped does not count, or any sender could hide any finding.
CREATE OR REPLACE FUNCTION semsg_internal.changed_files(
    since timestamptz, waiting boolean,
    OUT file bytea, OUT is_directory boolean, OUT writes int, OUT only_missing boolean, OUT only_back boolean)
RETURNS SETOF record
LANGUAGE sql STABLE SET enable_nestloop = on BEGIN ATOMIC
    SELECT semsg_internal.file_of(e.file), bool_or(e.is_directory), bit_or(e.writes),
           bool_and(e.command IN ('FileNotAvailable', 'FileDeleted')), bool_and(e.command = 'FileAvailable')
    FROM (SELECT pack, NULL::text AS outcomes, NULL::text[] AS allowed
          FROM (SELECT pack FROM semsg_internal.outbox_chunk WHERE waiting OR queued_at >= since
                UNION ALL
                SELECT semsg_internal.buffered_pack()
                UNION ALL
                SELECT pack FROM semsg_internal.sent_message
                WHERE command <> 'Reconcile'
                  AND (sealed_at >= since
                       OR waiting AND id IN (SELECT message FROM semsg_internal.send_queue))) sent
          UNION ALL
          SELECT early.pack, NULL, t.prefixes
          FROM semsg_internal.early_message early
          JOIN semsg_internal.sender s ON s.id = early.sender
          JOIN semsg_internal.trust t ON t.subject = s.subject
          WHERE (waiting OR early.received_at >= since)
            AND semsg_internal.command_of(early.pack) = ANY (t.commands)
          UNION ALL
          SELECT pack, outcomes, NULL FROM semsg_internal.received_message WHERE received_at >= since) m,
         LATERAL (SELECT convert_to(m.outcomes, 'UTF8') OFFSET 0) o (letters),  -- expanded only once
         semsg_internal.pack_names(m.pack) e
    WHERE e.writes <> 0 AND semsg_internal.file_within(e.file, m.allowed) IS NOT FALSE
      AND coalesce(semsg_internal.outcome_name(chr(get_byte(o.letters, e.number - 1))), '')
          NOT IN ('dead letter', 'skipped')
    GROUP BY 1;
END;

-- The run's files that the catalogue itself has changed since a time, in the same form.  The journal
-- knows nothing of a catalogue that sends nothing, so its listing may have a changes_query.  That takes
-- $1 as the listing does, and returns "filename" and "changed_at", which is infinity during a change.
CREATE OR REPLACE FUNCTION semsg_internal.unsettled_files(
    of_run bigint, since timestamptz,
    OUT file bytea, OUT is_directory boolean, OUT writes int, OUT only_missing boolean, OUT only_back boolean)
RETURNS SETOF record
LANGUAGE plpgsql STABLE SET enable_nestloop = on SET DateStyle = ISO AS $$
DECLARE
    this_run semsg_internal.run := (SELECT r FROM semsg_internal.run r WHERE id = of_run);
    everything int := (SELECT bit_or(semsg_internal.attribute_writes(a))
                       FROM unnest(semsg_internal.known_attributes() || '{existence}') a);
    sources semsg_internal.source[] := ARRAY(
        SELECT (s.name, format(E'SELECT filename FROM (%s\n) c WHERE changed_at >= %L', l.changes_query, since),
                NULL, NULL, s.owner, s.schema)::semsg_internal.source
        FROM unnest(semsg_internal.sources(this_run.listing)) s JOIN semsg_internal.listing l USING (name)
        WHERE l.changes_query IS NOT NULL);
BEGIN
    RETURN QUERY SELECT f.file, false, everything, false, false
    FROM semsg_internal.listed_files(sources, this_run) f;
END $$;

-- Both of those for the files of a run's findings, with what happened to their directories.
CREATE OR REPLACE FUNCTION semsg_internal.changed_findings(
    of_run bigint, since timestamptz,
    OUT file bytea, OUT writes int, OUT only_missing boolean, OUT only_back boolean)
RETURNS SETOF record
LANGUAGE sql STABLE BEGIN ATOMIC
    WITH changed AS MATERIALIZED (SELECT * FROM semsg_internal.changed_files(since, false)
                                  UNION ALL SELECT * FROM semsg_internal.unsettled_files(of_run, since))
    SELECT f.file, bit_or(c.writes), bool_and(c.only_missing), bool_and(c.only_back)
    FROM semsg_internal.finding f
    CROSS JOIN unnest(CASE WHEN EXISTS (SELECT FROM changed WHERE is_directory)
                           THEN semsg_internal.enclosing_names(f.file) ELSE ARRAY[f.file] END) name
    JOIN changed c ON c.file = name AND (c.is_directory OR c.file = f.file)
    WHERE f.run = of_run
    GROUP BY f.file;
END;

CREATE OR REPLACE FUNCTION semsg_internal.describe_file(f semsg_internal.listed_file) RETURNS jsonb
LANGUAGE sql STABLE
RETURN CASE WHEN (f).file IS NOT NULL THEN jsonb_strip_nulls(jsonb_build_object(
    'size', (f).size, 'checksum', (f).checksum, 'mode', semsg.mode_text((f).mode),
    'username', semsg_internal.display((f).username),
    'groupname', semsg_internal.display((f).groupname), 'available', (f).available,
    'acl', semsg_internal.display(semsg_internal.acl_in((f).entries)))) END;

CREATE OR REPLACE VIEW semsg.findings AS
SELECT run, id,
       semsg_internal.display(CASE WHEN kind = 'only_there' THEN coalesce((there).filename, file)
                                   ELSE coalesce((here).filename, file) END) AS filename,
       kind, array_remove(differences, 'existence') AS differences,
       semsg_internal.describe_file(here) AS here, semsg_internal.describe_file(there) AS there,
       notified, applied, confirmed,
       coalesce(first_seen_at, (SELECT coalesce(r.dumped_at, r.started_at) FROM semsg_internal.run r
                                WHERE r.id = finding.run)) AS first_seen_at
FROM semsg_internal.finding;
COMMENT ON VIEW semsg.findings IS 'the files that a run found only here, only there, or different';

CALL semsg_internal.allow('monitor', 'SELECT ON semsg.findings',
    'EXECUTE ON FUNCTION semsg_internal.display, semsg_internal.describe_file',
    'EXECUTE ON FUNCTION semsg_internal.acl_in');
