/*
 * order.c
 *		Lets each verified message through once, and in its sender's order.
 *
 * Brokers deliver at least once, and two brokers may overtake each other.  So a sender numbers the
 * messages of each stream from 1, and a new stream's name says which message of the old one it
 * follows (see wire/stream_name.h).  Every message but a sender's first thus has one predecessor.
 *
 * semsg_internal.seen_range holds the numbers that have been dealt with, as ranges.  A message is
 * added in the transaction that applies it, so a crash undoes both or neither, and a second copy is
 * known as a duplicate.  A recorded message could be replayed at any time, so one that is as old as
 * a range that has been forgotten is refused (see schema/receive/forgetting.sql).  Only verified
 * messages may be added, or a forgery could use up a real one's number.
 *
 * A message whose predecessor has not been seen is stored in semsg_internal.early_message, and
 * then acknowledged like any other.  Leaving it unacknowledged could fill the link's window and
 * keep the predecessor out.  It becomes due when the predecessor is seen, or when gap_timeout has
 * passed, since the predecessor may never come.  semsg_internal.gap_wait() has the exceptions, for
 * new sites and declared peers.  Trust is read again when it is released.
 *
 * After a time-out the missing message may still arrive.  It is let through, and apply/late.c keeps
 * it from overwriting newer values.
 *
 * A message without Signature2 has no stream or number.  It is ordered by its arrival, and its
 * duplicates cannot be detected.
 *
 * All of this reads and then writes, so it relies on the applying lock.
 */
#include "postgres.h"

#include "extension/apply/apply.h"
#include "extension/common/locks.h"
#include "extension/common/stream.h"
#include "extension/pg/compat.h"
#include "extension/pg/deadline.h"
#include "extension/pg/query.h"
#include "extension/receive/order.h"

/* What has been seen of a stream around one number. */
typedef struct Neighbours
{
	bool received; /* the number is in a range, or its message is stored as an early one */
	bool seen;     /* the number is in a range */
	int64 first;   /* of the range that ends just before it, or 0 */
	int64 last;    /* of the range that begins just after it, or 0 */
} Neighbours;

static bool early_messages_changed;

static Neighbours
find_neighbours(int64 sender, const char *stream_id, int64 sequence)
{
	Neighbours around = {0};
	SemsgRows rows =
		semsg_query("(SELECT first, last FROM semsg_internal.seen_range"
					" WHERE sender = $1 AND stream = $2 AND last >= $3 - 1 ORDER BY last LIMIT 2) "
					"UNION ALL "
					"SELECT NULL, NULL FROM semsg_internal.early_message"
					" WHERE (stream_id, sequence, sender) = ($2, $3, $1)",
					SQL_INT(sender), SQL_STRING(stream_id), SQL_INT(sequence));

	for (int i = 0; i < rows.count; i++)
	{
		int64 first = semsg_get_int(&rows, i, "first");
		int64 last = semsg_get_int(&rows, i, "last");

		if (first == 0) /* the row from early_message */
			around.received = true;
		else if (first <= sequence && sequence <= last)
			around.received = around.seen = true;
		else if (last == sequence - 1)
			around.first = first;
		else if (first - 1 == sequence)
			around.last = last;
	}
	return around;
}

/* Adds the number to the ranges, merging its neighbours, and makes its successor due. */
static void
mark_seen(const SemsgPosition *position, const char *stream_id, Neighbours around, bool dry_run)
{
	int64 sequence = position->sequence;

	Assert(!around.seen);

	SemsgRows successors = semsg_query(
		"WITH before AS ("
		"    DELETE FROM semsg_internal.seen_range WHERE (sender, stream, last) = ($1, $2, $3 - 1)"
		"    RETURNING created, last_dry_run), "
		"joined AS ("
		"    INSERT INTO semsg_internal.seen_range (sender, stream, first, last, created, follows,"
		"                                           last_dry_run)"
		"    VALUES ($1, $2, $4, $5, greatest($6, (SELECT created FROM before)),"
		"            semsg_internal.stream_before($7),"
		"            CASE WHEN $8 THEN $3 ELSE (SELECT last_dry_run FROM before) END)"
		"    ON CONFLICT (sender, stream, last) DO UPDATE"
		"    SET first = excluded.first, created = greatest(seen_range.created, excluded.created),"
		"        last_dry_run = greatest(seen_range.last_dry_run, excluded.last_dry_run)) "
		"UPDATE semsg_internal.early_message SET due_at = '-infinity' "
		"WHERE (follows_stream, follows_sequence, sender) = ($2, $3, $1)",
		SQL_INT(position->sender), SQL_STRING(stream_id), SQL_INT(sequence),
		SQL_INT(around.first != 0 ? around.first : sequence),
		SQL_INT(around.last != 0 ? around.last : sequence), SQL_INT(position->created),
		SQL_STRING(position->stream), SQL_BOOL(dry_run));

	early_messages_changed |= successors.count > 0;
}

bool
semsg_was_received(const SemsgPosition *position)
{
	return find_neighbours(position->sender, semsg_stream_id(position->stream), position->sequence)
		.received;
}

bool
semsg_follows_seen_message(const SemsgPosition *position)
{
	return find_neighbours(position->sender, semsg_stream_id(position->stream), position->sequence)
			   .first != 0;
}

bool
semsg_may_be_forgotten(const SemsgPosition *position, const SemsgTrust *trust)
{
	/* Only what is older than the journal is forgotten, so most messages need no query. */
	if (!position->stream || position->created >= trust->pruned_created ||
		semsg_was_received(position))
		return false;
	return semsg_query("SELECT WHERE semsg_internal.may_be_forgotten($1::int, $2, $3, $4)",
					   SQL_INT(position->sender), SQL_STRING(semsg_stream_id(position->stream)),
					   SQL_INT(position->sequence), SQL_INT(position->created))
			   .count > 0;
}

/* Puts the message after all that the sender has sent, even if the clock has gone back. */
static void
set_position_by_arrival(SemsgPosition *position)
{
	SemsgRows latest = semsg_query(
		"SELECT greatest(pruned_created,"
		"                (SELECT max(created) FROM semsg_internal.received_message WHERE sender = $1))"
		"       AS created "
		"FROM semsg_internal.sender WHERE id = $1",
		SQL_INT(position->sender));
	int64 after_latest = semsg_get_int(&latest, 0, "created") + 1;
	int64 now = semsg_unix_milliseconds();

	position->created = Max(now, after_latest);
	position->sequence = 0;
}

/* How long a message waits for its predecessor, which has not been seen. */
static int64
gap_wait_ms(const SemsgApplyOptions *options, const SemsgPosition *position,
			const char *follows_stream, int64 follows_sequence)
{
	if (options->gap_timeout_ms == 0)
		return 0;

	SemsgRows wait =
		semsg_query("SELECT (1000 * extract(epoch FROM semsg_internal.gap_wait("
					"    $1::int, $2, $3, $4 * interval '1 millisecond')))::int8 AS ms",
					SQL_INT(position->sender), SQL_STRING(follows_stream),
					SQL_INT(follows_sequence), SQL_INT(options->gap_timeout_ms));

	return semsg_get_int(&wait, 0, "ms");
}

SemsgOrdering
semsg_order_message(const SemsgApplyOptions *options, SemsgPosition *position, int entries,
					SemsgText pack, bool was_filtered)
{
	Assert(semsg_holds_lock(SEMSG_LOCK_APPLYING));

	if (!position->stream)
	{
		if (position->sequence == 0) /* a retried message keeps its position */
			set_position_by_arrival(position);
		return SEMSG_ORDER_READY;
	}

	const char *stream_id = semsg_stream_id(position->stream);
	const char *follows_stream = stream_id;
	int64 follows_sequence = position->sequence - 1;
	Neighbours around = find_neighbours(position->sender, stream_id, position->sequence);
	bool has_gap = around.first == 0;

	if (around.received)
		return SEMSG_ORDER_DUPLICATE;
	if (position->sequence == 1)
		has_gap = semsg_stream_predecessor(position->stream, &follows_stream, &follows_sequence) &&
				  !find_neighbours(position->sender, follows_stream, follows_sequence).seen;

	int64 wait_ms = has_gap ? gap_wait_ms(options, position, follows_stream, follows_sequence) : 0;

	if (wait_ms == 0)
	{
		if (has_gap && !was_filtered)
			semsg_query("SELECT semsg_internal.note_gap($1::int, $2, $3, $4) "
						"WHERE NOT semsg_internal.starts_after($1::int, $2, $3)",
						SQL_INT(position->sender), SQL_STRING(follows_stream),
						SQL_INT(follows_sequence), SQL_STRING(options->subscription));
		mark_seen(position, stream_id, around, options->dry_run);
		return SEMSG_ORDER_READY;
	}

	semsg_query(
		"INSERT INTO semsg_internal.early_message (sender, stream, stream_id, sequence, created,"
		"    subscription, prefixes, entries, pack, follows_stream, follows_sequence,"
		"    received_at, gap_timeout, due_at, dry_run) "
		"VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12,"
		"    $13 * interval '1 millisecond', $12 + $13 * interval '1 millisecond', $14)",
		SQL_INT(position->sender), SQL_STRING(position->stream), SQL_STRING(stream_id),
		SQL_INT(position->sequence), SQL_INT(position->created), SQL_STRING(options->subscription),
		SQL_POINTER(TEXTARRAYOID, options->prefixes), SQL_INT(pack.data ? entries : 0),
		SQL_BYTES(pack), SQL_STRING(follows_stream), SQL_INT(follows_sequence),
		SQL_TIME(GetCurrentTimestamp()), SQL_INT(wait_ms), SQL_BOOL(options->dry_run));
	early_messages_changed = true;
	return SEMSG_ORDER_EARLY;
}

static void
apply_early_message(SemsgApplyOptions options, const SemsgRows *early)
{
	SemsgPosition position = {
		semsg_get_int(early, 0, "sender"), semsg_get_string(early, 0, "stream"),
		semsg_get_int(early, 0, "sequence"), semsg_get_int(early, 0, "created")};
	const char *stream_id = semsg_stream_id(position.stream);
	SemsgText pack = semsg_get_bytes(early, 0, "pack");

	options.subscription = semsg_get_string(early, 0, "subscription");
	options.prefixes = semsg_get_pointer(early, 0, "prefixes");
	options.dry_run = semsg_get_bool(early, 0, "dry_run");
	mark_seen(&position, stream_id, find_neighbours(position.sender, stream_id, position.sequence),
			  options.dry_run);
	if (pack.data)
	{
		SemsgTrust trust = semsg_trust_in_sender(position.sender);

		semsg_apply_message(&options, &trust, &position, pack);

		/* Its release is no sign that the sender's backlog is still arriving. */
		semsg_query("UPDATE semsg_internal.received_message SET arrived_at = $4 "
					"WHERE (sender, created, sequence) = ($1, $2, $3)",
					SQL_INT(position.sender), SQL_INT(position.created), SQL_INT(position.sequence),
					SQL_TIME(semsg_get_int(early, 0, "received_at")));
	}
}

bool
semsg_release_early_message(const SemsgApplyOptions *options, TimestampTz listening_since)
{
	Assert(semsg_holds_lock(SEMSG_LOCK_APPLYING));

	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "semsg early message", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	SemsgRows early = semsg_query(
		"SELECT sender, stream, sequence, created, subscription, prefixes, pack, dry_run, received_at "
		"FROM semsg_internal.take_early_message($1)",
		SQL_TIME(listening_since));

	if (early.count > 0)
		apply_early_message(*options, &early);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return early.count > 0;
}

TimestampTz
semsg_next_release(void)
{
	SemsgRows next = semsg_plain_query(
		"SELECT coalesce(min(due_at), 'infinity') AS due_at FROM semsg_internal.early_message");

	return semsg_get_int(&next, 0, "due_at");
}

void
semsg_note_early_messages_changed(void)
{
	early_messages_changed = true;
}

bool
semsg_early_messages_changed(void)
{
	bool changed = early_messages_changed;

	early_messages_changed = false;
	return changed;
}
