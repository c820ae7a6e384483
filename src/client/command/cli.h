/*
 * cli.h
 *		The subcommands, and what they share: reporting, and the options that several take.
 */
#ifndef SEMSG_CLI_H
#define SEMSG_CLI_H

#include <getopt.h>

#include "client/common/settings.h"
#include "client/input/rows.h"

#define SEMSG_EXIT_USAGE 2

/* Each returns the exit status.  argv[0] is the name under which getopt reports. */
extern int semsg_send_main(int argc, char **argv);
extern int semsg_original_send_main(SemsgCommandId command, int argc, char **argv);
extern int semsg_listen_main(int argc, char **argv);
extern int semsg_compare_main(int argc, char **argv);
extern int semsg_status_main(int argc, char **argv);

/* A line on standard error, after the program's name. */
extern void semsg_say(const char *format, ...) __attribute__((format(printf, 1, 2)));
extern void semsg_show_remark(SemsgRemark kind, const char *line);

/* Prints the error and its hint, and returns "status". */
extern int semsg_report(const SemsgError *error, int status);

/* Returns "status", or "failure" if standard output could not be written. */
extern int semsg_finish_output(int status, int failure);

/* Long options that several subcommands take.  Their own start at SEMSG_OPTION_OWN. */
enum
{
	SEMSG_OPTION_CERT = 256,
	SEMSG_OPTION_KEY,
	SEMSG_OPTION_CA_DIR,
	SEMSG_OPTION_CA_FILE,
	SEMSG_OPTION_PASSWORD_FILE,
	SEMSG_OPTION_CAPABILITY,
	SEMSG_OPTION_TIMEOUT,
	SEMSG_OPTION_FORMAT,
	SEMSG_OPTION_ENCODING,
	SEMSG_OPTION_COLUMNS,
	SEMSG_OPTION_SKIP,
	SEMSG_OPTION_DRY_RUN,
	SEMSG_OPTION_HELP,
	SEMSG_OPTION_OWN
};

#define SEMSG_VALUE_OPTION(name, code)                                                             \
	{                                                                                              \
		name, required_argument, NULL, code                                                        \
	}
#define SEMSG_FLAG_OPTION(name, code)                                                              \
	{                                                                                              \
		name, no_argument, NULL, code                                                              \
	}

#define SEMSG_BROKER_LETTERS "b:t:q:a:c:d:"
#define SEMSG_BROKER_OPTIONS                                                                       \
	SEMSG_VALUE_OPTION("broker", 'b'), SEMSG_VALUE_OPTION("topic", 't'),                           \
		SEMSG_VALUE_OPTION("queue", 'q'), SEMSG_VALUE_OPTION("address", 'a'),                      \
		SEMSG_VALUE_OPTION("config", 'c'), SEMSG_VALUE_OPTION("debug", 'd'),                       \
		SEMSG_VALUE_OPTION("cert", SEMSG_OPTION_CERT),                                             \
		SEMSG_VALUE_OPTION("key", SEMSG_OPTION_KEY),                                               \
		SEMSG_VALUE_OPTION("ca-dir", SEMSG_OPTION_CA_DIR),                                         \
		SEMSG_VALUE_OPTION("ca-file", SEMSG_OPTION_CA_FILE),                                       \
		SEMSG_VALUE_OPTION("password-file", SEMSG_OPTION_PASSWORD_FILE),                           \
		SEMSG_VALUE_OPTION("capability", SEMSG_OPTION_CAPABILITY),                                 \
		SEMSG_VALUE_OPTION("timeout", SEMSG_OPTION_TIMEOUT)
#define SEMSG_INPUT_OPTIONS                                                                        \
	SEMSG_VALUE_OPTION("format", SEMSG_OPTION_FORMAT),                                             \
		SEMSG_VALUE_OPTION("encoding", SEMSG_OPTION_ENCODING),                                     \
		SEMSG_VALUE_OPTION("columns", SEMSG_OPTION_COLUMNS),                                       \
		SEMSG_VALUE_OPTION("skip", SEMSG_OPTION_SKIP),                                             \
		SEMSG_FLAG_OPTION("dry-run", SEMSG_OPTION_DRY_RUN)
#define SEMSG_LAST_OPTIONS                                                                         \
	SEMSG_FLAG_OPTION("help", SEMSG_OPTION_HELP),                                                  \
	{                                                                                              \
		0                                                                                          \
	}

extern const char semsg_broker_help[];
extern const char semsg_input_help[];

/*
 * These take getopt's result and optarg.  The second passes on what it does not know to the first,
 * which fails for it.
 */
extern bool semsg_input_option(int option, SemsgRows *rows, SemsgError *error);
extern bool semsg_broker_option(int option, SemsgSettings *settings, SemsgRows *rows,
								SemsgError *error);

/* For an option that getopt has already complained of. */
extern bool semsg_unknown_option(SemsgError *error);
extern bool semsg_number_option(const char *name, int64_t least, int64_t most, int64_t *number,
								SemsgError *error);

/* Takes the arguments from optind on that are broker URLs. */
extern bool semsg_take_urls(int argc, char **argv, SemsgSettings *settings, SemsgError *error);

/* Reads a command that users send, as they type it. */
extern bool semsg_parse_notification(SemsgText name, SemsgCommandId *command, SemsgError *error);

/* Opens rows->name, which is "-" for standard input, and sets "note" and "reject" to report. */
extern FILE *semsg_open_input(SemsgRows *rows, SemsgError *error);

/* Reads the file and closes it.  Fails if any line is bad. */
extern bool semsg_read_input(SemsgRows *rows, FILE *file, SemsgError *error);

#endif
