/*
 * run.c
 *		What "semsg compare", "reconcile", "ping" and "repair" do with a run.
 */
#include "client/command/run.h"

#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "client/command/json.h"
#include "protocol/bounds.h"

#define POLL_MICROSECONDS 100000

/* The columns of a query for semsg_run_print. */
enum
{
	COLUMN_LABEL,
	COLUMN_TEXT,
	COLUMN_JSON
};

/* It takes the labels of a file that is only here and only there, and a further condition. */
#define FINDINGS_QUERY                                                                             \
	"SELECT CASE kind WHEN 'only_here' THEN '%s' WHEN 'only_there' THEN '%s' ELSE kind END,"       \
	"       filename, to_json(f) FROM semsg.findings f WHERE run = $1 %s "                         \
	"ORDER BY kind = 'differs', kind::text COLLATE \"C\", filename COLLATE \"C\""

static const char counts_query[] =
	"SELECT count(*), count(*) FILTER (WHERE kind = 'only_here'),"
	"       count(*) FILTER (WHERE kind = 'only_there'), count(*) FILTER (WHERE kind = 'differs'),"
	"       count(*) FILTER (WHERE kind = 'undecided') "
	"FROM semsg.findings WHERE run = $1";

enum
{
	COUNT_ALL,
	COUNT_ONLY_HERE,
	COUNT_ONLY_THERE,
	COUNT_DIFFERING,
	COUNT_UNDECIDED
};

static volatile sig_atomic_t is_interrupted;

bool
semsg_run_option(int option, SemsgRun *run, SemsgError *error)
{
	if (option == 'd')
		run->dbname = optarg;
	else if (option == SEMSG_OPTION_JSON)
		run->json = true;
	else if (option == SEMSG_OPTION_AUDIT)
		run->audit = optarg;
	else if (option == SEMSG_OPTION_CONFIRMED)
		run->confirmed_only = true;
	else if (option == SEMSG_OPTION_ATTRIBUTES && run->attributes)
		return semsg_fail(error, "--attributes is given twice, and takes a list with commas");
	else if (option == SEMSG_OPTION_ATTRIBUTES)
		run->attributes = optarg;
	else if (option == SEMSG_OPTION_LISTING)
		run->listing = optarg;
	else if (option == SEMSG_OPTION_MIN_AGE)
		run->min_age = optarg;
	else if (option == SEMSG_OPTION_NULLS_DIFFER)
		run->nulls_differ = true;
	else
		return semsg_unknown_option(error);
	return true;
}

int
semsg_run_usage(const char *problem)
{
	SemsgError error;

	semsg_fail(&error, "%s", problem);
	semsg_hint(&error, "Try --help.");
	return semsg_report(&error, SEMSG_EXIT_TROUBLE);
}

bool
semsg_run_connect(SemsgRun *run, const char *feature, SemsgError *error)
{
	run->connection = semsg_database_connect(run->dbname, NULL, error);
	if (!run->connection || !feature)
		return run->connection != NULL;

	PGresult *result = semsg_database_query(
		run->connection, "SELECT FROM pg_extension WHERE extname = 'semsg' AND extversion = '1.0'",
		0, NULL, error);
	bool ok = result && PQntuples(result) == 0;

	if (result && !ok)
	{
		semsg_fail(error, "%s needs semsg 1.1, but database \"%s\" has version 1.0", feature,
				   PQdb(run->connection));
		semsg_hint(error, "Install it on the server, and run ALTER EXTENSION semsg UPDATE.");
	}
	PQclear(result);
	return ok;
}

void
semsg_run_add_options(const SemsgRun *run, SemsgCall *call)
{
	semsg_call_add(call, "listing => $::text", run->listing);
	semsg_call_add(call, "attributes => " SEMSG_LIST("$"), run->attributes);
	semsg_call_add(call, "nulls_differ => $::boolean", SEMSG_IF(run->nulls_differ));
	semsg_call_add(call, "min_age => $::interval", run->min_age);
}

bool
semsg_run_start(SemsgRun *run, const SemsgCall *call, SemsgError *error)
{
	PGresult *result = semsg_call_run(run->connection, call, error);

	if (!result)
		return false;
	(void) snprintf(run->id, sizeof(run->id), "%s", PQgetvalue(result, 0, 0));
	PQclear(result);
	return true;
}

static PGresult *
query_object(PGconn *connection, const char *sql, const char *kind, const char *name,
			 SemsgError *error)
{
	PGresult *result = semsg_database_query(connection, sql, 1, &name, error);

	if (!result || PQntuples(result) > 0)
		return result;
	PQclear(result);
	semsg_fail(error, "%s \"%s\" does not exist", kind, name);
	semsg_hint(error, "The view semsg.%ss lists them.", kind);
	return NULL;
}

PGresult *
semsg_run_read_audit(const SemsgRun *run, const char *sql, SemsgError *error)
{
	return query_object(run->connection, sql, "audit", run->audit, error);
}

PGresult *
semsg_run_query(const SemsgRun *run, const char *sql, SemsgError *error)
{
	return query_object(run->connection, sql, "run", run->id, error);
}

static bool
poll_run(SemsgRun *run, bool *has_ended, SemsgError *error)
{
	PGresult *result = semsg_run_query(run, "SELECT * FROM semsg.runs WHERE id = $1", error);

	if (!result)
		return false;

	const char *state = PQgetvalue(result, 0, PQfnumber(result, "state"));

	*has_ended = strcmp(state, "running") != 0;
	run->is_done = strcmp(state, "done") == 0;
	(void) snprintf(run->error, sizeof(run->error), "%s",
					PQgetvalue(result, 0, PQfnumber(result, "error")));
	run->files_here = semsg_database_number(result, 0, PQfnumber(result, "files_here"));
	run->files_there = semsg_database_number(result, 0, PQfnumber(result, "files_there"));
	run->in_flight = semsg_database_number(result, 0, PQfnumber(result, "in_flight"));
	run->unusable = semsg_database_number(result, 0, PQfnumber(result, "unusable"));

	/* Version 1.0 does not have these columns. */
	if (PQfnumber(result, "unchecked") >= 0)
		run->unchecked = semsg_database_number(result, 0, PQfnumber(result, "unchecked"));
	if (PQfnumber(result, "confirmed") >= 0)
		run->confirmed = semsg_database_number(result, 0, PQfnumber(result, "confirmed"));
	if (!*has_ended)
		semsg_print_progress("run %s: %s", run->id,
							 PQgetvalue(result, 0, PQfnumber(result, "progress")));
	PQclear(result);
	return true;
}

static void
note_interrupt(int number)
{
	is_interrupted = number;
}

/* The first signal is only noted.  A second ends the program, in case the database hangs. */
static void
handle_signals(void (*handler)(int))
{
	struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESETHAND};

	(void) sigaction(SIGINT, &action, NULL);
	(void) sigaction(SIGTERM, &action, NULL);
}

bool
semsg_run_wait(SemsgRun *run, SemsgError *error)
{
	bool has_ended = false;
	bool ok;

	handle_signals(note_interrupt);
	while ((ok = poll_run(run, &has_ended, error)) && !has_ended && !is_interrupted)
		(void) usleep(POLL_MICROSECONDS);
	handle_signals(SIG_DFL);
	semsg_clear_progress();
	if (!ok || !is_interrupted)
		return ok;

	PGresult *result = semsg_run_query(run, "SELECT semsg.cancel_run($1)", error);

	if (result)
		semsg_fail(error, "run %s was interrupted", run->id);
	PQclear(result);
	return false;
}

/* A dump says that a file is available by listing it, so it needs no such column. */
bool
semsg_run_check_attributes(const SemsgRun *run, SemsgError *error)
{
	const char *values[] = {run->id, run->attributes};
	PGresult *result = semsg_database_query(
		run->connection,
		"SELECT wanted FROM semsg.runs, unnest(" SEMSG_SECOND_AS_LIST ") wanted WHERE id = $1"
		"  AND wanted <> ALL (attributes) AND (kind, wanted) <> ('compare', 'available')",
		2, values, error);
	bool ok = result && PQntuples(result) == 0;

	if (result && !ok)
	{
		semsg_fail(error, "\"%s\" cannot be compared, since one side does not list it",
				   PQgetvalue(result, 0, 0));
		semsg_hint(error, "Leave it out of the attributes, or have both sides list it.");
	}
	PQclear(result);
	return ok;
}

/* Prints the server's JSON as one line, with the characters escaped that a terminal would obey. */
static bool
print_json(const char *before, const char *text, SemsgError *error)
{
	json_error_t problem;
	json_t *value = json_loads(text, 0, &problem);

	if (!value)
		return semsg_fail(error, "could not write a row as JSON: %s", problem.text);

	bool ok = semsg_json_write_line(stdout, before, value);

	json_decref(value);
	return ok || semsg_fail(error, "could not write to standard output");
}

static bool
print_row(const SemsgRun *run, const PGresult *result, bool is_first, SemsgError *error)
{
	static char text[4 * SEMSG_MAX_NAME + 8];

	if (run->json)
		return print_json(is_first ? " " : ",", PQgetvalue(result, 0, COLUMN_JSON), error);
	for (int column = COLUMN_LABEL; column <= COLUMN_TEXT; column++)
	{
		semsg_text_printable(semsg_text(PQgetvalue(result, 0, column)), text, sizeof(text));
		(void) printf("%s%c", text, column == COLUMN_LABEL ? '\t' : '\n');
	}
	return true;
}

/* Fetches one row at a time, since there can be millions. */
static bool
print_rows(const SemsgRun *run, const char *query, SemsgError *error)
{
	PGconn *connection = run->connection;
	const char *id = run->id;
	PGresult *result;
	bool ok = true;

	if (!PQsendQueryParams(connection, query, 1, NULL, &id, NULL, NULL, 0) ||
		!PQsetSingleRowMode(connection))
		return semsg_database_check(connection, NULL, error) != NULL;
	for (bool is_first = true; ok && (result = PQgetResult(connection)) != NULL; is_first = false)
	{
		if (!semsg_database_check(connection, result, error))
			return false;
		ok = PQntuples(result) == 0 || print_row(run, result, is_first, error);
		PQclear(result);
	}
	return ok;
}

bool
semsg_run_print(const SemsgRun *run, const char *key, const char *query, SemsgError *error)
{
	if (!run->json)
		return print_rows(run, query, error);

	PGresult *result =
		semsg_run_query(run, "SELECT to_json(r) FROM semsg.runs r WHERE id = $1", error);
	bool ok = result && print_json("{\"run\":", PQgetvalue(result, 0, 0), error);

	PQclear(result);
	if (!ok)
		return false;
	(void) printf(",\"%s\":[\n", key);

	/* After a failure the object stays open, so that no reader takes it for complete. */
	if (!print_rows(run, query, error))
		return false;
	(void) puts("]}");
	return true;
}

static void
print_summary(const SemsgRun *run, const PGresult *counts, bool is_dump)
{
	semsg_print_message(
		"run %s: %" PRId64 " files in the database and %" PRId64 " %s; %s %s, %s %s, %s differing",
		run->id, run->files_here, run->files_there, is_dump ? "in the dump" : "at the peer",
		PQgetvalue(counts, 0, COUNT_ONLY_HERE), is_dump ? "lost" : "only here",
		PQgetvalue(counts, 0, COUNT_ONLY_THERE), is_dump ? "dark" : "only there",
		PQgetvalue(counts, 0, COUNT_DIFFERING));
	if (semsg_database_number(counts, 0, COUNT_UNDECIDED) > 0)
		semsg_print_message("undecided files, which are lost or newer than the dump: %s",
							PQgetvalue(counts, 0, COUNT_UNDECIDED));
	if (run->confirmed > 0 || run->confirmed_only)
		semsg_print_message("findings that are confirmed: %" PRId64 " of %s", run->confirmed,
							PQgetvalue(counts, 0, COUNT_ALL));
	if (run->confirmed_only && run->confirmed < semsg_database_number(counts, 0, COUNT_ALL))
		semsg_print_message("the others are not printed, and do not count for the exit status");
	if (run->in_flight > 0)
		semsg_print_message("files left out, since they changed %s: %" PRId64,
							is_dump ? "after the dump's time" : "during the run", run->in_flight);
	if (run->unusable > 0)
		semsg_print_message("warning: rows with an invalid name or value: %" PRId64, run->unusable);
	if (run->unchecked > 0)
		semsg_print_message("files compared without their checksums, whose types differ: %" PRId64,
							run->unchecked);
}

/* Fails if a run that has nothing to report did not look at all that it was asked to. */
static bool
check_complete(const SemsgRun *run, SemsgError *error)
{
	if (run->unusable > 0)
	{
		semsg_fail(error, "run %s is incomplete: the database lists invalid names", run->id);
		return semsg_hint(error, "Rename those files, or leave them out of the listing.");
	}
	if (run->unchecked == 0)
		return true;

	PGresult *named = semsg_database_query(run->connection,
										   "SELECT WHERE 'checksum' = ANY (" SEMSG_LIST("$1") ")",
										   1, &run->attributes, error);
	bool ok = named && PQntuples(named) == 0;

	if (named && !ok)
	{
		semsg_fail(error, "run %s is incomplete: some checksums could not be compared", run->id);
		semsg_hint(error,
				   "Have both sides list one type, or leave checksum out of the attributes.");
	}
	PQclear(named);
	return ok;
}

int
semsg_run_report(const SemsgRun *run, bool is_dump)
{
	char query[2 * sizeof(FINDINGS_QUERY)];
	SemsgError error;
	PGresult *counts = semsg_run_query(run, counts_query, &error);

	if (!counts)
		return semsg_report(&error, SEMSG_EXIT_TROUBLE);
	(void) snprintf(query, sizeof(query), FINDINGS_QUERY, is_dump ? "lost" : "only_here",
					is_dump ? "dark" : "only_there", run->confirmed_only ? "AND confirmed" : "");

	int64_t reported =
		run->confirmed_only ? run->confirmed : semsg_database_number(counts, 0, COUNT_ALL);
	bool ok = (reported > 0 || check_complete(run, &error)) &&
			  semsg_database_begin(run->connection, &error) &&
			  semsg_run_print(run, "findings", query, &error) &&
			  semsg_database_commit(run->connection, &error);
	int status = SEMSG_EXIT_TROUBLE;

	if (ok)
		status = semsg_finish_output(reported > 0 ? SEMSG_EXIT_DIFFERENT : 0, SEMSG_EXIT_TROUBLE);
	print_summary(run, counts, is_dump);
	PQclear(counts);
	return ok ? status : semsg_report(&error, SEMSG_EXIT_TROUBLE);
}
