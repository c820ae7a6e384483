/*
 * sender.h
 *		Seals entries into the numbered messages of a fresh stream, and keeps each until one of the
 *		brokers has accepted it.  It never blocks, except in semsg_sender_wait.
 */
#ifndef SEMSG_SENDER_H
#define SEMSG_SENDER_H

#include "client/common/settings.h"
#include "protocol/pack.h"

typedef struct SemsgSender SemsgSender;

typedef struct SemsgSenderProgress
{
	uint64_t sealed;    /* entries, as are the next two */
	uint64_t accepted;  /* in any order */
	uint64_t completed; /* the first so many that were sealed have all been accepted */
} SemsgSenderProgress;

/* Borrows the settings, which must be complete. */
extern SemsgSender *semsg_sender_create(const SemsgSettings *settings, SemsgError *error);
extern void semsg_sender_destroy(SemsgSender *sender);

/* Whether so few messages wait that it is time to seal more. */
extern bool semsg_sender_has_room(const SemsgSender *sender);

/* Seals some of the checked entries that are left.  If memory runs out, it takes none. */
extern bool semsg_sender_seal(SemsgSender *sender, SemsgPackReader *entries, SemsgError *error);

extern void semsg_sender_work(SemsgSender *sender);

/* See semsg_brokers_wait. */
extern void semsg_sender_wait(const SemsgSender *sender, int other, int64_t deadline);

extern SemsgSenderProgress semsg_sender_progress(const SemsgSender *sender);

/* The latest reason why messages are not getting through. */
extern const char *semsg_sender_trouble(const SemsgSender *sender);

#endif
