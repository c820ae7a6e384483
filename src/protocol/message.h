/*
 * message.h
 *		A message as the signatures see it: a header and a body, each a map from tags to values.
 */
#ifndef SEMSG_MESSAGE_H
#define SEMSG_MESSAGE_H

#include "protocol/arena.h"
#include "protocol/entry.h"

typedef struct SemsgField
{
	SemsgText tag;
	SemsgValue value; /* as carried: an empty string is a string, and hex is still hex */
} SemsgField;

typedef struct SemsgFieldMap
{
	SemsgField *fields;
	size_t count;
	size_t capacity;
} SemsgFieldMap;

/*
 * All zeroes is an empty message.  Text is borrowed from what the message was made of, or lives in
 * its arena.  Composing and decoding leave both maps sorted by tag, and setting keeps them so.
 */
typedef struct SemsgMessage
{
	SemsgFieldMap header;
	SemsgFieldMap body;
	SemsgArena arena;
} SemsgMessage;

extern void semsg_message_reset(SemsgMessage *message);
extern void semsg_message_free(SemsgMessage *message);

/* Sets a header to a copy of the string.  False if memory ran out. */
extern bool semsg_message_set_header(SemsgMessage *message, const char *tag, SemsgText value);

/* For decoders: append in any order, then sort, which refuses a repeated tag. */
extern bool semsg_map_append(SemsgFieldMap *map, SemsgText tag, SemsgValue value);
extern bool semsg_map_sort(SemsgFieldMap *map, SemsgError *error);

/* NULL if the tag is missing or its value is null. */
extern const SemsgValue *semsg_map_find(const SemsgFieldMap *map, const char *tag);

/* The field itself, even if its value is null. */
extern SemsgField *semsg_map_field(const SemsgFieldMap *map, SemsgText tag);

/*
 * Turns an integer of either width, or decimal text, into "type".  False, with the value unchanged,
 * if it is neither or does not fit.
 */
extern bool semsg_value_to_integer(SemsgValue *value, SemsgType type);

#endif
