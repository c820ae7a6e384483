/*
 * cli.c
 *		Reporting, and the options that several subcommands take.
 */
#include "client/command/cli.h"

#include <inttypes.h>
#include <stdarg.h>
#include <strings.h>
#include <unistd.h>

#include "client/common/fields.h"
#include "security/openssl_error.h"

#define MAX_BAD_LINES 100

const char semsg_broker_help[] =
	"\nBroker:\n"
	"  -b, --broker URL        amqp://, amqps://, stomp:// or stomp+ssl://; may be repeated\n"
	"  -t, --topic NAME        a topic, or\n"
	"  -q, --queue NAME        a queue, as ActiveMQ names them, or\n"
	"  -a, --address ADDRESS   any address in the broker's own spelling\n"
	"      --capability NAME   the AMQP terminus capability: queue or topic\n"
	"      --password-file F   the password for URLs without one ($SEMSG_BROKER_PASSWORD)\n"
	"      --cert FILE         this side's certificate ($X509_USER_PROXY, $X509_USER_CERT)\n"
	"      --key FILE          its key ($X509_USER_KEY, with $SEMSG_KEY_PASSWORD)\n"
	"      --ca-dir DIR        the hashed CA directory ($X509_CERT_DIR)\n"
	"      --ca-file FILE      CA certificates for TLS to the broker\n"
	"      --timeout SECONDS   how long to wait for a broker (30)\n"
	"  -c, --config FILE       the configuration file ($SEMSG_CONFIG, /etc/semsg.cf)\n"
	"  -d, --debug LEVEL       0 to 10: from 2 show connections, from 5 messages\n";

const char semsg_input_help[] =
	"\nInput, which may be compressed with gzip or bzip2:\n"
	"      --format FORMAT     plain, csv, json, nul or syncat (told from the content)\n"
	"      --columns A,B,-     the columns in order, with - for one to ignore\n"
	"      --skip LINES        leave out so many lines at the start\n"
	"      --encoding NAME     such as UTF-16 or windows-1252, or bytes (UTF-8)\n"
	"      --dry-run           only print what was read, as JSON lines\n";

void
semsg_say(const char *format, ...)
{
	char line[4096];
	va_list arguments;

	va_start(arguments, format);
	(void) vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);

	/* A terminal may be showing progress on this line. */
	(void) fprintf(stderr, "%ssemsg: %s\n", isatty(STDERR_FILENO) ? "\r\033[K" : "", line);
}

void
semsg_show_remark(SemsgRemark kind, const char *line)
{
	semsg_say("%s%s", kind == SEMSG_WARNING ? "warning: " : "", line);
}

int
semsg_report(const SemsgError *error, int status)
{
	if (error->message[0])
		semsg_say("error: %s", error->message);
	if (error->hint[0])
		semsg_say("hint: %s", error->hint);
	return status;
}

int
semsg_finish_output(int status, int failure)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	semsg_say("error: could not write to standard output");
	return failure;
}

bool
semsg_unknown_option(SemsgError *error)
{
	*error = (SemsgError){0};
	return semsg_hint(error, "Try --help.");
}

bool
semsg_number_option(const char *name, int64_t least, int64_t most, int64_t *number,
					SemsgError *error)
{
	return (semsg_text_to_integer(semsg_text(optarg), number) && *number >= least &&
			*number <= most) ||
		   semsg_fail(error, "%s must be a number from %" PRId64 " to %" PRId64 ", not \"%s\"",
					  name, least, most, optarg);
}

bool
semsg_input_option(int option, SemsgRows *rows, SemsgError *error)
{
	switch (option)
	{
		case SEMSG_OPTION_FORMAT:
			return semsg_format_parse(optarg, &rows->format, error);
		case SEMSG_OPTION_ENCODING:
			rows->encoding = optarg;
			return true;
		case SEMSG_OPTION_COLUMNS:
			rows->columns = optarg;
			return true;
		case SEMSG_OPTION_SKIP:
			return semsg_number_option("--skip", 0, INT32_MAX, &rows->skip, error);
		default:
			return semsg_unknown_option(error);
	}
}

static bool
read_password(SemsgSettings *settings, const char *path, SemsgError *error)
{
	char line[1024];
	FILE *file = fopen(path, "re");

	if (!file)
		return semsg_fail(error, "could not open password file \"%s\": %m", path);

	size_t length = fgets(line, sizeof(line), file) ? strcspn(line, "\r\n") : 0;

	(void) fclose(file);
	if (length == 0)
		return semsg_fail(error, "password file \"%s\" has nothing in its first line", path);
	settings->password = semsg_settings_keep(settings, (SemsgText){line, length});
	return settings->password || semsg_fail_out_of_memory(error);
}

static const char **
string_option(int option, SemsgSettings *settings)
{
	switch (option)
	{
		case 't':
			return &settings->topic;
		case 'q':
			return &settings->queue;
		case 'a':
			return &settings->address;
		case 'c':
			return &settings->config_file;
		case SEMSG_OPTION_CERT:
			return &settings->cert;
		case SEMSG_OPTION_KEY:
			return &settings->key;
		case SEMSG_OPTION_CA_DIR:
			return &settings->ca_dir;
		case SEMSG_OPTION_CA_FILE:
			return &settings->ca_file;
		case SEMSG_OPTION_CAPABILITY:
			return &settings->capability;
		default:
			return NULL;
	}
}

bool
semsg_broker_option(int option, SemsgSettings *settings, SemsgRows *rows, SemsgError *error)
{
	const char **string = string_option(option, settings);
	int64_t number;

	if (string)
	{
		*string = optarg;
		return true;
	}
	switch (option)
	{
		case 'b':
			return semsg_settings_add_urls(settings, optarg, error);
		case SEMSG_OPTION_PASSWORD_FILE:
			return read_password(settings, optarg, error);
		case 'd':
			if (!semsg_number_option("the debug level", 0, SEMSG_MAX_DEBUG, &number, error))
				return false;
			settings->debug = (int) number;
			settings->debug_is_set = true;
			return true;
		case SEMSG_OPTION_TIMEOUT:
			if (!semsg_number_option("--timeout", 1, SEMSG_MAX_TIMEOUT_S, &number, error))
				return false;
			settings->timeout_s = (int) number;
			return true;
		default:
			return rows ? semsg_input_option(option, rows, error) : semsg_unknown_option(error);
	}
}

/* Even one that is malformed or for OpenWire, which must not be taken for a file. */
static bool
is_broker_url(const char *text)
{
	static const char *const starts[] = {"amqp://", "amqps://", "stomp://", "stomp+ssl://",
										 "tcp://",  "ssl://",   "failover:"};

	for (size_t i = 0; i < sizeof(starts) / sizeof(starts[0]); i++)
		if (strncasecmp(text, starts[i], strlen(starts[i])) == 0)
			return true;
	return false;
}

bool
semsg_take_urls(int argc, char **argv, SemsgSettings *settings, SemsgError *error)
{
	while (optind < argc && is_broker_url(argv[optind]))
		if (!semsg_settings_add_urls(settings, argv[optind++], error))
			return false;
	return true;
}

bool
semsg_parse_notification(SemsgText name, SemsgCommandId *command, SemsgError *error)
{
	char names[sizeof(error->hint)] = "";
	size_t length = 0;

	if (semsg_command_parse(name, command) && semsg_is_notification(*command))
		return true;
	for (int i = 0; i < SEMSG_COMMAND_COUNT && length < sizeof(names); i++)
		if (semsg_is_notification(i))
			length += (size_t) snprintf(names + length, sizeof(names) - length, "%s%s",
										length > 0 ? ", " : "", semsg_commands[i].name);
	semsg_fail(error, "command \"%s\" is not known", SEMSG_EXCERPT(name));
	return semsg_hint(error, "Use one of %s.", names);
}

static void
note_input(SemsgRows *rows, const char *remark)
{
	semsg_say("%s: %s", rows->name, remark);
}

static bool
name_bad_line(SemsgRows *rows, int64_t line, const SemsgError *error)
{
	static char last_hint[sizeof(error->hint)];

	semsg_say("%s, line %" PRId64 ": %s", rows->name, line, error->message);
	if (error->hint[0] && strcmp(error->hint, last_hint) != 0)
		semsg_say("hint: %s", (char *) memcpy(last_hint, error->hint, sizeof(last_hint)));
	return rows->rejected < MAX_BAD_LINES;
}

FILE *
semsg_open_input(SemsgRows *rows, SemsgError *error)
{
	rows->note = note_input;
	rows->reject = name_bad_line;
	if (strcmp(rows->name, "-") == 0)
	{
		rows->name = "standard input";
		return stdin;
	}

	FILE *file = fopen(rows->name, "re");

	if (!file)
		semsg_fail(error, "could not open \"%s\": %m", rows->name);
	return file;
}

bool
semsg_read_input(SemsgRows *rows, FILE *file, SemsgError *error)
{
	bool ok = semsg_rows_read(rows, file, error);

	(void) fclose(file);
	if (!ok)
		return semsg_fail_within(error, "%s", rows->name);
	return rows->rejected == 0 ||
		   semsg_fail(error, "%s has %s%" PRId64 " bad line%s, so nothing was done", rows->name,
					  rows->stopped ? "at least " : "", rows->rejected,
					  rows->rejected == 1 ? "" : "s");
}
