/*
 * openssl_error.h
 *		Turns a failure of OpenSSL into a SemsgError.
 *
 * The host server shares OpenSSL's error queue, so every entry point of this layer empties it.
 */
#ifndef SEMSG_OPENSSL_ERROR_H
#define SEMSG_OPENSSL_ERROR_H

#include <openssl/err.h>

#include "protocol/error.h"

/* Forgets earlier failures.  Call it before the calls that semsg_openssl_fail may report on. */
extern void semsg_openssl_begin(void);

/* Like semsg_fail, but adds OpenSSL's reason, or else reports that memory ran out. */
extern bool semsg_openssl_fail(SemsgError *error, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#endif
