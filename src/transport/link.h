/*
 * link.h
 *		One connection to one address at one broker, either to send or to receive.
 *
 * A link never blocks, except to resolve its host name, and starts no thread.  It connects by
 * itself, and again after each failure, with back-off.  The caller's loop is: work, take all
 * events, send or acknowledge, work, wait.
 */
#ifndef SEMSG_LINK_H
#define SEMSG_LINK_H

#include "protocol/message.h"

/* Strings are copied, and those that do not apply are NULL. */
typedef struct SemsgLinkOptions
{
	const char *url;
	const char *address;
	bool receiver;
	const char *client_id; /* names this link to the broker; stable across restarts */
	int window;            /* most messages without an outcome or acknowledgement */
	bool probe;            /* only attach: take no message and leave nothing behind */
	int heartbeat_ms; /* asked of the broker, at least 1000; twice that is its death; 0 for none */
	int timeout_ms;   /* for each step of connecting and attaching, each outcome, and credit */
	int max_backoff_ms; /* between attempts to connect */

	/* One that the URL's protocol or the address cannot honour is an error. */
	const char *selector;   /* a receiver's JMS selector */
	bool durable;           /* a receiver's durable topic subscription, named after client_id */
	const char *capability; /* of an AMQP terminus: "queue" or "topic" */

	/* For TLS.  The files are read at each connection, and no other CA is trusted. */
	const char *cert_file;
	const char *key_file;
	const char *key_password;
	const char *ca_dir;
	const char *ca_file;
} SemsgLinkOptions;

typedef enum SemsgLinkEventType
{
	SEMSG_LINK_UP,
	SEMSG_LINK_DOWN,     /* an attempt failed or the connection ended: all tickets are void */
	SEMSG_LINK_ACCEPTED, /* the broker has taken the message durably */
	SEMSG_LINK_REFUSED,
	SEMSG_LINK_MESSAGE
} SemsgLinkEventType;

/* Its text lasts until the link is next used. */
typedef struct SemsgLinkEvent
{
	SemsgLinkEventType type;
	uint64_t ticket;
	const char *reason; /* DOWN and REFUSED: printable, without the URL or a password */
	SemsgText wire;     /* MESSAGE: see wire.h */
	bool oversized;     /* MESSAGE: past SEMSG_MAX_RECEIVED, so wire is only its start */
} SemsgLinkEvent;

typedef struct SemsgLinkWait
{
	int socket; /* or -1.  The same number may be a new socket after any work. */
	bool readable;
	bool writable;
	int timeout_ms; /* or -1 */
} SemsgLinkWait;

typedef struct SemsgLink SemsgLink;

extern SemsgLink *semsg_link_create(const SemsgLinkOptions *options, SemsgError *error);

/* Says goodbye as far as it can without waiting. */
extern void semsg_link_destroy(SemsgLink *link);

/* Does a bounded amount of the I/O that is possible now, and runs the timers. */
extern void semsg_link_work(SemsgLink *link);
extern bool semsg_link_next_event(SemsgLink *link, SemsgLinkEvent *event);
extern SemsgLinkWait semsg_link_wait(const SemsgLink *link);

/* Whether the link is up, has credit, and is within its window. */
extern bool semsg_link_can_send(const SemsgLink *link);

/* The ticket is the caller's, and comes back in ACCEPTED or REFUSED unless DOWN comes first. */
extern bool semsg_link_send(SemsgLink *link, const SemsgMessage *message, uint64_t ticket,
							SemsgError *error);

/* Takes a MESSAGE's ticket.  One from an earlier connection is ignored. */
extern void semsg_link_acknowledge(SemsgLink *link, uint64_t ticket);

#endif
