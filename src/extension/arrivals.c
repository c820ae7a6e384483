/*
 * arrivals.c
 *		The names that rows have taken in this transaction.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/hsearch.h"

#include "extension/arrivals.h"
#include "extension/bridge.h"
#include "extension/compat.h"

static HTAB *hashes;

static void
forget(void *argument pg_attribute_unused())
{
	hashes = NULL;
}

static uint64
hash_of(SemsgText name)
{
	return hash_bytes_extended((const unsigned char *) name.data, (int) name.length, 0);
}

void
semsg_note_arrival(SemsgText name)
{
	uint64 hash = hash_of(name);

	if (!hashes)
	{
		MemoryContext previous = MemoryContextSwitchTo(TopTransactionContext);
		HASHCTL control = {
			.keysize = sizeof(hash), .entrysize = sizeof(hash), .hcxt = TopTransactionContext};

		semsg_release_with_context(forget, NULL);
		hashes = hash_create("semsg arrivals", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
		MemoryContextSwitchTo(previous);
	}
	(void) hash_search(hashes, &hash, HASH_ENTER, NULL);
}

bool
semsg_may_have_arrived(SemsgText name)
{
	uint64 hash = hash_of(name);

	return hashes && hash_search(hashes, &hash, HASH_FIND, NULL);
}
