-- Runs: each call of backfill(), compare(), reconcile() or ping(), and each answer to a peer.

-- A new run counts as a change of configuration, upon which the publisher asks for a reconciler.
-- Unlike a plain wake-up, that also works after COMMIT PREPARED.
CREATE OR REPLACE TRIGGER tell_workers AFTER INSERT ON semsg_internal.run
FOR EACH ROW WHEN (NEW.kind IN ('backfill', 'reconcile', 'ping'))
EXECUTE FUNCTION semsg_internal.configuration_changed();
ALTER TABLE semsg_internal.run ENABLE ALWAYS TRIGGER tell_workers;

-- Where a prefix's files are on the wire: under its own URL, and under those of the maps below it.
CREATE OR REPLACE FUNCTION semsg_internal.scope_of(prefix text, OUT prefixes text[], OUT path text)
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

-- Warns the caller if no worker is there to serve a new run.
CREATE OR REPLACE FUNCTION semsg_internal.warn_if_stopped() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    reason text := coalesce((SELECT p.reason FROM semsg_internal.paused p),
                            (semsg_internal.why_stopped()).problem);
BEGIN
    IF reason IS NOT NULL THEN
        RAISE WARNING USING MESSAGE = 'the run will wait for semsg''s workers', DETAIL = reason;
    END IF;
END $$;

-- Locks the run until the transaction ends and returns it, or raises an error if there is none.
CREATE OR REPLACE FUNCTION semsg_internal.existing_run(id bigint) RETURNS semsg_internal.run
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

-- Deletes runs and their results.  clear_run() must have been called for each.
CREATE OR REPLACE FUNCTION semsg_internal.delete_runs(ids bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM semsg_internal.run WHERE id = ANY (ids);
    DELETE FROM semsg_internal.finding WHERE run = ANY (ids);
    DELETE FROM semsg_internal.ping WHERE run = ANY (ids);
END $$;

-- Each audit's latest run, and the latest that is done.
CREATE OR REPLACE VIEW semsg_internal.audit_run AS
SELECT audit, max(id) AS last_run, max(id) FILTER (WHERE state = 'done') AS last_done,
       max(id) FILTER (WHERE state <> 'running') AS last_ended
FROM semsg_internal.run WHERE audit IS NOT NULL GROUP BY audit;

-- Keeps the latest hundred runs of a kind, all of the last hour's, and those that audits go on from.
CREATE OR REPLACE FUNCTION semsg_internal.prune_runs(of_kind text) RETURNS void
LANGUAGE sql RETURN semsg_internal.delete_runs(ARRAY(
    SELECT id FROM semsg_internal.run
    WHERE kind = of_kind AND due_at IS NULL AND finished_at < clock_timestamp() - interval '1 hour'
      AND id < (SELECT id FROM semsg_internal.run WHERE kind = of_kind ORDER BY id DESC OFFSET 99 LIMIT 1)
      AND id <> ALL (ARRAY(SELECT unnest(array_remove(ARRAY[last_done, last_ended], NULL))
                           FROM semsg_internal.audit_run))
    FOR UPDATE SKIP LOCKED));

-- Marks a running run as done, or as failed if there is a problem.  The reconciler then calls
-- clear_run().
CREATE OR REPLACE FUNCTION semsg_internal.end_run(run bigint, problem text) RETURNS void
LANGUAGE sql BEGIN ATOMIC
    UPDATE semsg_internal.run
    SET state = CASE WHEN problem IS NULL THEN 'done' ELSE 'failed' END, error = problem,
        progress = NULL, finished_at = clock_timestamp(), due_at = '-infinity'
    WHERE id = end_run.run AND state = 'running';
END;

CREATE OR REPLACE VIEW semsg.runs AS
SELECT id, kind, state, peer, prefixes[1] AS prefix, listing, attributes, started_at, finished_at,
       CASE WHEN state = 'running' THEN coalesce(
           'waiting for ' || waiting_for, progress,
           (SELECT format('waiting for run %s, which has the same peer', o.id) FROM semsg_internal.run o
            WHERE (o.kind, r.kind, o.state) = ('reconcile', 'reconcile', 'running')
              AND o.peer = r.peer AND o.id < r.id ORDER BY o.id LIMIT 1),
           'waiting for its turn') END AS progress,
       files_here, files_there, findings, in_flight, entries, unusable, error, confirmed, audit, repair,
       unchecked
FROM semsg_internal.run r;
COMMENT ON VIEW semsg.runs IS 'each backfill, comparison, reconciliation and ping, and how far it is';

CALL semsg_internal.allow('monitor', 'SELECT ON semsg.runs');
