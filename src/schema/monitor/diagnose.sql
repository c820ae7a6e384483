-- Tests the whole set-up.  Each function named semsg_internal.diagnose_* looks at one part of it.

CREATE OR REPLACE FUNCTION semsg_internal.diagnose_workers() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT 'error', 'server', problem, remedy FROM semsg_internal.why_stopped() WHERE problem IS NOT NULL
    UNION ALL
    SELECT 'warning', 'database', 'semsg is paused: ' || reason,
           'Call semsg.resume(), once no other copy of this database is running.'
    FROM semsg_internal.paused
    UNION ALL
    SELECT 'error', CASE kind WHEN 'route' THEN 'publisher' ELSE 'applier' END,
           'the worker is not running',
           format('It needs a free worker slot, of the %s that max_worker_processes allows. Raise '
                  'that setting, or look in the server log.', current_setting('max_worker_processes'))
    FROM (SELECT kind FROM semsg_internal.endpoint
          EXCEPT SELECT kind FROM semsg_internal.workers()) missing
    WHERE (semsg_internal.why_stopped()).problem IS NULL
      AND NOT EXISTS (SELECT FROM semsg_internal.paused)
    UNION ALL
    SELECT 'error', format('%s %s', kind, name), 'it is stalled: ' || last_error,
           'It goes on by itself once the cause is mended.'
    FROM semsg_internal.endpoint_status WHERE state = 'stalled' AND NOT is_held;
END;

-- Every durable commit waits for a moment, so a wait counts only if standbys are missing.  The setting
-- asks for one standby, unless a number stands before its list.
CREATE OR REPLACE FUNCTION semsg_internal.diagnose_standbys() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT 'error', 'server',
           format('the workers wait for a synchronous standby: synchronous_standby_names is "%s", '
                  'and the number that stream is %s', names, streaming),
           'Start the standby, or change synchronous_standby_names and reload.'
    FROM current_setting('synchronous_standby_names') names,
         (SELECT count(*) FROM pg_stat_replication WHERE sync_state IN ('sync', 'quorum')) s (streaming)
    WHERE streaming < coalesce(substring(names FROM '([0-9]+)[[:space:]]*[(]')::int, 1)
      AND EXISTS (SELECT FROM pg_stat_activity
                  WHERE datname = current_database() AND starts_with(backend_type, 'semsg')
                    AND wait_event = 'SyncRep');
END;

-- Other checks report the tables' alarms, in more detail.
CREATE OR REPLACE FUNCTION semsg_internal.diagnose_alarms() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT severity, rtrim(format('%s %s', kind, name)), problem, remedy FROM semsg.alarms
    WHERE kind <> 'table';
END;

-- Only the broker can evaluate a selector.  One that tests Command is known to let probes through if
-- they come, or if it ends as the remedy says.
CREATE OR REPLACE FUNCTION semsg_internal.diagnose_selectors() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT 'warning', 'subscription ' || name,
           'its selector may keep out probes, so a sender that has declared this peer sees it as silent',
           'A peer should use prefixes in place of a selector. Otherwise end it with OR Command = ''Probe''.'
    FROM semsg_internal.subscription s
    WHERE selector ~ '[[:<:]]Command[[:>:]]' AND selector !~ '(^|[Oo][Rr] +)Command *= *''Probe''$'
      AND NOT EXISTS (SELECT FROM semsg_internal.probe
                      WHERE subscription = s.name AND received_at > now() - 3 * every);
END;

-- Once there is a route or subscription, diagnose_identity() says which part of an identity it needs.
CREATE OR REPLACE FUNCTION semsg_internal.diagnose_absence() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT 'warning', 'set-up', problem, remedy
    FROM (SELECT 'there is no route or subscription, so nothing is sent or received',
                 'Call semsg.add_broker(), and semsg.add_route() or semsg.subscribe().'
          UNION ALL
          SELECT 'there is no identity', 'Call semsg.create_identity() or semsg.set_identity().'
          WHERE NOT EXISTS (SELECT FROM semsg_internal.identity)) absent (problem, remedy)
    WHERE NOT EXISTS (SELECT FROM semsg_internal.endpoint);
END;

-- Returns a row for each link that does not work.  It connects to every address at once, and sends
-- and takes nothing.  Where a worker has found a link up or down, that is taken in place of a check.
CREATE OR REPLACE FUNCTION semsg_internal.link_check(
    OUT kind text, OUT name text, OUT url text, OUT problem text)
RETURNS SETOF record
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_probe_links';

CREATE OR REPLACE FUNCTION semsg_internal.diagnose_brokers() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT 'error', format('%s %s', kind, name), format('%s: %s', url, split_part(problem, '; hint: ', 1)),
           coalesce(nullif(split_part(problem, '; hint: ', 2), ''),
                    'Check the broker, the URL with its credentials, and the address.')
    FROM semsg_internal.link_check()
    UNION ALL
    SELECT 'warning', format('%s %s', kind, name), format('%s: %s', url, h.warning),
           'If there is such a broker, give it a URL of its own. A name with one kind of address ends this warning.'
    FROM semsg.links l JOIN semsg_internal.health h USING (kind, name, url)
    WHERE l.state = 'up' AND h.warning IS NOT NULL
    UNION ALL
    SELECT 'error', 'route ' || route,
           format('the broker refused %s of its messages as too large', count(*)), error_hint
    FROM semsg_internal.dead_letter WHERE sent_message IS NOT NULL AND sqlstate = '54000'
    GROUP BY route, error_hint
    UNION ALL
    SELECT CASE WHEN c.problem IS NULL THEN 'warning' ELSE 'error' END, 'broker ' || b.name,
           coalesce(c.problem, format('certificate "%s" expires at %s', b.cert, c.expires)),
           coalesce(c.remedy, 'Replace the files. They are read again at each connection.')
    FROM (SELECT name, cert, key FROM semsg_internal.broker WHERE cert <> 'none' OFFSET 0) b,
         semsg_internal.inspect_identity(
             b.cert, b.key, (SELECT key_password FROM semsg_internal.identity)) c
    WHERE c.problem IS NOT NULL OR c.expires < now() + interval '14 days'
    UNION ALL
    SELECT 'warning', 'broker ' || name, 'no route or subscription uses it',
           'Call semsg.add_route() or semsg.subscribe().'
    FROM semsg_internal.broker WHERE name NOT IN (SELECT broker FROM semsg_internal.endpoint);
END;

CREATE OR REPLACE FUNCTION semsg_internal.diagnose_sending() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT 'warning', 'outbox', format('%s entries wait, and there is no route', sum(entries)),
           'Call semsg.add_route(), or attach with send => ''{}'' to send nothing.'
    FROM semsg_internal.outbox_chunk WHERE NOT EXISTS (SELECT FROM semsg_internal.route)
    HAVING count(*) > 0
    UNION ALL
    SELECT 'error', format('table %s', t.tgrelid::regclass),
           format('trigger %s is disabled, so changes are not sent', t.tgname),
           format('ALTER TABLE %s ENABLE TRIGGER %I', t.tgrelid::regclass, t.tgname)
    FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid JOIN pg_class c ON c.oid = t.tgrelid
    WHERE p.pronamespace = 'semsg_internal'::regnamespace AND t.tgenabled IN ('D', 'R')
      AND c.relkind = 'r'
    UNION ALL
    SELECT 'error', format('table %s', a.relation), 'its trigger is gone, so changes are not sent',
           'Call semsg.attach() again with replace => true.'
    FROM semsg_internal.attachment a
    WHERE cardinality(a.send) > 0 AND NOT EXISTS (
        SELECT FROM pg_trigger WHERE tgrelid = a.relation AND tgname = 'semsg_capture');
END;

CREATE OR REPLACE FUNCTION semsg_internal.diagnose_rules() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT 'error', 'rule ' || name, 'its trigger is gone, so changes are not sent',
           'Call semsg.watch() again with replace => true.'
    FROM semsg_internal.rule
    WHERE NOT EXISTS (SELECT FROM pg_trigger
                      WHERE tgrelid = relation AND tgname = semsg_internal.rule_trigger_name(name))
    UNION ALL
    SELECT 'error', 'rule ' || rule,
           format('its %s is gone, or does not belong to the owner of %s', part, relation),
           'Call semsg.watch() again with replace => true.'
    FROM semsg_internal.rule_function WHERE is_owned IS NOT TRUE;
END;

-- Trust in every command says nothing of which ones the sender uses, so there the latest messages in
-- the journal decide.
CREATE OR REPLACE FUNCTION semsg_internal.unhandled_commands() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    WITH trusted AS (
        SELECT subject, commands, commands @> semsg_internal.file_commands() AS for_all
        FROM semsg_internal.trust),
    expected (command, is_named) AS (
        SELECT unnest(commands), true FROM trusted WHERE NOT for_all
        UNION ALL
        SELECT semsg_internal.command_of(m.pack), false
        FROM (SELECT sender, pack FROM semsg_internal.received_message ORDER BY id DESC LIMIT 1000) m
        JOIN semsg_internal.sender s ON s.id = m.sender
        WHERE s.subject IN (SELECT subject FROM trusted WHERE for_all))
    SELECT 'warning', 'handler for ' || command,
           CASE WHEN bool_or(is_named) THEN 'a sender is trusted for it, but there is none'
                ELSE 'a trusted sender has sent it, but there is none' END,
           'Its entries are skipped. Call semsg.attach() or semsg.set_handler().'
    FROM expected WHERE command <> 'Reconcile' AND command NOT IN (SELECT command FROM semsg.handlers)
    GROUP BY command
    UNION ALL
    SELECT 'warning', 'handlers', 'a sender is trusted for every command, but none is applied',
           'Its entries are skipped. Call semsg.attach() or semsg.set_handler().'
    WHERE EXISTS (SELECT FROM trusted WHERE for_all) AND NOT EXISTS (SELECT FROM semsg.handlers);
END;

CREATE OR REPLACE FUNCTION semsg_internal.diagnose_applying() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT 'error', 'trust', 'there are subscriptions, but no sender is trusted',
           'Call semsg.trust().'
    WHERE EXISTS (SELECT FROM semsg_internal.subscription)
      AND NOT EXISTS (SELECT FROM semsg_internal.trust)
    UNION ALL
    SELECT 'warning', 'early messages',
           format('%s entries wait for earlier ones, and there is no subscription', sum(entries)),
           'Call semsg.subscribe(). They are applied once an applier runs.'
    FROM semsg_internal.early_message WHERE NOT EXISTS (SELECT FROM semsg_internal.subscription)
    HAVING count(*) > 0
    UNION ALL
    SELECT * FROM semsg_internal.unhandled_commands()
    UNION ALL
    SELECT 'error', 'handler for ' || command, format('function %s: %s', function, problem),
           'Create the function again, or call semsg.set_handler().'
    FROM semsg_internal.handler,
         LATERAL (SELECT CASE WHEN to_regprocedure(function) IS NULL THEN 'it does not exist'
                              ELSE semsg_internal.handler_problem(command, to_regprocedure(function))
                         END) found (problem)
    WHERE problem IS NOT NULL
    UNION ALL
    SELECT 'warning', 'dead letters',
           format('%s with the reason "%s"', count(*), reason)
           || CASE WHEN sum(greatest(entries, 1)) > count(*)
                   THEN format(', for %s entries', sum(greatest(entries, 1))) ELSE '' END,
           CASE reason WHEN 'locked'
                THEN 'They are applied once the transactions that semsg.dead_letters names have ended.'
                ELSE 'See semsg.dead_letters, and call semsg.retry() or semsg.discard().' END
    FROM semsg_internal.dead_letter GROUP BY reason;
END;

-- The commands that this database's triggers send.
CREATE OR REPLACE VIEW semsg_internal.captured_command AS
SELECT unnest(send) AS command FROM semsg_internal.attachment
UNION SELECT command FROM semsg_internal.rule;

CREATE OR REPLACE FUNCTION semsg_internal.diagnose_conflicts() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT DISTINCT 'warning', 'command ' || h.command,
           format('it is both sent on route "%s" and applied from %s for the same files',
                  r.name, t.subject),
           'Conflicts are not resolved. Give the command one source for each file.'
    FROM semsg.handlers h
    JOIN semsg_internal.trust t ON h.command = ANY (t.commands)
    JOIN semsg_internal.route r
      ON coalesce(h.command = ANY (r.commands),
                  h.command IN (SELECT command FROM semsg_internal.captured_command))
    WHERE EXISTS (SELECT FROM semsg_internal.subscription s,
                              unnest(r.prefixes || t.prefixes || s.prefixes) prefix
                  WHERE semsg.name_within(prefix, r.prefixes) AND semsg.name_within(prefix, t.prefixes)
                    AND semsg.name_within(prefix, s.prefixes));
END;

CREATE OR REPLACE FUNCTION semsg.diagnose() RETURNS SETOF semsg.problem
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN QUERY EXECUTE (
        SELECT string_agg(format('SELECT * FROM %s', oid::regprocedure), ' UNION ALL ')
        FROM pg_proc
        WHERE pronamespace = 'semsg_internal'::regnamespace AND starts_with(proname, 'diagnose_'))
        || ' ORDER BY 1, 2, 3';
END $$;
COMMENT ON FUNCTION semsg.diagnose IS 'tests the whole set-up, and says what is wrong and how to mend it';

CALL semsg_internal.allow('monitor', 'EXECUTE ON FUNCTION semsg.diagnose');
