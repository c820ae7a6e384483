/*
 * hex.h
 *		Reads hex in either case.  OpenSSL's own decoder needs a NUL at the end.
 */
#ifndef SEMSG_SECURITY_HEX_H
#define SEMSG_SECURITY_HEX_H

#include <openssl/crypto.h>

#include "protocol/text.h"

/* Reads two digits, and leaves *byte alone if they are not hex. */
static inline bool
semsg_hex_byte(const char *digits, unsigned char *byte)
{
	int high = OPENSSL_hexchar2int((unsigned char) digits[0]);
	int low = OPENSSL_hexchar2int((unsigned char) digits[1]);

	if (high < 0 || low < 0)
		return false;
	*byte = (unsigned char) (high << 4 | low);
	return true;
}

static inline bool
semsg_hex_decode(SemsgText hex, unsigned char *out, size_t size, size_t *length)
{
	*length = hex.length / 2;
	if (hex.length % 2 != 0 || *length > size)
		return false;
	for (size_t i = 0; i < *length; i++)
		if (!semsg_hex_byte(hex.data + 2 * i, &out[i]))
			return false;
	return true;
}

#endif
