/*
 * brokers.h
 *		A link to each of a client's URLs.
 */
#ifndef SEMSG_BROKERS_H
#define SEMSG_BROKERS_H

#include <signal.h>

#include "client/common/settings.h"
#include "transport/link.h"
#include "transport/url.h"

#define SEMSG_CLIENT_WINDOW 32
#define SEMSG_RANDOM_NAME_SIZE 33

typedef struct SemsgBroker
{
	SemsgLink *link;
	SemsgUrl url;
	char trouble[512]; /* the last that was reported, or empty after a success */
} SemsgBroker;

typedef struct SemsgBrokers
{
	const SemsgSettings *settings;
	int count;
	SemsgBroker each[SEMSG_MAX_URLS];
} SemsgBrokers;

/* Borrows the settings.  The brokers are to be closed even if this fails. */
extern bool semsg_brokers_open(SemsgBrokers *brokers, const SemsgSettings *settings,
							   SemsgError *error);
extern void semsg_brokers_close(SemsgBrokers *brokers);

/* Reports a change for the worse or the better, but not the same trouble again. */
extern void semsg_broker_report(const SemsgBrokers *brokers, SemsgBroker *broker,
								const SemsgLinkEvent *event);

/*
 * Sleeps until a link has work, "other" (or -1) is readable, the deadline on semsg_clock_ms passes,
 * or a signal comes.  "signals" is the mask meanwhile, or NULL.
 */
extern void semsg_brokers_wait(const SemsgBrokers *brokers, int other, int64_t deadline,
							   const sigset_t *signals);

extern bool semsg_random_name(char name[SEMSG_RANDOM_NAME_SIZE], SemsgError *error);

#endif
