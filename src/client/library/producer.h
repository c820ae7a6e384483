/*
 * producer.h
 *		The process's one producer: a bounded queue, and the thread that sends what is in it.
 *
 * Functions that can fail return an errno value, or 0.
 */
#ifndef SEMSG_PRODUCER_H
#define SEMSG_PRODUCER_H

#include "client/common/settings.h"
#include "protocol/entry.h"

/* On success the producer owns the settings' strings. */
extern int semsg_producer_start(const SemsgSettings *settings, SemsgError *error);

/* Fails if entries had to be given up. */
extern int semsg_producer_stop(SemsgError *error);

extern bool semsg_producer_runs(void);

/* Whether this thread is within one of the other functions, as a signal handler may find it. */
extern bool semsg_producer_is_in_call(void);

/* Copies a checked entry. */
extern int semsg_producer_queue(const SemsgEntry *entry, SemsgError *error);
extern int semsg_producer_flush(int timeout_ms, SemsgError *error);

#endif
