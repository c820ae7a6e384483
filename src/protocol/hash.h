/*
 * hash.h
 *		A keyed hash, so that whoever names files cannot make them collide in a table.
 */
#ifndef SEMSG_HASH_H
#define SEMSG_HASH_H

#include "protocol/text.h"

typedef struct SemsgHashKey
{
	uint64_t words[2];
} SemsgHashKey;

extern SemsgHashKey semsg_hash_random_key(void);

/* The result depends on the machine's byte order, so it must not be stored or sent. */
extern uint64_t semsg_hash(const SemsgHashKey *key, SemsgText text);

#endif
