/*
 * seal.h
 *		Turns entries into numbered messages in the journal, and queues those for sending.
 */
#ifndef SEMSG_SEAL_H
#define SEMSG_SEAL_H

#include "extension/drain.h"

/* Seals one round of the outbox, if there is a route.  Needs the sealing lock. */
extern SemsgDrained semsg_seal_round(SemsgDrainCursor *cursor);

#endif
