-- The tables and types of drift/.  A change here needs its counterpart in the update script.

CREATE TABLE semsg_internal.listing (
    name text PRIMARY KEY,
    query text NOT NULL,
    batch_query text,
    send text[],                -- the commands that say a file's state; NULL for all
    owner name NOT NULL,
    schema name,
    changes_query text);        -- see unsettled_files()
CALL semsg_internal.keep_in_dumps('semsg_internal.listing');

-- Something to read files from: a listing of either kind, or a dump.  listing.c knows the columns.
CREATE TYPE semsg_internal.source AS (
    name text, query text, batch_query text, send text[], owner oid, schema oid);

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
    due_at timestamptz DEFAULT '-infinity',     -- NULL once clear_run() has been called
    served_at timestamptz NOT NULL DEFAULT '-infinity',
    worked interval NOT NULL DEFAULT '0',
    progress text,
    files_here bigint,
    files_there bigint,
    findings bigint,
    in_flight bigint,
    entries bigint,
    unusable bigint,
    error text,
    passed_over text[],         -- see coverage.sql
    waiting_for text,           -- the lock that its last step met
    nulls_differ boolean NOT NULL DEFAULT false,
    audit text,
    dumped_at timestamptz,
    min_age interval NOT NULL DEFAULT '0',
    confirmed bigint,
    too_many boolean NOT NULL DEFAULT false,            -- for its audit to repair any
    unchecked bigint,           -- files whose checksums are of different types
    repair text);               -- 'due', and then what its audit's repair did
CREATE INDEX ON semsg_internal.run (token);
CALL semsg_internal.vacuum_often('semsg_internal.run');
CALL semsg_internal.keep_in_dumps('semsg_internal.run', 'semsg_internal.run_id_seq');

-- A file of a listing, a dump or a peer.  What is not compared is NULL.  Bytes are as on the wire.
-- Dumps hold values of this type, so it can gain no attribute.  The ACL is in "entries": see acl_in().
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
    planned bytea[],            -- what repair() has still to send or apply; NULL outside it
    first_seen_at timestamptz,  -- NULL unless the run before had it too
    confirmed boolean NOT NULL DEFAULT false,
    is_back boolean NOT NULL DEFAULT false,     -- it counts as not available, but the dump has it
    PRIMARY KEY (run, id));
CALL semsg_internal.keep_in_dumps('semsg_internal.finding', 'semsg_internal.finding_id_seq');

-- The state of either end of a reconciliation.  One request is under way at a time.
CREATE TABLE semsg_internal.exchange (
    run bigint PRIMARY KEY,
    step int NOT NULL DEFAULT 0,        -- of the request or reply that is awaited
    verb text,
    depth int NOT NULL DEFAULT 0,
    buckets bigint[],
    deadline timestamptz,
    refusal text,               -- what the peer may know of why the run failed
    leaves_read boolean NOT NULL DEFAULT false,
    files_read boolean NOT NULL DEFAULT false);

-- The received parts of the awaited request or reply.  A request to close has step 0.  A part may come
-- again by another route, and inserting it would make the applier wait for a reconciler that is
-- deleting the first copy.  So parts are deleted only in a later step, when copies are ignored.
CREATE TABLE semsg_internal.heard_part (
    run bigint,
    step bigint,
    part bigint,
    total bigint NOT NULL,
    verb text NOT NULL,
    data text NOT NULL,
    PRIMARY KEY (run, step, part));

CALL semsg_internal.keep_in_dumps('semsg_internal.exchange', 'semsg_internal.heard_part');

CREATE TABLE semsg_internal.ping (
    run bigint,
    peer text,
    sent_at timestamptz,
    answered_at timestamptz,
    PRIMARY KEY (run, peer));
CALL semsg_internal.keep_in_dumps('semsg_internal.ping');

CREATE TABLE semsg_internal.leaves (run bigint PRIMARY KEY, digests bytea NOT NULL);
CALL semsg_internal.compress_fast('semsg_internal.leaves', 'digests');

-- A row with the place -1 stands for a directory that is being renamed, and has only its name.
CREATE TABLE semsg_internal.bucket_file (
    run bigint NOT NULL,
    place bigint NOT NULL,
    listed semsg_internal.listed_file,
    writes int);                -- instead: what the entries that are in flight for that place write
CREATE INDEX ON semsg_internal.bucket_file (run, place);
ALTER TABLE semsg_internal.bucket_file REPLICA IDENTITY FULL;

-- The buckets that differ, and that the asking end has not looked into yet.
CREATE TABLE semsg_internal.open_bucket (
    run bigint, depth int, bucket bigint, PRIMARY KEY (run, depth, bucket));

CALL semsg_internal.keep_in_dumps(
    'semsg_internal.leaves', 'semsg_internal.bucket_file', 'semsg_internal.open_bucket');

CREATE TABLE semsg_internal.backfill (
    run bigint PRIMARY KEY,
    commands text[],
    batch_size int NOT NULL,
    listings text[] NOT NULL,   -- that are left; the first is being read
    batch_key text,
    routes text[]);             -- that the last batch went to
CALL semsg_internal.keep_in_dumps('semsg_internal.backfill');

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
