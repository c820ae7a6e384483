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

/* Reconcile sends these, so the result is the same on every machine and must never change. */
extern uint64_t semsg_hash(const SemsgHashKey *key, SemsgText text);

#endif
