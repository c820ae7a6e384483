/*
 * letters.c
 *		The dead letters in the state file, as users list, retry and discard them.
 */
#include "client/listen/letters.h"

#include <inttypes.h>

#include "client/command/cli.h"
#include "client/command/json.h"
#include "protocol/pack.h"

/* Anyone who can write to the queue can cause these letters. */
#define MAX_UNVERIFIED INT64_C(10000)
#define MAX_UNVERIFIED_BYTES (INT64_C(256) << 20)

#define CHOSEN "status = 'dead' AND (?1 = 'all' OR cause = ?1 OR id = ?2)"

/*
 * Receipts report the changes that are never applied.  They already show a gap or an unverified
 * message as lacking, and an unknown file does not make a database diverge either.
 */
static const char count_discarded[] =
	"INSERT INTO discarded (sender, entries, created) "
	"SELECT sender, count(*), max(created) FROM entry "
	"WHERE cause NOT IN ('gap', 'unverified', 'unknown file') AND " CHOSEN " GROUP BY sender "
	"ON CONFLICT DO UPDATE SET entries = entries + excluded.entries,"
	" created = max(created, excluded.created)";

json_t *
semsg_describe_message(const char *sender, const char *stream, int64_t sequence, int64_t created)
{
	if (!stream)
		return json_pack("{ss*}", "sender", sender);
	return json_pack("{sssssIsI}", "sender", sender, "stream", stream, "sequence",
					 (json_int_t) sequence, "created", (json_int_t) created);
}

void
semsg_letters_keep_unverified(SemsgState *state, SemsgText wire, const char *reason)
{
	if (!semsg_state_run(state,
						 "INSERT INTO entry (status, cause, changed_at, wire, reason) "
						 "SELECT 'dead', 'unverified', ?, ?, ? WHERE (SELECT count(*) < ? AND "
						 "total(length(wire)) < ? FROM entry "
						 "WHERE status = 'dead' AND cause = 'unverified') RETURNING id",
						 "ibsii", semsg_time_of_day_ms(), wire, reason, MAX_UNVERIFIED,
						 MAX_UNVERIFIED_BYTES))
		semsg_print_message("warning: the state file has no room for another unverified message");
}

bool
semsg_letters_take_unverified(SemsgState *state, SemsgBuffer *wire)
{
	sqlite3_stmt *row = semsg_state_query(
		state,
		"DELETE FROM entry WHERE id = (SELECT id FROM entry WHERE status = 'ready' "
		"AND message IS NULL ORDER BY id LIMIT 1) RETURNING wire",
		"");

	if (!semsg_state_next(state, row))
		return false;

	SemsgText bytes = semsg_column_bytes(row, 0);

	semsg_buffer_append(wire, bytes.data, bytes.length);
	if (wire->failed)
		semsg_state_fail(state, "out of memory");
	sqlite3_reset(row);
	return true;
}

static bool
print_letter(sqlite3_stmt *row)
{
	json_t *about =
		semsg_describe_message(semsg_column_string(row, 0), semsg_column_string(row, 1),
							   sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3));
	SemsgPackReader reader;
	SemsgEntry entry;
	bool ok = json_object_set_new(about, "id", json_integer(sqlite3_column_int64(row, 4))) == 0 &&
			  semsg_json_set_text(about, "at", semsg_column_bytes(row, 5)) &&
			  semsg_json_set_text(about, "cause", semsg_column_bytes(row, 6)) &&
			  semsg_json_set_text(about, "refused", semsg_column_bytes(row, 7));

	semsg_pack_open(&reader, semsg_column_bytes(row, 8));
	if (ok && semsg_pack_next(&reader, &entry))
		ok = semsg_json_write_row(stdout, &semsg_commands[entry.command], entry.values, about);
	else if (ok)
	{
		json_object_del(about, "created");
		ok = semsg_json_write_line(stdout, "", about);
	}
	json_decref(about);
	return ok;
}

bool
semsg_letters_list(SemsgState *state, SemsgError *error)
{
	bool ok = true;

	/* It only reads, so a slow pager does not hold up the listener. */
	semsg_state_run(state, "BEGIN DEFERRED", "");

	sqlite3_stmt *rows = semsg_state_query(
		state,
		"SELECT sender, stream, sequence, created, id, "
		"strftime('%Y-%m-%dT%H:%M:%SZ', changed_at / 1000, 'unixepoch'), cause, reason, pack "
		"FROM entry INDEXED BY entry_dead WHERE status = 'dead' ORDER BY id",
		"");

	while (ok && semsg_state_next(state, rows))
		ok = print_letter(rows);
	return semsg_state_commit(state, error) &&
		   ((ok && fflush(stdout) == 0) ||
			semsg_fail(error, "could not write to standard output: %m"));
}

static int64_t
change_chosen(SemsgState *state, SemsgLetterAction action, const char *item)
{
	int64_t id = 0;

	(void) semsg_text_to_integer(semsg_text(item), &id);
	if (action == SEMSG_LETTERS_DISCARD)
	{
		semsg_state_run(state, count_discarded, "si", item, id);
		semsg_state_run(state, "DELETE FROM entry WHERE " CHOSEN, "si", item, id);
	}
	else
		semsg_state_run(state,
						"UPDATE entry SET status = 'ready', is_forced = ?3 "
						"WHERE cause <> 'gap' AND " CHOSEN,
						"sif", item, id, action == SEMSG_LETTERS_FORCE);
	return semsg_state_run(state, "SELECT changes()", "");
}

bool
semsg_letters_change(SemsgState *state, SemsgLetterAction action, const char *which,
					 SemsgError *error)
{
	bool discards = action == SEMSG_LETTERS_DISCARD;
	int64_t total = 0;

	semsg_state_begin(state);
	do
	{
		SemsgText typed = semsg_text_trim((SemsgText){which, strcspn(which, ",")});
		const char *item = SEMSG_EXCERPT(typed);
		int64_t count = change_chosen(state, action, item);

		total += count;
		if (count == 0 && strcmp(item, "all") != 0)
		{
			semsg_fail(error, "no dead letter%s has the id or cause \"%s\"",
					   discards ? "" : " that can be retried", item);
			semsg_state_fail(state, error->message);
		}
		which += strcspn(which, ",");
	} while (*which++ == ',');

	/* Those whose rename is still a letter are blocked again. */
	if (!discards)
		total += change_chosen(state, SEMSG_LETTERS_RETRY, "blocked");
	if (!semsg_state_commit(state, error))
		return false;
	semsg_print_message("dead letters %s: %" PRId64,
						discards ? "discarded" : "handed back to the listener", total);
	return true;
}

bool
semsg_letters_report(SemsgState *state, bool *any, SemsgError *error)
{
	semsg_state_run(state, "BEGIN DEFERRED", "");

	sqlite3_stmt *counts = semsg_state_query(
		state,
		"SELECT 'dead letters (' || cause || ')', count(*) FROM entry WHERE status = 'dead' "
		"GROUP BY cause UNION ALL SELECT 'messages that wait for an earlier one', count(*) "
		"FROM message WHERE NOT is_due GROUP BY is_due "
		"UNION ALL SELECT 'dead letters that wait for the listener to retry them', count(*) "
		"FROM entry WHERE status = 'ready' AND cause IS NOT NULL GROUP BY status",
		"");

	*any = false;
	while (semsg_state_next(state, counts))
	{
		semsg_print_message("warning: %s: %s", semsg_column_string(counts, 0),
							semsg_column_string(counts, 1));
		*any = true;
	}
	return semsg_state_commit(state, error);
}
