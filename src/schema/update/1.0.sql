-- Takes a database from 1.0 to the tables and types of this version, and drops the functions and
-- views that are gone or cannot be replaced.  The replaceable files follow.

-- capture/.  The event trigger would call the dropped function at each ALTER TABLE, until both are
-- made again.
DROP EVENT TRIGGER semsg_prepare_for_table_change;
DROP FUNCTION semsg_internal.tie_function_to_table(oid, oid, boolean);

-- These functions gain optional parameters.  common/signatures.sql gives the new ones their grants.
CREATE TABLE semsg_internal.dropped_grant (
    function name NOT NULL,
    argument_types oid[] NOT NULL,
    grantee oid NOT NULL,
    is_grantable boolean NOT NULL);
ALTER TABLE semsg_internal.dropped_grant REPLICA IDENTITY FULL;
DO $$
DECLARE
    old_function regprocedure;
BEGIN
    FOR old_function IN SELECT p.oid FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
    WHERE n.nspname || '.' || p.proname IN (
        'semsg.add_route',
        'semsg.attach',
        'semsg.compare',
        'semsg.reconcile',
        'semsg.repair',
        'semsg.detach',
        'semsg.unwatch',
        'semsg.watch',
        'semsg.discard',
        'semsg.remove_broker',
        'semsg.remove_handler',
        'semsg.remove_listing',
        'semsg.remove_route',
        'semsg.remove_run',
        'semsg.revoke_access',
        'semsg.set_handler',
        'semsg.unmap_group',
        'semsg.unmap_names',
        'semsg.unmap_user',
        'semsg.unsubscribe',
        'semsg.distrust',
        'semsg.trust'
    ) LOOP
        INSERT INTO semsg_internal.dropped_grant (function, argument_types, grantee, is_grantable)
        SELECT p.proname, (p.proargtypes::oid[])[:], acl.grantee, acl.is_grantable
        FROM pg_proc p, aclexplode(p.proacl) acl
        WHERE p.oid = old_function AND acl.grantee <> p.proowner;
        EXECUTE format('DROP FUNCTION %s', old_function);
    END LOOP;
END $$;
DROP FUNCTION semsg_internal.unmap_id(text, text, text);

-- drift/.  These have new names.
ALTER VIEW semsg_internal.heard_whole RENAME TO reassembled;
ALTER FUNCTION semsg_internal.hear RENAME TO receive_reconcile;
ALTER FUNCTION semsg_internal.tell RENAME TO send_reconcile;
ALTER FUNCTION semsg_internal.ask RENAME TO send_request;
ALTER FUNCTION semsg_internal.ask_next RENAME TO send_next_request;
ALTER FUNCTION semsg_internal.silence RENAME TO timeout_message;
ALTER FUNCTION semsg_internal.diagnose_peers RENAME TO diagnose_pings;
ALTER FUNCTION semsg_internal.why_rationed RENAME TO why_over_quota;
ALTER FUNCTION semsg_internal.trusts_peer RENAME TO trusts_for_reconcile;

-- common/.  Dead letters keep the whole of an error.
ALTER TABLE semsg_internal.dead_letter
    ADD sqlstate text, ADD error_detail text, ADD error_hint text, ADD error_context text;
DROP FUNCTION semsg_internal.keep_rule_letter(bigint, text);

-- worker/.
ALTER TABLE semsg_internal.broker ADD cert text, ADD key text;
ALTER TABLE semsg_internal.condition RENAME TO health;
DO $$
DECLARE
    old_name text;
BEGIN
    -- The primary key and, from PostgreSQL 18 on, each NOT NULL.
    FOR old_name IN SELECT conname FROM pg_constraint WHERE conrelid = 'semsg_internal.health'::regclass
    LOOP
        EXECUTE format('ALTER TABLE semsg_internal.health RENAME CONSTRAINT %I TO %I',
                       old_name, replace(old_name, 'condition', 'health'));
    END LOOP;
END $$;
ALTER TABLE semsg_internal.health ADD degraded boolean NOT NULL DEFAULT false, ADD warning text;

DROP FUNCTION semsg_internal.admit(int, int, bigint);

-- common/.  A catalogue extension is a level too.
ALTER TABLE semsg_internal.privilege DROP CONSTRAINT privilege_level_check,
    ADD CHECK (level IN ('helpers', 'notify', 'monitor', 'admin') OR starts_with(level, 'semsg_'));

CREATE TABLE semsg_internal.catalogue_link (
    extension name PRIMARY KEY,
    digest bytea NOT NULL);

-- monitor/.
ALTER FUNCTION semsg_internal.probe_links RENAME TO link_check;
DROP FUNCTION semsg_internal.written_by(text);

ALTER TYPE semsg.entry
    ADD ATTRIBUTE newname text, ADD ATTRIBUTE new_normal_name text, ADD ATTRIBUTE new_path text;

DELETE FROM semsg_internal.privilege WHERE privilege LIKE '%semsg_internal.command_list';

ALTER TABLE semsg_internal.dead_letter ADD holds bigint[], ADD awaited_lock text;
CREATE INDEX ON semsg_internal.dead_letter (awaited_lock) WHERE awaited_lock IS NOT NULL;
CREATE INDEX ON semsg_internal.dead_letter (sender) WHERE holds IS NOT NULL;
CREATE INDEX ON semsg_internal.dead_letter USING gin (holds) WITH (fastupdate = off)
    WHERE holds IS NOT NULL;

-- send/ and drift/, for renames and FileChanged.
ALTER TABLE semsg_internal.sent_message ADD original_rounds bigint[], ADD original_positions int[];
ALTER TABLE semsg_internal.listing ADD changes_query text;
DROP FUNCTION semsg_internal.changed_files, semsg_internal.mending_entries;

-- capture/.  Tables that are replicated, replaced or changed without their triggers.
ALTER TABLE semsg_internal.attachment ADD replicated boolean NOT NULL DEFAULT false;
ALTER TABLE semsg_internal.rule ADD replicated boolean NOT NULL DEFAULT false;

CREATE TABLE semsg_internal.lapse (
    table_name text NOT NULL,
    cause text NOT NULL,
    noted_at timestamptz NOT NULL);
ALTER TABLE semsg_internal.lapse REPLICA IDENTITY FULL;
CALL semsg_internal.keep_in_dumps('semsg_internal.lapse');

CREATE TABLE semsg_internal.known_name (
    name text NOT NULL,
    relation regclass,
    rule text);
ALTER TABLE semsg_internal.known_name REPLICA IDENTITY FULL;
CALL semsg_internal.keep_in_dumps('semsg_internal.known_name');

-- capture/.  Changes that were not sent are counted.
CREATE TABLE semsg_internal.uncarried (
    relation regclass NOT NULL,
    counts jsonb NOT NULL);     -- from the command that would carry them to a number of changes
ALTER TABLE semsg_internal.uncarried REPLICA IDENTITY FULL;
CALL semsg_internal.keep_in_dumps('semsg_internal.uncarried');
CALL semsg_internal.vacuum_often('semsg_internal.uncarried');
-- For peers/, whose own tables follow this file.
ALTER TABLE semsg_internal.tally ADD sender int;
ALTER TABLE semsg_internal.run ADD passed_over text[], ADD waiting_for text;
ALTER TABLE semsg_internal.sent_message ADD resent_after bigint;
ALTER TABLE semsg_internal.received_message ADD arrived_at timestamptz;
ALTER TABLE semsg_internal.handler ADD parallel boolean NOT NULL DEFAULT false;
UPDATE semsg_internal.privilege SET privilege = replace(privilege, ')', ', boolean)')
WHERE privilege LIKE '%semsg.set_handler(%';

-- monitor/.  Dropped letters are an alarm until they are dismissed.
CREATE TABLE semsg_internal.dismissed_letters (
    subscription text PRIMARY KEY,      -- empty for the letters of none
    total bigint NOT NULL);
CALL semsg_internal.keep_in_dumps('semsg_internal.dismissed_letters');

-- apply/ and common/.  A sender can have several issuers and keys, and this database a key of its own.
ALTER TABLE semsg_internal.trust ADD other_anchors jsonb NOT NULL DEFAULT '{}';
ALTER TABLE semsg_internal.sender ALTER root DROP NOT NULL,
    ADD counts_as int, ADD issued_at timestamptz, ADD renew_by timestamptz;
CREATE TABLE semsg_internal.own_key (
    is_next boolean PRIMARY KEY,
    name text NOT NULL,
    dn text NOT NULL,
    fingerprint text NOT NULL,
    pem text NOT NULL);
ALTER TABLE semsg_internal.own_key ALTER pem SET STORAGE PLAIN, ALTER pem SET STATISTICS 0;
CALL semsg_internal.keep_in_dumps('semsg_internal.own_key');

-- receive/.  The record of messages seen is bounded.
ALTER TABLE semsg_internal.sender ADD forgotten_created bigint NOT NULL DEFAULT -1;
ALTER TABLE semsg_internal.seen_range ADD created bigint NOT NULL DEFAULT 9223372036854775807,
    ADD follows text, ADD last_dry_run bigint;
CREATE INDEX ON semsg_internal.seen_range (sender, created);

-- worker/.  A postgresql:// URL is restricted unless a superuser gave it.
ALTER TABLE semsg_internal.broker ADD by_superuser boolean NOT NULL DEFAULT false;

-- send/ and receive/.  The journal is indexed by time.
CREATE INDEX ON semsg_internal.sent_message (sealed_at);
CREATE INDEX ON semsg_internal.received_message (received_at);

-- send/.  A replay knows since when a route has taken what it takes now.
ALTER TABLE semsg_internal.route ADD filter_set_at timestamptz NOT NULL DEFAULT clock_timestamp();
ALTER TABLE semsg_internal.route ADD compact boolean NOT NULL DEFAULT false;
ALTER TABLE semsg_internal.sent_message ADD filter_set_at timestamptz;

-- send/ and receive/.  The journal is indexed by name.
ALTER TABLE semsg_internal.sent_message ADD name_filter bytea DEFAULT '';
ALTER TABLE semsg_internal.sent_message ALTER name_filter SET STORAGE MAIN;
CREATE INDEX sent_message_filtered ON semsg_internal.sent_message (id)
    WHERE name_filter IS NOT NULL;
ALTER TABLE semsg_internal.received_message ADD name_filter bytea DEFAULT '';
ALTER TABLE semsg_internal.received_message ALTER name_filter SET STORAGE MAIN;
CREATE INDEX received_message_filtered ON semsg_internal.received_message (sender, created, sequence)
    WHERE name_filter IS NOT NULL;

-- drift/.  Findings are confirmed, and audits run by themselves.
ALTER TABLE semsg_internal.run
    ADD nulls_differ boolean NOT NULL DEFAULT false, ADD audit text, ADD dumped_at timestamptz,
    ADD min_age interval NOT NULL DEFAULT '0', ADD confirmed bigint,
    ADD too_many boolean NOT NULL DEFAULT false, ADD unchecked bigint, ADD repair text;
ALTER TABLE semsg_internal.finding
    ADD first_seen_at timestamptz, ADD confirmed boolean NOT NULL DEFAULT false,
    ADD is_back boolean NOT NULL DEFAULT false;
DROP FUNCTION semsg_internal.run_comparison, semsg_internal.plan_repair, semsg_internal.differences,
    semsg_internal.check_repair_arguments;

-- The lost files that repair() has reported as not available, so that compare() notices their return.
CREATE TABLE semsg_internal.reported_lost (file bytea NOT NULL, reported_at timestamptz NOT NULL);
CREATE INDEX ON semsg_internal.reported_lost USING hash (file);     -- a name may be too long for a B-tree
ALTER TABLE semsg_internal.reported_lost REPLICA IDENTITY FULL;

-- An audit has no state of its own: when it is due follows from its runs.
CREATE TABLE semsg_internal.audit (
    name text PRIMARY KEY,
    peer text,                  -- NULL if its runs come from compare()
    prefix text NOT NULL,
    every interval NOT NULL,
    listing text,
    attributes text[],
    nulls_differ boolean NOT NULL,
    min_age interval NOT NULL,
    repair text NOT NULL,       -- this and the next three are arguments of repair()
    directions jsonb,
    missing text NOT NULL,
    max_share double precision NOT NULL,
    timeout interval NOT NULL,
    added_at timestamptz NOT NULL DEFAULT clock_timestamp());
CALL semsg_internal.keep_in_dumps('semsg_internal.reported_lost', 'semsg_internal.audit');
