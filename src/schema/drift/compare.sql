-- Compares the listing with a storage dump.

-- Dumps name files as the storage does: without the host, or even relative to the prefix.
CREATE OR REPLACE FUNCTION semsg_internal.dump_source(dump regclass, caller oid, prefix text)
RETURNS semsg_internal.source
LANGUAGE plpgsql AS $$
DECLARE
    others text;
    completed text := 'filename';
    source semsg_internal.source;
BEGIN
    SELECT string_agg(format(', %I', attname), '') INTO others FROM pg_attribute
    WHERE attrelid = dump AND attnum > 0 AND NOT attisdropped AND attname <> 'filename';
    IF prefix <> '*' THEN
        completed := format(
            $sql$CASE WHEN starts_with(filename, '/') THEN %L || filename
                      WHEN filename LIKE '%%://%%' OR starts_with(filename, %L) THEN filename
                      ELSE %L || nullif(filename, '') END$sql$,
            split_part(prefix, '/', 1), prefix, rtrim(prefix, '/') || '/');
    END IF;
    source.name := dump::text;
    source.query := format('SELECT %s AS filename%s FROM %s', completed, others, dump);
    source.owner := caller;
    source.schema := 'pg_catalog'::regnamespace;
    RETURN source;
END $$;

-- The body of compare(), which calls it as a superuser.  The dump is read with the rights of
-- "caller".  Returns the run, which is done by then.
CREATE OR REPLACE FUNCTION semsg_internal.run_comparison(
    caller oid, dump regclass, prefix text, dumped_at timestamptz, listing text, attributes text[],
    nulls_differ boolean, min_age interval, audit text, force boolean)
RETURNS bigint
LANGUAGE plpgsql SET enable_seqscan = on SET enable_bitmapscan = on SET enable_nestloop = off
SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    sources semsg_internal.source[];
    audited semsg_internal.audit;
    returns_wanted boolean;
    reading semsg_internal.run;
    stored semsg_internal.source;
    r semsg_internal.run;
    directories bigint;
    missing bigint;
    missing_name text;
BEGIN
    PERFORM semsg_internal.required(dump::text, 'dump');
    prefix := semsg_internal.normal_prefix(btrim(coalesce(prefix, '*')));
    IF audit IS NOT NULL THEN
        audited := semsg_internal.audit_for_comparison(audit, prefix, listing, dumped_at);
        prefix := audited.prefix;
        listing := audited.listing;
        attributes := coalesce(attributes, audited.attributes);
        nulls_differ := nulls_differ OR audited.nulls_differ;
        min_age := greatest(min_age, audited.min_age);
    END IF;
    sources := semsg_internal.sources(listing);
    attributes := semsg_internal.wanted_attributes(attributes, nulls_differ);
    stored := semsg_internal.dump_source(dump, caller, coalesce(semsg.to_path(prefix), prefix));
    INSERT INTO semsg_internal.run (kind, listing, prefixes, path, attributes, due_at,
                                    nulls_differ, min_age, audit, dumped_at)
    SELECT 'compare', listing, s.prefixes, s.path,
           semsg_internal.common_attributes(sources || stored, attributes), NULL,
           nulls_differ IS TRUE, semsg_internal.checked_min_age(min_age), audited.name,
           semsg_internal.credible_dump_time(dumped_at)
    FROM semsg_internal.scope_of(prefix) s
    RETURNING * INTO r;

    -- That a dump has a file shows that it is back, even if the dump says nothing of availability.
    returns_wanted := attributes IS NULL OR EXISTS (SELECT FROM unnest(attributes) a WHERE lower(btrim(a)) = 'available');
    reading := r;
    reading.attributes := r.attributes || CASE WHEN returns_wanted THEN '{available}'::text[] END;

    WITH listed AS MATERIALIZED (SELECT f FROM semsg_internal.listed_rows(sources, reading) f),
    here AS NOT MATERIALIZED (SELECT f FROM listed WHERE (f).file IS NOT NULL),
    there AS MATERIALIZED (SELECT f FROM semsg_internal.listed_files(ARRAY[stored], r) f),
    forgotten AS (
        DELETE FROM semsg_internal.reported_lost l
        WHERE semsg_internal.file_within(l.file, r.prefixes)
          AND (listing IS NULL OR (SELECT count(*) = 1 FROM semsg.listings))
          AND NOT EXISTS (SELECT FROM here h WHERE (h.f).file = l.file)),
    paired AS (
        SELECT h.f AS ours, t.f AS theirs, semsg_internal.differences(h.f, t.f, r.nulls_differ) AS differences,
               semsg_internal.checksums_unchecked((h.f).checksum, (t.f).checksum) AS is_unchecked,
               returns_wanted AND ((h.f).available IS FALSE AND (t.f).available IS NULL
                                   OR l.file IS NOT NULL AND (t.f).available IS NOT FALSE) AS was_lost
        FROM here h FULL JOIN there t ON (h.f).file = (t.f).file
        LEFT JOIN semsg_internal.reported_lost l
               ON l.file = (h.f).file AND l.reported_at < coalesce(r.dumped_at, r.started_at)),
    -- A file with another size or checksum is not the one that was lost.
    judged AS (
        SELECT *, was_lost AND NOT differences && '{existence,size,checksum}' AS is_back
        FROM paired WHERE differences <> '{}' OR was_lost OR is_unchecked),
    added AS (
        INSERT INTO semsg_internal.finding (run, file, kind, differences, here, there, is_back)
        SELECT DISTINCT ON (2) r.id, coalesce((ours).file, (theirs).file),
               semsg_internal.finding_kind((ours).file, (theirs).file),
               CASE WHEN is_back THEN array_remove(differences, 'available') || '{available}' ELSE differences END,
               CASE WHEN is_back THEN semsg_internal.with_availability(ours, false)
                    WHEN 'available' = ANY (r.attributes) THEN ours
                    ELSE semsg_internal.with_availability(ours, NULL) END,
               CASE WHEN is_back THEN semsg_internal.with_availability(theirs, true) ELSE theirs END, is_back
        FROM judged WHERE differences <> '{}' OR was_lost
        RETURNING 1)
    SELECT count((f).file), count(*) - count((f).file), (SELECT count(*) FROM there),
           (SELECT count(*) FROM added), (SELECT count(*) FROM judged WHERE is_unchecked)
    INTO r.files_here, r.unusable, r.files_there, r.findings, r.unchecked FROM listed;
    IF r.unchecked > 0 THEN
        RAISE WARNING USING
            MESSAGE = format('files whose checksums were not compared, since their types differ: %s', r.unchecked),
            HINT = 'Make the dump with the listing''s type of checksum, or leave checksum out of the attributes.';
    END IF;

    directories := semsg_internal.drop_dark_directories(r, stored);
    r.files_there := r.files_there - directories;
    r.findings := r.findings - directories;
    SELECT count(*), min(f.filename COLLATE "C") INTO missing, missing_name
    FROM semsg.findings f WHERE f.run = r.id AND f.kind = 'only_here';

    -- A later statement, so that it sees every change that the listing saw.
    DELETE FROM semsg_internal.finding f
    USING (SELECT file FROM semsg_internal.changed_findings(r.id, coalesce(dumped_at, r.started_at))
           UNION ALL
           SELECT semsg_internal.files_changed_since(sources, r, coalesce(dumped_at, r.started_at))
           WHERE r.findings > 0) c
    WHERE f.run = r.id AND f.file = c.file;
    GET DIAGNOSTICS r.in_flight = ROW_COUNT;

    IF missing > 0 AND force IS NOT TRUE THEN
        PERFORM semsg_internal.check_names_match(r, stored, missing, missing_name);
        PERFORM semsg_internal.mark_undecided(r, sources, coalesce(dumped_at, r.started_at));
    END IF;

    UPDATE semsg_internal.run
    SET state = 'done', finished_at = clock_timestamp(), files_here = r.files_here,
        files_there = r.files_there, findings = r.findings - r.in_flight, in_flight = r.in_flight,
        unusable = r.unusable, unchecked = r.unchecked
    WHERE id = r.id;
    PERFORM semsg_internal.prune_runs('compare');
    RETURN r.id;
END $$;

-- In C, because SECURITY DEFINER would hide the caller, with whose rights the dump is read.
CREATE OR REPLACE FUNCTION semsg.compare(
    dump regclass, prefix text DEFAULT '*', dumped_at timestamptz DEFAULT NULL,
    listing text DEFAULT NULL, attributes text[] DEFAULT NULL, nulls_differ boolean DEFAULT false,
    min_age interval DEFAULT '0', audit text DEFAULT NULL, force boolean DEFAULT false)
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_compare';
COMMENT ON FUNCTION semsg.compare IS
    'finds lost, dark and differing files against a table that holds a dump, and returns the run';

CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.compare');
