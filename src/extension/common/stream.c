/*
 * stream.c
 *		The names of streams.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "extension/common/stream.h"
#include "wire/stream_name.h"

char *
semsg_first_stream(const char *origin)
{
	char random[SEMSG_STREAM_ID_LENGTH / 2];
	char id[SEMSG_STREAM_ID_LENGTH + 1] = {0};

	if (!pg_strong_random(random, sizeof(random)))
		elog(ERROR, "could not draw a random name for a stream");
	hex_encode(random, sizeof(random), id);

	Assert(strlen(origin) <= SEMSG_STREAM_ID_LENGTH / 2);
	return psprintf("%s%s", origin, id + strlen(origin));
}

char *
semsg_next_stream(const char *previous, int64 last_sequence)
{
	return psprintf("%s.%s." INT64_FORMAT, semsg_first_stream(""), semsg_stream_id(previous),
					last_sequence);
}

bool
semsg_stream_predecessor(const char *name, const char **id, int64 *sequence)
{
	SemsgStreamName parts = semsg_read_stream_name(semsg_text(name));

	if (parts.previous_sequence == 0)
		return false;
	*id = pnstrdup(parts.previous_id.data, parts.previous_id.length);
	*sequence = parts.previous_sequence;
	return true;
}

const char *
semsg_stream_id(const char *name)
{
	SemsgStreamName parts = semsg_read_stream_name(semsg_text(name));

	return parts.previous_sequence == 0 ? name : pnstrdup(parts.id.data, parts.id.length);
}
