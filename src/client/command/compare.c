/*
 * compare.c
 *		"semsg compare": has semsg.compare() check storage or its dump, and prints the findings.
 *
 * It is all one transaction, so a listing that turns out to be incomplete leaves no run behind.
 */
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#include "client/command/dump.h"
#include "client/command/false_losses.h"
#include "client/command/from_command.h"
#include "client/command/run.h"
#include "client/command/tree.h"
#include "client/input/dump_row.h"

#define MAX_REPEATS 256

enum
{
	OPTION_PREFIX = SEMSG_OPTION_RUN_OWN,
	OPTION_DUMPED_AT,
	OPTION_ROOT,
	OPTION_FROM_COMMAND,
	OPTION_EXCLUDE,
	OPTION_REQUIRE_MOUNT,
	OPTION_FORCE
};

/* The values of an option that can be repeated, with a NULL after the last. */
typedef struct Repeated
{
	int count;
	char *values[MAX_REPEATS + 1];
} Repeated;

typedef struct Compare
{
	SemsgRows rows;
	const char *prefix;
	const char *dumped_at;
	char *command;
	Repeated excluded;
	Repeated mounts;
	bool force;
	bool dry_run;

	SemsgDumpSource source;
	bool is_tree;
	char *real_path; /* of the tree, if that is the prefix */
	SemsgNameSpace last_name;
	char modified[32]; /* the file's time, or empty */
	PGresult *audit;   /* holds the strings that were taken from the audit */
	SemsgRun run;
} Compare;

static const struct option options[] = {SEMSG_INPUT_OPTIONS,
										SEMSG_VALUE_OPTION("prefix", OPTION_PREFIX),
										SEMSG_VALUE_OPTION("dumped-at", OPTION_DUMPED_AT),
										SEMSG_VALUE_OPTION("root", OPTION_ROOT),
										SEMSG_VALUE_OPTION("from-command", OPTION_FROM_COMMAND),
										SEMSG_VALUE_OPTION("exclude", OPTION_EXCLUDE),
										SEMSG_VALUE_OPTION("require-mount", OPTION_REQUIRE_MOUNT),
										SEMSG_FLAG_OPTION("force", OPTION_FORCE),
										SEMSG_FINDING_OPTIONS,
										SEMSG_RUN_OPTIONS,
										SEMSG_LAST_OPTIONS};

static const char help[] =
	"Usage: semsg compare [OPTION]... DIRECTORY | DUMP | --from-command COMMAND\n\n"
	"Checks the database's listing against a directory tree, a storage dump (- for\n"
	"standard input), or a command's output. Prints each file that is lost (only in\n"
	"the database), dark (only in storage) or differs. The exit status is 0 if there\n"
	"is none, 1 if some, and 2 for trouble.\n\n"
	"      --prefix PREFIX     compare only the names under it; for a directory, its\n"
	"                          name in the database (its own path)\n"
	"      --root DIR          where a dump's relative names start (the prefix)\n"
	"      --from-command CMD  read what bash prints for it, and fail if it fails\n"
	"      --exclude NAME      leave out a directory's entries with this name\n"
	"      --require-mount DIR fail unless a file system is mounted there\n"
	"      --dumped-at TIME    when the dump was begun, as in '2024-03-01 12:00 UTC'\n"
	"                          (what a syncat dump records, or else the file's time)\n"
	"      --force             believe the dump even if hardly any name matches, and\n"
	"                          call undecided files and links lost\n" SEMSG_FINDING_HELP
		SEMSG_RUN_HELP;

static void
save_file_time(Compare *compare, FILE *file)
{
	struct stat status;
	struct tm parts;

	if (fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode) &&
		gmtime_r(&status.st_mtime, &parts))
		(void) strftime(compare->modified, sizeof(compare->modified), "%FT%TZ", &parts);
}

/*
 * Has the server parse a time.  With "show", prints how it was understood and where it came from.
 */
static bool
check_time(const Compare *compare, const char *time, const char *origin, bool show,
		   SemsgError *error)
{
	PGresult *result =
		semsg_database_query(compare->run.connection, "SELECT $1::timestamptz", 1, &time, error);

	if (!result)
		return semsg_fail_within(error, "%s", origin);
	if (show)
		semsg_print_message("the dump's time is %s, from %s", PQgetvalue(result, 0, 0), origin);
	PQclear(result);
	return true;
}

static bool
choose_dump_time(Compare *compare, SemsgError *error)
{
	const char *origin = "--dumped-at";

	if (!compare->dumped_at && compare->rows.recorded[0])
	{
		compare->dumped_at = compare->rows.recorded;
		origin = "its \"recorded\" attribute";
	}
	else if (!compare->dumped_at && (compare->is_tree || compare->command))
	{
		/* This is the start of the transaction, which was before the listing began. */
		compare->dumped_at = "now";
		return true;
	}
	else if (!compare->dumped_at && compare->modified[0])
	{
		compare->dumped_at = compare->modified;
		origin = "the file's modification time";
	}
	else if (!compare->dumped_at && (compare->run.audit || compare->run.confirmed_only))
		return semsg_fail(error, "a dump from a pipe needs --dumped-at, or an old one would "
								 "confirm its own findings");
	else if (!compare->dumped_at)
	{
		compare->dumped_at = "now";
		origin = "the clock, since a pipe has none; see --dumped-at";
	}
	return check_time(compare, compare->dumped_at, origin, true, error);
}

/* Takes the audit's prefix and attributes where no option gives them. */
static bool
follow_audit(Compare *compare, SemsgError *error)
{
	SemsgRun *run = &compare->run;

	compare->audit = semsg_run_read_audit(
		run,
		"SELECT prefix, coalesce(nullif(array_to_string(attributes, ','), ''), 'none'), attributes "
		"FROM semsg.audits WHERE name = btrim($1)",
		error);
	if (!compare->audit)
		return false;
	if (!compare->prefix)
		compare->prefix = PQgetvalue(compare->audit, 0, 0);
	if (!run->attributes && !PQgetisnull(compare->audit, 0, 2))
		run->attributes = PQgetvalue(compare->audit, 0, 1);
	return true;
}

/*
 * Drops the columns that no row has a value for, so that the run tells what was really compared.
 * A dump's "group" is often a number or an experiment, so it stays only if attributes are named.
 */
static bool
drop_unused_columns(const Compare *compare, SemsgError *error)
{
	PGconn *connection = compare->run.connection;
	char sql[256];

	for (int i = SEMSG_DUMP_FILENAME + 1; i < semsg_dump_row_type.field_count; i++)
	{
		const char *column = semsg_dump_row_type.fields[i].column;

		(void) snprintf(sql, sizeof(sql),
						"SELECT FROM " SEMSG_DUMP_TABLE " WHERE %s IS NOT NULL LIMIT 1", column);

		PGresult *result = semsg_database_query(connection, sql, 0, NULL, error);

		if (!result)
			return false;

		bool is_used = PQntuples(result) > 0 &&
					   (i != SEMSG_DUMP_GROUPNAME || compare->is_tree || compare->run.attributes);

		PQclear(result);
		(void) snprintf(sql, sizeof(sql), "ALTER TABLE " SEMSG_DUMP_TABLE " DROP %s", column);
		if (!is_used && !semsg_database_run(connection, sql, error))
			return false;
	}
	return true;
}

static bool
start_run(Compare *compare, SemsgError *error)
{
	SemsgCall call = {.head = "SELECT semsg.compare", .activity = "comparing"};

	semsg_call_add(&call, "dump => $::regclass", SEMSG_DUMP_TABLE);
	semsg_call_add(&call, "prefix => $::text", compare->prefix);
	semsg_call_add(&call, "dumped_at => $::timestamptz", compare->dumped_at);
	semsg_call_add(&call, "audit => $::text", compare->run.audit);
	semsg_call_add(&call, "force => $::boolean", SEMSG_IF(compare->force));
	semsg_run_add_options(&compare->run, &call);
	return semsg_run_start(&compare->run, &call, error);
}

/* A run that did not finish, or had nothing to compare, would look like one without findings. */
static bool
check_run(Compare *compare, SemsgError *error)
{
	if (!semsg_run_wait(&compare->run, error))
		return false;
	if (!compare->run.is_done)
		return semsg_fail(error, "the comparison did not finish");
	if (compare->run.files_there > 0)
		return semsg_run_check_attributes(&compare->run, error);
	semsg_fail(error, "%s lists no file under the prefix \"%s\"", compare->rows.name,
			   compare->prefix);
	return semsg_hint(error, "Check --prefix. --dry-run shows the dump's names.");
}

static bool
check_mounts(const Compare *compare, SemsgError *error)
{
	for (int i = 0; i < compare->mounts.count; i++)
		if (!semsg_check_mounted(compare->mounts.values[i], error))
			return false;
	return true;
}

/* A mistyped option should not cost the loading of a large dump. */
static bool
check_options(const Compare *compare, SemsgError *error)
{
	const SemsgRun *run = &compare->run;
	const char *values[] = {run->min_age, run->attributes};
	PGresult *result = semsg_database_query(
		run->connection,
		"SELECT wanted FROM (SELECT $1::interval) age, unnest(" SEMSG_SECOND_AS_LIST ") wanted"
		" WHERE wanted NOT IN ('size', 'checksum', 'mode', 'username', 'groupname', 'available')",
		2, values, error);
	bool ok = result && PQntuples(result) == 0;

	if (result && !ok)
	{
		semsg_fail(error, "\"%s\" cannot be compared with storage", PQgetvalue(result, 0, 0));
		semsg_hint(error, "Use size, checksum, mode, username, groupname or available.");
	}
	PQclear(result);
	return ok && (!compare->dumped_at ||
				  check_time(compare, compare->dumped_at, "--dumped-at", false, error));
}

static int
compare_with_database(Compare *compare)
{
	PGconn *connection = compare->run.connection;
	SemsgError error;

	if (!check_options(compare, &error) || !semsg_database_begin(connection, &error) ||
		!semsg_dump_load(connection, &compare->rows, compare->source, &compare->last_name,
						 &error) ||
		(compare->is_tree && !semsg_set_dead_ends_aside(connection, &error)) ||
		!check_mounts(compare, &error) || !drop_unused_columns(compare, &error) ||
		!choose_dump_time(compare, &error) || !start_run(compare, &error) ||
		!check_run(compare, &error) ||
		!semsg_check_last_line(&compare->run, &compare->rows, compare->last_name.data,
							   compare->prefix, &error) ||
		!semsg_check_excluded(&compare->run, compare->excluded.values, &error) ||
		(compare->is_tree &&
		 !semsg_check_dead_ends(&compare->run, compare->prefix, compare->force, &error)) ||
		!semsg_database_commit(connection, &error))
		return semsg_report(&error, SEMSG_EXIT_TROUBLE);
	return semsg_run_report(&compare->run, true);
}

static bool
add_repeated(Repeated *repeated, int option, SemsgError *error)
{
	if (repeated->count == MAX_REPEATS)
		return semsg_fail(error, "--%s can be given at most %d times",
						  semsg_option_name(options, option), MAX_REPEATS);
	repeated->values[repeated->count++] = optarg;
	return true;
}

static bool
take_option(Compare *compare, int option, SemsgError *error)
{
	if (option == OPTION_PREFIX)
		compare->prefix = optarg;
	else if (option == OPTION_DUMPED_AT)
		compare->dumped_at = optarg;
	else if (option == OPTION_ROOT)
		compare->rows.root = optarg;
	else if (option == OPTION_FROM_COMMAND)
		compare->command = optarg;
	else if (option == OPTION_EXCLUDE && strchr(optarg, '/'))
		return semsg_fail(error, "--exclude takes a name without a slash, not \"%s\"", optarg);
	else if (option == OPTION_EXCLUDE)
		return add_repeated(&compare->excluded, option, error);
	else if (option == OPTION_REQUIRE_MOUNT)
		return add_repeated(&compare->mounts, option, error);
	else if (option == OPTION_FORCE)
		compare->force = true;
	else if (option == SEMSG_OPTION_DRY_RUN)
		compare->dry_run = true;
	else if (option == 'd' || option == SEMSG_OPTION_JSON || option >= SEMSG_OPTION_OWN)
		return semsg_run_option(option, &compare->run, error);
	else
		return semsg_input_option(option, &compare->rows, error);
	return true;
}

static bool
read_file(SemsgRows *rows, void *file, SemsgError *error)
{
	return semsg_read_input(rows, file, error);
}

/* The prefix is by default the directory's path: as given if that is absolute, even by a link. */
static bool
choose_tree(Compare *compare, SemsgError *error)
{
	const SemsgRows *rows = &compare->rows;

	if (rows->format || rows->columns || rows->encoding || rows->skip || rows->root)
		return semsg_fail(error,
						  "\"%s\" is a directory, so --format, --columns, --encoding, "
						  "--skip and --root do not apply",
						  rows->name);
	compare->source = (SemsgDumpSource){semsg_read_tree, compare->excluded.values};
	if (compare->prefix && strcmp(compare->prefix, "*") != 0)
		return true;
	if (rows->name[0] == '/' && !strstr(rows->name, "/.."))
		compare->prefix = rows->name;
	else
		compare->prefix = compare->real_path = realpath(rows->name, NULL);
	return compare->prefix || semsg_fail(error, "could not resolve \"%s\": %m", rows->name);
}

/* "operand" is NULL with --from-command. */
static bool
choose_source(Compare *compare, const char *operand, SemsgError *error)
{
	struct stat status;

	compare->rows.name = operand ? operand : "the command's output";
	compare->is_tree = operand && strcmp(operand, "-") != 0 && stat(operand, &status) == 0 &&
					   S_ISDIR(status.st_mode);
	if (compare->is_tree)
		return choose_tree(compare, error);
	if (!compare->prefix)
		compare->prefix = "*";
	if (!operand)
		compare->source = (SemsgDumpSource){semsg_read_command, compare->command};
	else
	{
		FILE *file = semsg_open_input(&compare->rows, error);

		if (!file)
			return false;
		save_file_time(compare, file);
		compare->source = (SemsgDumpSource){read_file, file};
	}
	return compare->excluded.count == 0 || semsg_fail(error, "--exclude is only for a directory");
}

/* Returns one of the given options that a database at version 1.0 cannot serve, or NULL. */
static const char *
newer_option(const Compare *compare)
{
	const SemsgRun *run = &compare->run;

	if (run->audit)
		return "--audit";
	if (run->confirmed_only)
		return "--confirmed";
	if (run->min_age)
		return "--min-age";
	if (run->nulls_differ)
		return "--nulls-differ";
	return compare->force ? "--force" : NULL;
}

static int
run(Compare *compare, int argc, char **argv)
{
	SemsgError error;
	int option;

	while ((option = getopt_long(argc, argv, "d:", options, NULL)) != -1)
	{
		if (option == SEMSG_OPTION_HELP)
			return semsg_finish_output(printf("%s%s", help, semsg_input_help) < 0,
									   SEMSG_EXIT_TROUBLE);
		if (!take_option(compare, option, &error))
			return semsg_report(&error, SEMSG_EXIT_TROUBLE);
	}
	if (argc - optind != (compare->command ? 0 : 1))
		return semsg_run_usage("exactly one dump, directory or --from-command must be given");
	if (!compare->dry_run && (!semsg_run_connect(&compare->run, newer_option(compare), &error) ||
							  (compare->run.audit && !follow_audit(compare, &error))))
		return semsg_report(&error, SEMSG_EXIT_TROUBLE);
	if (!check_mounts(compare, &error) || !choose_source(compare, argv[optind], &error))
		return semsg_report(&error, SEMSG_EXIT_TROUBLE);
	if (!compare->dry_run)
		return compare_with_database(compare);
	return semsg_dump_print(&compare->rows, compare->source, &error)
			   ? semsg_finish_output(0, SEMSG_EXIT_TROUBLE)
			   : semsg_report(&error, SEMSG_EXIT_TROUBLE);
}

int
semsg_compare_main(int argc, char **argv)
{
	Compare compare = {0};
	int status = run(&compare, argc, argv);

	PQfinish(compare.run.connection);
	PQclear(compare.audit);
	free(compare.real_path);
	return status;
}
