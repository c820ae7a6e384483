/*
 * signed_bytes.h
 *		The bytes that each of the two signatures covers.
 */
#ifndef SEMSG_SIGNED_BYTES_H
#define SEMSG_SIGNED_BYTES_H

#include "protocol/buffer.h"
#include "protocol/message.h"

/* Both append to out. */
extern void semsg_signed_bytes_spec(const SemsgMessage *message, SemsgBuffer *out);
extern void semsg_signed_bytes_strong(const SemsgMessage *message, SemsgBuffer *out);

/*
 * Whether the specified signature's bytes can be read in one way only: the body has no unknown tag,
 * and no value contains one of the command's tags followed by four digits.
 */
extern bool semsg_spec_signature_is_safe(const SemsgMessage *message, SemsgError *error);

#endif
