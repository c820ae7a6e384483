/*
 * outbox.h
 *		Queues entries in the writer's transaction.
 */
#ifndef SEMSG_OUTBOX_H
#define SEMSG_OUTBOX_H

#include "utils/relcache.h"

#include "protocol/entry.h"

/* The columns of semsg_internal.outbox_chunk, from 0. */
enum
{
	SEMSG_CHUNK_ID,
	SEMSG_CHUNK_QUEUED_AT,
	SEMSG_CHUNK_ENTRIES,
	SEMSG_CHUNK_PACK,
	SEMSG_CHUNK_COLUMNS
};

extern void semsg_install_outbox_callbacks(void);

/* Maps the name of its file to a URL.  Raises an error if the entry is not fit to send. */
extern void semsg_outbox_add(const SemsgEntry *entry);

/* Writes what is buffered to the table.  Commit does so by itself. */
extern void semsg_outbox_write(void);

/* Opens that table for writing, or returns NULL if the extension has been dropped. */
extern Relation semsg_outbox_open(void);

#endif
