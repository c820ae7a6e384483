/*
 * link.c
 *		A link's life, whatever its dialect: connecting, reading and writing, timers and back-off.
 *
 * The caller may stay away for long, and that must never count against the broker.  So all that is
 * waiting is read before any timer runs, and a timer starts only when the next move is the
 * broker's: anew for each step on the way up, and for a message once it has been written.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "transport/clock.h"
#include "transport/link_state.h"
#include "transport/options.h"

#define DEFAULT_TIMEOUT_MS 30000
#define DEFAULT_MAX_BACKOFF_MS 30000
#define FIRST_BACKOFF_MS 100

/* RabbitMQ counts in whole seconds, and would round a shorter interval down to none. */
#define MIN_HEARTBEAT_MS 1000

/* A connection that ends sooner, with nothing achieved, counts as a failed attempt. */
#define PROVEN_AFTER_MS 5000

#define READ_SIZE 65536
#define BYTES_PER_WORK ((size_t) 4 << 20)

/* A receiver sends only acknowledgements, so this many unread bytes mean a broken broker. */
#define MAX_RECEIVER_OUTPUT ((size_t) 4 << 20)

static const SemsgDialect *const dialects[] = {
	[SEMSG_URL_AMQP] = &semsg_amqp_dialect, [SEMSG_URL_STOMP] = &semsg_stomp_dialect};

static int64_t
least(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

/* An empty string becomes NULL. */
static bool
own_string(SemsgLink *link, const char **string)
{
	size_t length = semsg_text(*string).length;
	char *copy = length > 0 ? semsg_arena_allocate(&link->strings, length + 1) : NULL;

	if (copy)
		memcpy(copy, *string, length + 1);
	*string = copy;
	return copy || length == 0;
}

static bool
take_options(SemsgLink *link, const SemsgLinkOptions *given, SemsgError *error)
{
	SemsgLinkOptions *options = &link->options;

	if (!semsg_url_parse(given->url, &link->url, error))
		return false;
	*options = *given;
	options->url = link->url.display;
	if (!own_string(link, &options->address) || !own_string(link, &options->client_id) ||
		!own_string(link, &options->cert_file) || !own_string(link, &options->key_file) ||
		!own_string(link, &options->key_password) || !own_string(link, &options->ca_dir) ||
		!own_string(link, &options->ca_file) || !own_string(link, &options->selector) ||
		!own_string(link, &options->capability))
		return semsg_fail_out_of_memory(error);
	if (!options->client_id)
		options->client_id = "semsg";
	if (options->window <= 0)
		options->window = 1;
	if (options->timeout_ms <= 0)
		options->timeout_ms = DEFAULT_TIMEOUT_MS;
	if (options->max_backoff_ms <= 0)
		options->max_backoff_ms = DEFAULT_MAX_BACKOFF_MS;
	if (options->heartbeat_ms <= 0)
		options->heartbeat_ms = 0;
	else if (options->heartbeat_ms < MIN_HEARTBEAT_MS)
		options->heartbeat_ms = MIN_HEARTBEAT_MS;
	return semsg_options_check(&link->url, options, error);
}

SemsgLink *
semsg_link_create(const SemsgLinkOptions *options, SemsgError *error)
{
	SemsgLink *link = calloc(1, sizeof(*link));

	if (!link)
	{
		semsg_fail_out_of_memory(error);
		return NULL;
	}
	TAILQ_INIT(&link->unsettled);
	STAILQ_INIT(&link->events);
	semsg_channel_init(&link->channel, &link->url, &link->options);
	if (!take_options(link, options, error))
	{
		semsg_link_destroy(link);
		return NULL;
	}
	link->dialect = dialects[link->url.protocol];
	return link;
}

static void
fail(SemsgLink *link, const char *reason)
{
	semsg_link_on_failure(link, reason, semsg_text(NULL));
}

static const char *
awaited_step(const SemsgLink *link)
{
	if (link->connection.dialect_state)
		return link->dialect->awaited(link->connection.dialect_state);
	return link->channel.state == SEMSG_CHANNEL_HANDSHAKING ? "the TLS handshake"
															: "the TCP connection";
}

static bool
is_broken(SemsgIo result)
{
	return result == SEMSG_IO_CLOSED || result == SEMSG_IO_FAILED;
}

static void
fail_if_broken(SemsgLink *link, SemsgIo result, const SemsgError *error)
{
	char reason[SEMSG_REASON_SIZE];

	if (result == SEMSG_IO_FAILED)
		fail(link, error->message);
	else if (result == SEMSG_IO_CLOSED && link->connection.up)
		fail(link, "the broker closed the connection");
	else if (result == SEMSG_IO_CLOSED)
	{
		(void) snprintf(reason, sizeof(reason), "the broker closed the connection before %s",
						awaited_step(link));
		fail(link, reason);
	}
}

static void
connect_channel(SemsgLink *link)
{
	SemsgConnection *connection = &link->connection;
	unsigned steps = link->channel.steps;
	SemsgError error;

	connection->connect_wants = semsg_channel_connect(&link->channel, &error);
	fail_if_broken(link, connection->connect_wants, &error);
	if (link->channel.steps != steps)
		connection->step_since = semsg_clock_ms();
	if (connection->connect_wants != SEMSG_IO_DONE)
		return;
	connection->dialect_state = link->dialect->open(link, &link->url, &link->options);
	if (!connection->dialect_state)
		fail(link, "out of memory");
}

static void
drop_front(SemsgBuffer *buffer, size_t count)
{
	if (count == 0)
		return;
	buffer->length -= count;
	memmove(buffer->data, buffer->data + count, buffer->length);
}

static void
read_input(SemsgLink *link)
{
	SemsgConnection *connection = &link->connection;
	SemsgBuffer *input = &connection->input;
	size_t total = 0;

	while (total < BYTES_PER_WORK && !connection->failed && !semsg_traffic_is_backed_up(link))
	{
		const char *step = awaited_step(link);
		SemsgError error;
		size_t count = 0;

		if (!semsg_buffer_reserve(input, READ_SIZE))
		{
			fail(link, "out of memory");
			return;
		}
		connection->read_wants = semsg_channel_read(&link->channel, input->data + input->length,
													READ_SIZE, &count, &error);
		fail_if_broken(link, connection->read_wants, &error);
		if (connection->read_wants != SEMSG_IO_DONE)
			return;
		input->length += count;
		total += count;
		drop_front(input,
				   link->dialect->consume(connection->dialect_state, semsg_buffer_text(input)));
		connection->last_read = semsg_clock_ms();
		if (awaited_step(link) != step)
			connection->step_since = connection->last_read;
	}
}

static size_t
unwritten(const SemsgConnection *connection)
{
	return connection->output.length - connection->output_start;
}

static void
collect_output(SemsgLink *link)
{
	SemsgConnection *connection = &link->connection;
	int room = link->options.probe ? 0 : link->options.window - link->unsettled_count;
	bool complete = link->dialect->produce(connection->dialect_state, room, &connection->output);
	SemsgUnsettled *sent;

	if (connection->output.failed)
		fail(link, "out of memory");
	if (link->options.receiver && unwritten(connection) > MAX_RECEIVER_OUTPUT)
		fail(link, "the broker does not read its acknowledgements");
	if (link->options.receiver || !complete)
		return;
	TAILQ_FOREACH(sent, &link->unsettled, chain)
	{
		if (sent->output_end == UINT64_MAX)
			sent->output_end = connection->bytes_written + unwritten(connection);
	}
}

static void
write_output(SemsgLink *link)
{
	SemsgConnection *connection = &link->connection;
	SemsgError error;
	size_t total = 0;

	connection->write_wants = SEMSG_IO_DONE;
	while (unwritten(connection) > 0 && total < BYTES_PER_WORK &&
		   connection->write_wants == SEMSG_IO_DONE)
	{
		SemsgText rest = {connection->output.data + connection->output_start,
						  unwritten(connection)};
		size_t count = 0;

		connection->write_wants = semsg_channel_write(&link->channel, rest, &count, &error);
		connection->output_start += count;
		total += count;
	}
	connection->bytes_written += total;
	if (total > 0)
		connection->last_written = semsg_clock_ms();
	if (connection->output_start >= unwritten(connection))
	{
		drop_front(&connection->output, connection->output_start);
		connection->output_start = 0;
	}
	if (is_broken(connection->write_wants))
	{
		/* The broker may have said why it hung up. */
		read_input(link);
		fail_if_broken(link, connection->write_wants, &error);
	}
}

/* Writes, and restarts the timers of the messages that were still on their way out. */
static void
write_traffic(SemsgLink *link)
{
	uint64_t before = link->connection.bytes_written;
	SemsgUnsettled *sent;

	write_output(link);
	if (link->connection.bytes_written == before)
		return;
	TAILQ_FOREACH(sent, &link->unsettled, chain)
	{
		if (sent->output_end > before)
			sent->waiting_since = link->connection.last_written;
	}
}

static int64_t
next_heartbeat(const SemsgConnection *connection)
{
	if (connection->beat_ms == 0 || unwritten(connection) > 0)
		return SEMSG_NEVER;
	return connection->last_written + connection->beat_ms;
}

static void
exchange(SemsgLink *link)
{
	SemsgConnection *connection = &link->connection;

	read_input(link);
	if (!connection->failed)
		collect_output(link);
	if (!connection->failed)
		write_traffic(link);
	if (!connection->failed && semsg_clock_ms() >= next_heartbeat(connection))
	{
		semsg_buffer_append(&connection->output, link->dialect->heartbeat.data,
							link->dialect->heartbeat.length);
		write_output(link);
	}

	if (!connection->up || link->options.receiver || link->options.probe ||
		link->unsettled_count > 0 || link->dialect->has_credit(connection->dialect_state))
		connection->starved_since = 0;
	else if (connection->starved_since == 0)
		connection->starved_since = semsg_clock_ms();
}

typedef struct Deadline
{
	int64_t at;
	const char *awaited;
} Deadline;

/* The first moment at which the broker will have taken too long over something. */
static Deadline
next_deadline(const SemsgLink *link)
{
	const SemsgConnection *connection = &link->connection;
	const SemsgUnsettled *oldest = TAILQ_FIRST(&link->unsettled);
	int timeout = link->options.timeout_ms;
	Deadline first = {SEMSG_NEVER, NULL};

	if (!connection->up)
		return (Deadline){connection->step_since + timeout, awaited_step(link)};

	/* Who does not listen cannot tell silence. */
	if (semsg_traffic_is_backed_up(link))
		return first;
	if (oldest && !link->options.receiver)
		first = (Deadline){oldest->waiting_since + timeout, "the broker to accept a message"};
	else if (connection->starved_since != 0)
		first = (Deadline){connection->starved_since + timeout, "the broker's credit to send"};
	if (connection->silence_ms > 0 && connection->last_read + connection->silence_ms < first.at)
		first =
			(Deadline){connection->last_read + connection->silence_ms, "the broker's heartbeat"};
	return first;
}

/* "began" is from before the socket was read, in case this process was stopped in between. */
static void
run_timers(SemsgLink *link, int64_t began)
{
	Deadline deadline = next_deadline(link);
	char reason[SEMSG_REASON_SIZE];

	if (began < deadline.at)
		return;
	if (semsg_channel_skip_address(&link->channel))
	{
		link->connection.has_work = true;
		return;
	}
	(void) snprintf(reason, sizeof(reason), "timed out waiting for %s", deadline.awaited);
	fail(link, reason);
}

static void
disconnect(SemsgLink *link)
{
	SemsgConnection *connection = &link->connection;

	semsg_traffic_forget(link);
	if (connection->dialect_state)
		link->dialect->free(connection->dialect_state);
	semsg_channel_close(&link->channel);
	semsg_buffer_free(&connection->input);
	semsg_buffer_free(&connection->output);
	*connection = (SemsgConnection){0};
}

/* Up to a quarter is taken off at random, so that a broker's clients do not all return at once. */
static void
back_off(SemsgLink *link)
{
	int64_t now = semsg_clock_ms();
	unsigned char chance = 0;

	if (link->connection.up && now - link->connection.up_since >= PROVEN_AFTER_MS)
		link->backoff_ms = 0;
	link->backoff_ms = least(link->backoff_ms > 0 ? 2 * link->backoff_ms : FIRST_BACKOFF_MS,
							 link->options.max_backoff_ms);
	if (getrandom(&chance, 1, GRND_NONBLOCK) != 1)
		chance = 0;
	link->retry_at = now + link->backoff_ms - link->backoff_ms / 4 * chance / UCHAR_MAX;
}

void
semsg_link_work(SemsgLink *link)
{
	SemsgConnection *connection = &link->connection;
	int64_t began = semsg_clock_ms();

	/* Waiting for DOWN to be taken keeps the events of two connections apart, and bounded. */
	if (link->channel.state == SEMSG_CHANNEL_CLOSED &&
		(link->down_untaken || began < link->retry_at))
		return;

	connection->has_work = false;
	if (link->channel.state != SEMSG_CHANNEL_OPEN)
		connect_channel(link);
	if (connection->dialect_state)
		exchange(link);
	if (!connection->failed)
		run_timers(link, began);
	if (connection->failed)
	{
		back_off(link);
		disconnect(link);
		link->down_untaken = true;
	}
}

SemsgLinkWait
semsg_link_wait(const SemsgLink *link)
{
	const SemsgConnection *connection = &link->connection;
	SemsgLinkWait wait = {.socket = -1, .timeout_ms = -1};
	bool has_work = connection->has_work || link->event_count > 0 || link->down_untaken;
	int64_t now = semsg_clock_ms();
	int64_t wake = link->retry_at;

	if (link->channel.state == SEMSG_CHANNEL_OPEN)
	{
		bool reading = !semsg_traffic_is_backed_up(link);
		bool writing = unwritten(connection) > 0;

		/* Under TLS a read may need the socket to be writable, and the other way round. */
		bool read_must_write = connection->read_wants == SEMSG_IO_WANTS_WRITE;
		bool write_must_read = connection->write_wants == SEMSG_IO_WANTS_READ;

		wait.readable = (reading && !read_must_write) || (writing && write_must_read);
		wait.writable = (writing && !write_must_read) || (reading && read_must_write);
		has_work |= reading && semsg_channel_has_buffered(&link->channel);
	}
	else if (link->channel.state != SEMSG_CHANNEL_CLOSED)
	{
		wait.readable = connection->connect_wants == SEMSG_IO_WANTS_READ;
		wait.writable = !wait.readable;
	}
	if (link->channel.state != SEMSG_CHANNEL_CLOSED)
		wake = least(next_deadline(link).at, next_heartbeat(connection));
	if (wait.readable || wait.writable)
		wait.socket = link->channel.socket;
	if (wait.socket < 0)
		wait.readable = wait.writable = false;

	if (has_work || wake <= now)
		wait.timeout_ms = 0;
	else if (wake != SEMSG_NEVER)
		wait.timeout_ms = (int) least(wake - now, INT_MAX);
	return wait;
}

void
semsg_link_destroy(SemsgLink *link)
{
	if (!link)
		return;
	if (link->connection.up && !link->connection.failed)
	{
		/* Closing a socket with unread bytes resets it, and the last words are lost. */
		read_input(link);
		link->dialect->goodbye(link->connection.dialect_state);
		collect_output(link);
		write_output(link);
	}
	disconnect(link);
	semsg_traffic_free(link);
	semsg_channel_free(&link->channel);
	semsg_arena_free(&link->strings);
	explicit_bzero(&link->url, sizeof(link->url));
	free(link);
}
