/*
 * receipts.c
 *		Signs the answers to probes, and sends them as receipts.
 *
 * A receipt is cumulative, so one that is lost is not sent again: the next probe brings another.
 */
#include "client/listen/receipts.h"

#include "client/command/cli.h"
#include "client/listen/probes.h"
#include "protocol/pack.h"

#define MIN_LIFETIME_MS 5000

bool
semsg_answerer_open(SemsgAnswerer *answerer, const SemsgSettings *settings, const char *address,
					SemsgError *error)
{
	SemsgSettings *own = &answerer->settings;

	if (!settings->cert)
	{
		semsg_fail(error, "--answer-to needs a certificate to sign receipts with");
		return semsg_hint(error, "Give --cert. \"semsg keygen\" makes one.");
	}
	*own = *settings;
	own->receiver = false;
	own->address = address;
	own->topic = own->queue = own->capability = own->selector = own->durable = NULL;
	answerer->started_at = semsg_time_of_day_ms();
	answerer->identity = semsg_identity_load(own->cert, own->key, own->key_password, error);
	return answerer->identity && semsg_brokers_open(&answerer->brokers, own, error);
}

void
semsg_answerer_close(SemsgAnswerer *answerer)
{
	semsg_brokers_close(&answerer->brokers);
	semsg_identity_free(answerer->identity);
}

bool
semsg_answerer_work(SemsgAnswerer *answerer)
{
	SemsgBrokers *brokers = &answerer->brokers;
	SemsgLinkEvent event;
	bool came_up = false;

	for (SemsgBroker *broker = brokers->each; broker < brokers->each + brokers->count; broker++)
	{
		semsg_link_work(broker->link);
		while (semsg_link_next_event(broker->link, &event))
		{
			semsg_broker_report(brokers, broker, &event);
			came_up |= event.type == SEMSG_LINK_UP;
		}
	}
	return came_up;
}

static void
send_receipt(SemsgAnswerer *answerer, SemsgLink *link, sqlite3_stmt *answer)
{
	int64_t created = sqlite3_column_int64(answer, SEMSG_ANSWER_CREATED);
	int64_t lifetime = 3 * sqlite3_column_int64(answer, SEMSG_ANSWER_INTERVAL);
	SemsgEnvelope envelope = {.stream = SEMSG_LITERAL("control"),
							  .sequence = 1,
							  .created = created,
							  .expires = created +
										 (lifetime > MIN_LIFETIME_MS ? lifetime : MIN_LIFETIME_MS)};
	SemsgEntry entry = {.command = SEMSG_RECEIPT};
	SemsgMessage message = {0};
	SemsgBuffer pack = {0};
	SemsgError error;

	entry.values[SEMSG_RECEIPT_TOKEN] =
		semsg_string_value(semsg_column_bytes(answer, SEMSG_ANSWER_TOKEN));
	entry.values[SEMSG_RECEIPT_DATA] =
		semsg_string_value(semsg_column_bytes(answer, SEMSG_ANSWER_DATA));
	semsg_pack_start(&pack);
	semsg_pack_append(&pack, &entry);
	(void) semsg_identity_refresh(answerer->identity, &error);
	if ((!pack.failed || semsg_fail_out_of_memory(&error)) &&
		semsg_identity_sign(answerer->identity, &envelope, semsg_buffer_text(&pack), false,
							&message, &error) &&
		semsg_link_send(link, &message, (uint64_t) created, &error))
		error.message[0] = '\0';
	else if (strcmp(answerer->last_error, error.message) != 0)
		semsg_print_message("warning: could not send a receipt: %s", error.message);
	(void) snprintf(answerer->last_error, sizeof(answerer->last_error), "%s", error.message);
	semsg_message_free(&message);
	semsg_buffer_free(&pack);
}

bool
semsg_answerer_answer(SemsgAnswerer *answerer, const SemsgInbox *inbox, SemsgError *error)
{
	SemsgState *state = inbox->state;
	int64_t now = semsg_time_of_day_ms();
	SemsgLink *link = NULL;

	for (int i = 0; !link && i < answerer->brokers.count; i++)
		if (semsg_link_can_send(answerer->brokers.each[i].link))
			link = answerer->brokers.each[i].link;
	if (!link)
		return true;
	semsg_state_begin(state);

	sqlite3_stmt *answers = semsg_probes_answer(inbox, answerer->started_at, now);

	while (semsg_state_next(state, answers))
		send_receipt(answerer, link, answers);
	return semsg_state_commit(state, error);
}
