/*
 * receipts.c
 *		Answers probes from the state file, as docs/protocol.md describes.
 *
 * A receipt is cumulative, so one that is lost is not sent again: the next probe brings another.
 */
#include "client/listen/receipts.h"

#include "client/command/cli.h"
#include "protocol/pack.h"

#define MAX_ROUTES INT64_C(100)
#define MIN_LIFETIME_MS 5000
#define MIN_PATIENCE_MS 1000

/* Notes what each probe is owed and lacks, and since when that has stayed the same. */
static const char review_losses[] =
	"WITH here (sender, route, stream, first, last, owed_last) AS ("
	"  SELECT sender, route, stream, 0, first - 1, last FROM owed"
	"  UNION ALL SELECT sender, route, stream, last + 1, last + 1, last FROM owed"
	"  UNION ALL SELECT sender, route, stream, s.first, s.last, o.last"
	"    FROM owed o CROSS JOIN seen s USING (sender, stream)"
	"  UNION ALL SELECT sender, route, stream, sequence, sequence, last"
	"    FROM owed CROSS JOIN message USING (sender, stream)),"
	"hole AS (SELECT sender, route, stream, owed_last, first - 1 AS hole_last,"
	"  1 + max(last) OVER (PARTITION BY sender, route, stream ORDER BY first"
	"    ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS hole_first FROM here),"
	"lowest AS (SELECT *, row_number() OVER (PARTITION BY sender, route, stream"
	"  ORDER BY hole_first) AS n FROM hole"
	"  WHERE hole_first <= hole_last AND hole_last <= owed_last),"
	"by_stream AS (SELECT sender, route, stream,"
	"  json_group_array(json_array(hole_first, hole_last)) AS ranges"
	"  FROM lowest WHERE n <= 25 GROUP BY sender, route, stream),"
	"found AS (SELECT sender, route, (SELECT json_group_object(stream, json(ranges))"
	"  FROM by_stream b WHERE (b.sender, b.route) = (p.sender, p.route)) AS ranges FROM probe p)"
	"UPDATE probe SET missing = ranges, missing_since = ? FROM found "
	"WHERE (found.sender, found.route) = (probe.sender, probe.route) AND missing IS NOT ranges";

/* Stores and returns the answers that are new.  ?1 is now, ?2 the start and ?3 the patience. */
static const char new_answers[] =
	"WITH letter AS NOT MATERIALIZED (SELECT id, sender, cause, reason FROM entry"
	"  INDEXED BY entry_dead WHERE status = 'dead' AND cause <> 'gap'),"
	"found AS (SELECT sender, route, json_patch('{}', json_object('probe', number,"
	"  'has', json((SELECT json_group_object(stream, json(("
	"    SELECT json_group_array(json_array(first, last)) FROM (SELECT first, last FROM seen s"
	"      WHERE (s.sender, s.stream) = (o.sender, o.stream) AND s.last >= o.first"
	"      ORDER BY first LIMIT 25))))"
	"    FROM owed o WHERE (o.sender, o.route) = (p.sender, p.route))),"
	"  'lost', json(CASE WHEN unfit IS NULL AND max(missing_since, ?2) + ?3 <= ?1"
	"    THEN missing ELSE '{}' END),"
	"  'dead_letters', (SELECT count(*) FROM letter l WHERE l.sender = p.sender),"
	"  'unknown_file', (SELECT count(*) FROM letter l"
	"    WHERE l.sender = p.sender AND cause = 'unknown file'),"
	"  'discarded', (SELECT entries FROM discarded d WHERE d.sender = p.sender),"
	"  'discarded_created', (SELECT created FROM discarded d WHERE d.sender = p.sender),"
	"  'last_refusal', (SELECT cause || ': ' || reason FROM entry"
	"    WHERE id = (SELECT max(id) FROM letter l WHERE l.sender = p.sender)),"
	"  'unfit', unfit)) AS data FROM probe p)"
	"UPDATE probe SET answer = data, answered_at = max(?1, answered_at + 1) FROM found "
	"WHERE (found.sender, found.route) = (probe.sender, probe.route)"
	" AND (answer IS NOT data OR answered_at < ?2) "
	"RETURNING token, answer, answered_at, every";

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

static const char *
why_unfit(const SemsgInbox *inbox, const SemsgEnvelope *probe)
{
	if (semsg_was_filtered(probe))
		return "it is behind a forwarder that filters, where gaps are normal";
	return inbox->has_selector ? "it listens with a selector, so gaps are normal" : NULL;
}

static void
store_probe(const SemsgInbox *inbox, const char *sender, const SemsgEnvelope *envelope,
			const SemsgValue *values)
{
	if (!semsg_state_run(inbox->state,
						 "SELECT CASE WHEN json_valid(d) THEN json_type(d, '$.streams') = 'object' "
						 "AND (SELECT count(*) FROM json_each(d, '$.streams')) <= 20 END "
						 "AND (SELECT count(*) FROM probe WHERE sender = ? AND route <> ?) < ? "
						 "FROM (SELECT CAST(? AS TEXT) AS d)",
						 "sbib", sender, values[SEMSG_PROBE_ROUTE].text, MAX_ROUTES,
						 values[SEMSG_PROBE_DATA].text))
	{
		semsg_print_message("warning: ignored a probe from %s, which is malformed or for one route "
							"too many",
							sender);
		return;
	}

	/* A sender that was restored may number its probes lower.  They count once ours is stale. */
	semsg_state_run(
		inbox->state,
		"INSERT INTO probe (sender, route, token, number, received_at, unfit, every, streams) "
		"SELECT ?, ?, ?, ?, ?, ?, min(max(CAST(coalesce(json_extract(d, '$.interval'), 0)"
		" AS INTEGER), 100), 86400000), json_extract(d, '$.streams') "
		"FROM (SELECT CAST(? AS TEXT) AS d) WHERE true "
		"ON CONFLICT DO UPDATE SET (token, number, received_at, unfit, every, streams) = ("
		" excluded.token, excluded.number, excluded.received_at, excluded.unfit, excluded.every,"
		" excluded.streams) "
		"WHERE excluded.number > number OR excluded.received_at > received_at + 3 * every",
		"sbbiisb", sender, values[SEMSG_PROBE_ROUTE].text, values[SEMSG_PROBE_TOKEN].text,
		envelope->created, semsg_time_of_day_ms(), why_unfit(inbox, envelope),
		values[SEMSG_PROBE_DATA].text);
}

void
semsg_answerer_note_probe(const SemsgAnswerer *answerer, const SemsgInbox *inbox,
						  const char *sender, const SemsgEnvelope *envelope, SemsgText pack)
{
	SemsgText own_name = semsg_text(semsg_identity_subject(answerer->identity));
	SemsgText route = {0};
	SemsgPackReader reader;
	SemsgEntry entry;

	semsg_pack_open(&reader, pack);
	while (semsg_pack_next(&reader, &entry))
	{
		route = entry.values[SEMSG_PROBE_ROUTE].text;
		if (semsg_text_equal(entry.values[SEMSG_PROBE_PEER].text, own_name))
		{
			store_probe(inbox, sender, envelope, entry.values);
			return;
		}
	}
	semsg_state_run(inbox->state, "DELETE FROM probe WHERE sender = ? AND route = ? AND number < ?",
					"sbi", sender, route, envelope->created);
}

static void
send_receipt(SemsgAnswerer *answerer, SemsgLink *link, sqlite3_stmt *answer)
{
	int64_t created = sqlite3_column_int64(answer, 2);
	int64_t lifetime = 3 * sqlite3_column_int64(answer, 3);
	SemsgEnvelope envelope = {.stream = SEMSG_LITERAL("control"),
							  .sequence = 1,
							  .created = created,
							  .expires = created +
										 (lifetime > MIN_LIFETIME_MS ? lifetime : MIN_LIFETIME_MS)};
	SemsgEntry entry = {.command = SEMSG_RECEIPT};
	SemsgMessage message = {0};
	SemsgBuffer pack = {0};
	SemsgError error;

	entry.values[SEMSG_RECEIPT_TOKEN] = semsg_string_value(semsg_column_bytes(answer, 0));
	entry.values[SEMSG_RECEIPT_DATA] = semsg_string_value(semsg_column_bytes(answer, 1));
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
	semsg_state_run(state, review_losses, "i", now);

	sqlite3_stmt *answers = semsg_state_query(
		state, new_answers, "iii", now, answerer->started_at,
		inbox->gap_timeout_ms > MIN_PATIENCE_MS ? inbox->gap_timeout_ms : MIN_PATIENCE_MS);

	while (semsg_state_next(state, answers))
		send_receipt(answerer, link, answers);
	return semsg_state_commit(state, error);
}
