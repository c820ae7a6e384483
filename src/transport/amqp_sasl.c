/*
 * amqp_sasl.c
 *		SASL with PLAIN, EXTERNAL or ANONYMOUS, each of which is one frame.
 *
 * Proton's SASL is not used: it offers EXTERNAL only over its own TLS, and loads whatever Cyrus
 * modules are installed into the process.
 */
#include "transport/amqp_sasl.h"

#include <arpa/inet.h>
#include <stdio.h>

#include <proton/codec.h>

#define OUTCOME_OK 0
#define OUTCOME_BAD_CREDENTIALS 1

typedef struct Mechanism
{
	const char *name;
	const char *not_offered;
	const char *refused;
} Mechanism;

static const Mechanism plain = {"PLAIN", "the broker takes no password (SASL PLAIN); it offers",
								"authentication failed: wrong user name or password"};
static const Mechanism external = {
	"EXTERNAL",
	"the URL has no password, and the broker takes no certificate (SASL EXTERNAL); it offers",
	"authentication failed: the broker has no user for the client certificate"};
static const Mechanism anonymous = {
	"ANONYMOUS", "the URL has no password, and the broker takes no anonymous client; it offers",
	"authentication failed: the broker needs a user name and password"};

static const Mechanism *
choose(const SemsgSasl *sasl)
{
	if (sasl->url->user[0] && sasl->url->password[0])
		return &plain;
	return sasl->url->tls && sasl->has_certificate ? &external : &anonymous;
}

const char *
semsg_sasl_refusal(const SemsgSasl *sasl)
{
	return choose(sasl)->refused;
}

static bool
fail(const SemsgSasl *sasl, const char *reason)
{
	semsg_link_on_failure(sasl->link, reason, semsg_text(NULL));
	return false;
}

/* Returns the frame's fields with the first one current, or NULL. */
static pn_data_t *
first_field(const SemsgSasl *sasl, const SemsgAmqpFrame *frame)
{
	pn_data_t *data = pn_data(0);

	if (data && pn_data_decode(data, frame->fields.data, frame->fields.length) > 0)
	{
		pn_data_rewind(data);
		if (pn_data_next(data) && pn_data_enter(data) && pn_data_next(data))
			return data;
	}
	pn_data_free(data);
	fail(sasl, "the broker sent a malformed SASL frame");
	return NULL;
}

static bool
is_offered(const SemsgSasl *sasl, const SemsgAmqpFrame *frame, const Mechanism *wanted)
{
	pn_data_t *data = first_field(sasl, frame);
	SemsgBuffer names = {0};
	bool offered = false;
	bool several;

	if (!data)
		return false;
	several = pn_data_type(data) == PN_ARRAY && pn_data_enter(data);
	for (bool more = !several || pn_data_next(data); more; more = several && pn_data_next(data))
	{
		pn_bytes_t name = pn_data_get_symbol(data);

		offered |= semsg_text_equal((SemsgText){name.start, name.size}, semsg_text(wanted->name));
		if (names.length > 0)
			semsg_buffer_append_byte(&names, ' ');
		semsg_buffer_append(&names, name.start, name.size);
	}
	if (!offered)
		semsg_link_on_failure(sasl->link, wanted->not_offered,
							  names.length > 0 ? semsg_buffer_text(&names) : semsg_text("nothing"));
	semsg_buffer_free(&names);
	pn_data_free(data);
	return offered;
}

bool
semsg_sasl_answer(const SemsgSasl *sasl, const SemsgAmqpFrame *mechanisms, SemsgBuffer *output)
{
	const Mechanism *mechanism = choose(sasl);
	char response[sizeof(sasl->url->user) + sizeof(sasl->url->password) + 1] = "";
	char body[sizeof(response) + 64];
	size_t response_length = 0;
	ssize_t body_length = -1;
	uint32_t frame_size;
	pn_data_t *data;

	if (!is_offered(sasl, mechanisms, mechanism))
		return false;
	if (mechanism == &plain)
		response_length = (size_t) snprintf(response, sizeof(response), "%c%s%c%s", 0,
											sasl->url->user, 0, sasl->url->password);
	data = pn_data(0);
	if (data && pn_data_fill(data, "DL[sz]", (uint64_t) SEMSG_AMQP_SASL_INIT, mechanism->name,
							 response_length, response) == 0)
		body_length = pn_data_encode(data, body, sizeof(body));
	pn_data_free(data);
	if (body_length < 0)
		return fail(sasl, "out of memory");

	frame_size = htonl((uint32_t) (SEMSG_AMQP_HEADER_SIZE + body_length));
	semsg_buffer_append(output, &frame_size, sizeof(frame_size));
	semsg_buffer_append(output, "\2\1\0\0", 4); /* no extended header, SASL, channel 0 */
	semsg_buffer_append(output, body, (size_t) body_length);
	return true;
}

bool
semsg_sasl_succeeded(const SemsgSasl *sasl, const SemsgAmqpFrame *outcome)
{
	pn_data_t *data = first_field(sasl, outcome);
	int code;

	if (!data)
		return false;
	code = pn_data_type(data) == PN_UBYTE ? pn_data_get_ubyte(data) : -1;
	pn_data_free(data);
	if (code == OUTCOME_OK)
		return true;
	return fail(sasl, code == OUTCOME_BAD_CREDENTIALS
						  ? semsg_sasl_refusal(sasl)
						  : "authentication failed through a fault at the broker");
}
