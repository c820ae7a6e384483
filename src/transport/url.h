/*
 * url.h
 *		Broker URLs: scheme://[user[:password]@]host[:port][/virtual-host]
 */
#ifndef SEMSG_URL_H
#define SEMSG_URL_H

#include "protocol/error.h"

typedef enum SemsgUrlProtocol
{
	SEMSG_URL_AMQP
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

#endif
