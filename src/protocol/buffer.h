/*
 * buffer.h
 *		A growing byte buffer.  All zeroes is an empty one.
 *
 * Running out of memory sets "failed" and turns later appends into no-ops, so a writer checks once
 * at the end.
 */
#ifndef SEMSG_BUFFER_H
#define SEMSG_BUFFER_H

#include "protocol/text.h"

typedef struct SemsgBuffer
{
	char *data;
	size_t length;
	size_t capacity;
	bool failed;
} SemsgBuffer;

/* Makes room for "extra" more bytes at data + length. */
extern bool semsg_buffer_reserve(SemsgBuffer *buffer, size_t extra);
extern void semsg_buffer_append(SemsgBuffer *buffer, const void *data, size_t length);
extern void semsg_buffer_append_byte(SemsgBuffer *buffer, unsigned char byte);

/* Empties the buffer and clears "failed", but keeps its memory. */
extern void semsg_buffer_reset(SemsgBuffer *buffer);
extern void semsg_buffer_free(SemsgBuffer *buffer);

static inline SemsgText
semsg_buffer_text(const SemsgBuffer *buffer)
{
	return (SemsgText){buffer->data, buffer->length};
}

/* For writers that have reserved their room: copies the text to "at" and returns its end. */
static inline char *
semsg_put_text(char *at, SemsgText text)
{
	if (text.length > 0)
		memcpy(at, text.data, text.length);
	return at + text.length;
}

#endif
