/*
 * receipts.h
 *		Answers probes from the state file, so that a listener can be a declared peer.
 */
#ifndef SEMSG_RECEIPTS_H
#define SEMSG_RECEIPTS_H

#include "client/common/brokers.h"
#include "client/listen/inbox.h"
#include "security/identity.h"

/* All zeroes is a listener that does not answer. */
typedef struct SemsgAnswerer
{
	SemsgIdentity *identity;
	SemsgSettings settings; /* the listener's, but for sending; it borrows their strings */
	SemsgBrokers brokers;
	int64_t started_at;
	char last_error[sizeof(SemsgError)];
} SemsgAnswerer;

/*
 * Loads the listener's key, and makes a link to the address on each of its brokers.  Call
 * semsg_answerer_close() even if this fails.
 */
extern bool semsg_answerer_open(SemsgAnswerer *answerer, const SemsgSettings *settings,
								const char *address, SemsgError *error);

/* Closes the links, and frees the key. */
extern void semsg_answerer_close(SemsgAnswerer *answerer);

/* Does the links' pending I/O.  Returns whether one has just come up. */
extern bool semsg_answerer_work(SemsgAnswerer *answerer);

/*
 * Sends a receipt for each probe whose answer has changed, and commits.  No entry may be ready,
 * since its message counts as dealt with.
 */
extern bool semsg_answerer_answer(SemsgAnswerer *answerer, const SemsgInbox *inbox,
								  SemsgError *error);

#endif
