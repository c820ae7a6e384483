/*
 * cli.h
 *		The subcommands, and what they share: reporting, and the reading of options.
 */
#ifndef SEMSG_CLI_H
#define SEMSG_CLI_H

#include <getopt.h>
#include <stdio.h>

#include "client/common/settings.h"
#include "protocol/command.h"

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

/* Flushes, and syncs what can be synced, which a pipe or a terminal cannot. */
extern bool semsg_make_durable(FILE *file);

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

/* clang-format off */
#define SEMSG_VALUE_OPTION(name, code) {name, required_argument, NULL, code}
#define SEMSG_FLAG_OPTION(name, code) {name, no_argument, NULL, code}
#define SEMSG_LAST_OPTIONS SEMSG_FLAG_OPTION("help", SEMSG_OPTION_HELP), {0}
/* clang-format on */

/* For an option that getopt has already complained of. */
extern bool semsg_unknown_option(SemsgError *error);

/* The long name of an option, without its dashes, or NULL if it is not among these. */
extern const char *semsg_option_name(const struct option *options, int option);

/* Reads optarg. */
extern bool semsg_number_option(const char *name, int64_t least, int64_t most, int64_t *number,
								SemsgError *error);

/* Reads a command that users send, as they type it. */
extern bool semsg_parse_notification(SemsgText name, SemsgCommandId *command, SemsgError *error);

#endif
