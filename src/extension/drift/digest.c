/*
 * digest.c
 *		Gives SQL the files of a listing, and the digests of their buckets.
 *
 * A file's place is a hash of its name, and a bucket of depth d holds the files whose places share
 * their first d bits.  A bucket's digest is the sum of its files' hashes, so it does not depend on
 * their order, and one pass for the deepest buckets gives all those above them.  docs/protocol.md
 * has the exact form, which peers must share.
 */
#include "postgres.h"

#include <endian.h>

#include "executor/executor.h"
#include "utils/builtins.h"
#include "utils/uuid.h"

#include "extension/common/filter.h"
#include "extension/drift/file_state.h"
#include "extension/pg/compat.h"
#include "extension/pg/encoding.h"
#include "extension/pg/memory.h"
#include "protocol/hash.h"
#include "protocol/pack.h"
#include "protocol/text.h"
#include "protocol/writes.h"

#define PLACE_BITS 48
#define LEAF_DEPTH 20
#define LEAVES_VERSION 1

/* As stored in semsg_internal.leaves, where a run may outlast an update. */
typedef struct StoredLeaves
{
	int32 varlena_header;
	uint8 version;
	uint32 digests[1 << LEAF_DEPTH];
} StoredLeaves;

/* The attributes, in the order in which they are hashed. */
enum
{
	SIZE,
	CHECKSUM,
	MODE,
	USERNAME,
	GROUPNAME,
	AVAILABLE,
	ACL, /* hashed only if it is compared, since version 1.0 does not know it */
	ATTRIBUTE_COUNT
};

typedef struct Digester
{
	SemsgHashKey key;
	bool compared[ATTRIBUTE_COUNT];
	StringInfoData hashed;
	uint32 *leaves; /* little-endian, since they are stored */

	FunctionCallInfo call;
	int depth;
	bool *wanted; /* for each bucket of that depth */
	uint32 commands;
} Digester;

typedef struct Attributes
{
	SemsgValue values[ATTRIBUTE_COUNT];
	SemsgChecksum checksum;
} Attributes;

static SemsgHashKey
key_from(Datum token)
{
	const char *bytes = (const char *) DatumGetUUIDP(token)->data;

	return (SemsgHashKey){
		{le64toh(semsg_word_at(bytes)), le64toh(semsg_word_at(bytes + SEMSG_WORD_SIZE))}};
}

static int64
place_of(const SemsgHashKey *key, SemsgText file)
{
	return (int64) (semsg_hash(key, file) >> (64 - PLACE_BITS));
}

static void
read_attributes(const Digester *digester, const SemsgListedFile *file, Attributes *attributes)
{
	const SemsgArgument *available = &file->parts[SEMSG_PART_AVAILABLE];
	SemsgValue *values = attributes->values;

	memset(values, 0, sizeof(attributes->values));
	if (digester->compared[SIZE])
		values[SIZE] = semsg_listed_number(file, SEMSG_PART_SIZE);
	if (digester->compared[CHECKSUM] && semsg_listed_checksum(file, &attributes->checksum))
		values[CHECKSUM] = semsg_string_value(semsg_text(attributes->checksum.value));
	if (digester->compared[MODE])
		values[MODE] = semsg_listed_number(file, SEMSG_PART_MODE);
	if (digester->compared[USERNAME])
		values[USERNAME] = semsg_string_value(semsg_listed_text(file, SEMSG_PART_USERNAME));
	if (digester->compared[GROUPNAME])
		values[GROUPNAME] = semsg_string_value(semsg_listed_text(file, SEMSG_PART_GROUPNAME));
	if (digester->compared[AVAILABLE] && !available->is_null)
		values[AVAILABLE] =
			(SemsgValue){.type = SEMSG_INT32, .number = DatumGetBool(available->value)};
	if (digester->compared[ACL])
		values[ACL] = semsg_listed_acl(file);
}

static uint32
hash_of(Digester *digester, SemsgText file, const Attributes *attributes)
{
	StringInfo hashed = &digester->hashed;
	int count = digester->compared[ACL] ? ATTRIBUTE_COUNT : ACL;

	resetStringInfo(hashed);
	appendBinaryStringInfo(hashed, file.data, (int) file.length);
	for (const SemsgValue *value = attributes->values; value < attributes->values + count; value++)
	{
		appendStringInfoCharMacro(hashed, '\0');
		if (value->type == SEMSG_STRING)
			appendBinaryStringInfo(hashed, value->text.data, (int) value->text.length);
		else if (value->type != SEMSG_NULL)
		{
			enlargeStringInfo(hashed, MAXINT8LEN + 1);
			hashed->len += pg_lltoa(value->number, hashed->data + hashed->len);
		}
	}
	return (uint32) semsg_hash(&digester->key, (SemsgText){hashed->data, hashed->len});
}

static void
add_to_leaf(SemsgScan *scan, const SemsgListedFile *file)
{
	Digester *digester = scan->state;
	uint32 *leaf =
		&digester->leaves[place_of(&digester->key, file->file) >> (PLACE_BITS - LEAF_DEPTH)];
	Attributes attributes;

	__builtin_prefetch(leaf);
	read_attributes(digester, file, &attributes);
	*leaf = htole32(le32toh(*leaf) + hash_of(digester, file->file, &attributes));
}

static SemsgArgument
number_column(const SemsgValue *value)
{
	return (SemsgArgument){INT8OID, Int64GetDatum(value->number), value->type == SEMSG_NULL};
}

static SemsgArgument
name_column(SemsgText name, SemsgText file)
{
	return SQL_BYTES(semsg_text_equal(name, file) ? (SemsgText){0} : name);
}

static SemsgArgument
checksum_column(const Attributes *attributes)
{
	const SemsgChecksum *checksum = &attributes->checksum;

	if (attributes->values[CHECKSUM].type == SEMSG_NULL)
		return SQL_STRING(NULL);
	return SQL_STRING(checksum->type[0] ? psprintf("%s:%s", checksum->type, checksum->value)
										: checksum->value);
}

static SemsgArgument
bytes_column(const SemsgValue *value)
{
	return SQL_BYTES(value->type == SEMSG_STRING ? value->text : (SemsgText){0});
}

/* Appends the FileChanged that repairs the file's size and checksum, if the listing has either. */
static void
append_content(SemsgBuffer *pack, const SemsgListedFile *file)
{
	SemsgText type = semsg_listed_text(file, SEMSG_PART_CSUMTYPE);
	SemsgText value = semsg_listed_text(file, SEMSG_PART_CSUMVALUE);
	SemsgChecksum checksum;
	SemsgError error;

	if (value.length == 0 && semsg_listed_checksum(file, &checksum))
	{
		type = semsg_text(semsg_checksum_wire_type(&checksum));
		value = semsg_text(checksum.value);
	}

	SemsgEntry entry = {SEMSG_FILE_CHANGED,
						{semsg_string_value(file->name), semsg_listed_number(file, SEMSG_PART_SIZE),
						 semsg_string_value(type), semsg_string_value(value)}};

	if (semsg_entry_writes(&entry) != 0 && semsg_entry_check(&entry, &error))
		semsg_pack_append(pack, &entry);
}

/* The file's state in the commands asked for.  Without any, it is the ACL if that is compared. */
static SemsgArgument
entries_column(const SemsgScan *scan, const SemsgListedFile *file, const Attributes *attributes)
{
	const Digester *digester = scan->state;
	uint32 commands = digester->commands & scan->source.send;
	SemsgFileState state;

	if (digester->commands == 0 && attributes->values[ACL].type != SEMSG_NULL)
		commands = SEMSG_COMMAND_BIT(SEMSG_SET_ACL);
	if (commands == 0)
		return SQL_BYTES((SemsgText){0});

	SemsgBuffer *pack = semsg_scoped_buffer();

	semsg_read_file_state(file, commands, &state);
	semsg_pack_start(pack);
	for (int i = 0; i < state.count; i++)
		semsg_pack_append(pack, &state.entries[i]);
	if (commands & SEMSG_COMMAND_BIT(SEMSG_FILE_CHANGED))
		append_content(pack, file);
	return SQL_BYTES(semsg_buffer_result(pack));
}

static void
return_file(SemsgScan *scan, const SemsgListedFile *file)
{
	Digester *digester = scan->state;
	int64 place = place_of(&digester->key, file->file);
	Attributes attributes;
	const SemsgValue *values = attributes.values;

	if (!digester->wanted[place >> (PLACE_BITS - digester->depth)])
		return;
	read_attributes(digester, file, &attributes);
	semsg_return_next(digester->call, SQL_BYTES(file->file), name_column(file->name, file->file),
					  name_column(semsg_listed_text(file, SEMSG_PART_FILENAME), file->file),
					  SQL_INT(place), SQL_INT(hash_of(digester, file->file, &attributes)),
					  number_column(&values[SIZE]), checksum_column(&attributes),
					  number_column(&values[MODE]), bytes_column(&values[USERNAME]),
					  bytes_column(&values[GROUPNAME]),
					  {BOOLOID, BoolGetDatum(values[AVAILABLE].number != 0),
					   values[AVAILABLE].type == SEMSG_NULL},
					  entries_column(scan, file, &attributes));
}

/* The call's first arguments are the sources and the run.  Returns the scan, for its counts. */
static SemsgScan
scan_sources(FunctionCallInfo fcinfo, Digester *digester,
			 void (*visit)(SemsgScan *, const SemsgListedFile *))
{
	static const char *const names[] = {"size",      "checksum",  "mode", "username",
										"groupname", "available", "acl"};
	HeapTupleHeader run = PG_GETARG_HEAPTUPLEHEADER(1);
	ArrayIterator sources = array_create_iterator(PG_GETARG_ARRAYTYPE_P(0), 0, NULL);
	SemsgScan scan = semsg_scan_for_run(run);
	int count;
	SemsgText *compared = semsg_array_elements(
		DatumGetArrayTypeP(semsg_required_attribute(run, "attributes")), &count);
	Datum source;
	bool is_null;

	digester->key = key_from(semsg_required_attribute(run, "token"));
	initStringInfo(&digester->hashed);
	StaticAssertStmt(lengthof(names) == ATTRIBUTE_COUNT, "each attribute needs a name");
	for (int i = 0; i < count; i++)
	{
		for (int attribute = 0; attribute < ATTRIBUTE_COUNT; attribute++)
			digester->compared[attribute] |=
				semsg_text_equal(compared[i], semsg_text(names[attribute]));
	}

	scan.visit = visit;
	scan.state = digester;
	while (array_iterate(sources, &source, &is_null) && !is_null)
	{
		scan.source = semsg_source_from_sql(source);
		semsg_scan(&scan);
	}
	return scan;
}

static const int64 *
buckets_argument(FunctionCallInfo fcinfo, int number, int depth, int *count)
{
	ArrayType *array = PG_GETARG_ARRAYTYPE_P(number);
	const int64 *buckets = (const int64 *) ARR_DATA_PTR(array);
	bool valid = depth >= 0 && depth <= LEAF_DEPTH && !array_contains_nulls(array);

	*count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	for (int i = 0; valid && i < *count; i++)
		valid = buckets[i] >= 0 && buckets[i] < (int64) 1 << depth;
	if (!valid)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("there is no such bucket at depth %d", depth)));
	return buckets;
}

/* Returns the files of the wanted buckets as the call's rows, and counts the invalid names. */
static int64
return_files(FunctionCallInfo fcinfo, Digester *digester)
{
	semsg_begin_result(fcinfo);

	SemsgScan scan = scan_sources(fcinfo, digester, return_file);

	if (scan.invalid > 0 && digester->depth == 0)
		ereport(WARNING,
				(errmsg("names in %s that were left out: " INT64_FORMAT, scan.source.name,
						scan.invalid),
				 errdetail("A name must not be empty or too long, or have a \"..\" component.")));
	return scan.invalid;
}

PG_FUNCTION_INFO_V1(semsg_listed_files);
Datum
semsg_listed_files(PG_FUNCTION_ARGS)
{
	Digester digester = {.call = fcinfo,
						 .depth = PG_GETARG_INT32(2),
						 .commands = semsg_commands_from_array(PG_GETARG_ARRAYTYPE_P(4))};
	int count;
	const int64 *buckets = buckets_argument(fcinfo, 3, digester.depth, &count);

	digester.wanted = palloc0(sizeof(bool) << digester.depth);
	for (int i = 0; i < count; i++)
		digester.wanted[buckets[i]] = true;
	(void) return_files(fcinfo, &digester);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(semsg_listed_rows);
Datum
semsg_listed_rows(PG_FUNCTION_ARGS)
{
	bool wanted = true;
	Digester digester = {.call = fcinfo, .wanted = &wanted};
	SemsgArgument none = {BYTEAOID, 0, true};
	SemsgArgument no_number = {INT8OID, 0, true};

	for (int64 invalid = return_files(fcinfo, &digester); invalid > 0; invalid--)
		semsg_return_next(fcinfo, none, none, none, no_number, no_number, no_number,
						  SQL_STRING(NULL), no_number, none, none, {BOOLOID, 0, true}, none);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(semsg_leaf_digests);
Datum
semsg_leaf_digests(PG_FUNCTION_ARGS)
{
	StoredLeaves *leaves = palloc0(sizeof(StoredLeaves));
	Digester digester = {.leaves = leaves->digests};
	SemsgScan scan = scan_sources(fcinfo, &digester, add_to_leaf);

	SET_VARSIZE(leaves, sizeof(StoredLeaves));
	leaves->version = LEAVES_VERSION;
	return semsg_record(fcinfo, SQL_POINTER(BYTEAOID, leaves), SQL_INT(scan.files),
						SQL_INT(scan.invalid));
}

PG_FUNCTION_INFO_V1(semsg_sum_leaves);
Datum
semsg_sum_leaves(PG_FUNCTION_ARGS)
{
	const StoredLeaves *leaves = (const StoredLeaves *) PG_GETARG_BYTEA_P(0);
	int depth = PG_GETARG_INT32(1);
	int count;
	const int64 *buckets = buckets_argument(fcinfo, 2, depth, &count);
	uint32 *digests = palloc(count * sizeof(uint32));
	int below = LEAF_DEPTH - depth;

	if (VARSIZE(leaves) != sizeof(StoredLeaves) || leaves->version != LEAVES_VERSION)
		elog(ERROR, "the stored digests have the wrong size or version");
	for (int i = 0; i < count; i++)
	{
		uint32 sum = 0;

		for (int64 leaf = buckets[i] << below; leaf < (buckets[i] + 1) << below; leaf++)
			sum += le32toh(leaves->digests[leaf]);
		digests[i] = htobe32(sum);
	}
	return SQL_BYTES(((SemsgText){(const char *) digests, count * sizeof(uint32)})).value;
}

PG_FUNCTION_INFO_V1(semsg_place_of);
Datum
semsg_place_of(PG_FUNCTION_ARGS)
{
	SemsgHashKey key = key_from(PG_GETARG_DATUM(0));

	PG_RETURN_INT64(place_of(&key, semsg_varlena_bytes(PG_GETARG_DATUM(1))));
}

PG_FUNCTION_INFO_V1(semsg_acl_in);
Datum
semsg_acl_in(PG_FUNCTION_ARGS)
{
	SemsgPackReader reader;
	SemsgEntry entry;

	semsg_pack_open(&reader, semsg_varlena_bytes(PG_GETARG_DATUM(0)));
	while (semsg_pack_next(&reader, &entry))
	{
		if (entry.command == SEMSG_SET_ACL)
			return SQL_BYTES(entry.values[1].text).value;
	}
	PG_RETURN_NULL();
}
