/*
 * fuzz_probe.c
 *		No probe stops "semsg listen", and its answer claims just the messages that have come.
 *
 * The input's first line is the probe's Data.  Each other line is a message that has come: a byte
 * for its number, and the name of its stream.
 */
#include "check.h"

#include <jansson.h>
#include <unistd.h>

#include "client/command/cli.h"
#include "client/listen/probes.h"
#include "protocol/pack.h"

#define OWN_NAME "/CN=listener"
#define SENDER "/CN=sender"
#define MAX_MESSAGES 8
#define LONG_AFTER_MS 3600000

typedef struct Messages
{
	int count;
	SemsgEnvelope each[MAX_MESSAGES];
} Messages;

static char state_path[4096];

/* This stands in for the command line. */
void
semsg_print_message(const char *format, ...)
{
	(void) format;
}

/* The file loses its name at once, so that it is not left behind. */
static SemsgState *
open_state(void)
{
	const char *directory = getenv("TMPDIR");
	SemsgError error;

	(void) snprintf(state_path, sizeof(state_path), "%s/semsg-fuzz-%d",
					directory ? directory : "/tmp", getpid());

	SemsgState *state = semsg_state_open(state_path, true, &error);

	CHECK(state != NULL);
	semsg_state_run(state, "PRAGMA journal_mode = MEMORY", "");
	semsg_state_run(state, "PRAGMA synchronous = OFF", "");
	CHECK(unlink(state_path) == 0);
	return state;
}

static void
store_probe(const SemsgInbox *inbox, const char *data)
{
	SemsgEntry entry = {.command = SEMSG_PROBE};
	SemsgBuffer pack = {0};

	entry.values[SEMSG_PROBE_PEER] = semsg_string_value(SEMSG_LITERAL(OWN_NAME));
	entry.values[SEMSG_PROBE_ROUTE] = semsg_string_value(SEMSG_LITERAL("out"));
	entry.values[SEMSG_PROBE_TOKEN] = semsg_string_value(SEMSG_LITERAL("token"));
	entry.values[SEMSG_PROBE_DATA] = semsg_string_value(semsg_text(data));
	semsg_pack_start(&pack);
	semsg_pack_append(&pack, &entry);
	semsg_probes_note(inbox, OWN_NAME, SENDER, &(SemsgEnvelope){.created = 1},
					  semsg_buffer_text(&pack));
	semsg_buffer_free(&pack);
}

/* Stores each message, which is then a duplicate, and gives those that are due their turn. */
static Messages
store_messages(const SemsgInbox *inbox, char *lines)
{
	Messages messages = {0};

	while (lines && messages.count < MAX_MESSAGES)
	{
		const char *line = strsep(&lines, "\n");

		if (strlen(line) < 2 || strlen(line + 1) > SEMSG_MAX_STREAM)
			continue;

		SemsgEnvelope envelope = {.stream = semsg_text(line + 1), .sequence = (uint8_t) line[0]};

		if (semsg_inbox_store(inbox, SENDER, &envelope, semsg_text(NULL)))
			messages.each[messages.count++] = envelope;
		while (semsg_inbox_release(inbox))
			continue;
		CHECK(!semsg_inbox_store(inbox, SENDER, &envelope, semsg_text(NULL)));
	}
	return messages;
}

/* Counts the messages in a range of a stream.  With or_longer, the id may only begin a name. */
static int
count_messages(const Messages *messages, SemsgText id, json_int_t first, json_int_t last,
			   bool or_longer)
{
	int count = 0;

	for (const SemsgEnvelope *each = messages->each; each < messages->each + messages->count;
		 each++)
		count += each->sequence >= first && each->sequence <= last &&
				 (or_longer ? semsg_text_starts_with(each->stream, id)
							: semsg_text_equal(each->stream, id));
	return count;
}

static void
check_ranges(const Messages *messages, json_t *streams, bool are_here)
{
	CHECK(json_is_object(streams));
	for (void *at = json_object_iter(streams); at; at = json_object_iter_next(streams, at))
	{
		SemsgText id = semsg_text(json_object_iter_key(at));
		json_t *ranges = json_object_iter_value(at);

		CHECK(json_is_array(ranges));
		for (size_t i = 0; i < json_array_size(ranges); i++)
		{
			json_int_t first;
			json_int_t last;

			CHECK(json_unpack(json_array_get(ranges, i), "[II!]", &first, &last) == 0);
			CHECK(first >= 1 && first <= last);
			if (are_here)
				CHECK(count_messages(messages, id, first, last, true) > last - first);
			else
				CHECK(count_messages(messages, id, first, last, false) == 0);
		}
	}
}

/* SQLite takes more for JSON than Jansson does, and an answer repeats the probe's ids. */
static void
check_answers(const SemsgInbox *inbox, const Messages *messages, int64_t now, bool is_strict_json)
{
	sqlite3_stmt *rows = semsg_probes_answer(inbox, 0, now);

	while (semsg_state_next(inbox->state, rows))
	{
		json_t *answer = json_loads(semsg_column_string(rows, SEMSG_ANSWER_DATA), 0, NULL);
		int64_t interval = sqlite3_column_int64(rows, SEMSG_ANSWER_INTERVAL);

		CHECK(interval > 0 && interval <= INT32_MAX);
		if (is_strict_json)
		{
			CHECK(json_integer_value(json_object_get(answer, "probe")) == 1);
			check_ranges(messages, json_object_get(answer, "has"), true);
			check_ranges(messages, json_object_get(answer, "lost"), false);
		}
		json_decref(answer);
	}
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static SemsgInbox inbox;
	char *text = string_of(data, size);
	char *rest = text;
	const char *probe = strsep(&rest, "\n");
	json_t *strict = json_loads(probe, JSON_DECODE_INT_AS_REAL, NULL);
	SemsgError error;

	if (!inbox.state)
		inbox.state = open_state();
	semsg_state_begin(inbox.state);
	store_probe(&inbox, probe);

	Messages messages = store_messages(&inbox, rest);

	/* Only the second answer can call a message lost. */
	check_answers(&inbox, &messages, 1, strict != NULL);
	check_answers(&inbox, &messages, LONG_AFTER_MS, strict != NULL);
	semsg_state_run(inbox.state, "DELETE FROM probe", "");
	semsg_state_run(inbox.state, "DELETE FROM seen", "");
	semsg_state_run(inbox.state, "DELETE FROM message", "");
	CHECK(semsg_state_commit(inbox.state, &error));
	json_decref(strict);
	free(text);
	return 0;
}
