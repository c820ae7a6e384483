/*
 * probes.h
 *		Keeps probes in the state file, and works out their answers.
 *
 * Both functions need a transaction.
 */
#ifndef SEMSG_PROBES_H
#define SEMSG_PROBES_H

#include "client/listen/inbox.h"

/* The columns of an answer. */
enum
{
	SEMSG_ANSWER_TOKEN,
	SEMSG_ANSWER_DATA,
	SEMSG_ANSWER_CREATED,
	SEMSG_ANSWER_INTERVAL
};

/* Stores the entry of a verified probe that has own_name, which is this listener's DN. */
extern void semsg_probes_note(const SemsgInbox *inbox, const char *own_name, const char *sender,
							  const SemsgEnvelope *envelope, SemsgText pack);

/*
 * Returns a row for each answer that has changed, or that was last given before the listener
 * started, and notes it as given.  Both times are times of day.
 */
extern sqlite3_stmt *semsg_probes_answer(const SemsgInbox *inbox, int64_t started_at, int64_t now);

#endif
