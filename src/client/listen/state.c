/*
 * state.c
 *		The SQLite file of --state: its tables, its version and its statements.
 */
#include "client/listen/state.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

/* The header of the file has both.  The id is "SEMs" in ASCII. */
#define APPLICATION_ID 1397050739
#define FORMAT_VERSION 1

#define BUSY_TIMEOUT_MS 60000
#define MAX_STATEMENTS 96

#define QUOTE(text) #text
#define NUMBER(macro) QUOTE(macro)

struct SemsgState
{
	const char *path;
	sqlite3 *db;
	int file; /* holds a listener's lock */
	bool failed;
	SemsgError failure;
	int count;
	struct
	{
		const char *sql;
		sqlite3_stmt *statement;
	} prepared[MAX_STATEMENTS];
};

/* clang-format off */
static const char schema[] =
	"PRAGMA application_id = " NUMBER(APPLICATION_ID) ";"
	"PRAGMA user_version = " NUMBER(FORMAT_VERSION) ";"

	/* The numbers of the messages that have had their turn.  Streams go by their id. */
	"CREATE TABLE seen (sender TEXT, stream TEXT, first INTEGER, last INTEGER NOT NULL,"
	"  PRIMARY KEY (sender, stream, first)) WITHOUT ROWID;"

	/* The messages that wait for their turn.  Their entries have the status 'waiting'. */
	"CREATE TABLE message (id INTEGER PRIMARY KEY AUTOINCREMENT, sender TEXT NOT NULL,"
	"  stream TEXT, sequence INTEGER NOT NULL, created INTEGER NOT NULL, follows_stream TEXT,"
	"  follows_sequence INTEGER NOT NULL, arrived_at INTEGER NOT NULL, is_due INTEGER NOT NULL);"
	"CREATE UNIQUE INDEX message_number ON message (sender, stream, sequence);"
	"CREATE INDEX message_follows ON message (sender, follows_stream, follows_sequence);"
	"CREATE INDEX message_due ON message (created, sequence) WHERE is_due;"

	/*
	 * An entry goes from 'waiting' to 'ready', and then to 'done' or 'dead'.  Its place in its
	 * sender's order is (created, sequence, id).  Two kinds of dead letter are no entries: a 'gap'
	 * stands for the numbers from sequence to last, and an 'unverified' one has a whole message.
	 */
	"CREATE TABLE entry (id INTEGER PRIMARY KEY AUTOINCREMENT, status TEXT NOT NULL,"
	"  changed_at INTEGER NOT NULL, message INTEGER, sender TEXT, stream TEXT, sequence INTEGER,"
	"  created INTEGER, pack BLOB, name BLOB, new_name BLOB, is_directory INTEGER,"
	"  is_expired INTEGER, is_forced INTEGER, holds_names INTEGER, intent TEXT, cause TEXT,"
	"  reason TEXT, last INTEGER, wire BLOB);"
	"CREATE INDEX entry_open ON entry (message) WHERE status = 'waiting';"
	"CREATE INDEX entry_ready ON entry (intent IS NULL, created, sequence) WHERE status = 'ready';"
	"CREATE INDEX entry_batch ON entry (message) WHERE status = 'ready';"
	"CREATE INDEX entry_dead ON entry (cause, sender) WHERE status = 'dead';"
	"CREATE INDEX entry_order ON entry (sender, created, sequence) WHERE status = 'done';"
	"CREATE INDEX entry_age ON entry (changed_at) WHERE status = 'done';"
	"CREATE INDEX entry_holds ON entry (sender) WHERE holds_names;"
	"CREATE INDEX entry_name ON entry (name);"
	"CREATE INDEX entry_new_name ON entry (new_name) WHERE new_name IS NOT NULL;"
	"CREATE INDEX entry_directory ON entry (sender) WHERE is_directory;"

	/* The latest of a sender's entries that were done and have been deleted for their age. */
	"CREATE TABLE forgotten (sender TEXT PRIMARY KEY, created INTEGER NOT NULL,"
	"  sequence INTEGER NOT NULL);"

	/* How many of a sender's changes were discarded unapplied, and their highest Created. */
	"CREATE TABLE discarded (sender TEXT PRIMARY KEY, entries INTEGER NOT NULL, created INTEGER);"

	/* The newest probe of each route that names this listener, and its last answer. */
	"CREATE TABLE probe (sender TEXT, route BLOB, token BLOB NOT NULL, number INTEGER NOT NULL,"
	"  received_at INTEGER NOT NULL, every INTEGER NOT NULL, streams TEXT NOT NULL, unfit TEXT,"
	"  missing TEXT, missing_since INTEGER, answer TEXT, answered_at INTEGER NOT NULL DEFAULT 0,"
	"  PRIMARY KEY (sender, route));"
	"CREATE VIEW owed AS SELECT p.sender, p.route, p.unfit, s.key AS stream,"
	"  max(1, CAST(coalesce(json_extract(s.value, '$.from'), 1) AS INTEGER)) AS first,"
	"  min(1000000000000000000, CAST(coalesce(json_extract(s.value, '$.to'), 0) AS INTEGER))"
	"    AS last"
	"  FROM probe p, json_each(p.streams) s WHERE s.type = 'object';";
/* clang-format on */

void
semsg_state_fail(SemsgState *state, const char *reason)
{
	if (!state->failed)
		semsg_fail(&state->failure, "state file \"%s\": %s", state->path, reason);
	state->failed = true;
}

static void
check(SemsgState *state, int result)
{
	if (result != SQLITE_OK && result != SQLITE_ROW && result != SQLITE_DONE)
		semsg_state_fail(state, sqlite3_errmsg(state->db));
}

static void
execute(SemsgState *state, const char *sql)
{
	if (!state->failed)
		check(state, sqlite3_exec(state->db, sql, NULL, NULL, NULL));
}

static sqlite3_stmt *
prepare(SemsgState *state, const char *sql)
{
	sqlite3_stmt *statement = NULL;

	for (int i = 0; i < state->count; i++)
		if (state->prepared[i].sql == sql)
			return state->prepared[i].statement;
	if (state->count == MAX_STATEMENTS)
		semsg_state_fail(state, "too many statements are prepared");
	else
		check(state, sqlite3_prepare_v2(state->db, sql, -1, &statement, NULL));
	if (statement)
	{
		state->prepared[state->count].sql = sql;
		state->prepared[state->count++].statement = statement;
	}
	return statement;
}

static int
bind_bytes(sqlite3_stmt *statement, int number, SemsgText bytes)
{
	return sqlite3_bind_blob64(statement, number, bytes.length > 0 ? bytes.data : NULL,
							   bytes.length, SQLITE_TRANSIENT);
}

static sqlite3_stmt *
bind(SemsgState *state, const char *sql, const char *types, va_list values)
{
	sqlite3_stmt *statement = state->failed ? NULL : prepare(state, sql);

	sqlite3_reset(statement);
	for (int number = 1; statement && *types; types++, number++)
	{
		if (*types == 'b')
			check(state, bind_bytes(statement, number, va_arg(values, SemsgText)));
		else if (*types == 's')
			check(state, sqlite3_bind_text(statement, number, va_arg(values, const char *), -1,
										   SQLITE_TRANSIENT));
		else if (*types == 'f')
			check(state, sqlite3_bind_int(statement, number, va_arg(values, int)));
		else
			check(state, sqlite3_bind_int64(statement, number, va_arg(values, int64_t)));
	}
	return statement;
}

sqlite3_stmt *
semsg_state_query(SemsgState *state, const char *sql, const char *types, ...)
{
	va_list values;

	va_start(values, types);

	sqlite3_stmt *rows = bind(state, sql, types, values);

	va_end(values);
	return rows;
}

bool
semsg_state_next(SemsgState *state, sqlite3_stmt *rows)
{
	int result = state->failed ? SQLITE_DONE : sqlite3_step(rows);

	check(state, result);
	return result == SQLITE_ROW;
}

int64_t
semsg_state_run(SemsgState *state, const char *sql, const char *types, ...)
{
	va_list values;

	va_start(values, types);

	sqlite3_stmt *rows = bind(state, sql, types, values);
	int64_t number = semsg_state_next(state, rows) ? sqlite3_column_int64(rows, 0) : 0;

	va_end(values);
	check(state, sqlite3_reset(rows));
	return number;
}

SemsgText
semsg_column_bytes(sqlite3_stmt *rows, int column)
{
	const char *data = sqlite3_column_blob(rows, column);

	return (SemsgText){data, (size_t) sqlite3_column_bytes(rows, column)};
}

void
semsg_state_begin(SemsgState *state)
{
	execute(state, "BEGIN IMMEDIATE");
}

bool
semsg_state_commit(SemsgState *state, SemsgError *error)
{
	for (int i = 0; i < state->count; i++)
		sqlite3_reset(state->prepared[i].statement);
	execute(state, "COMMIT");
	if (!state->failed)
		return true;
	sqlite3_exec(state->db, "ROLLBACK", NULL, NULL, NULL);
	*error = state->failure;
	return false;
}

/* Makes the tables in an empty file, and changes nothing in a file that is not ours. */
static bool
check_format(SemsgState *state, bool may_create, SemsgError *error)
{
	semsg_state_begin(state);
	if (may_create && semsg_state_run(state, "SELECT count(*) FROM sqlite_master", "") == 0)
		execute(state, schema);
	if (semsg_state_run(state, "PRAGMA application_id", "") != APPLICATION_ID)
		semsg_state_fail(state, "it is not a state file of semsg listen");
	if (semsg_state_run(state, "PRAGMA user_version", "") != FORMAT_VERSION)
		semsg_state_fail(state, "its format is that of another version of semsg");
	if (!semsg_state_commit(state, error))
		return false;
	execute(state, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; BEGIN");
	return semsg_state_commit(state, error);
}

/* The descriptor stays open, since closing it would drop SQLite's own locks on the file. */
static bool
open_file(SemsgState *state, bool is_listener, SemsgError *error)
{
	state->file = open(state->path, O_RDWR | O_CLOEXEC | (is_listener ? O_CREAT : 0), 0600);
	if (state->file < 0)
		return semsg_fail(error, "could not open state file \"%s\": %m", state->path);
	if (is_listener && flock(state->file, LOCK_EX | LOCK_NB) != 0)
		return errno == EWOULDBLOCK
				   ? semsg_fail(error, "another listener is using state file \"%s\"", state->path)
				   : semsg_fail(error, "could not lock state file \"%s\": %m", state->path);

	/* SQLite gives a meaning of its own to names such as ":memory:". */
	char *absolute = realpath(state->path, NULL);

	if (!absolute)
		return semsg_fail(error, "could not resolve \"%s\": %m", state->path);
	check(state, sqlite3_open_v2(absolute, &state->db, SQLITE_OPEN_READWRITE, NULL));
	free(absolute);
	if (!state->failed)
		sqlite3_busy_timeout(state->db, BUSY_TIMEOUT_MS);
	return check_format(state, is_listener, error);
}

SemsgState *
semsg_state_open(const char *path, bool is_listener, SemsgError *error)
{
	SemsgState *state = calloc(1, sizeof(SemsgState));

	if (!state)
	{
		semsg_fail_out_of_memory(error);
		return NULL;
	}
	state->path = path;
	if (open_file(state, is_listener, error))
		return state;
	semsg_state_close(state);
	return NULL;
}

void
semsg_state_close(SemsgState *state)
{
	if (!state)
		return;
	for (int i = 0; i < state->count; i++)
		sqlite3_finalize(state->prepared[i].statement);
	sqlite3_close(state->db);
	if (state->file >= 0)
		close(state->file);
	free(state);
}

int64_t
semsg_time_of_day_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (int64_t) now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
