/*
 * name_filter.h
 *		The Bloom filter of a message's names.  name_index.c says how it is used.
 */
#ifndef SEMSG_NAME_FILTER_H
#define SEMSG_NAME_FILTER_H

#include "protocol/text.h"

/* Returns the size in bytes of a filter for so many keys, which must be at least one. */
extern size_t semsg_name_filter_size(int key_count);

/* Makes an empty filter in memory of that size. */
extern void semsg_name_filter_start(char *filter, size_t size);

/* Adds a key to a filter that has been started. */
extern void semsg_name_filter_add(char *filter, size_t size, int32_t key);

/*
 * Whether one of the keys may have been added.  The filter may be any bytes: one that is empty or
 * of an unknown version passes everything.
 */
extern bool semsg_name_filter_passes(SemsgText filter, const int32_t *keys, int count);

#endif
