/*
 * judge.c
 *		Verifies a received message, and stores it or turns it into JSON lines and dead letters.
 */
#include "client/listen/judge.h"

#include <inttypes.h>

#include "client/command/cli.h"
#include "client/command/json.h"
#include "client/common/entry_prepare.h"
#include "client/listen/letters.h"
#include "client/listen/probes.h"
#include "protocol/pack.h"
#include "protocol/writes.h"
#include "security/authorize.h"
#include "wire/compact.h"
#include "wire/wire.h"

typedef struct Incoming
{
	SemsgJudge *judge;
	SemsgText wire;
	SemsgMessage message;
	SemsgEnvelope envelope;
	SemsgBuffer pack; /* empty unless the message is a notification or a probe */
	SemsgTrusted *sender;
	bool is_verified;
	SemsgError hold_error; /* why a refused rename could not be held, or empty */
} Incoming;

/* A SemsgPolicyLookup that also sets the sender of an Incoming. */
static const SemsgTrustPolicy *
look_up_signer(const SemsgSigner *signer, void *argument)
{
	Incoming *incoming = argument;

	incoming->sender = semsg_trust_find(incoming->judge->trusted, signer->subject);
	return incoming->sender ? &incoming->sender->policy : NULL;
}

/* Probes and receipts never become dead letters, since a shared topic carries those of others. */
static bool
is_control(const Incoming *incoming)
{
	return incoming->envelope.command_known && semsg_is_control(incoming->envelope.command);
}

static bool
is_probe_to_answer(const Incoming *incoming)
{
	return is_control(incoming) && incoming->envelope.command == SEMSG_PROBE &&
		   incoming->envelope.stream.length > 0 && incoming->judge->answerer.identity;
}

static SemsgVerdict
verify(Incoming *incoming, SemsgError *error)
{
	const SemsgEnvelope *envelope = &incoming->envelope;
	const SemsgSigner *signer;

	if (!semsg_wire_decode(incoming->wire, &incoming->message, error) ||
		!semsg_message_read_envelope(&incoming->message, &incoming->envelope, error) ||
		(envelope->command_known && !envelope->compact &&
		 !semsg_message_read_entries(&incoming->message, envelope, &incoming->pack, error)))
		return SEMSG_MALFORMED;
	if (is_control(incoming) && !is_probe_to_answer(incoming))
		return SEMSG_UNTRUSTED;
	if (envelope->command_known && envelope->command == SEMSG_RECONCILE)
		semsg_buffer_reset(&incoming->pack);

	SemsgVerdict verdict = semsg_authenticate(incoming->judge->store, &incoming->message, envelope,
											  look_up_signer, incoming, &signer, error);

	if (verdict != SEMSG_VERIFIED)
		return verdict;
	if (envelope->compact && envelope->command_known && semsg_is_notification(envelope->command) &&
		!semsg_compact_read_entries(envelope, &incoming->pack, error))
		return SEMSG_MALFORMED;
	return semsg_trust_pin(incoming->sender, signer, envelope->stream.length > 0, error)
			   ? SEMSG_VERIFIED
			   : SEMSG_LOCAL_FAULT;
}

/* Returns the JSON members that all lines of the message share, or NULL if memory ran out. */
static json_t *
describe(const Incoming *incoming, const char *refusal)
{
	const SemsgEnvelope *envelope = &incoming->envelope;
	json_t *about = json_object();
	bool ok = incoming->is_verified
				  ? semsg_json_set_text(about, "sender", semsg_text(incoming->sender->subject))
				  : semsg_json_set_text(about, "claimed_sender", envelope->sender_dn);

	if (ok && envelope->stream.length > 0)
		ok = semsg_json_set_text(about, "stream", envelope->stream) &&
			 json_object_set_new(about, "sequence", json_integer(envelope->sequence)) == 0 &&
			 json_object_set_new(about, "created", json_integer(envelope->created)) == 0;
	if (ok && refusal)
		ok = semsg_json_set_text(about, "refused", semsg_text(refusal));
	if (ok)
		return about;
	json_decref(about);
	return NULL;
}

/*
 * Without an entry, the letter holds the message's bytes.  On standard error it gets a label, so
 * that whoever reads both outputs as one cannot take it for a verified entry.
 */
static bool
write_letter(const Incoming *incoming, const SemsgEntry *entry, const char *refusal)
{
	FILE *file = incoming->judge->dead_letters;

	if (!file && !entry)
		return true;

	json_t *about = describe(incoming, refusal);
	json_t *letter = about && entry
						 ? semsg_json_row(&semsg_commands[entry->command], entry->values, about)
						 : json_incref(about);
	bool ok =
		letter && (entry || semsg_json_set_text(letter, "wire", incoming->wire)) &&
		semsg_json_write_line(file ? file : stderr, file ? "" : "semsg: dead letter: ", letter);

	json_decref(letter);
	json_decref(about);
	return ok;
}

/*
 * Writes an entry's letter.  A verified rename then holds its names, unless this listener does not
 * follow such renames or those files at all.
 */
static bool
refuse_entry(Incoming *incoming, const SemsgEntry *entry, const char *refusal)
{
	SemsgTrusted *sender = incoming->sender;
	SemsgEntryNameSpace space;
	SemsgEntryNames names;
	SemsgError ignored;
	bool holds = incoming->is_verified && semsg_trust_follows_rename(sender, entry) &&
				 semsg_entry_names(entry, &space, &names, &ignored);

	return (!holds || semsg_held_add(&sender->held, &names, &incoming->hold_error)) &&
		   write_letter(incoming, entry, refusal);
}

static bool
refuse_message(Incoming *incoming, bool has_entries, const char *refusal)
{
	SemsgPackReader reader;
	SemsgEntry entry;
	bool ok = true;

	incoming->judge->refusals++;
	semsg_print_message("refused a message: %s", refusal);
	if (incoming->judge->inbox.state)
	{
		semsg_letters_keep_unverified(incoming->judge->inbox.state, incoming->wire, refusal);
		return true;
	}
	if (!has_entries || incoming->pack.length == 0)
		return write_letter(incoming, NULL, refusal);
	semsg_pack_open(&reader, semsg_buffer_text(&incoming->pack));
	while (ok && semsg_pack_next(&reader, &entry))
		ok = refuse_entry(incoming, &entry, refusal);
	return ok;
}

static bool
is_allowed(const Incoming *incoming, const SemsgEntry *entry, SemsgError *error)
{
	SemsgEntryCheck check = {.policy = &incoming->sender->policy,
							 .has_signature2 = incoming->envelope.stream.length > 0};
	SemsgEntryNameSpace space;
	SemsgEntryNames names;

	return semsg_authorize_entry(&check, entry, &space, &names, error) == SEMSG_ENTRY_ALLOWED &&
		   semsg_held_check(&incoming->sender->held, &names, error);
}

static bool
write_entries(Incoming *incoming, FILE *lines)
{
	SemsgJudge *judge = incoming->judge;
	json_t *about = describe(incoming, NULL);
	SemsgBuffer space = {0};
	SemsgPackReader reader;
	SemsgEntry entry;
	SemsgError error;
	bool ok = about != NULL;

	semsg_buffer_reset(&judge->passed);
	semsg_pack_start(&judge->passed);
	judge->passed_count = 0;
	judge->passed_sender = incoming->sender;
	semsg_pack_open(&reader, semsg_buffer_text(&incoming->pack));
	while (ok && semsg_pack_next(&reader, &entry))
	{
		/*
		 * semsg_entry_prepare() would refuse an entry that writes nothing, such as an empty Chown.
		 */
		if (is_allowed(incoming, &entry, &error) &&
			(semsg_entry_writes(&entry) == 0 || semsg_entry_prepare(&entry, &space, &error)))
		{
			semsg_pack_append(&judge->passed, &entry);
			judge->passed_count++;
			ok = !judge->passed.failed &&
				 semsg_json_write_row(lines, &semsg_commands[entry.command], entry.values, about);
		}
		else
		{
			judge->refusals++;
			semsg_print_message("refused the entry for \"%s\": %s",
								SEMSG_EXCERPT(semsg_entry_file(&entry)), error.message);
			ok = !error.out_of_memory && refuse_entry(incoming, &entry, error.message);
		}
	}
	semsg_buffer_free(&space);
	json_decref(about);
	return ok;
}

static bool
accept_verified(Incoming *incoming, FILE *lines, SemsgError *error)
{
	const SemsgEnvelope *envelope = &incoming->envelope;
	const SemsgSettings *settings = incoming->judge->settings;
	const SemsgInbox *inbox = &incoming->judge->inbox;
	bool is_new = true;

	incoming->is_verified = true;
	if (inbox->state)
		is_new = semsg_inbox_store(inbox, incoming->sender->subject, envelope,
								   semsg_buffer_text(&incoming->pack));
	else if (envelope->stream.length > 0 &&
			 !semsg_seen_note(&incoming->sender->seen, envelope->stream, envelope->sequence,
							  &is_new, error))
		return false;
	semsg_client_log(settings, SEMSG_LOG_MESSAGES, "message %" PRId64 " from %s %s",
					 envelope->sequence, incoming->sender->subject,
					 is_new ? "is verified" : "is a duplicate");
	if (!is_new)
		return true;
	if (incoming->pack.length == 0)
	{
		semsg_print_message("skipped a message with the command \"%s\"",
							SEMSG_EXCERPT(envelope->command_name));
		return true;
	}
	if (inbox->state)
		return true;
	if (envelope->expires != 0 && envelope->expires < semsg_time_of_day_ms())
		return refuse_message(incoming, true, "the message outlived its sender's time to live");
	return write_entries(incoming, lines);
}

static void
take_control(const Incoming *incoming, SemsgVerdict verdict, const SemsgError *error)
{
	const SemsgJudge *judge = incoming->judge;

	if (!is_probe_to_answer(incoming))
		return;
	if (verdict == SEMSG_VERIFIED)
		semsg_probes_note(&judge->inbox, semsg_identity_subject(judge->answerer.identity),
						  incoming->sender->subject, &incoming->envelope,
						  semsg_buffer_text(&incoming->pack));
	else
		semsg_print_message("refused a probe: %s", error->message);
}

SemsgJudgement
semsg_judge(SemsgJudge *judge, SemsgText wire, bool oversized, FILE *lines, SemsgError *error)
{
	Incoming incoming = {.judge = judge, .wire = wire};
	int64_t refusals_before = judge->refusals;
	SemsgVerdict verdict = SEMSG_MALFORMED;
	SemsgJudgement judgement = SEMSG_JUDGED;

	if (oversized)
		semsg_fail(error, "the message is larger than %d bytes", SEMSG_MAX_RECEIVED);
	else
		verdict = verify(&incoming, error);

	if (is_control(&incoming))
		take_control(&incoming, verdict, error);
	else if (verdict == SEMSG_LOCAL_FAULT || (verdict != SEMSG_VERIFIED && error->out_of_memory))
		judgement = SEMSG_STALLED;
	else if (!(verdict == SEMSG_VERIFIED
				   ? accept_verified(&incoming, lines, error)
				   : refuse_message(&incoming, verdict != SEMSG_MALFORMED, error->message)) ||
			 (lines && fflush(lines) != 0) ||
			 (judge->dead_letters && judge->refusals > refusals_before &&
			  !semsg_make_durable(judge->dead_letters)))
	{
		if (incoming.hold_error.message[0])
			*error = incoming.hold_error;
		else
			semsg_fail(error, "could not write a message's entries or dead letters: %m");
		judgement = SEMSG_BROKEN;
	}
	semsg_message_free(&incoming.message);
	semsg_buffer_free(&incoming.pack);
	return judgement;
}

bool
semsg_judge_set_aside(SemsgJudge *judge, SemsgText wire, int line, const char *reason)
{
	Incoming incoming = {.judge = judge, .sender = judge->passed_sender, .is_verified = true};
	SemsgPackReader reader;
	SemsgEntry entry = {0};
	SemsgError ignored;

	semsg_pack_open(&reader, semsg_buffer_text(&judge->passed));
	while (line > 0 && semsg_pack_next(&reader, &entry))
		line--;
	judge->refusals++;
	semsg_print_message("set aside the entry for \"%s\": %s",
						SEMSG_EXCERPT(semsg_entry_file(&entry)), reason);

	bool ok = semsg_wire_decode(wire, &incoming.message, &ignored) &&
			  semsg_message_read_envelope(&incoming.message, &incoming.envelope, &ignored) &&
			  refuse_entry(&incoming, &entry, reason) &&
			  (!judge->dead_letters || semsg_make_durable(judge->dead_letters));

	semsg_message_free(&incoming.message);
	return ok;
}
