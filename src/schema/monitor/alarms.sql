-- Alarms: the signs that this database and its partners may not agree, although the links are up.
-- semsg.status, diagnose(), the metrics and "semsg status" all take them from here.

-- The handler's call that is under way in this database, if any.  It holds up every subscription.
CREATE OR REPLACE FUNCTION semsg_internal.handler_call(
    OUT pid int, OUT subscription text, OUT command text, OUT started_at timestamptz, OUT hangs boolean)
RETURNS SETOF record
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'semsg_handler_call';

-- What that call means for each subscription.
CREATE OR REPLACE VIEW semsg_internal.held_subscription AS
SELECT s.name, c.pid, c.hangs, c.started_at, t.running_for, s.name = c.subscription IS TRUE AS is_own,
       format('%s for %s has been running for %s',
              CASE WHEN s.name = c.subscription THEN 'its handler'
                   WHEN c.subscription IS NULL THEN 'it is held up: the handler'
                   ELSE format('it is held up by subscription "%s", whose handler', c.subscription) END,
              c.command, date_trunc('second', t.running_for)) AS problem
FROM semsg_internal.handler_call() c, semsg_internal.subscription s,
     greatest(statement_timestamp() - c.started_at, '0') t (running_for);

-- The narrowest prefix over which a run ends the peer's divergence: see end_divergence().
CREATE OR REPLACE FUNCTION semsg_internal.mending_prefix(of_peer text) RETURNS text
LANGUAGE sql STABLE
RETURN coalesce((
    SELECT covering[1] FROM semsg_internal.peer p
    JOIN semsg_internal.route r ON r.name = p.route
    LEFT JOIN semsg_internal.peer_receipt c ON c.token = p.token,
         LATERAL (VALUES (r.prefixes), (c.trusted_prefixes), (c.subscribed_prefixes)) v (covering)
    WHERE p.name = of_peer AND cardinality(covering) = 1 AND covering[1] <> '*'
    ORDER BY length(covering[1]) DESC LIMIT 1), '*');

-- The causes of silence that lie here, or else the usual ones at the site.
CREATE OR REPLACE FUNCTION semsg_internal.remedy_for_silence() RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN NOT EXISTS (SELECT FROM semsg_internal.subscription)
    THEN 'This database has no subscription, so no receipt can reach it. Call semsg.subscribe().'
    WHEN EXISTS (SELECT FROM semsg_internal.paused) THEN 'This database is paused. Call semsg.resume().'
    WHEN NOT EXISTS (SELECT FROM semsg_internal.subscription WHERE selector IS NULL)
    THEN 'Every subscription here has a selector. Check that one lets Command = ''Receipt'' through, '
         'and then call semsg.diagnose() at the site.'
    ELSE 'Call semsg.diagnose() at the site. It may be down or run semsg 1.0, have no route back to a '
         'subscription here, have no certificate, or not trust this sender. Its selector may keep out '
         'Command = ''Probe'', and a 1.0 forwarder drops probes. '
         'Receipts that were refused here are in semsg.dead_letters.' END;

-- A peer that was just added has three intervals, and at most a minute, for its first answer.  The
-- thresholds for one that is behind are the defaults of "semsg status".
CREATE OR REPLACE VIEW semsg_internal.peer_alarm AS
SELECT p.name, p.route, a.cause, a.severity, a.problem, a.remedy
FROM semsg.peers p, LATERAL (
    SELECT 'diverged', 'error', 'it has diverged: ' || p.diverged_why,
           format('Call semsg.reconcile(%1$L, %2$L) and semsg.repair() with its id, until a run finds '
                  'nothing. semsg.backfill(%2$L) also ends this state, but leaves the files and ACLs that only '
                  'the peer has, as after a lost deletion or rename, or a restore of this database.',
                  p.dn, semsg_internal.mending_prefix(p.name))
               || coalesce(' ' || semsg_internal.why_still_diverged(p.name), '')
    WHERE p.state = 'diverged'
    UNION ALL
    SELECT 'silent', 'error',
           coalesce('it has been silent since ' || date_trunc('second', p.last_heard_at),
                    'it has been silent since it was added'),
           semsg_internal.remedy_for_silence()
    WHERE p.state = 'silent'
      AND (p.last_heard_at IS NOT NULL
           OR p.added_at > statement_timestamp() + interval '1 minute'  -- the clock was ahead
           OR p.added_at < statement_timestamp() - least(3 * semsg_internal.peer_interval(), '1 minute'))
    UNION ALL
    SELECT 'refusing', CASE WHEN p.dead_letters >= 100 THEN 'error' ELSE 'warning' END,
           CASE WHEN p.dead_letters > 0
                THEN format('it is refusing %s of our entries: %s', p.dead_letters, p.last_refusal)
                ELSE 'it is refusing to confirm messages: ' || p.last_refusal END,
           CASE WHEN p.dead_letters > 0
                THEN 'At the site, see semsg.dead_letters, and call semsg.retry(). After semsg.discard(), '
                     'the peer is diverged.'
                ELSE format('Change that at the site, or call semsg.remove_peer(%L).', p.name) END
    WHERE p.state = 'refusing'
    UNION ALL
    SELECT 'behind', CASE WHEN p.lag >= '30 minutes' OR p.backlog >= 1000000 THEN 'error' ELSE 'warning' END,
           format('it is behind by %s entries, the oldest for %s', p.backlog, date_trunc('second', p.lag)),
           'See semsg.status here and at the site, and its queue at the broker.'
    WHERE p.lag >= '5 minutes' OR p.backlog >= 100000
    UNION ALL
    SELECT 'unknown files', 'warning', 'most of the latest entries name files that it does not know',
           'Compare semsg.name_maps on both sides, and then call semsg.backfill().'
    WHERE p.mostly_unknown) a (cause, severity, problem, remedy);

-- A sender does not say that it has removed a peer, so a probe counts only for a while.
CREATE OR REPLACE VIEW semsg_internal.sender_alarm AS
WITH probed AS (
    SELECT sender_dn, (probe).subscription, bool_or((probe).is_diverged) AS is_diverged
    FROM semsg_internal.live_probe
    WHERE (probe).received_at > statement_timestamp() - greatest(3 * (probe).every, '1 day')
    GROUP BY 1, 2)
SELECT sender_dn AS name, subscription, 'diverged' AS cause, 'error' AS severity,
       'it reports that this database has diverged' AS problem,
       'Call semsg.diagnose() at the sender, which names the call that mends it.' AS remedy
FROM probed WHERE is_diverged
UNION ALL
SELECT sender_dn, subscription, 'cannot answer', 'warning', 'it asks for receipts, but ' || why.problem, why.remedy
FROM probed, LATERAL (
    SELECT 'there is no route back', 'Call semsg.add_route() with an address that the sender subscribes to.'
    WHERE NOT EXISTS (SELECT FROM semsg_internal.routes_back_to(sender_dn))
    UNION ALL
    SELECT 'there is no certificate to sign them with',
           'Call semsg.create_identity(), or semsg.set_identity() with cert and key.'
    WHERE NOT semsg_internal.can_sign()) why (problem, remedy)
UNION ALL
SELECT sender, subscription, 'gap', 'error',
       format('%s of its messages never came, and later ones were applied', sum(messages)),
       format('See semsg.losses. Have the sender call semsg.replay(), or mend the files with '
              'semsg.reconcile() and semsg.repair(), and then call semsg.dismiss_losses(%L).', sender)
FROM semsg.losses WHERE kind = 'gap' GROUP BY sender, subscription
UNION ALL
SELECT s.subject,
       (SELECT subscription FROM semsg_internal.received_message WHERE sender = s.id
        ORDER BY created DESC, sequence DESC LIMIT 1),
       'unknown files', 'warning', 'most of its latest entries name files that are unknown here',
       'Compare the names in semsg.journal with the catalogue''s, and mend them with semsg.map_names(). '
       'Then have the sender call semsg.backfill().'
FROM semsg_internal.sender s
WHERE s.subject IN (SELECT subject FROM semsg_internal.trust) AND semsg_internal.mostly_unknown(s.id);

-- A change that was never sent leaves every peer in sync, so the tables need alarms of their own.
CREATE OR REPLACE VIEW semsg_internal.table_alarm AS
SELECT table_name AS name, 'lapse' AS cause, 'warning' AS severity,
       string_agg(DISTINCT cause, '; ') AS problem, 'Call semsg.diagnose(), which says how to mend it.' AS remedy
FROM semsg_internal.lapse GROUP BY table_name
UNION ALL
SELECT relation::text, 'not followed', 'error', string_agg(DISTINCT problem, '; '), min(remedy)
FROM semsg_internal.table_problem WHERE severity = 'error' GROUP BY relation
UNION ALL
SELECT r.relation::text, 'rule failed', 'warning',
       format('%s dead letters hold changes that its rules could not send', count(*)),
       'See semsg.dead_letters, and call semsg.retry() or semsg.discard().'
FROM semsg_internal.dead_letter d JOIN semsg_internal.rule r ON r.name = d.rule GROUP BY r.relation;

CREATE OR REPLACE VIEW semsg_internal.audit_alarm AS
SELECT u.name, (SELECT min(route) FROM semsg_internal.peer WHERE dn = u.peer) AS route, a.*
FROM semsg.audits u LEFT JOIN semsg_internal.run r ON r.id = u.last_run, LATERAL (
    SELECT 'findings', 'warning',
           format('run %s has confirmed that %s files differ', u.last_run, u.confirmed)
               || coalesce('; ' || u.last_repair, ''),
           format('See semsg.findings, and call semsg.repair(%s, confirmed_only => true) unless the audit '
                  'repairs by itself. The alarm ends with a run that no longer finds them.', u.last_run)
    WHERE u.confirmed > 0
    UNION ALL
    SELECT 'too many', 'error', format('in run %s, %s', u.last_run, u.last_repair),
           'That usually means a wrong prefix or an incomplete listing. If semsg.findings is right, call '
           'semsg.repair() with a larger max_share.'
    WHERE r.too_many
    UNION ALL
    SELECT 'failing', 'warning', 'its last run failed: ' || u.error,
           CASE WHEN u.peer IS NULL THEN 'Mend the cause, and compare again.'
                ELSE format('Mend the cause, and call semsg.run_audit(%L).', u.name) END
    WHERE u.error IS NOT NULL
    UNION ALL
    SELECT 'overdue', 'warning',
           format('it should run every %s, but has had no result since %s', u.every,
                  coalesce(date_trunc('second', u.checked_at)::text, 'it was added')),
           CASE WHEN u.peer IS NULL THEN 'Check the job that runs "semsg compare" for it, and the age of its dump.'
                ELSE 'See its runs in semsg.runs, and check that a worker slot is free for the reconciler.' END
    WHERE u.overdue) a (cause, severity, problem, remedy);

CREATE OR REPLACE FUNCTION semsg_internal.alarms(
    OUT kind text, OUT name text, OUT cause text, OUT severity text, OUT problem text, OUT remedy text,
    OUT route text, OUT subscription text)
RETURNS SETOF record
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 10 BEGIN ATOMIC
    SELECT 'peer', name, cause, severity, problem, remedy, route, NULL FROM semsg_internal.peer_alarm
    UNION ALL
    SELECT 'sender', name, cause, severity, problem, remedy, NULL, subscription
    FROM semsg_internal.sender_alarm
    UNION ALL
    SELECT 'table', name, cause, severity, problem, remedy, NULL, NULL FROM semsg_internal.table_alarm
    UNION ALL
    SELECT 'audit', name, cause, severity, problem, remedy, route, NULL FROM semsg_internal.audit_alarm
    UNION ALL
    SELECT 'subscription', coalesce(subscription, ''), 'dropped letters', 'error',
           format('%s unverified dead letters were dropped to make room', messages),
           'Mend the cause, which the others in semsg.dead_letters show. Have the senders call '
           'semsg.replay(), check with semsg.reconcile(), and then call semsg.dismiss_losses().',
           NULL, subscription
    FROM semsg.losses WHERE kind = 'dropped letters'
    UNION ALL
    SELECT 'subscription', name, CASE WHEN is_own THEN 'handler hangs' ELSE 'held up' END, 'error', problem,
           format('See what process %s waits for in pg_stat_activity. After semsg.handler_timeout, the '
                  'entries of the call become dead letters.', pid), NULL, name
    FROM semsg_internal.held_subscription WHERE hangs;
END;

CREATE OR REPLACE VIEW semsg.alarms AS SELECT * FROM semsg_internal.alarms();
COMMENT ON VIEW semsg.alarms IS 'why this database and its peers or senders may not agree, and what to do';

CALL semsg_internal.allow('monitor', 'SELECT ON semsg.alarms', 'EXECUTE ON FUNCTION semsg_internal.alarms');
