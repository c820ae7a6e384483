/*
 * channel.h
 *		A non-blocking byte stream to a broker: TCP, with or without TLS.
 */
#ifndef SEMSG_CHANNEL_H
#define SEMSG_CHANNEL_H

#include "transport/link.h"
#include "transport/url.h"

typedef enum SemsgIo
{
	SEMSG_IO_DONE,
	SEMSG_IO_WANTS_READ,
	SEMSG_IO_WANTS_WRITE,
	SEMSG_IO_CLOSED, /* by the peer; whether by FIN or by reset is a matter of timing */
	SEMSG_IO_FAILED  /* only this one fills in the error */
} SemsgIo;

typedef enum SemsgChannelState
{
	SEMSG_CHANNEL_CLOSED,
	SEMSG_CHANNEL_CONNECTING,
	SEMSG_CHANNEL_HANDSHAKING,
	SEMSG_CHANNEL_OPEN
} SemsgChannelState;

typedef struct SemsgChannel
{
	const SemsgUrl *url;
	const SemsgLinkOptions *options;
	SemsgChannelState state;
	int socket;
	unsigned steps; /* grows whenever connecting gets further */
	struct SemsgTls *tls;

	struct addrinfo *addresses; /* kept from one attempt to the next */
	struct addrinfo *untried;
	int64_t resolve_at;
	int resolve_status;
	int connect_errno; /* the most telling failure of this attempt */
} SemsgChannel;

/* Borrows the URL and the options. */
extern void semsg_channel_init(SemsgChannel *channel, const SemsgUrl *url,
							   const SemsgLinkOptions *options);
extern void semsg_channel_free(SemsgChannel *channel);

/* Starts or continues to connect, until it returns SEMSG_IO_DONE. */
extern SemsgIo semsg_channel_connect(SemsgChannel *channel, SemsgError *error);

/* Gives up an address that does not answer.  False if there is no other to try. */
extern bool semsg_channel_skip_address(SemsgChannel *channel);

/* A write that had to wait is repeated with at least the same bytes, which may have moved. */
extern SemsgIo semsg_channel_read(SemsgChannel *channel, char *data, size_t size, size_t *done,
								  SemsgError *error);
extern SemsgIo semsg_channel_write(SemsgChannel *channel, SemsgText data, size_t *done,
								   SemsgError *error);

/* Whether there are bytes to read of which the socket will not tell. */
extern bool semsg_channel_has_buffered(const SemsgChannel *channel);
extern void semsg_channel_close(SemsgChannel *channel);

/* What the errno of a failed read or write means.  0 stands for the end of the stream. */
extern SemsgIo semsg_socket_failure(int cause, SemsgError *error);

#endif
