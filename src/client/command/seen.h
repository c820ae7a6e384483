/*
 * seen.h
 *		Which of one sender's messages have come in this run.  All zeroes is none.
 */
#ifndef SEMSG_SEEN_H
#define SEMSG_SEEN_H

#include "protocol/error.h"
#include "protocol/text.h"

typedef struct SemsgSeen
{
	void *streams; /* a tsearch tree */
} SemsgSeen;

/* Call it only for a verified message, with the name of its stream. */
extern bool semsg_seen_note(SemsgSeen *seen, SemsgText name, int64_t sequence, bool *is_new,
							SemsgError *error);
extern void semsg_seen_free(SemsgSeen *seen);

#endif
