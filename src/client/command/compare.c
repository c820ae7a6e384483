/*
 * compare.c
 *		"semsg compare": streams a storage dump into a temporary table, has semsg.compare() check
 *it, and prints the findings.
 *
 * It is all one transaction, so a dump that turns out to be damaged leaves no run behind.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#include "client/command/cli.h"
#include "client/command/database.h"
#include "client/command/json.h"
#include "client/input/columns.h"
#include "protocol/buffer.h"
#include "protocol/name.h"
#include "security/openssl_error.h"

/* As diff has them. */
#define EXIT_DIFFERENT 1
#define EXIT_TROUBLE 2

#define COPY_CHUNK 65536

enum
{
	OPTION_PREFIX = SEMSG_OPTION_OWN,
	OPTION_DUMPED_AT
};

typedef struct Compare
{
	SemsgRows rows;
	const char *dbname;
	const char *prefix;
	const char *dumped_at;
	bool dry_run;

	PGconn *connection;
	bool takes_raw_bytes;
	SemsgBuffer copy;
	bool copy_failed;
	char last_name[SEMSG_MAX_NAME + 1];
	char modified[32]; /* the file's time, or empty */
	char run[32];
} Compare;

static const struct
{
	const char *kind;
	const char *label;
} kinds[] = {{"only_here", "lost"}, {"only_there", "dark"}, {"differs", "differs"}};

#define KIND_COUNT (sizeof(kinds) / sizeof(kinds[0]))

static const struct option options[] = {SEMSG_INPUT_OPTIONS, SEMSG_VALUE_OPTION("dbname", 'd'),
										SEMSG_VALUE_OPTION("prefix", OPTION_PREFIX),
										SEMSG_VALUE_OPTION("dumped-at", OPTION_DUMPED_AT),
										SEMSG_LAST_OPTIONS};

static const char help[] =
	"Usage: semsg compare [OPTION]... DUMP\n\n"
	"Checks the database's listing against a storage dump, or - for standard input. Prints each\n"
	"file that is lost (only in the database), dark (only in the dump) or differs.\n"
	"The exit status is 0 if there is none, 1 if there are some, and 2 for trouble.\n\n"
	"      --prefix PREFIX     compare only the names under it\n"
	"      --dumped-at TIME    when the dump was begun, as in '2024-03-01 12:00 UTC'\n"
	"                          (what a syncat dump records, or else the file's time)\n" SEMSG_DATABASE_HELP;

static bool
check_row(const SemsgValue *values, SemsgError *error)
{
	SemsgNameSpace space;
	SemsgText normal;

	for (int i = 0; i < semsg_dump_shape.field_count; i++)
	{
		const char *column = semsg_dump_shape.fields[i].column;

		if (values[i].type != SEMSG_STRING)
			continue;
		if (values[i].text.length > SEMSG_MAX_NAME)
			return semsg_fail(error, "%s is longer than %d bytes", column, SEMSG_MAX_NAME);
		if (memchr(values[i].text.data, '\0', values[i].text.length))
			return semsg_fail(error, "%s contains a NUL byte", column);
	}
	if (values[SEMSG_DUMP_FILENAME].type != SEMSG_STRING)
		return semsg_fail(error, "filename is missing");
	return semsg_name_normalize(values[SEMSG_DUMP_FILENAME].text, &space, &normal, error);
}

static bool
print_row(SemsgRows *rows, SemsgValue *values, SemsgError *error)
{
	return check_row(values, error) && (semsg_json_write_row(stdout, rows->shape, values, NULL) ||
										semsg_fail(error, "could not print it: %m"));
}

/* In COPY's text format.  A byte that the database cannot hold becomes the four characters \xNN. */
static void
append_text(Compare *compare, SemsgText text)
{
	bool is_valid = compare->takes_raw_bytes || !compare->rows.encoding || semsg_is_utf8(text);
	uint32_t code_point;
	char escape[8];

	while (text.length > 0)
	{
		size_t length = 0;

		while (is_valid && length < text.length && (unsigned char) text.data[length] >= ' ' &&
			   text.data[length] != '\\')
			length++;
		if (!is_valid && (unsigned char) text.data[0] >= 0x80)
			length = semsg_text_character(text, &code_point);
		if (length > 0)
			semsg_buffer_append(&compare->copy, text.data, length);
		else
		{
			unsigned char byte = (unsigned char) text.data[length++];
			int size = snprintf(escape, sizeof(escape), byte < 0x80 ? "\\%03o" : "\\\\x%02X", byte);

			semsg_buffer_append(&compare->copy, escape, (size_t) size);
		}
		text = semsg_text_from(text, length);
	}
}

/* The reason for a failure comes at the end of the COPY. */
static void
flush_copy(Compare *compare)
{
	SemsgBuffer *copy = &compare->copy;

	if (copy->length > 0 && PQputCopyData(compare->connection, copy->data, (int) copy->length) != 1)
		compare->copy_failed = true;
	semsg_buffer_reset(copy);
}

static bool
copy_row(SemsgRows *rows, SemsgValue *values, SemsgError *error)
{
	Compare *compare = rows->context;
	char digits[SEMSG_INTEGER_SIZE];

	if (!check_row(values, error))
		return false;
	*semsg_put_text(compare->last_name, values[SEMSG_DUMP_FILENAME].text) = '\0';
	for (int i = 0; i < rows->shape->field_count; i++)
	{
		if (values[i].type == SEMSG_NULL)
			semsg_buffer_append(&compare->copy, "\\N", 2);
		else
			append_text(compare, values[i].type == SEMSG_STRING
									 ? values[i].text
									 : semsg_text_from_integer(values[i].number, digits));
		semsg_buffer_append_byte(&compare->copy, i + 1 < rows->shape->field_count ? '\t' : '\n');
	}
	if (compare->copy.failed)
		return semsg_fail_out_of_memory(error);
	if (compare->copy.length >= COPY_CHUNK)
		flush_copy(compare);
	return true;
}

static bool
read_dump(Compare *compare, FILE *file, SemsgError *error)
{
	if (!semsg_read_input(&compare->rows, file, error))
		return false;
	if (compare->rows.taken > 0)
		return true;
	semsg_fail(error, "%s lists no files", compare->rows.name);
	return semsg_hint(error, "It would make every file look lost. Was it written to the end?");
}

static bool
load_dump(Compare *compare, FILE *file, SemsgError *error)
{
	PGconn *connection = compare->connection;

	compare->takes_raw_bytes =
		strcmp(pg_encoding_to_char(PQclientEncoding(connection)), "SQL_ASCII") == 0;
	if (!semsg_database_run(connection, "BEGIN ISOLATION LEVEL READ COMMITTED", error) ||
		!semsg_database_run(connection,
							"CREATE TEMPORARY TABLE semsg_dump (filename text, size bigint,"
							" checksum text, mode int, username text)",
							error) ||
		!semsg_database_run(connection, "COPY pg_temp.semsg_dump FROM STDIN", error) ||
		!read_dump(compare, file, error))
		return false;
	flush_copy(compare);
	PQputCopyEnd(connection, compare->copy_failed ? "some rows could not be sent" : NULL);

	PGresult *result = semsg_database_check(connection, PQgetResult(connection), error);
	bool ok = result != NULL;

	PQclear(result);
	return ok && semsg_database_run(connection, "ANALYZE pg_temp.semsg_dump", error);
}

static void
note_file_time(Compare *compare, FILE *file)
{
	struct stat status;
	struct tm parts;

	if (fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode) &&
		gmtime_r(&status.st_mtime, &parts))
		(void) strftime(compare->modified, sizeof(compare->modified), "%FT%TZ", &parts);
}

/* PostgreSQL reads the time, and the user is shown how. */
static bool
check_time(const Compare *compare, const char *time, const char *origin, bool show,
		   SemsgError *error)
{
	PGresult *result =
		semsg_database_query(compare->connection, "SELECT $1::timestamptz", 1, &time, error);

	if (!result)
		return semsg_fail_within(error, "%s", origin);
	if (show)
		semsg_say("the dump's time is %s, from %s", PQgetvalue(result, 0, 0), origin);
	PQclear(result);
	return true;
}

static bool
settle_time(Compare *compare, SemsgError *error)
{
	const char *origin = "--dumped-at";

	if (!compare->dumped_at && compare->rows.recorded[0])
	{
		compare->dumped_at = compare->rows.recorded;
		origin = "its \"recorded\" attribute";
	}
	else if (!compare->dumped_at && compare->modified[0])
	{
		compare->dumped_at = compare->modified;
		origin = "the file's modification time";
	}
	else if (!compare->dumped_at)
	{
		compare->dumped_at = "now";
		origin = "the clock, since a pipe has none; see --dumped-at";
	}
	return check_time(compare, compare->dumped_at, origin, true, error);
}

static bool
start_run(Compare *compare, SemsgError *error)
{
	const char *values[] = {compare->dumped_at, compare->prefix};
	PGresult *result = semsg_database_query(
		compare->connection,
		"SELECT semsg.compare(dump => 'pg_temp.semsg_dump'::regclass, prefix => $2::text,"
		"                     dumped_at => $1::timestamptz)",
		2, values, error);

	if (!result)
		return false;
	(void) snprintf(compare->run, sizeof(compare->run), "%s", PQgetvalue(result, 0, 0));
	PQclear(result);
	return true;
}

/* A run that did not get to its end would look like one without findings. */
static bool
check_run(const Compare *compare, SemsgError *error)
{
	const char *run = compare->run;
	PGresult *result = semsg_database_query(
		compare->connection,
		"SELECT coalesce(error, state) FROM semsg.runs WHERE id = $1 AND state <> 'done'", 1, &run,
		error);
	bool ok = result &&
			  (PQntuples(result) == 0 ||
			   semsg_fail(error, "the comparison did not finish: %s", PQgetvalue(result, 0, 0)));

	PQclear(result);
	return ok;
}

/*
 * Editors leave out the last line's end, and so does a cut.  But a cut also spoils that line, so
 * that the database does not agree with it.
 */
static bool
check_last_line(const Compare *compare, SemsgError *error)
{
	SemsgNameSpace space;
	SemsgText normal;

	if (!compare->rows.last_row_unterminated)
		return true;
	if (!semsg_name_normalize(semsg_text(compare->last_name), &space, &normal, error))
		return false;

	const char *values[] = {compare->run, compare->last_name, normal.data};
	SemsgNameSpace prefix_space;
	SemsgText prefix;

	if (!semsg_name_normalize(semsg_text(compare->prefix), &prefix_space, &prefix, error))
		return false;

	/* The server puts the prefix before a relative name. */
	PGresult *result = semsg_database_query(
		compare->connection,
		"SELECT FROM semsg.findings WHERE run = $1"
		"  AND (filename IN ($2, $3) OR right(filename, length($3) + 1) = '/' || $3)",
		3, values, error);
	bool is_outside =
		normal.data[0] == '/' && prefix.data[0] == '/' && !semsg_name_within(normal, prefix);
	bool ok = result && PQntuples(result) == 0 && !is_outside;

	if (result && !ok)
	{
		semsg_fail(error, "%s looks truncated: its last line has no end, and matches no file",
				   compare->rows.name);
		semsg_hint(error, "If the dump is complete, add a line end to it.");
	}
	PQclear(result);
	return ok;
}

static void
print_finding(const PGresult *result, int64_t counts[KIND_COUNT])
{
	static char name[4 * SEMSG_MAX_NAME + 8];

	semsg_text_printable(semsg_text(PQgetvalue(result, 0, 1)), name, sizeof(name));
	for (size_t i = 0; i < KIND_COUNT; i++)
		if (strcmp(PQgetvalue(result, 0, 0), kinds[i].kind) == 0)
		{
			(void) printf("%s\t%s\n", kinds[i].label, name);
			counts[i]++;
		}
}

/* Row by row, since a wrong prefix can make millions. */
static bool
print_findings(const Compare *compare, int64_t counts[KIND_COUNT], SemsgError *error)
{
	PGconn *connection = compare->connection;
	const char *run = compare->run;
	PGresult *result;

	if (!PQsendQueryParams(
			connection,
			"SELECT kind, filename FROM semsg.findings WHERE run = $1 "
			"ORDER BY kind = 'differs', kind::text COLLATE \"C\", filename COLLATE \"C\"",
			1, NULL, &run, NULL, NULL, 0) ||
		!PQsetSingleRowMode(connection))
		return semsg_database_check(connection, NULL, error) != NULL;
	while ((result = PQgetResult(connection)) != NULL)
	{
		if (!semsg_database_check(connection, result, error))
			return false;
		if (PQntuples(result) > 0)
			print_finding(result, counts);
		PQclear(result);
	}
	return true;
}

static int
compare_with_database(Compare *compare, FILE *file)
{
	int64_t counts[KIND_COUNT] = {0};
	SemsgError error;

	compare->connection = semsg_database_connect(compare->dbname, NULL, &error);

	/* A mistyped time should not cost the loading of a large dump. */
	if (!compare->connection ||
		(compare->dumped_at &&
		 !check_time(compare, compare->dumped_at, "--dumped-at", false, &error)) ||
		!load_dump(compare, file, &error) || !settle_time(compare, &error) ||
		!start_run(compare, &error) || !check_run(compare, &error) ||
		!check_last_line(compare, &error) ||
		!semsg_database_run(compare->connection, "COMMIT", &error) ||
		!print_findings(compare, counts, &error))
		return semsg_report(&error, EXIT_TROUBLE);

	int status = semsg_finish_output(counts[0] + counts[1] + counts[2] > 0 ? EXIT_DIFFERENT : 0,
									 EXIT_TROUBLE);

	semsg_say("run %s: %" PRId64 " files in the dump; %" PRId64 " lost, %" PRId64 " dark, %" PRId64
			  " differing",
			  compare->run, compare->rows.taken, counts[0], counts[1], counts[2]);
	return status;
}

static bool
take_option(Compare *compare, int option, SemsgError *error)
{
	if (option == 'd')
		compare->dbname = optarg;
	else if (option == OPTION_PREFIX)
		compare->prefix = optarg;
	else if (option == OPTION_DUMPED_AT)
		compare->dumped_at = optarg;
	else if (option == SEMSG_OPTION_DRY_RUN)
		compare->dry_run = true;
	else
		return semsg_input_option(option, &compare->rows, error);
	return true;
}

static int
run(Compare *compare, int argc, char **argv)
{
	SemsgError error;
	int option;

	while ((option = getopt_long(argc, argv, "d:", options, NULL)) != -1)
	{
		if (option == SEMSG_OPTION_HELP)
			return semsg_finish_output(printf("%s%s", help, semsg_input_help) < 0, EXIT_TROUBLE);
		if (!take_option(compare, option, &error))
			return semsg_report(&error, EXIT_TROUBLE);
	}
	if (argc - optind != 1)
	{
		semsg_fail(&error, "exactly one dump must be given");
		semsg_hint(&error, "Try --help.");
		return semsg_report(&error, EXIT_TROUBLE);
	}
	compare->rows.name = argv[optind];
	compare->rows.take = compare->dry_run ? print_row : copy_row;

	FILE *file = semsg_open_input(&compare->rows, &error);

	if (!file)
		return semsg_report(&error, EXIT_TROUBLE);
	note_file_time(compare, file);
	if (!compare->dry_run)
		return compare_with_database(compare, file);
	return read_dump(compare, file, &error) ? semsg_finish_output(0, EXIT_TROUBLE)
											: semsg_report(&error, EXIT_TROUBLE);
}

int
semsg_compare_main(int argc, char **argv)
{
	Compare compare = {.rows = {.shape = &semsg_dump_shape, .context = &compare}, .prefix = "*"};
	int status = run(&compare, argc, argv);

	PQfinish(compare.connection);
	semsg_buffer_free(&compare.copy);
	return status;
}
