/*
 * probes.c
 *		Keeps probes in the state file, and works out their answers as docs/protocol.md describes.
 */
#include "client/listen/probes.h"

#include "client/command/cli.h"
#include "protocol/pack.h"

#define MAX_ROUTES INT64_C(100)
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
	"found AS (SELECT sender, route, json_patch('{}', json_object('probe', number, 'sender', sender,"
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
semsg_probes_note(const SemsgInbox *inbox, const char *own_name, const char *sender,
				  const SemsgEnvelope *envelope, SemsgText pack)
{
	SemsgText route = {0};
	SemsgPackReader reader;
	SemsgEntry entry;

	semsg_pack_open(&reader, pack);
	while (semsg_pack_next(&reader, &entry))
	{
		route = entry.values[SEMSG_PROBE_ROUTE].text;
		if (semsg_text_equal(entry.values[SEMSG_PROBE_PEER].text, semsg_text(own_name)))
		{
			store_probe(inbox, sender, envelope, entry.values);
			return;
		}
	}
	semsg_state_run(inbox->state, "DELETE FROM probe WHERE sender = ? AND route = ? AND number < ?",
					"sbi", sender, route, envelope->created);
}

sqlite3_stmt *
semsg_probes_answer(const SemsgInbox *inbox, int64_t started_at, int64_t now)
{
	int64_t patience =
		inbox->gap_timeout_ms > MIN_PATIENCE_MS ? inbox->gap_timeout_ms : MIN_PATIENCE_MS;

	semsg_state_run(inbox->state, review_losses, "i", now);
	return semsg_state_query(inbox->state, new_answers, "iii", now, started_at, patience);
}
