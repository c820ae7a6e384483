/*
 * receive_control.c
 *		Verifies probes and receipts, and stores them for the publisher.
 *
 * They have no place in a stream, so they are neither ordered nor journalled.  A probe counts if
 * its sender is trusted for anything.  A receipt counts if it is signed by the peer whose token it
 * has.  Those that are meant for others, as on a shared topic, are no fault.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/builtins.h"

#include "extension/apply/trust.h"
#include "extension/common/packs.h"
#include "extension/common/wake.h"
#include "extension/pg/encoding.h"
#include "extension/pg/query.h"
#include "extension/pg/raise.h"
#include "extension/pg/subtransaction.h"
#include "extension/receive/forward.h"
#include "extension/receive/order.h"
#include "extension/receive/receive_control.h"

typedef struct Incoming
{
	SemsgControl *control;
	SemsgEntry entry; /* of a probe, the one that names this database, or else the last */
	const SemsgSigner *signer;
	SemsgTrust trust;
} Incoming;

static const char *
string_field(const SemsgEntry *entry, int field)
{
	return semsg_display(entry->values[field].text);
}

static const char *
json_field(const SemsgEntry *entry, int field)
{
	return semsg_display_json(entry->values[field].text);
}

static bool
authenticate(Incoming *incoming, SemsgPolicyLookup lookup, void *argument)
{
	SemsgControl *control = incoming->control;

	control->verdict =
		semsg_authenticate(semsg_current_ca_store(), control->message, control->envelope, lookup,
						   argument, &incoming->signer, &control->error);
	if (control->verdict == SEMSG_LOCAL_FAULT)
		semsg_raise(ERRCODE_CONFIG_FILE_ERROR, &control->error);

	/* The other signature covers neither Created, which tells the age, nor the stream. */
	if (control->verdict == SEMSG_VERIFIED && control->envelope->stream.length == 0)
	{
		semsg_fail(&control->error, "a probe or receipt needs Signature2");
		control->verdict = SEMSG_UNTRUSTED;
	}
	return control->verdict == SEMSG_VERIFIED;
}

/* Runs a step that parses the sender's JSON.  Whatever that holds must not stall the applier. */
static void
store(Incoming *incoming, void (*step)(void *))
{
	SemsgControl *control = incoming->control;
	ErrorData *error = semsg_try_in_subtransaction(step, incoming, true);

	if (!error)
	{
		if (control->was_stored)
			semsg_wake_at_commit(SEMSG_PUBLISHER, SEMSG_WAKE_PEERS);
		return;
	}

	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	if (category != ERRCODE_DATA_EXCEPTION && category != ERRCODE_PROGRAM_LIMIT_EXCEEDED &&
		category != ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION &&
		category != ERRCODE_FEATURE_NOT_SUPPORTED)
		ReThrowError(error);
	control->verdict = SEMSG_MALFORMED;
	semsg_fail(&control->error, "its Data is malformed: %s", semsg_string_to_wire(error->message));
}

static void
store_probe(void *argument)
{
	const Incoming *incoming = argument;
	SemsgControl *control = incoming->control;
	SemsgRows result = semsg_query(
		"SELECT semsg_internal.store_probe($1::int, $2, $3, $4, $5, $6, semsg_internal.parse_data($7))"
		" AS stored",
		SQL_INT(incoming->trust.sender),
		SQL_STRING(string_field(&incoming->entry, SEMSG_PROBE_ROUTE)),
		SQL_STRING(string_field(&incoming->entry, SEMSG_PROBE_TOKEN)),
		SQL_INT(control->envelope->created), SQL_STRING(control->options->subscription),
		SQL_BOOL(semsg_was_filtered(control->envelope)),
		SQL_STRING(json_field(&incoming->entry, SEMSG_PROBE_DATA)));

	control->was_stored = semsg_get_bool(&result, 0, "stored");
	semsg_note_early_messages_changed();
}

/* Returns whether the probe names this database. */
static bool
find_own_entry(SemsgText pack, SemsgEntry *entry)
{
	SemsgRows identity = semsg_plain_query("SELECT max(dn) AS dn FROM semsg.identity");
	SemsgText own = semsg_to_wire(semsg_get_bytes(&identity, 0, "dn"));
	SemsgPackReader reader;

	semsg_pack_open(&reader, pack);
	while (semsg_pack_next(&reader, entry))
	{
		if (semsg_text_equal(entry->values[SEMSG_PROBE_PEER].text, own))
			return true;
	}
	return false;
}

static void
receive_probe(Incoming *incoming)
{
	SemsgControl *control = incoming->control;

	control->is_ours = find_own_entry(control->pack, &incoming->entry);
	if (!authenticate(incoming, semsg_look_up_signer, &incoming->trust))
		return;

	const char *route = string_field(&incoming->entry, SEMSG_PROBE_ROUTE);

	semsg_remember_sender(&incoming->trust, incoming->signer, true);
	if (control->is_ours)
		store(incoming, store_probe);
	else /* The sender may have removed this peer. */
		semsg_query(
			"DELETE FROM semsg_internal.probe WHERE (sender, route) = ($1, $2) AND number < $3",
			SQL_INT(incoming->trust.sender), SQL_STRING(route),
			SQL_INT(control->envelope->created));

	if (control->options->forwarding)
		semsg_forward_control(control->options->forwarding, control->message, control->envelope,
							  psprintf("probe " INT64_FORMAT " %s", incoming->trust.sender, route));
}

/* A SemsgPolicyLookup for one peer's rows of semsg_internal.peer_policy. */
static const SemsgTrustPolicy *
look_up_peer(const SemsgSigner *signer, void *argument)
{
	const SemsgRows *peer = argument;

	if (strcmp(signer->subject, semsg_get_string(peer, 0, "dn")) != 0)
		return NULL;

	SemsgTrustPolicy *policy = palloc0(sizeof(SemsgTrustPolicy));

	policy->allow_proxy = semsg_get_bool(peer, 0, "allow_proxy");
	semsg_read_anchors(peer, policy);
	return policy;
}

static void
store_receipt(void *argument)
{
	const Incoming *incoming = argument;
	SemsgRows result = semsg_query(
		"SELECT semsg_internal.store_receipt($1, $2, $3, $4, semsg_internal.parse_data($5))"
		" AS stored",
		SQL_STRING(string_field(&incoming->entry, SEMSG_RECEIPT_TOKEN)),
		SQL_STRING(incoming->signer->issuer), SQL_STRING(incoming->signer->root),
		SQL_INT(incoming->control->envelope->created),
		SQL_STRING(json_field(&incoming->entry, SEMSG_RECEIPT_DATA)));

	incoming->control->was_stored = semsg_get_bool(&result, 0, "stored");
}

static void
receive_receipt(Incoming *incoming)
{
	SemsgControl *control = incoming->control;
	SemsgPackReader reader;

	semsg_pack_open(&reader, control->pack);
	if (!semsg_pack_next(&reader, &incoming->entry))
		return;

	const char *token = string_field(&incoming->entry, SEMSG_RECEIPT_TOKEN);
	SemsgRows peer = semsg_query(
		"SELECT dn, anchor, root, allow_proxy FROM semsg_internal.peer_policy WHERE token = $1",
		SQL_STRING(token));

	control->is_ours = peer.count > 0;
	if (control->is_ours)
	{
		if (authenticate(incoming, look_up_peer, &peer))
			store(incoming, store_receipt);
	}
	else if (control->options->forwarding &&
			 authenticate(incoming, semsg_look_up_signer, &incoming->trust))
		semsg_forward_control(control->options->forwarding, control->message, control->envelope,
							  psprintf("receipt %s %s", incoming->trust.subject, token));
}

void
semsg_receive_control(SemsgControl *control)
{
	Incoming incoming = {.control = control};

	Assert(semsg_is_control(control->envelope->command));
	if (control->envelope->command == SEMSG_PROBE)
		receive_probe(&incoming);
	else
		receive_receipt(&incoming);
}
