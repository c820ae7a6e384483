/*
 * inbox.c
 *		Keeps verified messages in the state file, and lets each through once and in its turn.
 *
 * A message is due once the one that it follows has had its turn, or has been given up.  Its number
 * is marked as seen in the transaction that makes its entries ready.
 */
#include "client/listen/inbox.h"

#include <inttypes.h>

#include "client/command/cli.h"
#include "protocol/entry_names.h"
#include "protocol/pack.h"
#include "wire/stream_name.h"

#define STREAM_SIZE 256

typedef struct Place
{
	char stream[STREAM_SIZE]; /* as it was sent */
	char id[STREAM_SIZE];
	char follows_stream[STREAM_SIZE];
	int64_t follows_sequence; /* 0 if the message follows none */
} Place;

/* A message follows the one before it, or else the one that the name of its stream tells of. */
static void
find_place(const SemsgEnvelope *envelope, Place *place)
{
	SemsgStreamName name = semsg_read_stream_name(envelope->stream);
	bool takes_over = envelope->sequence == 1 && name.previous_sequence > 0;

	*place = (Place){0};
	semsg_put_text(place->stream, envelope->stream);
	semsg_put_text(place->id, name.id);
	semsg_put_text(place->follows_stream, takes_over ? name.previous_id : name.id);
	place->follows_sequence = takes_over ? name.previous_sequence : envelope->sequence - 1;
}

/* Returns the highest number that has had its turn in the range at or before this one, or 0. */
static int64_t
seen_up_to(SemsgState *state, const char *sender, const char *stream, int64_t number)
{
	return semsg_state_run(state,
						   "SELECT last FROM seen WHERE sender = ? AND stream = ? AND first <= ? "
						   "ORDER BY first DESC LIMIT 1",
						   "ssi", sender, stream, number);
}

/* A message without a number takes its place by arrival, even if our clock has gone back. */
static int64_t
time_of_arrival(SemsgState *state, const char *sender, int64_t now)
{
	return semsg_state_run(
		state,
		"SELECT max(at) FROM (SELECT ?2 AS at UNION ALL "
		"SELECT max(created) FROM entry WHERE status = 'done' AND sender = ?1 UNION ALL "
		"SELECT max(created) FROM entry WHERE holds_names AND sender = ?1)",
		"si", sender, now);
}

static void
store_entries(SemsgState *state, int64_t message, const char *stream, bool is_expired,
			  SemsgText pack)
{
	SemsgBuffer single = {0};
	SemsgPackReader reader;
	SemsgEntry entry;

	semsg_pack_open(&reader, pack);
	while (semsg_pack_next(&reader, &entry))
	{
		SemsgEntryNameSpace space;
		SemsgEntryNames names;
		SemsgError ignored;

		/* An entry with a bad name is refused in its turn. */
		if (!semsg_entry_names(&entry, &space, &names, &ignored))
			names = (SemsgEntryNames){0};
		semsg_buffer_reset(&single);
		semsg_pack_start(&single);
		semsg_pack_append(&single, &entry);
		if (single.failed)
			semsg_state_fail(state, "out of memory");
		semsg_state_run(state,
						"INSERT INTO entry (stream, pack, name, new_name, is_directory, is_expired,"
						" status, changed_at, message, sender, sequence, created) "
						"SELECT ?, ?, ?, ?, ?, ?, 'waiting', arrived_at, id, sender, sequence, "
						"created FROM message WHERE id = ?",
						"sbbbffi", stream, semsg_buffer_text(&single), names.name, names.new_name,
						entry.command == SEMSG_RENAME_DIRECTORY, is_expired, message);
	}
	semsg_buffer_free(&single);
}

bool
semsg_was_filtered(const SemsgEnvelope *envelope)
{
	static const char mark[] = "+filter";

	return envelope->via.length > 0 &&
		   memmem(envelope->via.data, envelope->via.length, mark, strlen(mark));
}

bool
semsg_inbox_store(const SemsgInbox *inbox, const char *sender, const SemsgEnvelope *envelope,
				  SemsgText pack)
{
	SemsgState *state = inbox->state;
	bool is_numbered = envelope->stream.length > 0;
	int64_t now = semsg_time_of_day_ms();
	Place place;

	find_place(envelope, &place);
	if (is_numbered &&
		seen_up_to(state, sender, place.id, envelope->sequence) >= envelope->sequence)
		return false;

	bool is_due = !is_numbered || inbox->has_selector ||
				  (inbox->gap_timeout_ms == 0 && semsg_was_filtered(envelope)) ||
				  seen_up_to(state, sender, place.follows_stream, place.follows_sequence) >=
					  place.follows_sequence;
	int64_t message = semsg_state_run(
		state,
		"INSERT INTO message (sender, stream, sequence, created, follows_stream, follows_sequence,"
		" arrived_at, is_due) VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING id",
		"ssiisiif", sender, is_numbered ? place.id : NULL, envelope->sequence,
		is_numbered ? envelope->created : time_of_arrival(state, sender, now), place.follows_stream,
		place.follows_sequence, now, is_due);

	if (message != 0)
		store_entries(state, message, is_numbered ? place.stream : NULL,
					  envelope->expires != 0 && envelope->expires < now, pack);
	return message != 0;
}

/* Joins the number to the ranges on both sides of it, and drops a gap that has now closed. */
static void
mark_seen(SemsgState *state, const char *sender, const char *stream, int64_t number)
{
	int64_t last = semsg_state_run(
		state, "DELETE FROM seen WHERE sender = ? AND stream = ? AND first = ? + 1 RETURNING last",
		"ssi", sender, stream, number);
	int64_t first = semsg_state_run(
		state,
		"SELECT CASE last WHEN ?3 - 1 THEN first END FROM seen "
		"WHERE sender = ?1 AND stream = ?2 AND first < ?3 ORDER BY first DESC LIMIT 1",
		"ssi", sender, stream, number);

	first = first != 0 ? first : number;
	last = last != 0 ? last : number;
	semsg_state_run(state, "REPLACE INTO seen (sender, stream, first, last) VALUES (?, ?, ?, ?)",
					"ssii", sender, stream, first, last);
	semsg_state_run(state,
					"DELETE FROM entry WHERE status = 'dead' AND cause = 'gap' AND sender = ? "
					"AND stream = ? AND sequence >= ? AND last <= ?",
					"ssii", sender, stream, first, last);
	semsg_state_run(state,
					"UPDATE message SET is_due = 1 "
					"WHERE sender = ? AND follows_stream = ? AND follows_sequence = ?",
					"ssi", sender, stream, number);
}

bool
semsg_inbox_release(const SemsgInbox *inbox)
{
	SemsgState *state = inbox->state;
	sqlite3_stmt *due = semsg_state_query(state,
										  "SELECT id, sender, stream, sequence FROM message "
										  "WHERE is_due ORDER BY created, sequence LIMIT 1",
										  "");

	if (!semsg_state_next(state, due))
		return false;

	int64_t message = sqlite3_column_int64(due, 0);

	if (semsg_column_string(due, 2))
		mark_seen(state, semsg_column_string(due, 1), semsg_column_string(due, 2),
				  sqlite3_column_int64(due, 3));
	sqlite3_reset(due);
	semsg_state_run(state,
					"UPDATE entry SET status = 'ready' WHERE status = 'waiting' AND message = ?",
					"i", message);
	semsg_state_run(state, "DELETE FROM message WHERE id = ?", "i", message);
	return true;
}

/* A listener that has had nothing from a sender, and is not its peer, starts in the middle. */
static void
record_gap(SemsgState *state, const char *sender, const char *stream, int64_t last)
{
	int64_t first = seen_up_to(state, sender, stream, last) + 1;
	int64_t first_owed = semsg_state_run(
		state, "SELECT min(first) FROM owed WHERE sender = ? AND stream = ?", "ss", sender, stream);

	if (first_owed == 0 &&
		!semsg_state_run(state, "SELECT 1 FROM seen WHERE sender = ?", "s", sender))
	{
		semsg_print_message("starting after message %" PRId64 " of stream %s from %s", last, stream,
							sender);
		return;
	}
	first = first > first_owed ? first : first_owed;

	char reason[128];

	(void) snprintf(reason, sizeof(reason), "messages %" PRId64 " to %" PRId64 " have not come",
					first, last);
	semsg_print_message("warning: %s in stream %s from %s; going on without them", reason, stream,
						sender);
	semsg_state_run(state,
					"INSERT INTO entry (status, cause, changed_at, sender, stream, sequence, last,"
					" reason) VALUES ('dead', 'gap', ?, ?, ?, ?, ?, ?)",
					"issiis", semsg_time_of_day_ms(), sender, stream, first, last, reason);
}

bool
semsg_inbox_give_up_gap(const SemsgInbox *inbox, int64_t listening_since)
{
	SemsgState *state = inbox->state;

	semsg_state_run(state,
					"UPDATE message AS m SET is_due = 1 FROM owed o "
					"WHERE o.sender = m.sender AND o.stream = m.follows_stream AND o.unfit IS NULL"
					" AND m.follows_sequence < o.first AND NOT EXISTS (SELECT 1 FROM message e "
					" WHERE e.sender = m.sender AND e.stream = m.follows_stream"
					" AND e.sequence <= m.follows_sequence)",
					"");

	/* A declared peer waits longer, so that the loss can be reported and mended first. */
	sqlite3_stmt *overdue = semsg_state_query(
		state,
		"SELECT id, sender, follows_stream, follows_sequence FROM message m "
		"WHERE NOT is_due AND NOT EXISTS (SELECT 1 FROM message e WHERE e.sender = m.sender"
		" AND e.stream = m.follows_stream AND e.sequence <= m.follows_sequence AND e.id <> m.id"
		" AND (e.created < m.created OR e.stream = m.stream)) "
		"AND max(arrived_at, ?2) + ?3 + coalesce((SELECT max(max(?3, 3 * every))"
		" FROM probe p WHERE p.sender = m.sender AND unfit IS NULL), 0) <= ?1 "
		"ORDER BY created, sequence LIMIT 1",
		"iii", semsg_time_of_day_ms(), listening_since, inbox->gap_timeout_ms);

	if (!semsg_state_next(state, overdue))
		return false;
	record_gap(state, semsg_column_string(overdue, 1), semsg_column_string(overdue, 2),
			   sqlite3_column_int64(overdue, 3));
	semsg_state_run(state, "UPDATE message SET is_due = 1 WHERE id = ?", "i",
					(int64_t) sqlite3_column_int64(overdue, 0));
	return true;
}

bool
semsg_inbox_is_waiting(const SemsgInbox *inbox)
{
	return semsg_state_run(inbox->state, "SELECT 1 FROM message", "");
}

bool
semsg_inbox_knows(const SemsgInbox *inbox, const char *sender)
{
	return semsg_state_run(inbox->state,
						   "SELECT 1 FROM seen WHERE sender = ?1 UNION ALL "
						   "SELECT 1 FROM message WHERE sender = ?1 AND stream IS NOT NULL",
						   "s", sender);
}
