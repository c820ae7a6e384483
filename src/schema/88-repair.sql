-- Turns findings into notifications, which make the other side like this one, or into handler
-- calls, which make this side like the other.

CREATE FUNCTION semsg_internal.check_repair(
    run bigint, action text, kinds text[], missing text, max_share double precision)
RETURNS semsg_internal.run
LANGUAGE plpgsql AS $$
DECLARE
    r semsg_internal.run := semsg_internal.existing_run(run);
    share numeric := r.findings::numeric / greatest(r.files_here, r.files_there, 1);
BEGIN
    IF (action IN ('notify', 'apply') AND missing IN ('FileNotAvailable', 'FileDeleted')
        AND coalesce(kinds, '{}') <@ '{only_here,only_there,differs}' AND max_share >= 0) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'action, kinds, missing or max_share is not valid',
            HINT = 'action is notify or apply, the kinds are only_here, only_there and differs, missing is '
                   'FileNotAvailable or FileDeleted, and max_share is from 0 to 1.';
    ELSIF r.kind NOT IN ('compare', 'reconcile') OR r.state <> 'done' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('run %s is not a comparison or reconciliation that is done', run);
    ELSIF least(share, 1) > max_share THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('too many files differ to be repaired: %s, with %s here and %s there',
                             r.findings, r.files_here, r.files_there),
            DETAIL = 'That usually means a wrong prefix or a truncated dump.',
            HINT = format('If the findings are right, add max_share => %s.', trim_scale(ceil(least(share, 1) * 100) / 100));
    ELSIF action = 'notify' AND semsg_internal.routed_commands(NULL) = '{}' THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'there is no route to send repairs on';
    END IF;
    RETURN r;
END $$;

-- The entries that mend one finding.  "state" is this side's, as entries.  A dump is right about
-- which files exist, so then either action reports the lost ones.
CREATE FUNCTION semsg_internal.mending_entries(
    f semsg_internal.finding, state bytea, is_dump boolean, applying boolean, missing text)
RETURNS SETOF bytea
LANGUAGE plpgsql AS $$
DECLARE
    name bytea := coalesce((f.here).name, (f.there).name, f.file);
    mended int := (SELECT bit_or(semsg_internal.written_by(d)) FROM unnest(f.differences) d);
BEGIN
    IF f.kind <> 'differs' AND (f.kind = 'only_here') = (is_dump OR applying) THEN
        RETURN NEXT semsg_internal.make_entry(missing, name);
    ELSIF NOT applying THEN
        RETURN QUERY SELECT e.entry FROM semsg_internal.split_pack(state) e
        WHERE mended & 32 <> 0 AND NOT is_dump
                  AND (f.kind = 'only_here' OR EXISTS (SELECT FROM semsg_internal.split_pack(state) WHERE writes & 32 <> 0))
           OR e.writes & mended <> 0 AND e.writes & 34 = 0;
    ELSIF f.kind = 'differs' THEN
        RETURN QUERY
        SELECT semsg_internal.make_entry('Chown', name, (f.there).username, (f.there).groupname)
        WHERE mended & 12 <> 0
        UNION ALL
        SELECT semsg_internal.make_entry('Chmod', name, (f.there).mode) WHERE mended & 1 <> 0
        UNION ALL
        SELECT semsg_internal.make_entry(
            CASE WHEN (f.there).available THEN 'FileAvailable' ELSE 'FileNotAvailable' END, name)
        WHERE mended & 16 <> 0;
    END IF;
END $$;

CREATE FUNCTION semsg_internal.lock_applying() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_lock_applying';

-- Returns the entries for the chosen findings, and notes why the others have none.  It reads the
-- listing again, and only then takes the worker's lock, under which the journal stands still.
CREATE FUNCTION semsg_internal.plan_repair(
    run bigint, action text, kinds text[], prefixes text[], ids bigint[], missing text,
    max_share double precision)
RETURNS TABLE (finding bigint, entry bytea)
LANGUAGE plpgsql SET enable_seqscan = on SET enable_bitmapscan = on SET enable_nestloop = off
SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    applying boolean := action = 'apply';
    r semsg_internal.run;
    within text[];
BEGIN
    missing := semsg_internal.command_name(missing);
    r := semsg_internal.check_repair(run, action, kinds, missing, max_share);
    within := ARRAY(SELECT unnest((semsg_internal.scope_of(p)).prefixes)
                    FROM unnest(coalesce(prefixes, '{*}')) p);

    -- Under the negative id, where the reconciler's clearing up does not look.
    INSERT INTO semsg_internal.bucket_file
    SELECT -run, l.place, l FROM semsg_internal.listed_files(
        semsg_internal.sources(r.listing), r, 20,
        ARRAY(SELECT DISTINCT semsg_internal.place_of(r.token, f.file) >> 28
              FROM semsg_internal.finding f WHERE f.run = run),
        CASE WHEN applying THEN '{}' ELSE semsg_internal.routed_commands(NULL) END) l;
    PERFORM CASE WHEN applying THEN semsg_internal.lock_applying() ELSE semsg_internal.lock_sealing() END;

    RETURN QUERY
    WITH present AS (DELETE FROM semsg_internal.bucket_file b WHERE b.run = -run RETURNING b.listed),
    chosen AS (
        SELECT DISTINCT ON (f.id) f.id, e.entries,
               ((f.here).file IS NULL) <> ((p.listed).file IS NULL)
               OR applying AND semsg_internal.differences(f.here, p.listed) && f.differences AND f.kind = 'differs'
               OR f.notified IS DISTINCT FROM 'sent' AND EXISTS (
                   SELECT FROM unnest(e.entries) one, semsg_internal.split_pack(one) s
                   WHERE s.writes & c.writes <> 0) AS outdated
        FROM semsg_internal.finding f
        LEFT JOIN present p ON (p.listed).file = f.file
        LEFT JOIN semsg_internal.changed_files(r.started_at, false) c ON c.file = f.file,
        LATERAL (SELECT ARRAY(SELECT semsg_internal.mending_entries(
                     f, (p.listed).entries, r.kind = 'compare', applying, missing)) OFFSET 0) e (entries)
        WHERE f.run = run AND coalesce(f.kind = ANY (kinds), true) AND coalesce(f.id = ANY (ids), true)
          AND semsg_internal.file_within(f.file, within)
          AND CASE WHEN applying THEN f.applied IS DISTINCT FROM 'applied' ELSE f.notified IS DISTINCT FROM 'sent' END
        ORDER BY f.id),
    noted AS (
        UPDATE semsg_internal.finding f
        SET notified = CASE WHEN applying THEN f.notified ELSE o.outcome END,
            applied = CASE WHEN applying THEN o.outcome ELSE f.applied END
        FROM (SELECT c.id, CASE WHEN c.outdated THEN 'changed since' WHEN c.entries = '{}' THEN 'no command'
                                WHEN NOT applying THEN 'sent' END AS outcome FROM chosen c) o
        WHERE f.run = run AND f.id = o.id)
    SELECT c.id, e.one FROM chosen c, unnest(c.entries) WITH ORDINALITY e (one, n)
    WHERE NOT c.outdated
    -- Handlers take one command at a time, and the second byte of a pack names it.
    ORDER BY CASE WHEN applying THEN get_byte(e.one, 1) END, c.id, e.n;
END $$;

-- In C, and not SECURITY DEFINER, for the same reason as retry().
CREATE FUNCTION semsg.repair(
    run bigint, action text DEFAULT 'notify', kinds text[] DEFAULT NULL, prefixes text[] DEFAULT NULL,
    ids bigint[] DEFAULT NULL, missing text DEFAULT 'FileNotAvailable',
    max_share double precision DEFAULT 0.05)
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_repair';
COMMENT ON FUNCTION semsg.repair IS
    'turns a run''s findings into notifications or handler calls, and returns how many entries';

CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.repair');
