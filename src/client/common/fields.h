/*
 * fields.h
 *		Makes checked entries from what a client is given.
 */
#ifndef SEMSG_FIELDS_H
#define SEMSG_FIELDS_H

#include "protocol/buffer.h"
#include "protocol/entry.h"

/* Whether users send it, as opposed to the commands that the extension keeps to itself. */
static inline bool
semsg_command_is_notification(SemsgCommandId command)
{
	return command <= SEMSG_SET_ACL;
}

/* Checks an entry, and puts its ACL into the wire's form, which it then borrows from "space". */
extern bool semsg_entry_prepare(SemsgEntry *entry, SemsgBuffer *space, SemsgError *error);

#endif
