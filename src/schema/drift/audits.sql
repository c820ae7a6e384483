-- Audits: runs that are repeated, whose findings are confirmed, watched and perhaps repaired.
--
-- The reconciler starts the runs of an audit that has a peer.  One without a peer gets its runs from
-- compare(), since only a program outside the server can list the storage.

-- The publisher then asks for a reconciler.  Waking that directly would start it in the middle of a restore.
CALL semsg_internal.tell_workers_of('semsg_internal.audit');

-- A database that only audits its storage has no publisher, so the end of a pause asks by itself.
CREATE OR REPLACE FUNCTION semsg_internal.resume_repairs() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM semsg_internal.wake_reconciler() FROM semsg_internal.run WHERE repair = 'due';
    RETURN NULL;
END $$;
CREATE OR REPLACE TRIGGER resume_repairs AFTER DELETE ON semsg_internal.pause
FOR EACH STATEMENT EXECUTE FUNCTION semsg_internal.resume_repairs();
ALTER TABLE semsg_internal.pause ENABLE ALWAYS TRIGGER resume_repairs;

-- When each audit's next run should start, which is NULL while one is running.  A run that lies in the
-- future does not count, since the clock has then gone back.
CREATE OR REPLACE VIEW semsg_internal.audit_schedule AS
SELECT a.name, a.peer,
       CASE WHEN r.state = 'running' OR r.repair = 'due' THEN NULL
            WHEN r.started_at <= clock_timestamp() THEN r.started_at + a.every
            ELSE least(a.added_at, statement_timestamp()) END AS due_at
FROM semsg_internal.audit a
LEFT JOIN semsg_internal.audit_run l ON l.audit = a.name
LEFT JOIN semsg_internal.run r ON r.id = l.last_run;

-- Returns the audit, or raises an error if there is none.  It cannot be changed or started by others
-- until the transaction ends.
CREATE OR REPLACE FUNCTION semsg_internal.existing_audit(name text) RETURNS semsg_internal.audit
LANGUAGE plpgsql AS $$
DECLARE
    found_audit semsg_internal.audit;
BEGIN
    SELECT * INTO found_audit FROM semsg_internal.audit a WHERE a.name = btrim(existing_audit.name) FOR UPDATE;
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_missing('audit', name, 'audits');
    END IF;
    RETURN found_audit;
END $$;

-- The audit that a comparison is for.  Raises an error unless the prefix and the listing are the
-- audit's or are left out, since a look at other files would clear the audit's findings.  The
-- dump must have a time, or a dump that is no longer renewed would keep the audit from becoming overdue.
CREATE OR REPLACE FUNCTION semsg_internal.audit_for_comparison(
    name text, prefix text, listing text, dumped_at timestamptz)
RETURNS semsg_internal.audit
LANGUAGE plpgsql AS $$
DECLARE
    a semsg_internal.audit := semsg_internal.existing_audit(name);
BEGIN
    IF a.peer IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('audit "%s" reconciles with a peer', a.name),
            HINT = 'An audit of storage is added with peer => NULL.';
    ELSIF prefix NOT IN ('*', a.prefix) OR listing IS DISTINCT FROM a.listing AND listing IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('audit "%s" is of the prefix %s in %s', a.name, a.prefix,
                             coalesce('the listing ' || a.listing, 'all listings'));
    ELSIF semsg_internal.credible_dump_time(dumped_at) IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('audit "%s" needs the time of the dump, which cannot lie in the future', a.name),
            HINT = 'Give dumped_at, or --dumped-at.  For a view of the storage as it is, that is now().';
    END IF;
    RETURN a;
END $$;

-- Fails an audit's run that would be taken for clean although it has not checked what it should.
CREATE OR REPLACE FUNCTION semsg_internal.check_audit_run() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- That a dump has a file says that it is available, so it needs no such column.
    left_out text := (
        SELECT string_agg(DISTINCT wanted, ', ')
        FROM semsg_internal.audit a, unnest(a.attributes) spelled, lower(btrim(spelled)) wanted
        WHERE a.name = NEW.audit AND wanted <> ALL (NEW.attributes) AND (NEW.kind, wanted) <> ('compare', 'available'));
BEGIN
    IF NEW.files_here = 0 AND NEW.files_there = 0 THEN
        RAISE data_exception USING
            MESSAGE = format('audit "%s" found no file under %s on either side', NEW.audit, NEW.prefixes[1]),
            HINT = 'Check its prefix and the listings.';
    ELSIF left_out IS NOT NULL AND NEW.files_here > 0 AND NEW.files_there > 0 THEN
        RAISE data_exception USING
            MESSAGE = format('audit "%s" names %s, which its run could not compare', NEW.audit, left_out),
            HINT = 'Have both sides list that, or take it out of the audit''s attributes.';
    ELSIF NEW.findings = 0 AND NEW.unusable > 0 THEN
        RAISE data_exception USING
            MESSAGE = format('audit "%s" found nothing, but left out files with an invalid name: %s',
                             NEW.audit, NEW.unusable),
            HINT = 'Rename them, or leave them out of the listing.';
    ELSIF NEW.findings = 0 AND NEW.unchecked > 0 AND EXISTS (
            SELECT FROM semsg_internal.audit a, unnest(a.attributes) spelled
            WHERE a.name = NEW.audit AND lower(btrim(spelled)) = 'checksum') THEN
        RAISE data_exception USING
            MESSAGE = format('audit "%s" found nothing, but met checksums of different types: %s',
                             NEW.audit, NEW.unchecked),
            HINT = 'Have both sides list one type, or take checksum out of the audit''s attributes.';
    END IF;
    RETURN NEW;
END $$;
CREATE OR REPLACE TRIGGER check_audit_run BEFORE UPDATE OF state ON semsg_internal.run
FOR EACH ROW WHEN (OLD.state <> 'done' AND NEW.state = 'done' AND NEW.audit IS NOT NULL)
EXECUTE FUNCTION semsg_internal.check_audit_run();
ALTER TABLE semsg_internal.run ENABLE ALWAYS TRIGGER check_audit_run;

-- Turns an audit's runs into ordinary ones, so that they confirm and repair nothing more for it.
CREATE OR REPLACE FUNCTION semsg_internal.release_runs(of_audit text) RETURNS void
LANGUAGE sql BEGIN ATOMIC
    UPDATE semsg_internal.run SET audit = NULL, repair = nullif(repair, 'due') WHERE audit = of_audit;
END;

CREATE OR REPLACE FUNCTION semsg.add_audit(
    name text, peer text, prefix text, every interval, listing text DEFAULT NULL, attributes text[] DEFAULT NULL,
    nulls_differ boolean DEFAULT false, min_age interval DEFAULT '0', repair text DEFAULT NULL,
    directions jsonb DEFAULT NULL, missing text DEFAULT 'FileNotAvailable',
    max_share double precision DEFAULT 0.05, timeout interval DEFAULT '1 minute', replace boolean DEFAULT false)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    old semsg_internal.audit;
BEGIN
    name := semsg_internal.object_name(name);
    peer := semsg_internal.dn_of_peer(peer);
    prefix := semsg_internal.normal_prefix(semsg_internal.required(prefix, 'prefix'));
    repair := lower(btrim(coalesce(repair, 'skip')));
    missing := semsg_internal.command_name(missing);
    IF (every BETWEEN '1 second' AND '1 year') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'every must be between a second and a year';
    END IF;
    PERFORM semsg_internal.repair_directions(repair, directions),
            semsg_internal.check_repair_arguments('{}', missing, max_share),
            semsg_internal.common_attributes(semsg_internal.sources(listing), attributes);
    PERFORM semsg_internal.check_reconcile(peer, prefix, timeout) WHERE peer IS NOT NULL;

    SELECT * INTO old FROM semsg_internal.audit a WHERE a.name = name FOR UPDATE;
    IF FOUND AND replace IS NOT TRUE THEN
        CALL semsg_internal.refuse_duplicate('audit', name);
    ELSIF FOUND AND (old.peer, old.prefix, old.listing) IS DISTINCT FROM (peer, prefix, listing) THEN
        -- What its runs found is about other files.
        PERFORM semsg.remove_audit(name);
    END IF;
    INSERT INTO semsg_internal.audit (name, peer, prefix, every, listing, attributes, nulls_differ, min_age,
                                      repair, directions, missing, max_share, timeout)
    VALUES (name, peer, prefix, every, listing, attributes, nulls_differ IS TRUE,
            semsg_internal.checked_min_age(min_age), repair, nullif(directions, '{}'), missing, max_share,
            coalesce(timeout, '1 minute'))
    ON CONFLICT ON CONSTRAINT audit_pkey DO UPDATE
    SET every = excluded.every, attributes = excluded.attributes, nulls_differ = excluded.nulls_differ,
        min_age = excluded.min_age, repair = excluded.repair, directions = excluded.directions,
        missing = excluded.missing, max_share = excluded.max_share, timeout = excluded.timeout;
END $$;
COMMENT ON FUNCTION semsg.add_audit IS
    'reconciles with a peer on a schedule, or expects comparisons, and raises alarms for confirmed findings';

CREATE OR REPLACE FUNCTION semsg.remove_audit(name text, if_exists boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM semsg_internal.audit a WHERE a.name = btrim(remove_audit.name);
    IF NOT FOUND AND if_exists IS NOT TRUE THEN
        CALL semsg_internal.refuse_missing('audit', name, 'audits');
    END IF;
    PERFORM semsg_internal.release_runs(btrim(name));
END $$;
COMMENT ON FUNCTION semsg.remove_audit IS 'undoes add_audit(); its runs stay';

-- Starts a run of an audit that has a peer, and returns it.
CREATE OR REPLACE FUNCTION semsg_internal.start_audit(a semsg_internal.audit) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    RETURN semsg_internal.start_reconcile(
        a.peer, a.prefix, a.listing, coalesce(a.attributes, semsg_internal.known_attributes()), a.timeout,
        a.nulls_differ, a.min_age, a.name);
END $$;

CREATE OR REPLACE FUNCTION semsg.run_audit(name text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    a semsg_internal.audit := semsg_internal.existing_audit(name);
BEGIN
    IF a.peer IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('audit "%s" has no peer', a.name),
            HINT = format('Call semsg.compare() with audit => %L.', a.name);
    END IF;
    PERFORM semsg_internal.warn_if_stopped();
    RETURN semsg_internal.start_audit(a);
END $$;
COMMENT ON FUNCTION semsg.run_audit IS 'starts a run of an audit now, and returns the run';

-- For the reconciler: starts the audits that are due, and returns when to call again, or NULL if no
-- audit has a peer.  A run that cannot start is stored as failed, where the alarms see it.  An audit
-- that is locked, or whose listing is, stays due, and is tried again in a second.
CREATE OR REPLACE FUNCTION semsg_internal.start_due_audits() RETURNS timestamptz
LANGUAGE plpgsql SET lock_timeout = '10ms' AS $$
DECLARE
    a semsg_internal.audit;
BEGIN
    FOR a IN SELECT * FROM semsg_internal.audit
             WHERE name IN (SELECT name FROM semsg_internal.audit_schedule
                            WHERE peer IS NOT NULL AND due_at <= clock_timestamp())
             ORDER BY name FOR UPDATE SKIP LOCKED
    LOOP
        BEGIN
            PERFORM semsg_internal.start_audit(a);
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            NULL;
        WHEN OTHERS THEN
            INSERT INTO semsg_internal.run (kind, state, peer, listing, prefixes, audit, finished_at, error)
            VALUES ('reconcile', 'failed', a.peer, a.listing, ARRAY[a.prefix], a.name, clock_timestamp(), SQLERRM);
            RAISE WARNING USING MESSAGE = format('semsg audit "%s" could not start: %s', a.name, SQLERRM);
        END;
    END LOOP;
    RETURN (SELECT min(CASE WHEN due_at <= clock_timestamp() THEN clock_timestamp() + '1 second'
                            ELSE coalesce(due_at, 'infinity') END)
            FROM semsg_internal.audit_schedule WHERE peer IS NOT NULL);
END $$;

-- Repairs the confirmed findings of an audit's run, and notes what came of it.  It does nothing if a
-- later run is done by now or the result is too old to go by, as after a pause or a restore.  It raises
-- only the errors of a lock, after which the reconciler tries again.
CREATE OR REPLACE FUNCTION semsg_internal.repair_for_audit(r semsg_internal.run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    outcome text;
BEGIN
    BEGIN
        SELECT CASE WHEN a.overdue THEN 'nothing was repaired, since the result was too old'
                    ELSE 'entries sent or applied: ' || semsg.repair(
                        r.id, coalesce(a.repair, 'skip'), missing => a.missing, max_share => a.max_share,
                        directions => a.directions, confirmed_only => true) END
        INTO outcome FROM semsg.audits a WHERE a.name = r.audit AND a.last_run = r.id;
    EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
        RAISE;
    WHEN OTHERS THEN
        outcome := 'failed: ' || SQLERRM;
        RAISE WARNING USING MESSAGE = format('semsg audit "%s" could not repair: %s', r.audit, SQLERRM);
    END;
    UPDATE semsg_internal.run SET repair = outcome WHERE id = r.id;
END $$;

-- An audit is overdue once it has had no result for two periods, and a minute for short ones.  What
-- counts is when the files were looked at, so an old dump that is compared again does not put that off.
CREATE OR REPLACE VIEW semsg.audits AS
SELECT a.name, a.peer, a.prefix, a.every,
       CASE WHEN problem.error IS NOT NULL THEN 'failing'
            WHEN problem.is_overdue THEN 'overdue'
            WHEN done.id IS NULL THEN 'waiting'
            WHEN done.too_many THEN 'too many'
            WHEN done.confirmed > 0 THEN 'confirmed'
            WHEN done.findings > 0 THEN 'unconfirmed'
            ELSE 'clean' END AS state,
       done.id AS last_run, coalesce(done.dumped_at, done.started_at) AS checked_at, s.due_at AS next_run_at,
       done.findings, done.confirmed, done.repair AS last_repair, problem.error, problem.is_overdue AS overdue,
       a.listing, a.attributes, a.nulls_differ, a.min_age, nullif(a.repair, 'skip') AS repair, a.directions,
       a.missing, a.max_share, a.timeout, a.added_at
FROM semsg_internal.audit a
JOIN semsg_internal.audit_schedule s USING (name)
LEFT JOIN semsg_internal.audit_run l ON l.audit = a.name
LEFT JOIN semsg_internal.run done ON done.id = l.last_done
LEFT JOIN semsg_internal.run ended ON ended.id = l.last_ended,
     LATERAL (SELECT coalesce(ended.error, 'its repair ' || substring(ended.repair FROM '^failed: .*')),
                     coalesce(done.dumped_at, done.started_at, a.added_at) + 2 * a.every + '1 minute'
                         < statement_timestamp()) problem (error, is_overdue);
COMMENT ON VIEW semsg.audits IS 'the audits, and what the latest run of each has found';

CALL semsg_internal.allow('monitor', 'SELECT ON semsg.audits');
CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.add_audit, semsg.remove_audit, semsg.run_audit');
