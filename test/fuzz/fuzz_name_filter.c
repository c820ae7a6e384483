/*
 * fuzz_name_filter.c
 *		A name filter never hides a key that was added to it, and a foreign one hides nothing.
 *
 * The input is used twice: as a stored filter, and as a list of keys of four bytes each.
 */
#include "check.h"

#include "extension/common/name_filter.h"

#define MAX_KEYS 256

static void
check_built(const int32_t *keys, int count)
{
	size_t size = semsg_name_filter_size(count);
	char *bytes = malloc(size);
	SemsgText filter = {bytes, size};

	CHECK(bytes != NULL);
	semsg_name_filter_start(bytes, size);
	CHECK(!semsg_name_filter_passes(filter, keys, count));
	for (int i = 0; i < count; i++)
		semsg_name_filter_add(bytes, size, keys[i]);
	for (int i = 0; i < count; i++)
		CHECK(semsg_name_filter_passes(filter, &keys[i], 1));
	free(bytes);
}

static void
check_stored(SemsgText filter, const int32_t *keys, int count)
{
	char empty[2];
	bool passes_one = false;

	semsg_name_filter_start(empty, sizeof(empty));
	for (int i = 0; i < count; i++)
		passes_one |= semsg_name_filter_passes(filter, &keys[i], 1);
	CHECK(semsg_name_filter_passes(filter, keys, count) == passes_one);
	if (filter.length < sizeof(empty) || filter.data[0] != empty[0])
		CHECK(passes_one);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* The first key is always 0, so that even the shortest filter is asked. */
	int32_t keys[1 + MAX_KEYS] = {0};
	int count = size / sizeof(int32_t) < MAX_KEYS ? (int) (size / sizeof(int32_t)) : MAX_KEYS;

	memcpy(keys + 1, data, count * sizeof(int32_t));
	check_built(keys, 1 + count);
	check_stored((SemsgText){(const char *) data, size}, keys, 1 + count);
	return 0;
}
