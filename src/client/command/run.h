/*
 * run.h
 *		Starts a run in the database, waits for it, and prints it with its results.
 */
#ifndef SEMSG_RUN_H
#define SEMSG_RUN_H

#include "client/command/cli.h"
#include "client/command/database.h"

/* The exit statuses are those of diff. */
#define SEMSG_EXIT_DIFFERENT 1
#define SEMSG_EXIT_TROUBLE 2

/* The options that semsg_run_option takes.  A subcommand's own start at SEMSG_OPTION_RUN_OWN. */
enum
{
	SEMSG_OPTION_AUDIT = SEMSG_OPTION_OWN,
	SEMSG_OPTION_CONFIRMED,
	SEMSG_OPTION_ATTRIBUTES,
	SEMSG_OPTION_LISTING,
	SEMSG_OPTION_MIN_AGE,
	SEMSG_OPTION_NULLS_DIFFER,
	SEMSG_OPTION_RUN_OWN
};

#define SEMSG_RUN_OPTIONS                                                                          \
	SEMSG_VALUE_OPTION("dbname", 'd'), SEMSG_FLAG_OPTION("json", SEMSG_OPTION_JSON)
#define SEMSG_AUDIT_OPTIONS                                                                        \
	SEMSG_VALUE_OPTION("audit", SEMSG_OPTION_AUDIT),                                               \
		SEMSG_FLAG_OPTION("confirmed", SEMSG_OPTION_CONFIRMED)
#define SEMSG_FINDING_OPTIONS                                                                      \
	SEMSG_VALUE_OPTION("attributes", SEMSG_OPTION_ATTRIBUTES),                                     \
		SEMSG_VALUE_OPTION("listing", SEMSG_OPTION_LISTING),                                       \
		SEMSG_VALUE_OPTION("min-age", SEMSG_OPTION_MIN_AGE),                                       \
		SEMSG_FLAG_OPTION("nulls-differ", SEMSG_OPTION_NULLS_DIFFER), SEMSG_AUDIT_OPTIONS

#define SEMSG_RUN_HELP "      --json              print one JSON object\n" SEMSG_DATABASE_HELP
#define SEMSG_FINDING_HELP                                                                         \
	"      --attributes A,B    compare only these, such as size,mode, or none\n"                   \
	"      --nulls-differ      report an owner or ACL that only one side has\n"                    \
	"      --listing NAME      the database's listing to read\n"                                   \
	"      --confirmed         report only what the run before has found too\n"                    \
	"      --min-age TIME      confirm only what was first found so long ago\n"                    \
	"      --audit NAME        make it a run of this audit, with its settings\n"

/* SQL that turns a parameter such as "size, mode" into an array.  "none" gives an empty one. */
#define SEMSG_LIST(parameter)                                                                      \
	"array_remove(regexp_split_to_array(lower(btrim(" parameter ", ', ')), '[, ]+'), 'none')"
#define SEMSG_SECOND_AS_LIST SEMSG_LIST("$2")

typedef struct SemsgRun
{
	/* The options.  A string is NULL unless it was given. */
	const char *dbname;
	bool json;
	const char *audit;
	bool confirmed_only;
	const char *attributes;
	const char *listing;
	const char *min_age;
	bool nulls_differ;

	PGconn *connection; /* which the subcommand finishes */
	char id[32];

	/* semsg_run_wait sets these. */
	bool is_done;
	char error[512]; /* why it is not */
	int64_t files_here;
	int64_t files_there;
	int64_t in_flight;
	int64_t unusable;
	int64_t unchecked;
	int64_t confirmed;
} SemsgRun;

/* Stores the option that getopt returned, with optarg.  Fails if it is none of those above. */
extern bool semsg_run_option(int option, SemsgRun *run, SemsgError *error);

/* Prints what is wrong with the operands, and returns the exit status. */
extern int semsg_run_usage(const char *problem);

/*
 * Sets run->connection.  Unless it is NULL, "feature" names a command or an option for which the
 * extension must be newer than version 1.0.
 */
extern bool semsg_run_connect(SemsgRun *run, const char *feature, SemsgError *error);

/* Returns a query's row for run->audit, which is its $1, or NULL.  The caller clears it. */
extern PGresult *semsg_run_read_audit(const SemsgRun *run, const char *sql, SemsgError *error);

/* The same for a query whose $1 is the run. */
extern PGresult *semsg_run_query(const SemsgRun *run, const char *sql, SemsgError *error);

/* Adds the arguments that semsg.compare() and semsg.reconcile() share, where they were given. */
extern void semsg_run_add_options(const SemsgRun *run, SemsgCall *call);

/* Makes a call that returns a run, and stores its id. */
extern bool semsg_run_start(SemsgRun *run, const SemsgCall *call, SemsgError *error);

/*
 * Waits until the run is done or has failed, and shows its progress on a terminal.  SIGINT and
 * SIGTERM cancel the run.  Fails only if the database cannot tell, or for such a signal.
 */
extern bool semsg_run_wait(SemsgRun *run, SemsgError *error);

/*
 * Fails unless the run compared all of run->attributes.  The server leaves out those that a side
 * lacks, and the run would then look clean.
 */
extern bool semsg_run_check_attributes(const SemsgRun *run, SemsgError *error);

/*
 * Prints the rows of a query, whose $1 is the run, in flat memory.  Its first columns are a line's
 * label, the rest of the line, and the row as JSON.  With run->json, the output is one object with
 * the "run", and the rows under "key".  A transaction must be open.
 */
extern bool semsg_run_print(const SemsgRun *run, const char *key, const char *query,
							SemsgError *error);

/*
 * Prints the findings of a run that is done, and a summary.  Returns the exit status.  A run
 * with nothing to report is trouble if it left out files, or checksums that were asked for.  No
 * transaction may be open.
 */
extern int semsg_run_report(const SemsgRun *run, bool is_dump);

#endif
