/*
 * name_filter.c
 *		The Bloom filter of a message's names.
 *
 * Filters are stored and dumped, so their bits must be the same on every machine and in every
 * version.  This file needs no server, so that it can be fuzzed.
 */
#include "extension/common/name_filter.h"

#include <limits.h>

/* A filter is this byte and then its bits.  It passes about one in 800 of the names it lacks. */
#define FILTER_VERSION 1
#define BITS_PER_NAME 14
#define PROBES 8

/* Returns the next of a key's bits, in a filter of this size.  *state starts as the key. */
static uint32_t
next_bit(uint64_t *state, size_t size)
{
	uint32_t bit_count = (uint32_t) (size - 1) * CHAR_BIT;

	*state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return (uint32_t) (((*state >> 32) * bit_count) >> 32);
}

size_t
semsg_name_filter_size(int key_count)
{
	return 1 + (size_t) key_count * BITS_PER_NAME / CHAR_BIT;
}

void
semsg_name_filter_start(char *filter, size_t size)
{
	memset(filter, 0, size);
	filter[0] = FILTER_VERSION;
}

void
semsg_name_filter_add(char *filter, size_t size, int32_t key)
{
	uint8_t *bits = (uint8_t *) filter + 1;
	uint64_t state = (uint32_t) key;

	for (int probe = 0; probe < PROBES; probe++)
	{
		uint32_t bit = next_bit(&state, size);

		bits[bit / CHAR_BIT] |= 1 << (bit % CHAR_BIT);
	}
}

static bool
has_key(SemsgText filter, int32_t key)
{
	const uint8_t *bits = (const uint8_t *) filter.data + 1;
	uint64_t state = (uint32_t) key;

	for (int probe = 0; probe < PROBES; probe++)
	{
		uint32_t bit = next_bit(&state, filter.length);

		if (!(bits[bit / CHAR_BIT] & (1 << (bit % CHAR_BIT))))
			return false;
	}
	return true;
}

bool
semsg_name_filter_passes(SemsgText filter, const int32_t *keys, int count)
{
	if (filter.length < 2 || filter.data[0] != FILTER_VERSION)
		return true;
	for (int i = 0; i < count; i++)
	{
		if (has_key(filter, keys[i]))
			return true;
	}
	return false;
}
