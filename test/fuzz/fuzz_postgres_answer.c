/*
 * fuzz_postgres_answer.c
 *		Whatever a queue's server answers, the link fails or reports exactly what the answer says.
 *
 * The input is a byte of options, and then results.  Each has a byte of actions, its numbers of
 * columns and of rows, and its values, each after its length.  The first is the greeting.
 * The results are built in memory, and nothing is connected to.
 */
#include "check.h"

#include <endian.h>
#include <inttypes.h>
#include <limits.h>

#include "transport/postgres_answer.h"

#define BACKEND_PID 7
#define MAX_WINDOW 8
#define MAX_COLUMNS 3
#define NULL_LENGTH 255

/* The options.  Their lowest three bits give the window. */
#define IS_RECEIVER 8

/* The actions.  Their lowest three bits say how many messages to send, or to acknowledge. */
#define HAS_WARNING 8

typedef struct Model
{
	SemsgText input;
	SemsgLinkState link;
	SemsgQueueSession session;
	uint64_t settled;            /* how many messages have been accepted, or acknowledged */
	uint64_t deleted;            /* how many of the acknowledged ones the server has been told of */
	int64_t ids[2 * MAX_WINDOW]; /* of the latest received messages, by their serials */
} Model;

static int
next_byte(Model *model)
{
	int byte = model->input.length > 0 ? (uint8_t) model->input.data[0] : 0;

	model->input = semsg_text_from(model->input, model->input.length > 0);
	return byte;
}

static PGresult *
next_result(Model *model)
{
	PGresult *result = PQmakeEmptyPGresult(NULL, PGRES_TUPLES_OK);
	PGresAttDesc attributes[MAX_COLUMNS] = {0};
	int columns = next_byte(model) % (MAX_COLUMNS + 1);
	int rows = next_byte(model) % (MAX_WINDOW + 2);

	CHECK(PQsetResultAttrs(result, columns, attributes));
	for (int i = 0; i < rows * columns; i++)
	{
		int length = next_byte(model);

		if (length == NULL_LENGTH || (size_t) length > model->input.length)
			length = -1;
		CHECK(PQsetvalue(result, i / columns, i % columns, (char *) model->input.data, length));
		model->input = semsg_text_from(model->input, length > 0 ? length : 0);
	}
	return result;
}

static bool
has_numbers(const PGresult *result, int columns, int size)
{
	for (int row = 0; row < PQntuples(result); row++)
		if (PQgetlength(result, row, 0) != size)
			return false;
	return PQnfields(result) == columns;
}

static int32_t
first_int32(const PGresult *result)
{
	uint32_t bytes;

	memcpy(&bytes, PQgetvalue(result, 0, 0), sizeof(bytes));
	return (int32_t) be32toh(bytes);
}

static SemsgLinkEvent
expect_event(Model *model, SemsgLinkEventType type)
{
	SemsgLinkEvent event;

	do
		CHECK(semsg_link_state_next_event(&model->link, &event));
	while (event.type == SEMSG_LINK_UP);
	CHECK(event.type == type);
	return event;
}

static void
check_greeting(Model *model, const PGresult *result)
{
	bool is_sound = PQntuples(result) == 1 && has_numbers(result, 2, sizeof(int32_t)) &&
					!PQgetisnull(result, 0, 1) && strcmp(PQgetvalue(result, 0, 1), "1.0") != 0;

	CHECK(semsg_postgres_read_greeting(&model->session, result, BACKEND_PID) == is_sound);
	CHECK(model->link.status.failed == !is_sound);
	CHECK(!is_sound || model->session.must_poll == (first_int32(result) != BACKEND_PID));
}

/* Messages are accepted in order, and only as many as were put and the server says it took. */
static void
check_sender(Model *model, int actions, const PGresult *result, const char *warning)
{
	SemsgLinkState *link = &model->link;

	for (int i = 0; i < actions % 8 && link->status.up && link->unsettled_count < MAX_WINDOW; i++)
	{
		SemsgUnsettled *sent = semsg_unsettled_add(link, 0);
		SemsgError error;

		sent->ticket = sent->serial;
		CHECK(semsg_queue_send(&model->session, &(SemsgMessage){0}, sent->serial, &error));
	}

	const SemsgQueueCall *call = semsg_queue_session_next_call(&model->session);
	bool is_sound = PQntuples(result) == 1 && has_numbers(result, 1, sizeof(int32_t)) &&
					!(call->type == SEMSG_QUEUE_PUT && warning[0]);

	semsg_postgres_read_answer(&model->session, result, warning);
	CHECK(link->status.failed == !is_sound);
	for (int i = 0; is_sound && i < call->count && i < first_int32(result); i++)
		CHECK(expect_event(model, SEMSG_LINK_ACCEPTED).ticket == ++model->settled);
}

/* The literal must list the ids of the messages after one serial and up to another, newest first.
 */
static void
check_ids(const Model *model, const char *literal, uint64_t after, uint64_t last)
{
	char expected[32 * MAX_WINDOW] = "{";
	char *end = expected + 1;

	for (uint64_t serial = last; serial > after; serial--)
		end += sprintf(end, "%s%" PRId64, serial < last ? "," : "",
					   model->ids[serial % (2 * MAX_WINDOW)]);
	memcpy(end, "}", sizeof("}"));
	CHECK(strcmp(literal, expected) == 0);
}

/* Each row is delivered as it came and within the window, and deleted only once acknowledged. */
static void
check_receiver(Model *model, int actions, const PGresult *result, const char *warning)
{
	SemsgLinkState *link = &model->link;

	for (int i = 0; i < actions % 8 && link->unsettled_count > 0; i++, model->settled++)
	{
		semsg_queue_acknowledge(&model->session, TAILQ_FIRST(&link->unsettled)->handle);
		semsg_unsettled_remove(link, TAILQ_FIRST(&link->unsettled));
	}

	const SemsgQueueCall *call = semsg_queue_session_next_call(&model->session);
	int room = link->status.up ? link->options.window - link->unsettled_count : 0;
	bool is_sound = PQntuples(result) <= room && has_numbers(result, 2, sizeof(int64_t));

	check_ids(model, call->done, model->deleted, model->settled);
	check_ids(model, call->held, model->settled, link->last_serial);
	model->deleted = model->settled;
	semsg_postgres_read_answer(&model->session, result, warning);
	CHECK(link->status.failed == !is_sound);
	for (int row = 0; is_sound && row < PQntuples(result); row++)
	{
		SemsgLinkEvent event = expect_event(model, SEMSG_LINK_MESSAGE);
		SemsgText stored = {PQgetvalue(result, row, 1), (size_t) PQgetlength(result, row, 1)};

		/* An empty message still gets a format byte. */
		CHECK(stored.length > 0 ? semsg_text_equal(event.wire, stored) : event.wire.length == 1);
		model->ids[event.ticket % (2 * MAX_WINDOW)] =
			(int64_t) be64toh(semsg_word_at(PQgetvalue(result, row, 0)));
	}
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	Model model = {.input = {(const char *) data, size}};
	SemsgLinkState *link = &model.link;
	int options = next_byte(&model);
	SemsgLinkEvent event;

	link->options = (SemsgLinkOptions){.receiver = options & IS_RECEIVER,
									   .window = 1 + options % MAX_WINDOW,
									   .timeout_ms = INT_MAX};
	semsg_link_state_init(link);
	semsg_queue_session_init(&model.session, link, 0);
	for (bool is_first = true; model.input.length > 0 && !link->status.failed; is_first = false)
	{
		int actions = next_byte(&model);
		PGresult *result = next_result(&model);
		char *warning = string_of(data, actions & HAS_WARNING ? size : 0);

		if (is_first)
			check_greeting(&model, result);
		else if (link->options.receiver)
			check_receiver(&model, actions, result, warning);
		else
			check_sender(&model, actions, result, warning);
		while (semsg_link_state_next_event(link, &event))
			CHECK(event.type == SEMSG_LINK_UP && !link->status.failed);
		free(warning);
		PQclear(result);
	}
	if (link->status.failed)
		CHECK(link->down_reason[0] != '\0' && !strpbrk(link->down_reason, "\r\n\033"));
	semsg_queue_session_reset(&model.session);
	semsg_link_state_free(link);
	return 0;
}
