/*
 * stream_name.h
 *		Reading the name of a stream.
 *
 * A stream that takes over from another says so in its name: "ID.PREVIOUS_ID.N" means that its
 * first message follows message N of that one.  Receivers can so keep the order across a restart
 * of the sender.  Any other name is opaque, and is the stream's id as a whole.
 */
#ifndef SEMSG_STREAM_NAME_H
#define SEMSG_STREAM_NAME_H

#include "protocol/text.h"

/* The hex digits of an id within such a name. */
#define SEMSG_STREAM_ID_LENGTH 32

typedef struct SemsgStreamName
{
	SemsgText id;
	SemsgText previous_id;     /* empty if the stream follows none */
	int64_t previous_sequence; /* 0 if it follows none */
} SemsgStreamName;

/* Returns the parts of a name, which they borrow from.  No name is refused. */
extern SemsgStreamName semsg_read_stream_name(SemsgText name);

#endif
