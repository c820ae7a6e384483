-- Creates the extension, the certificates and the helpers that the other tests share.
--
-- Each of those starts with CALL regress.reset(), and makes its own objects in schema public.
CREATE EXTENSION semsg;
CREATE SCHEMA regress;
GRANT USAGE ON SCHEMA regress TO PUBLIC;

-- Else the workers of a server that preloads semsg would take the entries from under the tests.
SELECT semsg.pause();

-- A file in the tests' folder, which lies in the server's data directory.
CREATE FUNCTION regress.path(file text) RETURNS text
LANGUAGE sql RETURN current_setting('data_directory') || '/semsg_regress/' || file;

-- Runs shell commands in that folder.  Their output goes to the file "log" there.
CREATE PROCEDURE regress.shell(commands text)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('COPY (SELECT WHERE false) TO PROGRAM %L',
                   'set -e; mkdir -p semsg_regress; cd semsg_regress; exec >>log 2>&1; ' || commands);
END $$;

CREATE FUNCTION regress.dn(name text) RETURNS text
LANGUAGE sql RETURN '/DC=org/DC=example/CN=' || name;

-- Makes NAME.pem and NAME.key, for the subject regress.dn(NAME).  Without an issuer, it is a CA.
CREATE PROCEDURE regress.issue(name text, issuer text DEFAULT 'ca', days int DEFAULT 365)
LANGUAGE plpgsql AS $$
BEGIN
    CALL regress.shell(format(
        'openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes '
        '-keyout %1$s.key -out %1$s.pem -subj %2$L -days %3$s %4$s',
        name, regress.dn(name), days,
        CASE WHEN issuer IS NULL THEN '-addext basicConstraints=critical,CA:true'
             ELSE format('-CA %1$s.pem -CAkey %1$s.key', issuer) END));
END $$;

-- "catalogue" and "site" come from the CA in the CA directory, and "stranger" from another.
CALL regress.shell('rm -rf ./*');
CALL regress.issue('ca', issuer => NULL);
CALL regress.issue('other_ca', issuer => NULL);
CALL regress.issue('catalogue');
CALL regress.issue('site');
CALL regress.issue('stranger', issuer => 'other_ca');
CALL regress.shell('mkdir ca_dir; cp ca.pem "ca_dir/$(openssl x509 -in ca.pem -noout -hash).0"');

-- Signs as NAME from now on.
CREATE PROCEDURE regress.use_identity(name text)
LANGUAGE sql BEGIN ATOMIC
    SELECT semsg.set_identity(regress.path(name || '.pem'), regress.path(name || '.key'),
                              regress.path('ca_dir'));
END;

-- Empties schema public and forgets all of semsg's configuration and state.  It stays paused.
CREATE PROCEDURE regress.reset()
LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
    kept text;
BEGIN
    DROP SCHEMA public CASCADE;
    CREATE SCHEMA public;
    GRANT USAGE ON SCHEMA public TO PUBLIC;

    SELECT string_agg(c.oid::regclass::text, ', ') INTO kept
    FROM pg_extension x JOIN pg_class c ON c.oid = ANY (x.extconfig)
    WHERE x.extname = 'semsg' AND c.relkind = 'r' AND c.relname <> 'pause';
    EXECUTE format('TRUNCATE %s', kept);
    ALTER SEQUENCE semsg_internal.dead_letter_id_seq RESTART;
    PERFORM semsg.pause();
END $$;

CREATE FUNCTION regress.all_commands() RETURNS text[]
LANGUAGE sql
RETURN '{AddReplica,Chmod,Chown,FileAvailable,FileDeleted,FileNotAvailable,SetACL}'::text[];

-- Makes this database its own peer: it sends everything as "catalogue" on the route "out", and
-- trusts that sender with everything on the subscription "in".  The host of the broker "main"
-- cannot resolve, so nothing is ever dialled.
CREATE PROCEDURE regress.loop_back()
LANGUAGE plpgsql AS $$
BEGIN
    CALL regress.use_identity('catalogue');
    PERFORM semsg.add_broker('main', '{amqp://no..host}');
    PERFORM semsg.add_route('out', 'main', '/queue/regress');
    PERFORM semsg.subscribe('in', 'main', '/queue/regress');
    PERFORM semsg.trust(regress.dn('catalogue'), regress.all_commands(), '{*}');
END $$;

-- Seals the outbox, and takes the messages off the send queue as a broker's acceptance would.
CREATE FUNCTION regress.send(
    OUT route text, OUT sequence bigint, OUT command text, OUT entries int, OUT message bytea)
RETURNS SETOF record
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT s.route, s.sequence, s.command, s.entries, s.message FROM semsg.seal() s;
    DELETE FROM semsg_internal.send_queue;
END $$;

-- Shows the outbox and empties it.  Temporary names are random, so their digits are left out.
CREATE FUNCTION regress.queued() RETURNS TABLE (command text, filename text, rest text)
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT o.command, regexp_replace(o.filename, '-[0-9a-f]{16}', ''),
                        regexp_replace((o.entry - '{filename,sfn}'::text[])::text, '-[0-9a-f]{16}', '')
                 FROM semsg.outbox o;
    PERFORM regress.send();
END $$;

-- Sends the outbox, and receives each message in turn on the subscription "in".
CREATE FUNCTION regress.deliver(OUT command text, OUT entries int, OUT fate text)
RETURNS SETOF record
LANGUAGE sql BEGIN ATOMIC
    SELECT command, entries, semsg.receive(message, 'in') FROM regress.send();
END;

-- Loops back with two tables that have every attribute.  "here" sends these commands, and "there"
-- applies them and waits for no gap.  "there" refuses any change to a row whose name is in "broken".
CREATE PROCEDURE regress.mirror(commands text[])
LANGUAGE plpgsql AS $$
BEGIN
    CALL regress.loop_back();
    PERFORM semsg.subscribe('in', 'main', '/queue/regress', gap_timeout => '0', replace => true);
    PERFORM semsg.trust(regress.dn('catalogue'), commands, '{*}');
    CREATE TABLE here (path text COLLATE "C" PRIMARY KEY, guid text UNIQUE, mode text DEFAULT '0644',
                       owner text DEFAULT 'ann', grp text, acl text, size bigint DEFAULT 1,
                       lfn text DEFAULT '/lfn', online boolean DEFAULT true);
    CREATE TABLE there (LIKE here INCLUDING INDEXES);
    PERFORM semsg.attach(relation, 'path', 'mode', 'owner', 'grp', 'acl', 'online', guid => 'guid',
                         size => 'size', lfn => 'lfn', send => send, apply => apply)
    FROM (VALUES ('here'::regclass, commands, '{}'), ('there', '{}', commands)) v (relation, send, apply);

    CREATE TABLE broken (path text);
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $f$
    BEGIN
        IF coalesce(OLD.path, NEW.path) IN (SELECT path FROM public.broken) THEN
            RAISE 'broken';
        END IF;
        RETURN NULL;
    END $f$;
    CREATE TRIGGER refuse AFTER INSERT OR UPDATE OR DELETE ON there
    FOR EACH ROW EXECUTE FUNCTION refuse();

    -- The network.  hold() takes the outbox's messages under a label, and arrive() delivers them.
    CREATE TABLE held (label text, sequence bigint, message bytea);
    CREATE PROCEDURE hold(label text) LANGUAGE sql
    AS 'INSERT INTO held SELECT label, sequence, message FROM regress.send()';
    CREATE PROCEDURE arrive(label text) LANGUAGE sql
    AS 'SELECT semsg.receive(message) FROM (SELECT * FROM held WHERE label = $1 ORDER BY sequence) h';
    CREATE PROCEDURE deliver() LANGUAGE sql AS 'SELECT regress.deliver()';

    CREATE VIEW differences AS
    SELECT 'here' AS side, * FROM (TABLE here EXCEPT TABLE there) a UNION ALL
    SELECT 'there', * FROM (TABLE there EXCEPT TABLE here) b ORDER BY 2, 1;
    CREATE VIEW letters AS
    SELECT id, reason, command, filename, detail FROM semsg.dead_letters ORDER BY id;
    CREATE VIEW outcomes AS
    SELECT command, filename, outcome FROM semsg.journal WHERE direction = 'received'
    ORDER BY sequence, number;
    CREATE VIEW counters AS
    SELECT string_agg(format('%s %s', total, outcome), ', ' ORDER BY outcome COLLATE "C")
    FROM semsg.counters WHERE kind = 'subscription';
END $$;

-- Starts a new case with mirror(), in which both tables have these files and nothing is counted yet.
CREATE PROCEDURE regress.start_with(commands text[], paths text[])
LANGUAGE plpgsql AS $$
BEGIN
    CALL regress.reset();
    CALL regress.mirror(commands);
    INSERT INTO here (path, guid) SELECT path, 'was ' || path FROM unnest(paths) path;
    INSERT INTO there TABLE here;
    PERFORM regress.send();
END $$;

-- The nodes of the plan with which a query ran, with their row counts and buffers.
CREATE FUNCTION regress.plan_nodes(query text) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON) ' || query INTO plan;
    RETURN QUERY SELECT jsonb_path_query(plan, 'strict $.** ? (exists (@."Node Type"))');
END $$;

-- Text without the folder's path, which differs between servers.
CREATE FUNCTION regress.portable(message text) RETURNS text
LANGUAGE sql RETURN replace(message, regress.path(''), '');

-- The SQLSTATE, message and hint of the error that a statement raises, or NULL if it raises none.
CREATE FUNCTION regress.error_of(statement text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    hint text;
BEGIN
    EXECUTE statement;
    RETURN NULL;
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN format('%s: %s%s', SQLSTATE, SQLERRM, E'\nHINT: ' || nullif(hint, ''));
END $$;

CALL regress.reset();
CALL regress.loop_back();
SELECT semsg.notify_deleted('/data/a');
SELECT * FROM regress.deliver();
SELECT dn FROM semsg.identity;
