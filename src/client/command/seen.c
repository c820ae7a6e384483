/*
 * seen.c
 *		Keeps the numbers of a sender's messages as ranges.
 */
#include "client/command/seen.h"

#include <search.h>
#include <stdlib.h>

typedef struct Range
{
	int64_t first;
	int64_t last;
} Range;

/* The numbers seen in a stream: one range, and one more for each gap. */
typedef struct Stream
{
	SemsgText name; /* follows the struct */
	Range *ranges;  /* in order */
	size_t count;
} Stream;

static int
compare_streams(const void *a, const void *b)
{
	return semsg_text_compare(((const Stream *) a)->name, ((const Stream *) b)->name);
}

static Stream *
find_stream(SemsgSeen *seen, SemsgText name)
{
	Stream **found = tfind(&(Stream){.name = name}, &seen->streams, compare_streams);

	if (found)
		return *found;

	Stream *stream = calloc(1, sizeof(Stream) + name.length);

	if (!stream)
		return NULL;
	stream->name = (SemsgText){memcpy(stream + 1, name.data, name.length), name.length};
	if (tsearch(stream, &seen->streams, compare_streams))
		return stream;
	free(stream);
	return NULL;
}

static bool
add_number(Stream *stream, size_t place, int64_t number)
{
	Range *ranges = reallocarray(stream->ranges, stream->count + 1, sizeof(Range));

	if (!ranges)
		return false;
	stream->ranges = ranges;

	Range added = {number, number};
	size_t after = place;

	if (after < stream->count && ranges[after].first - 1 == number)
		added.last = ranges[after++].last;
	if (place > 0 && ranges[place - 1].last + 1 == number)
		added.first = ranges[--place].first;
	memmove(&ranges[place + 1], &ranges[after], (stream->count - after) * sizeof(Range));
	ranges[place] = added;
	stream->count = place + 1 + (stream->count - after);
	return true;
}

bool
semsg_seen_note(SemsgSeen *seen, SemsgText name, int64_t sequence, bool *is_new, SemsgError *error)
{
	Stream *stream = find_stream(seen, name);

	if (!stream)
		return semsg_fail_out_of_memory(error);

	size_t place = stream->count;

	while (place > 0 && stream->ranges[place - 1].first > sequence)
		place--;
	*is_new = place == 0 || stream->ranges[place - 1].last < sequence;
	return !*is_new || add_number(stream, place, sequence) || semsg_fail_out_of_memory(error);
}

static void
free_stream(void *stream)
{
	free(((Stream *) stream)->ranges);
	free(stream);
}

void
semsg_seen_free(SemsgSeen *seen)
{
	tdestroy(seen->streams, free_stream);
}
