/*
 * pack.h
 *		The form in which entries are stored: a version byte, then one packed entry after another.
 *
 * A packed entry does not depend on its neighbours, so packs can be cut and joined between entries.
 */
#ifndef SEMSG_PACK_H
#define SEMSG_PACK_H

#include "protocol/buffer.h"
#include "protocol/entry.h"

#define SEMSG_PACK_VERSION 1

/* Writes the version byte. */
extern void semsg_pack_start(SemsgBuffer *pack);
extern void semsg_pack_append(SemsgBuffer *pack, const SemsgEntry *entry);

typedef struct SemsgPackReader
{
	SemsgText rest;
	const char *problem; /* why the pack cannot be read, or NULL */
} SemsgPackReader;

extern void semsg_pack_open(SemsgPackReader *reader, SemsgText pack);

/* False at the end, or with reader->problem set.  The entry's strings point into the pack. */
extern bool semsg_pack_next(SemsgPackReader *reader, SemsgEntry *entry);

#endif
