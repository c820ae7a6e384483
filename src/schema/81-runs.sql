-- Runs: each call of backfill(), compare(), reconcile() or ping(), and each answer to a peer.

-- digest.c reads path, prefixes, token and attributes.
CREATE TABLE semsg_internal.run (
    id bigserial PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('backfill', 'compare', 'reconcile', 'answer', 'ping')),
    state text NOT NULL DEFAULT 'running' CHECK (state IN ('running', 'done', 'failed')),
    peer text,
    listing text,
    prefixes text[],            -- as on the wire; the first is the one that was asked for
    path text,                  -- the listing's $1
    token uuid NOT NULL DEFAULT gen_random_uuid(),      -- its name on the wire, and its hash key
    attributes text[],
    timeout interval,
    started_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at timestamptz,
    due_at timestamptz DEFAULT '-infinity',     -- NULL once the reconciler is through with it
    served_at timestamptz NOT NULL DEFAULT '-infinity',
    worked interval NOT NULL DEFAULT '0',
    progress text,
    files_here bigint,
    files_there bigint,
    findings bigint,
    in_flight bigint,
    entries bigint,
    unusable bigint,
    error text);
CREATE INDEX ON semsg_internal.run (token);
CALL semsg_internal.vacuum_often('semsg_internal.run');

-- The publisher then asks for a reconciler, also after COMMIT PREPARED.
CREATE TRIGGER tell_workers AFTER INSERT ON semsg_internal.run
FOR EACH ROW WHEN (NEW.kind IN ('backfill', 'reconcile', 'ping'))
EXECUTE FUNCTION semsg_internal.configuration_changed();
ALTER TABLE semsg_internal.run ENABLE ALWAYS TRIGGER tell_workers;

-- A file of a listing, a dump or a peer.  What is not compared is NULL.  Bytes are as on the wire.
CREATE TYPE semsg_internal.listed_file AS (
    file bytea,                 -- its name in normal form
    name bytea,                 -- as it would be sent, if that is not the same
    filename bytea,             -- as it was listed, if that is not the same
    place bigint,               -- see digest.c
    hash bigint,
    size bigint,
    checksum text,
    mode int,
    username bytea,
    groupname bytea,
    available boolean,
    entries bytea);             -- a pack of the entries that say what its state is

-- Like the other tables that can be large, this has no foreign key to check for each row.
CREATE TABLE semsg_internal.finding (
    run bigint,
    id bigserial,
    file bytea NOT NULL,
    kind text NOT NULL,
    differences text[] NOT NULL,
    here semsg_internal.listed_file,
    there semsg_internal.listed_file,
    notified text,              -- the outcomes of repair()
    applied text,
    planned bytea[],            -- the entries that it has still to send or apply, within its call
    PRIMARY KEY (run, id));

CALL semsg_internal.keep_in_dumps(
    'semsg_internal.run', 'semsg_internal.run_id_seq',
    'semsg_internal.finding', 'semsg_internal.finding_id_seq');

-- The run's files, or only those in some buckets of a depth.  With commands, "entries" is filled in.
CREATE FUNCTION semsg_internal.listed_files(
    sources semsg_internal.source[], run semsg_internal.run, depth int DEFAULT 0,
    buckets bigint[] DEFAULT '{0}', commands text[] DEFAULT '{}')
RETURNS SETOF semsg_internal.listed_file
LANGUAGE c STRICT ROWS 1000000 AS 'MODULE_PATHNAME', 'semsg_listed_files';

CREATE FUNCTION semsg_internal.display(wire bytea) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'semsg_display_bytes';

-- The command of a pack's first entry.
CREATE FUNCTION semsg_internal.command_of(pack bytea) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'semsg_command_of';

-- The normal form of a name as this database would send it, or NULL.
CREATE FUNCTION semsg_internal.file_of(name bytea) RETURNS bytea
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'semsg_file_of';

-- Where a prefix's files are on the wire: under its own URL, and under those of the maps below it.
CREATE FUNCTION semsg_internal.scope_of(prefix text, OUT prefixes text[], OUT path text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    wire text;
BEGIN
    prefix := semsg_internal.normal_prefix(btrim(prefix));
    path := coalesce(semsg.to_path(prefix), prefix);
    wire := semsg.normal_name(semsg.to_url(path));
    prefixes := wire || ARRAY(
        SELECT m.normal_url FROM semsg_internal.name_map m
        WHERE m.send AND semsg.name_within(m.path, ARRAY[scope_of.path])
          AND NOT semsg.name_within(m.normal_url, ARRAY[wire]));
    IF path = '*' OR EXISTS (SELECT FROM semsg_internal.name_map m
                             WHERE semsg.name_within(m.normal_url, ARRAY[wire])
                               AND NOT semsg.name_within(m.path, ARRAY[scope_of.path])) THEN
        path := '';
    END IF;
END $$;

-- Those of the wanted attributes, by default all, that every source has.
CREATE FUNCTION semsg_internal.common_attributes(sources semsg_internal.source[], wanted text[])
RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    known CONSTANT text[] := '{size,checksum,mode,username,groupname,available}';
BEGIN
    wanted := ARRAY(SELECT lower(btrim(w)) FROM unnest(coalesce(wanted, known)) w);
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

-- Checksums are compared if they are of one type, or as long as each other where one has none.
CREATE FUNCTION semsg_internal.checksums_differ(a text, b text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN a <> b AND ltrim(split_part(a, ':', -1), '0') <> ltrim(split_part(b, ':', -1), '0')
       AND CASE WHEN a LIKE '%:%' AND b LIKE '%:%' THEN split_part(a, ':', 1) = split_part(b, ':', 1)
                ELSE length(split_part(a, ':', -1)) = length(split_part(b, ':', -1)) END;

CREATE FUNCTION semsg_internal.differences(a semsg_internal.listed_file, b semsg_internal.listed_file)
RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN array_remove(ARRAY[
    CASE WHEN (a).file IS NULL OR (b).file IS NULL THEN 'existence' END,
    CASE WHEN (a).size <> (b).size THEN 'size' END,
    CASE WHEN semsg_internal.checksums_differ((a).checksum, (b).checksum) THEN 'checksum' END,
    CASE WHEN (a).mode <> (b).mode THEN 'mode' END,
    CASE WHEN (a).username <> (b).username THEN 'username' END,
    CASE WHEN (a).groupname <> (b).groupname THEN 'groupname' END,
    CASE WHEN (a).available <> (b).available THEN 'available' END], NULL);

CREATE FUNCTION semsg_internal.finding_kind(here bytea, there bytea) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN there IS NULL THEN 'only_here' WHEN here IS NULL THEN 'only_there' ELSE 'differs' END;

-- The SEMSG_WRITES_* bit of the entries that can change an attribute.
CREATE FUNCTION semsg_internal.written_by(attribute text) RETURNS int
LANGUAGE sql IMMUTABLE
RETURN CASE attribute WHEN 'mode' THEN 1 WHEN 'username' THEN 4 WHEN 'groupname' THEN 8
                      WHEN 'available' THEN 16 ELSE 32 END;

-- The files of the entries that were sent or received since a time, what those write, and whether
-- they all say that it is missing.  With "waiting", also of earlier ones that are still on their way.
-- An entry that was refused or skipped does not count, or any sender could hide any finding.
CREATE FUNCTION semsg_internal.changed_files(
    since timestamptz, waiting boolean, OUT file bytea, OUT writes int, OUT only_missing boolean)
RETURNS SETOF record
LANGUAGE sql STABLE SET enable_nestloop = on BEGIN ATOMIC
    SELECT semsg_internal.file_of(e.file), bit_or(e.writes),
           bool_and(semsg_internal.command_of(e.entry) IN ('FileNotAvailable', 'FileDeleted'))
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
         LATERAL (SELECT convert_to(m.outcomes, 'SQL_ASCII') OFFSET 0) o (letters),
         semsg_internal.split_pack(m.pack) e
    WHERE e.writes <> 0 AND semsg_internal.file_within(e.file, m.allowed) IS NOT FALSE
      AND coalesce(semsg_internal.outcome_name(chr(get_byte(o.letters, e.number - 1))), '')
          NOT IN ('dead letter', 'skipped')
    GROUP BY 1;
END;

CREATE FUNCTION semsg_internal.existing_run(id bigint) RETURNS semsg_internal.run
LANGUAGE plpgsql AS $$
DECLARE
    found_run semsg_internal.run;
BEGIN
    SELECT * INTO found_run FROM semsg_internal.run r WHERE r.id = existing_run.id FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_missing('run', id::text, 'runs');
    END IF;
    RETURN found_run;
END $$;

-- For runs that clear_run() is through with.
CREATE FUNCTION semsg_internal.delete_runs(ids bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM semsg_internal.run WHERE id = ANY (ids);
    DELETE FROM semsg_internal.finding WHERE run = ANY (ids);
    DELETE FROM semsg_internal.ping WHERE run = ANY (ids);
END $$;

-- Keeps the latest hundred runs of a kind, and all of the last hour's.
CREATE FUNCTION semsg_internal.prune_runs(of_kind text) RETURNS void
LANGUAGE sql RETURN semsg_internal.delete_runs(ARRAY(
    SELECT id FROM semsg_internal.run
    WHERE kind = of_kind AND due_at IS NULL AND finished_at < clock_timestamp() - interval '1 hour'
      AND id < (SELECT id FROM semsg_internal.run WHERE kind = of_kind ORDER BY id DESC OFFSET 99 LIMIT 1)
    FOR UPDATE SKIP LOCKED));

-- The reconciler then clears away what the run was working with.
CREATE FUNCTION semsg_internal.end_run(run bigint, problem text) RETURNS void
LANGUAGE sql BEGIN ATOMIC
    UPDATE semsg_internal.run
    SET state = CASE WHEN problem IS NULL THEN 'done' ELSE 'failed' END, error = problem,
        progress = NULL, finished_at = clock_timestamp(), due_at = '-infinity'
    WHERE id = end_run.run AND state = 'running';
END;

CREATE VIEW semsg.runs AS
SELECT id, kind, state, peer, prefixes[1] AS prefix, listing, attributes, started_at, finished_at,
       CASE WHEN state = 'running' THEN coalesce(progress, 'waiting for its turn') END AS progress,
       files_here, files_there, findings, in_flight, entries, unusable, error
FROM semsg_internal.run;
COMMENT ON VIEW semsg.runs IS 'each backfill, comparison, reconciliation and ping, and how far it is';

CREATE FUNCTION semsg_internal.describe_file(f semsg_internal.listed_file) RETURNS jsonb
LANGUAGE sql STABLE
RETURN CASE WHEN (f).file IS NOT NULL THEN jsonb_strip_nulls(jsonb_build_object(
    'size', (f).size, 'checksum', (f).checksum, 'mode', semsg.mode_text((f).mode),
    'username', semsg_internal.display((f).username),
    'groupname', semsg_internal.display((f).groupname), 'available', (f).available)) END;

CREATE VIEW semsg.findings AS
SELECT run, id,
       semsg_internal.display(CASE WHEN kind = 'only_there' THEN coalesce((there).filename, file)
                                   ELSE coalesce((here).filename, file) END) AS filename,
       kind, array_remove(differences, 'existence') AS differences,
       semsg_internal.describe_file(here) AS here, semsg_internal.describe_file(there) AS there,
       notified, applied
FROM semsg_internal.finding;
COMMENT ON VIEW semsg.findings IS 'the files that a run found only here, only there, or different';

CALL semsg_internal.allow('monitor', 'SELECT ON semsg.runs, semsg.findings',
    'EXECUTE ON FUNCTION semsg_internal.display, semsg_internal.describe_file');
