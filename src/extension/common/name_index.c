/*
 * name_index.c
 *		Finds the journal's messages that concern a name.
 *
 * An index entry for each name would cost a bulk change more than journalling it does.  So a
 * message is found in one of two ways, and its column name_filter says which:
 *
 * - If that is NULL, a GIN index has a key for each of its names.  This is for small messages,
 *   which can be very many, and for renames of directories.
 * - Otherwise it is a Bloom filter of those keys, and a search tests each such message's.  An empty
 *   value passes everything.  It is the default, for rows from before there were filters.
 *
 * Either may find too much, so callers check the entries.  Keys and filters are stored and dumped:
 * they must be the same on every machine and in every version.  That rules out PostgreSQL's hash
 * functions and its bloomfilter.c.  Keys are of names as they are on the wire, since name maps can
 * change.
 */
#include "postgres.h"

#include "extension/common/name_filter.h"
#include "extension/common/name_index.h"
#include "extension/common/name_map.h"
#include "extension/common/packs.h"
#include "extension/pg/encoding.h"
#include "extension/pg/query.h"
#include "protocol/entry_names.h"
#include "protocol/hash.h"

#define MAX_INDEXED_NAMES 32

/* Each message that renames a directory has this key too. */
#define DIRECTORY_KEY 0

static ArrayBuildState *
start_keys(void)
{
	return initArrayResult(INT4OID, CurrentMemoryContext, false);
}

static void
add_key(ArrayBuildState *keys, int32 key)
{
	(void) accumArrayResult(keys, Int32GetDatum(key), false, INT4OID, CurrentMemoryContext);
}

static void
add_name(ArrayBuildState *keys, SemsgText normal)
{
	static const SemsgHashKey fixed = {{0, 0}};

	add_key(keys, (int32) (uint32) semsg_hash(&fixed, normal));
}

static void
add_spellings(ArrayBuildState *keys, SemsgText local)
{
	const List *urls = semsg_urls_of(local);
	ListCell *cell;

	add_name(keys, local);
	foreach (cell, urls)
		add_name(keys, *(SemsgText *) lfirst(cell));
}

/* It raises no error for a damaged pack, whose row could otherwise not be stored or restored. */
static ArrayBuildState *
keys_of_pack(SemsgText pack, bool *renames_directory)
{
	ArrayBuildState *keys = start_keys();
	SemsgPackReader reader;
	SemsgEntry entry;
	SemsgEntryNameSpace space;

	*renames_directory = false;
	semsg_pack_open(&reader, pack);
	while (semsg_pack_next(&reader, &entry))
	{
		if (!semsg_is_notification(entry.command))
			continue;

		SemsgEntryNames names = semsg_stored_names(&entry, &space);

		add_name(keys, names.name);
		if (semsg_is_rename(entry.command))
			add_name(keys, names.new_name);
		*renames_directory |= entry.command == SEMSG_RENAME_DIRECTORY;
	}
	if (*renames_directory)
		add_key(keys, DIRECTORY_KEY);
	return keys;
}

ArrayType *
semsg_keys_of_files(const List *names)
{
	ArrayBuildState *keys = start_keys();
	ListCell *cell;

	add_key(keys, DIRECTORY_KEY);
	foreach (cell, names)
		add_spellings(keys, *(SemsgText *) lfirst(cell));
	return DatumGetArrayTypeP(makeArrayResult(keys, CurrentMemoryContext));
}

PG_FUNCTION_INFO_V1(semsg_name_keys);
Datum
semsg_name_keys(PG_FUNCTION_ARGS)
{
	bool renames_directory;

	return makeArrayResult(
		keys_of_pack(semsg_varlena_bytes(PG_GETARG_DATUM(0)), &renames_directory),
		CurrentMemoryContext);
}

PG_FUNCTION_INFO_V1(semsg_name_filter);
Datum
semsg_name_filter(PG_FUNCTION_ARGS)
{
	bool renames_directory;
	const ArrayBuildState *keys =
		keys_of_pack(semsg_varlena_bytes(PG_GETARG_DATUM(0)), &renames_directory);

	if (keys->nelems <= MAX_INDEXED_NAMES || renames_directory)
		PG_RETURN_NULL();

	size_t size = semsg_name_filter_size(keys->nelems);
	char *filter = palloc(size);

	semsg_name_filter_start(filter, size);
	for (int i = 0; i < keys->nelems; i++)
		semsg_name_filter_add(filter, size, DatumGetInt32(keys->dvalues[i]));
	return SQL_BYTES(((SemsgText){filter, size})).value;
}

PG_FUNCTION_INFO_V1(semsg_filter_passes);
Datum
semsg_filter_passes(PG_FUNCTION_ARGS)
{
	SemsgText filter = semsg_varlena_bytes(PG_GETARG_DATUM(0));
	ArrayType *array = PG_GETARG_ARRAYTYPE_P(1);
	const int32 *keys = (const int32 *) ARR_DATA_PTR(array);
	int count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));

	PG_RETURN_BOOL(ARR_HASNULL(array) || semsg_name_filter_passes(filter, keys, count));
}

PG_FUNCTION_INFO_V1(semsg_search_keys);
Datum
semsg_search_keys(PG_FUNCTION_ARGS)
{
	ArrayBuildState *keys = start_keys();

	add_spellings(keys, semsg_varlena_bytes(PG_GETARG_DATUM(0)));
	return makeArrayResult(keys, CurrentMemoryContext);
}
