/*
 * envelope.h
 *		From entries to the fields of a message, and back.
 */
#ifndef SEMSG_ENVELOPE_H
#define SEMSG_ENVELOPE_H

#include "protocol/buffer.h"
#include "protocol/message.h"

/* What a message says besides its entries.  Text that is absent has length 0. */
typedef struct SemsgEnvelope
{
	SemsgText sender_dn;
	SemsgText certificate;
	SemsgText stream;
	int64_t sequence;
	int64_t created; /* milliseconds since 1970 */
	int64_t expires; /* likewise, or 0 for never */

	/* The rest is only read, never composed. */
	SemsgText command_name;
	bool command_known;
	SemsgCommandId command;
	int entry_count;
	bool numbered; /* NEntries is present */
	SemsgText signature;
	SemsgText signature2;
	SemsgText via;
} SemsgEnvelope;

/*
 * Resets the message and fills it, unsigned, from a pack of 1 to 1000 entries of one command.  It
 * borrows from the envelope and the pack.
 */
extern bool semsg_message_compose(SemsgMessage *message, const SemsgEnvelope *envelope,
								  SemsgText pack, SemsgError *error);

/*
 * Reads the header and the certificate of a decoded message, and turns the integers among them
 * into their proper type, whatever width or decimal text they came in.  Fails if the message is
 * malformed, which one without signatures or a certificate is not.  Without Signature2 the headers
 * that Signature does not cover are left out, except for Via, which is never signed.
 */
extern bool semsg_message_read_envelope(SemsgMessage *message, SemsgEnvelope *envelope,
										SemsgError *error);

/*
 * Appends a pack of the advertised entries of a known command, and gives the body's integers their
 * proper type.  Call it before verifying.  Fails if the message is malformed: an entry or a
 * required field is missing, or a type or length is wrong.
 */
extern bool semsg_message_read_entries(SemsgMessage *message, const SemsgEnvelope *envelope,
									   SemsgBuffer *pack, SemsgError *error);

#endif
