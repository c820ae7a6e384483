/*
 * url.h
 *		Broker URLs: scheme://[user[:password]@]host[:port][/virtual-host]
 */
#ifndef SEMSG_URL_H
#define SEMSG_URL_H

#include <stddef.h>

#include "protocol/error.h"

typedef enum SemsgUrlProtocol
{
	SEMSG_URL_AMQP,
	SEMSG_URL_STOMP
} SemsgUrlProtocol;

/* Parts are percent-decoded, and empty if absent. */
typedef struct SemsgUrl
{
	SemsgUrlProtocol protocol;
	bool tls;
	char user[256];
	char password[256];
	char host[256];
	int port;
	char virtual_host[256];
	char display[1024]; /* the URL without its password, for views and logs */
} SemsgUrl;

/* No error repeats a password, however malformed the URL is. */
extern bool semsg_url_parse(const char *text, SemsgUrl *url, SemsgError *error);

/*
 * The address of a topic or queue, as ActiveMQ spells it in the URL's protocol.  A name that is an
 * address already, such as /exchange/x/key or queue://x, is kept.  False if it does not fit.
 */
extern bool semsg_url_destination(const SemsgUrl *url, bool topic, const char *name, char *out,
								  size_t size);

#endif
