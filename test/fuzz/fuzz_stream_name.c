/*
 * fuzz_stream_name.c
 *		Any bytes as a stream's name: they are its id, or three parts that make it up again.
 */
#include "check.h"

#include "wire/stream_name.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SemsgText name = {(const char *) data, size};
	SemsgStreamName parts = semsg_read_stream_name(name);

	if (parts.previous_sequence == 0)
	{
		CHECK(semsg_text_equal(parts.id, name) && parts.previous_id.length == 0);
		return 0;
	}

	char *string = string_of(data, size);
	char id[SEMSG_STREAM_ID_LENGTH + 1];
	char previous_id[SEMSG_STREAM_ID_LENGTH + 1];
	char digits[SEMSG_INTEGER_SIZE];
	int end = 0;

	CHECK(sscanf(string, "%32[0-9a-f].%32[0-9a-f].%18[0-9]%n", id, previous_id, digits, &end) == 3);
	CHECK((size_t) end == size);
	CHECK(semsg_text_equal(parts.id, semsg_text(id)));
	CHECK(semsg_text_equal(parts.previous_id, semsg_text(previous_id)));
	CHECK(parts.previous_sequence == strtoll(digits, NULL, 10));
	free(string);
	return 0;
}
