-- The tables and types of receive/.  A change here needs its counterpart in the update script.

CREATE TABLE semsg_internal.subscription (
    name text PRIMARY KEY,
    broker text NOT NULL,
    address text NOT NULL,
    prefixes text[] NOT NULL,
    gap_timeout interval NOT NULL,
    dry_run boolean NOT NULL,
    selector text,
    durable boolean NOT NULL,
    capability text,
    forward_to text,
    forward_commands text[],    -- NULL for all
    forward_prefixes text[],    -- NULL for the subscription's own
    home text NOT NULL,
    token uuid NOT NULL DEFAULT gen_random_uuid());     -- names a durable subscription at the broker
CALL semsg_internal.keep_in_dumps('semsg_internal.subscription');

-- The senders of verified messages.  This table and those below are written under the applying lock.
CREATE TABLE semsg_internal.sender (
    id serial PRIMARY KEY,
    subject text NOT NULL,
    issuer text NOT NULL,       -- or the fingerprint of a trusted key
    root text,                  -- NULL until a message has come under this issuer
    uses_signature2 boolean NOT NULL,
    -- The latest of its messages to have left the journal.  No earlier one can be checked.
    pruned_created bigint NOT NULL DEFAULT -1,
    pruned_sequence bigint NOT NULL DEFAULT -1,
    counts_as int,              -- the row whose id and state it shares: see apply/senders.sql
    issued_at timestamptz,      -- these two are of its newest certificate
    renew_by timestamptz,
    forgotten_created bigint NOT NULL DEFAULT -1,       -- see forgetting.sql
    UNIQUE (subject, issuer));

-- The messages that have been dealt with, as far as forgetting.sql keeps them.  "last" is in the key
-- so that lookups skip the dead versions of a growing range.
CREATE TABLE semsg_internal.seen_range (
    sender int,
    stream text,
    first bigint NOT NULL,
    last bigint,
    created bigint NOT NULL DEFAULT 9223372036854775807,        -- no message of it has a later Created
    follows text,               -- what its stream follows: see stream_before()
    last_dry_run bigint,        -- for receipts: the highest number that a dry run used up
    PRIMARY KEY (sender, stream, last));
CREATE INDEX ON semsg_internal.seen_range (sender, created);
CALL semsg_internal.vacuum_often('semsg_internal.seen_range');

-- Messages that came before the one that they follow.  One that was refused or skipped has no pack,
-- and only holds its place in the order.
CREATE TABLE semsg_internal.early_message (
    sender int,
    stream text NOT NULL,
    stream_id text,             -- what seen_range.stream and follows_stream hold: see stream_name.h
    sequence bigint,
    created bigint NOT NULL,
    subscription text,
    prefixes text[] NOT NULL,
    dry_run boolean NOT NULL,
    entries int NOT NULL,
    pack bytea,
    follows_stream text NOT NULL,
    follows_sequence bigint NOT NULL,
    received_at timestamptz NOT NULL,
    gap_timeout interval NOT NULL,
    due_at timestamptz NOT NULL,        -- -infinity once the gap has closed
    PRIMARY KEY (stream_id, sequence, sender));
CREATE INDEX ON semsg_internal.early_message (follows_stream, follows_sequence, sender);
CREATE INDEX ON semsg_internal.early_message (sender, created, sequence);
CREATE INDEX ON semsg_internal.early_message (due_at);
CALL semsg_internal.compress_fast('semsg_internal.early_message', 'pack');
CALL semsg_internal.vacuum_often('semsg_internal.early_message');

-- The receiving half of the journal.
CREATE TABLE semsg_internal.received_message (
    id bigserial PRIMARY KEY,
    received_at timestamptz NOT NULL,
    subscription text,
    sender int NOT NULL,
    stream text,
    sequence bigint NOT NULL,           -- without Signature2, 0 or the retried letter's id
    created bigint NOT NULL,            -- without Signature2, counted on from the arrival
    outcomes text NOT NULL,             -- a letter for each entry: see outcome.h
    pack bytea NOT NULL,
    arrived_at timestamptz,             -- if it came early, and so before received_at
    name_filter bytea DEFAULT '');      -- see common/name_index.c
CREATE INDEX ON semsg_internal.received_message (sender, created, sequence);
CREATE INDEX ON semsg_internal.received_message (received_at);
ALTER TABLE semsg_internal.received_message ALTER name_filter SET STORAGE MAIN;
CREATE INDEX received_message_filtered ON semsg_internal.received_message (sender, created, sequence)
    WHERE name_filter IS NOT NULL;
CALL semsg_internal.compress_fast('semsg_internal.received_message', 'pack');
CALL semsg_internal.compress_fast('semsg_internal.received_message', 'outcomes');

-- Entries allowed in each minute of the last hour, for senders that have a limit.
CREATE TABLE semsg_internal.sender_usage (
    sender int,
    minute timestamptz,
    entries bigint NOT NULL,
    PRIMARY KEY (sender, minute));

CALL semsg_internal.keep_in_dumps(
    'semsg_internal.sender', 'semsg_internal.sender_id_seq', 'semsg_internal.seen_range',
    'semsg_internal.early_message', 'semsg_internal.received_message',
    'semsg_internal.received_message_id_seq', 'semsg_internal.sender_usage');
