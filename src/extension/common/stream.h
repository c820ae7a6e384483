/*
 * stream.h
 *		The names of streams.  wire/stream_name.h gives their form.
 */
#ifndef SEMSG_STREAM_H
#define SEMSG_STREAM_H

/* A message's place among all those of its sender. */
typedef struct SemsgPosition
{
	int64 sender;       /* its id */
	const char *stream; /* NULL without Signature2 */
	int64 sequence;
	int64 created;
} SemsgPosition;

/* Returns a new name for a route's first stream: the hex digits of "origin", then random ones. */
extern char *semsg_first_stream(const char *origin);

/* Returns a new random name for a stream that follows message last_sequence of "previous". */
extern char *semsg_next_stream(const char *previous, int64 last_sequence);

/* The part of the name that identifies the stream: the ID of one of ours, or else all of it. */
extern const char *semsg_stream_id(const char *name);

/* Finds the message that the stream's first one follows, if the name tells of one. */
extern bool semsg_stream_predecessor(const char *name, const char **id, int64 *sequence);

#endif
