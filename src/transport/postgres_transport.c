/*
 * postgres_transport.c
 *		Makes a queue session's calls over libpq.
 *
 * Each call is one statement in a transaction of its own, with no prepared statement and no setting
 * of the session, so it works through a pool in transaction mode.  LISTEN does not, although it
 * succeeds there.  A pool is known by the process id that it makes up, and behind one we poll.
 *
 * The server is trusted no more than a broker, so each answer's size is limited here, and
 * postgres_answer.c checks its form.
 */
#include "transport/postgres_transport.h"

#include <endian.h>
#include <linux/tcp.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "protocol/bounds.h"
#include "transport/clock.h"
#include "transport/postgres_answer.h"
#include "transport/postgres_connection.h"
#include "transport/queue_session.h"
#include "wire/wire.h"

/* An honest answer has at most one message that ends past its first 4 MiB. */
#define MAX_ANSWER_BYTES (2 * (uint64_t) SEMSG_MAX_RECEIVED)
#define SHUT_DOWN_MS 250
#define BYTEA_OID 17

typedef enum Step
{
	CONNECTING,
	GREETING,
	LISTENING,
	CALLING,
	IDLE
} Step;

typedef struct Connection
{
	SemsgQueueSession session; /* first: see queue_session.h */
	SemsgPostgresConnection server;
	Step step;
	PGresult *result; /* of the statement under way, which may yet fail to commit */
	bool has_output;

	uint64_t traffic;         /* bytes that have passed in both directions */
	int64_t traffic_at;       /* when that last grew */
	uint64_t received;        /* the incoming part of it */
	uint64_t received_before; /* the present answer */
} Connection;

static void
fail(Connection *self, const char *what, const char *problem, const char *remedy)
{
	semsg_queue_session_fail(&self->session, what, semsg_text(problem), remedy);
}

static void
fail_connection(Connection *self)
{
	const char *text = PQerrorMessage(self->server.libpq);

	semsg_queue_session_fail(&self->session, "the connection was lost",
							 (SemsgText){text, strcspn(text, "\n")}, NULL);
}

static void
fail_statement(Connection *self, const PGresult *result)
{
	const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
	char what[64];

	if (!state || !message)
	{
		fail_connection(self);
		return;
	}

	/* Our own functions give a hint.  This role may not even call them. */
	if (strcmp(state, "42501") == 0 && !hint)
	{
		fail(self, "the other side has not paired with this login", message,
			 "Call semsg.pair() in that database too, with login => the user of this URL.");
		return;
	}
	(void) snprintf(what, sizeof(what), "the server answered with error %.5s", state);
	fail(self, what, message, hint);
}

static void
flush(Connection *self)
{
	int status = PQflush(self->server.libpq);

	self->has_output = status > 0;
	if (status < 0)
		fail_connection(self);
}

/* Parameters are text, except the second if "binary" is given.  Results are binary. */
static void
start_statement(Connection *self, Step step, const char *sql, int count, const char *const *values,
				const SemsgBuffer *binary)
{
	int lengths[4] = {0, binary ? (int) binary->length : 0};
	int formats[4] = {0, binary != NULL};

	self->step = step;
	self->server.warning[0] = '\0';
	self->traffic_at = semsg_clock_ms();
	self->received_before = self->received;
	if (PQsendQueryParams(self->server.libpq, sql, count, NULL, values, lengths, formats, 1))
		flush(self);
	else
		fail_connection(self);
}

static void
append_int32(SemsgBuffer *out, size_t number)
{
	uint32_t bytes = htobe32((uint32_t) number);

	semsg_buffer_append(out, &bytes, sizeof(bytes));
}

/* libpq has no encoder for arrays.  This is the form that array_recv() reads. */
static void
append_messages(SemsgBuffer *out, const SemsgQueueCall *call)
{
	append_int32(out, 1); /* dimensions */
	append_int32(out, 0); /* no nulls */
	append_int32(out, BYTEA_OID);
	append_int32(out, (size_t) call->count);
	append_int32(out, 1); /* the first index */
	for (int i = 0; i < call->count; i++)
	{
		append_int32(out, call->messages[i].length);
		semsg_buffer_append(out, call->messages[i].data, call->messages[i].length);
	}
}

static void
start_call(Connection *self)
{
	const SemsgQueueCall *call = semsg_queue_session_next_call(&self->session);
	const char *queue = self->session.link->options.address;
	SemsgBuffer messages = {0};
	char count[16];

	if (!call)
		return;
	switch (call->type)
	{
		case SEMSG_QUEUE_HAS_ROOM:
			start_statement(self, CALLING, "SELECT semsg_queue.has_room($1)::int", 1, &queue, NULL);
			break;
		case SEMSG_QUEUE_PUT:
			append_messages(&messages, call);
			if (messages.failed)
				fail(self, "out of memory", NULL, NULL);
			else
				start_statement(self, CALLING, "SELECT semsg_queue.put($1, $2, $3)", 3,
								(const char *[]){queue, messages.data, call->lifetimes}, &messages);
			semsg_buffer_free(&messages);
			break;
		case SEMSG_QUEUE_TAKE:
			(void) snprintf(count, sizeof(count), "%d", call->count);
			start_statement(self, CALLING,
							"SELECT id, message FROM semsg_queue.take($1, $2, $3, $4)", 4,
							(const char *[]){queue, count, call->held, call->done}, NULL);
			break;
	}
}

static void
finish_greeting(Connection *self, const PGresult *result)
{
	const SemsgLinkOptions *options = &self->session.link->options;

	if (semsg_postgres_read_greeting(&self->session, result, PQbackendPID(self->server.libpq)) &&
		options->receiver && !options->check_only && !self->session.must_poll)
		start_statement(self, LISTENING, "SELECT semsg_queue.listen($1)", 1, &options->address,
						NULL);
}

/* A statement has committed only when the server is ready again, which is when this is called. */
static void
finish_statement(Connection *self)
{
	PGresult *result = self->result;
	Step step = self->step;

	self->result = NULL;
	self->step = IDLE;
	if (PQstatus(self->server.libpq) != CONNECTION_OK)
		fail_connection(self);
	else if (step == GREETING)
		finish_greeting(self, result);
	else if (step == CALLING)
		semsg_postgres_read_answer(&self->session, result, self->server.warning);
	PQclear(result);
}

/* libpq does not tell how much has passed, so the kernel is asked.  It tells only of TCP. */
static void
measure_traffic(Connection *self)
{
	struct tcp_info info = {0};
	socklen_t size = sizeof(info);

	if (getsockopt(PQsocket(self->server.libpq), IPPROTO_TCP, TCP_INFO, &info, &size) != 0 ||
		info.tcpi_bytes_received + info.tcpi_bytes_acked == self->traffic)
		return;
	self->received = info.tcpi_bytes_received;
	self->traffic = info.tcpi_bytes_received + info.tcpi_bytes_acked;
	self->traffic_at = semsg_clock_ms();
	semsg_link_on_written(self->session.link, 0);
	if (self->received - self->received_before > MAX_ANSWER_BYTES)
		fail(self, "the server's answer is too large", NULL, NULL);
}

static void
read_input(Connection *self)
{
	PGconn *libpq = self->server.libpq;
	const SemsgLinkStatus *status = &self->session.link->status;
	PGnotify *notification;

	if (!PQconsumeInput(libpq))
		fail_connection(self);
	while (self->step != IDLE && !status->failed && !PQisBusy(libpq))
	{
		PGresult *result = PQgetResult(libpq);

		if (!result)
		{
			finish_statement(self);
			continue;
		}
		PQclear(self->result);
		self->result = result;
		if (PQresultStatus(result) != PGRES_TUPLES_OK)
			fail_statement(self, result);
	}
	while ((notification = PQnotifies(libpq)) != NULL)
	{
		PQfreemem(notification);
		semsg_queue_session_wake(&self->session);
		if (self->step == IDLE)
			self->received_before = self->received;
	}
}

static void
exchange(Connection *self)
{
	const SemsgLinkState *link = self->session.link;
	int64_t began = semsg_clock_ms();

	if (self->has_output)
		flush(self);
	read_input(self);
	if (!link->status.failed)
		measure_traffic(self);
	if (self->step != IDLE && began - self->traffic_at >= link->options.timeout_ms)
		fail(self, "timed out waiting for the server's answer", NULL, NULL);
}

static void
work(void *connection)
{
	Connection *self = connection;
	const SemsgLinkStatus *status = &self->session.link->status;

	if (self->step != CONNECTING)
	{
		exchange(self);
		if (self->step == IDLE && !status->failed &&
			semsg_clock_ms() >= semsg_queue_session_due(&self->session))
			start_call(self);
		return;
	}

	PostgresPollingStatusType progress = semsg_postgres_connect(&self->server);

	if (progress == PGRES_POLLING_FAILED)
		fail(self, "could not connect", self->server.problem, self->server.remedy);
	else if (progress == PGRES_POLLING_OK)
		start_statement(self, GREETING,
						"SELECT pg_catalog.pg_backend_pid(), (SELECT extversion "
						"FROM pg_catalog.pg_extension WHERE extname = 'semsg')",
						0, NULL, NULL);
}

static int64_t
wait_for_server(const void *connection, SemsgLinkWait *wait)
{
	const Connection *self = connection;

	if (self->step == CONNECTING)
		return semsg_postgres_connect_wait(&self->server, wait);
	wait->socket = PQsocket(self->server.libpq);
	wait->readable = true;
	wait->writable = self->has_output;

	/* libpq may have left part of a TLS record unread, of which the socket shows nothing. */
	const SSL *tls = PQsslStruct(self->server.libpq, "OpenSSL");

	if (tls && SSL_pending(tls) > 0)
		return 0;
	return self->step == IDLE ? semsg_queue_session_due(&self->session)
							  : self->traffic_at + self->session.link->options.timeout_ms;
}

static const char *
current_step(const void *connection)
{
	return ((const Connection *) connection)->step == CONNECTING ? "the connection"
																 : "the server's answer";
}

static bool
skip_address(void *connection)
{
	Connection *self = connection;

	if (self->step != CONNECTING)
		return false;
	semsg_postgres_skip_address(&self->server);
	return true;
}

/*
 * A pool drops the statement of a client that has hung up, and none can be sent while another is
 * under way.  So a receiver waits a moment for its last acknowledgements to be taken.
 */
static void
shut_down(void *connection)
{
	Connection *self = connection;
	SemsgLinkState *link = self->session.link;
	int64_t deadline = semsg_clock_ms() + SHUT_DOWN_MS;

	link->options.window = 0; /* take no more */
	while (link->options.receiver && !link->status.failed &&
		   (self->step != IDLE || self->session.has_acknowledged))
	{
		if (self->step == IDLE)
			start_call(self);

		struct pollfd ready = {.fd = PQsocket(self->server.libpq), .events = POLLIN};
		int64_t left = deadline - semsg_clock_ms();

		if (left <= 0 || poll(&ready, 1, (int) left) <= 0)
			return;
		exchange(self);
	}
}

static void
disconnect(void *connection)
{
	Connection *self = connection;

	PQclear(self->result);
	self->result = NULL;
	self->step = CONNECTING;
	self->has_output = false;
	self->traffic = self->received = 0;
	semsg_postgres_close(&self->server);
	semsg_queue_session_reset(&self->session);
}

static void
destroy(void *connection)
{
	semsg_postgres_free(&((Connection *) connection)->server);
	free(connection);
}

static void *
create(SemsgLinkState *link)
{
	Connection *self = calloc(1, sizeof(*self));

	if (!self)
		return NULL;
	semsg_queue_session_init(&self->session, link, link->options.heartbeat_ms);
	if (semsg_postgres_init(&self->server, link))
		return self;
	destroy(self);
	return NULL;
}

const SemsgTransport semsg_postgres_transport = {
	.wire_format = SEMSG_WIRE_AMQP,
	.queue_prefix = "",
	.topic_prefix = "/topic/", /* which check_options refuses */
	.parse_url = semsg_postgres_url_parse,
	.check_restricted = semsg_postgres_url_check_restricted,
	.check_options = semsg_queue_check_options,
	.create = create,
	.destroy = destroy,
	.work = work,
	.wait = wait_for_server,
	.current_step = current_step,
	.skip_address = skip_address,
	.has_credit = semsg_queue_has_credit,
	.send = semsg_queue_send,
	.acknowledge = semsg_queue_acknowledge,
	.shut_down = shut_down,
	.disconnect = disconnect,
};
