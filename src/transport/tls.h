/*
 * tls.h
 *		The TLS client under a channel.  Every function leaves OpenSSL's error queue empty.
 */
#ifndef SEMSG_TLS_H
#define SEMSG_TLS_H

#include "transport/channel.h"

typedef struct SemsgTls SemsgTls;

/* Reads the files that the options name.  The socket stays the caller's. */
extern SemsgTls *semsg_tls_create(int socket, const char *host, const SemsgLinkOptions *options,
								  SemsgError *error);
extern void semsg_tls_destroy(SemsgTls *tls);

/* Adds to *steps if the handshake got further. */
extern SemsgIo semsg_tls_handshake(SemsgTls *tls, unsigned *steps, SemsgError *error);
extern SemsgIo semsg_tls_read(SemsgTls *tls, char *data, size_t size, size_t *done,
							  SemsgError *error);
extern SemsgIo semsg_tls_write(SemsgTls *tls, SemsgText data, size_t *done, SemsgError *error);
extern bool semsg_tls_has_buffered(const SemsgTls *tls);

#endif
