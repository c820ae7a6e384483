/*
 * hex.h
 *		Strings that some brokers cannot carry, and the hex form in which they travel.
 */
#ifndef SEMSG_HEX_H
#define SEMSG_HEX_H

#include "protocol/text.h"

/* Invalid UTF-8, a character below U+0020 other than tab, LF and CR, or one from U+FFFE up. */
extern bool semsg_hex_is_needed(SemsgText text);

/* Writes two lower-case digits for each byte, and no NUL. */
extern void semsg_hex_encode(SemsgText bytes, char *out);

/* Writes one byte for each two digits of either case.  False if the text is not hex. */
extern bool semsg_hex_decode(SemsgText hex, char *out);

#endif
