-- The tables of peers/.  An update from 1.0 runs this file too.

-- A probe or receipt for the publisher to send: either a pack to sign, or a whole message to pass on.
-- A newer one with the same route and key replaces it.  "every" is the interval between probes.
CREATE TYPE semsg_internal.control_message AS (
    route text, key text, created bigint, every interval, pack bytea, wire bytea);

-- The receivers that a route's messages must reach.
CREATE TABLE semsg_internal.peer (
    name text PRIMARY KEY,
    dn text NOT NULL,
    route text NOT NULL,
    issuer text,                -- NULL leaves it to the first receipt
    key text,                   -- the fingerprint of a key that needs no CA
    token text NOT NULL UNIQUE DEFAULT gen_random_uuid(),       -- ties receipts to this declaration
    added_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    UNIQUE (route, dn));

-- What the publisher has concluded about each peer.
CREATE TABLE semsg_internal.peer_state (
    peer text PRIMARY KEY,
    receipt_serial bigint NOT NULL DEFAULT 0,   -- of the last receipt that it has acted on
    resends int NOT NULL DEFAULT 0,             -- messages resent for it since resends_since
    resends_since timestamptz NOT NULL DEFAULT '-infinity',
    was_unfit boolean NOT NULL DEFAULT false,   -- by that receipt
    discarded bigint NOT NULL DEFAULT 0,        -- likewise
    counted_as text,                            -- likewise
    diverged_at timestamptz,
    diverged_why text);

-- The numbers that a peer is owed in each of its route's streams, and those that it has.  A stream
-- that the peer has and this database has lost gets a row too, with "last" 0.  So does the
-- origin of a route that had sent nothing when the peer was added.
CREATE TABLE semsg_internal.peer_stream (
    peer text,
    stream text,
    opened bigint NOT NULL,     -- orders a peer's streams
    first bigint NOT NULL,
    last bigint,                -- NULL while it is the route's newest stream
    has int8multirange NOT NULL DEFAULT '{}',
    surplus bigint NOT NULL DEFAULT 0,          -- the highest number beyond "last" that it has claimed
    last_dry_run bigint NOT NULL DEFAULT 0,     -- the highest number that a dry run has used up there
    PRIMARY KEY (peer, stream));

-- The last probe of each route that has peers.
CREATE TABLE semsg_internal.route_probe (
    route text PRIMARY KEY,
    number bigint NOT NULL,     -- its Created, which always rises
    sent_at timestamptz NOT NULL,
    head_created bigint,        -- of the route's newest message then; NULL if the probe is outdated
    is_wanted boolean NOT NULL DEFAULT false);  -- somebody waits for the next

-- The newest receipt of each peer.  Only the applier writes it.
CREATE TABLE semsg_internal.peer_receipt (
    token text PRIMARY KEY,
    issuer text NOT NULL,       -- these two are pinned by the first
    root text NOT NULL,
    serial bigint NOT NULL,
    heard_at timestamptz NOT NULL,
    probe bigint NOT NULL,      -- the number of the probe that it answers
    last_probe bigint NOT NULL, -- the number of the route's last probe when it came
    highest_created bigint NOT NULL,            -- of all that were accepted
    has jsonb NOT NULL,         -- these two map a stream's id to an int8multirange, as text
    lost jsonb NOT NULL,
    follows jsonb NOT NULL,     -- from the id of a stream that the probe did not name to the one before
    dead_letters bigint NOT NULL,
    unknown_file bigint NOT NULL,
    mostly_unknown boolean NOT NULL,
    last_refusal text,
    unfit text,                 -- why it cannot tell what it lacks
    trusted_prefixes text[],
    subscribed_prefixes text[],
    locked bigint NOT NULL DEFAULT 0,           -- of the dead letters, those that it will apply by itself
    dry_run jsonb NOT NULL DEFAULT '{}',        -- from a stream's id to its last_dry_run
    discarded bigint NOT NULL DEFAULT 0,        -- these two are its totals of the table "discarded"
    discarded_created bigint NOT NULL DEFAULT 0,
    counted_as text);           -- the sender that it takes this database for

-- The newest probe of each route on which a sender has declared this database.  Only the applier
-- writes it.
CREATE TABLE semsg_internal.probe (
    sender int,
    route text,                 -- the sender's
    token text NOT NULL,
    number bigint NOT NULL,
    received_at timestamptz NOT NULL,
    subscription text,
    every interval NOT NULL,    -- the sender's semsg.peer_interval
    owed jsonb NOT NULL,        -- from a stream's id to its "from" and "to"
    is_diverged boolean NOT NULL,
    unfit text,
    PRIMARY KEY (sender, route));

-- The publisher's last answer to each of those.
CREATE TABLE semsg_internal.answer (
    sender int,
    route text,
    probe_received_at timestamptz,
    created bigint NOT NULL DEFAULT 0,
    data jsonb,
    review_at timestamptz NOT NULL DEFAULT '-infinity',
    suspects jsonb NOT NULL DEFAULT '{}',       -- like peer_receipt.has, and so is "lost"
    suspects_since timestamptz,
    lost jsonb NOT NULL DEFAULT '{}',
    PRIMARY KEY (sender, route));

-- Other databases' probes and receipts, which the applier hands to the publisher to pass on.
CREATE TABLE semsg_internal.forwarded_control (
    route text,
    key text,                   -- a newer message with the same key replaces this one
    wire bytea NOT NULL,
    PRIMARY KEY (route, key));

CALL semsg_internal.keep_in_dumps(
    'semsg_internal.peer', 'semsg_internal.peer_state', 'semsg_internal.peer_stream',
    'semsg_internal.route_probe', 'semsg_internal.peer_receipt', 'semsg_internal.probe',
    'semsg_internal.answer');

-- Messages that were given up when gap_timeout passed.  A row says nothing once they have come.
CREATE TABLE semsg_internal.gap (
    sender int,
    stream text,                -- its id
    first bigint NOT NULL,
    last bigint,
    subscription text,
    noticed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (sender, stream, last));
CALL semsg_internal.keep_in_dumps('semsg_internal.gap');

-- How many of each sender's verified changes were discarded as dead letters, and the highest Created
-- among them.  A sender can have several rows, which add up.
CREATE TABLE semsg_internal.discarded (sender int NOT NULL, entries bigint NOT NULL, created bigint);
ALTER TABLE semsg_internal.discarded REPLICA IDENTITY FULL;
CALL semsg_internal.keep_in_dumps('semsg_internal.discarded');

-- Finds the messages that a peer lacks, and counts a sender's dead letters.
CREATE INDEX ON semsg_internal.sent_message (stream, sequence);
CREATE INDEX ON semsg_internal.dead_letter (sender, id) WHERE verified;
