/*
 * buffer.c
 *		A growing byte buffer.
 */
#include "protocol/buffer.h"

#include <stdlib.h>

#define FIRST_CAPACITY 256

bool
semsg_buffer_reserve(SemsgBuffer *buffer, size_t extra)
{
	if (buffer->failed)
		return false;
	if (buffer->data != NULL && extra <= buffer->capacity - buffer->length)
		return true;
	if (extra > SIZE_MAX / 4 - buffer->length)
	{
		buffer->failed = true;
		return false;
	}

	size_t capacity = buffer->capacity > 0 ? buffer->capacity : FIRST_CAPACITY;

	while (capacity < buffer->length + extra)
		capacity *= 2;

	char *data = realloc(buffer->data, capacity);

	if (data == NULL)
	{
		buffer->failed = true;
		return false;
	}
	buffer->data = data;
	buffer->capacity = capacity;
	return true;
}

void
semsg_buffer_append(SemsgBuffer *buffer, const void *data, size_t length)
{
	if (length == 0 || !semsg_buffer_reserve(buffer, length))
		return;
	memcpy(buffer->data + buffer->length, data, length);
	buffer->length += length;
}

void
semsg_buffer_append_byte(SemsgBuffer *buffer, unsigned char byte)
{
	if (semsg_buffer_reserve(buffer, 1))
		buffer->data[buffer->length++] = (char) byte;
}

void
semsg_buffer_reset(SemsgBuffer *buffer)
{
	buffer->length = 0;
	buffer->failed = false;
}

void
semsg_buffer_free(SemsgBuffer *buffer)
{
	free(buffer->data);
	*buffer = (SemsgBuffer){0};
}
