/*
 * listing.c
 *		Reads the files of a listing or a dump.
 *
 * The executor hands over each row as it makes it, so a scan holds one file at a time.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/params.h"
#include "parser/parse_coerce.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "extension/common/filter.h"
#include "extension/common/name_map.h"
#include "extension/common/values.h"
#include "extension/drift/listing.h"
#include "extension/pg/compat.h"
#include "extension/pg/encoding.h"
#include "extension/pg/owner_rights.h"
#include "extension/pg/query.h"
#include "protocol/mode.h"

typedef struct Reader
{
	DestReceiver receiver;
	SemsgScan *scan;
	int column_of[SEMSG_LISTED_PARTS]; /* or -1 */
	SemsgListedFile row;
	MemoryContext caller;
	MemoryContext row_context;
	char *last_key;
} Reader;

static const char *
column_for(int part)
{
	if (part < SEMSG_PART_COUNT)
		return semsg_part_name(part);
	if (part == SEMSG_PART_CHANGED_AT)
		return "changed_at";
	return part == SEMSG_PART_CHECKSUM ? "checksum" : "batch_key";
}

static Datum
attribute(HeapTupleHeader row, const char *name)
{
	bool is_null;
	Datum value = GetAttributeByName(row, name, &is_null);

	return is_null ? 0 : value;
}

static char *
string_attribute(HeapTupleHeader row, const char *name)
{
	Datum value = attribute(row, name);

	return value ? TextDatumGetCString(value) : NULL;
}

SemsgSource
semsg_source_from_sql(Datum source)
{
	HeapTupleHeader row = DatumGetHeapTupleHeader(source);
	Datum send = attribute(row, "send");

	return (SemsgSource){.name = string_attribute(row, "name"),
						 .query = string_attribute(row, "query"),
						 .batch_query = string_attribute(row, "batch_query"),
						 .send = semsg_commands_from_array(send ? DatumGetArrayTypeP(send) : NULL),
						 .owner = DatumGetObjectId(attribute(row, "owner")),
						 .schema = DatumGetObjectId(attribute(row, "schema"))};
}

Datum
semsg_required_attribute(HeapTupleHeader row, const char *name)
{
	Datum value = attribute(row, name);

	if (!value)
		elog(ERROR, "%s must not be NULL", name);
	return value;
}

SemsgScan
semsg_scan_for_run(HeapTupleHeader run)
{
	Datum prefixes = semsg_required_attribute(run, "prefixes");

	return (SemsgScan){.path = string_attribute(run, "path"),
					   .prefixes = semsg_prefixes_from_array(DatumGetArrayTypeP(prefixes))};
}

bool
semsg_names_on_wire(SemsgText given, SemsgNameSpace *space, SemsgText *name, SemsgText *file)
{
	SemsgError error;

	if (!semsg_name_normalize(given, space, file, &error))
		return false;

	/* By way of the local path, since a file may be received under several URLs. */
	*name = semsg_name_to_send_if_any(semsg_local_name(*file));
	if (name->data != file->data)
		return semsg_name_normalize(*name, space, file, &error);
	*name = given;
	return true;
}

SemsgText
semsg_listed_text(const SemsgListedFile *file, int part)
{
	const SemsgArgument *given = &file->parts[part];

	if (given->is_null)
		return (SemsgText){0};
	if (given->type == TEXTOID)
		return semsg_to_wire(semsg_varlena_bytes(given->value));
	return semsg_value_from_sql(&semsg_commands[SEMSG_CHOWN].fields[1], *given).text;
}

SemsgValue
semsg_listed_number(const SemsgListedFile *file, SemsgPart part)
{
	const SemsgFieldSpec *field = &semsg_commands[SEMSG_ADD_REPLICA].fields[part];
	SemsgValue value = {.type = field->type};
	Oid type = file->parts[part].type;
	SemsgError error;
	int32 mode;

	if (type != TEXTOID && type != VARCHAROID && type != BPCHAROID)
		return semsg_value_from_sql(field, file->parts[part]);

	SemsgText text = semsg_text_trim(semsg_listed_text(file, part));

	if (part == SEMSG_PART_MODE && semsg_mode_parse(text, &mode, &error))
		value.number = mode;
	else if (part == SEMSG_PART_MODE || !semsg_text_to_integer(text, &value.number))
		value.type = SEMSG_NULL;
	return value;
}

bool
semsg_listed_checksum(const SemsgListedFile *file, SemsgChecksum *checksum)
{
	int part =
		file->parts[SEMSG_PART_CHECKSUM].is_null ? SEMSG_PART_CSUMVALUE : SEMSG_PART_CHECKSUM;

	return semsg_checksum_parse(semsg_listed_text(file, SEMSG_PART_CSUMTYPE),
								semsg_listed_text(file, part), checksum);
}

static void
check_column(int part, Oid type)
{
	char category = TypeCategory(type);
	const char *wanted = NULL;

	if (part == SEMSG_PART_FILENAME && category != TYPCATEGORY_STRING)
		wanted = "text";
	else if (part == SEMSG_PART_AVAILABLE && type != BOOLOID)
		wanted = "a boolean";
	else if ((part == SEMSG_PART_SIZE || part == SEMSG_PART_MODE) &&
			 category != TYPCATEGORY_NUMERIC && category != TYPCATEGORY_STRING)
		wanted = "a number or text";
	if (wanted)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("column \"%s\" is of type %s, but must be %s", column_for(part),
							   format_type_be(type), wanted)));
}

static void
find_columns(DestReceiver *receiver, int operation pg_attribute_unused(), TupleDesc columns)
{
	Reader *reader = (Reader *) receiver;

	for (int part = 0; part < SEMSG_LISTED_PARTS; part++)
	{
		int number = SPI_fnumber(columns, column_for(part));

		reader->column_of[part] = number > 0 ? number - 1 : -1;
		reader->row.parts[part] = (SemsgArgument){TEXTOID, 0, true};
		if (number <= 0)
			continue;
		reader->row.parts[part].type = getBaseType(SPI_gettypeid(columns, number));
		check_column(part, reader->row.parts[part].type);

		/* This is no error, since a listing written for 1.0 may have any column of that name. */
		if (part == SEMSG_PART_CHANGED_AT && reader->row.parts[part].type != TIMESTAMPTZOID &&
			reader->row.parts[part].type != TIMESTAMPOID)
			reader->column_of[part] = -1;
	}
	if (reader->column_of[SEMSG_PART_FILENAME] < 0)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_COLUMN), errmsg("there is no column \"filename\""),
				 errhint("Name the column of paths or URLs with AS filename.")));
}

static void
note_batch_key(Reader *reader)
{
	const SemsgArgument *key = &reader->row.parts[SEMSG_PART_BATCH_KEY];
	Oid output;
	bool is_varlena;

	if (key->is_null)
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("batch_key must not be NULL")));
	getTypeOutputInfo(key->type, &output, &is_varlena);
	if (reader->last_key)
		pfree(reader->last_key);
	reader->last_key =
		MemoryContextStrdup(reader->caller, OidOutputFunctionCall(output, key->value));
}

static void
visit_row(Reader *reader)
{
	SemsgListedFile *row = &reader->row;
	SemsgScan *scan = reader->scan;
	SemsgNameSpace space;

	if (scan->batch_size > 0)
		note_batch_key(reader);
	if (row->parts[SEMSG_PART_FILENAME].is_null)
		return;

	if (!semsg_names_on_wire(semsg_listed_text(row, SEMSG_PART_FILENAME), &space, &row->name,
							 &row->file))
		scan->invalid++;
	else if (semsg_prefixes_cover(&scan->prefixes, row->file))
	{
		scan->files++;
		scan->visit(scan, row);
	}
}

static bool
take_row(TupleTableSlot *slot, DestReceiver *receiver)
{
	Reader *reader = (Reader *) receiver;
	MemoryContext previous = MemoryContextSwitchTo(reader->row_context);

	slot_getallattrs(slot);
	for (int part = 0; part < SEMSG_LISTED_PARTS; part++)
	{
		int column = reader->column_of[part];

		if (column < 0)
			continue;
		reader->row.parts[part].value = slot->tts_values[column];
		reader->row.parts[part].is_null = slot->tts_isnull[column];
	}
	visit_row(reader);
	MemoryContextSwitchTo(previous);
	MemoryContextReset(reader->row_context);
	return true;
}

static void
do_nothing(DestReceiver *receiver pg_attribute_unused())
{
}

static void
name_the_source(void *source)
{
	errcontext("reading the files of %s", ((const SemsgSource *) source)->name);
}

/* The line ends keep a comment at the end of a user's query from swallowing ours. */
static char *
query_for(const SemsgScan *scan)
{
	if (scan->batch_size == 0)
		return psprintf("SELECT * FROM (%s\n) listing", scan->source.query);

	/* A batch is held in memory.  A query may well give some more rows than it is asked for. */
	if (scan->source.batch_query)
		return psprintf("SELECT * FROM (%s\n) listing "
						"ORDER BY batch_key FETCH FIRST (4 * $3) ROWS WITH TIES",
						scan->source.batch_query);
	return psprintf("SELECT filename::text AS batch_key, * FROM (%s\n) listing "
					"WHERE filename IS NOT NULL AND ($2 IS NULL OR filename::text > $2) "
					"ORDER BY 1 FETCH FIRST $3 ROWS WITH TIES",
					scan->source.query);
}

static ParamListInfo
parameters_for(const SemsgScan *scan)
{
	SemsgArgument values[] = {SQL_STRING(scan->path),
							  SQL_STRING(scan->batch_key),
							  {INT4OID, Int32GetDatum(scan->batch_size), false}};
	ParamListInfo parameters = makeParamList(lengthof(values));

	for (size_t i = 0; i < lengthof(values); i++)
		parameters->params[i] = (ParamExternData){.value = values[i].value,
												  .isnull = values[i].is_null,
												  .pflags = PARAM_FLAG_CONST,
												  .ptype = values[i].type};
	return parameters;
}

/* The caller restores the rights. */
static SemsgRights
become_owner_of(const SemsgSource *source)
{
	if (!is_member_of_role(GetOuterUserId(), source->owner))
		semsg_plain_query("SELECT semsg_internal.refuse_temporary_code()");
	return semsg_become_owner(source->owner, source->schema);
}

static Reader
read_rows(SemsgScan *scan, const char *sql)
{
	ErrorContextCallback context = {error_context_stack, name_the_source, &scan->source};
	Reader reader = {.receiver = {take_row, find_columns, do_nothing, do_nothing, DestTuplestore},
					 .scan = scan,
					 .caller = CurrentMemoryContext,
					 .row_context = AllocSetContextCreate(CurrentMemoryContext, "semsg listed file",
														  ALLOCSET_DEFAULT_SIZES)};
	SPIExecuteOptions options = {
		.params = parameters_for(scan), .read_only = true, .dest = &reader.receiver};

	SemsgRights saved = become_owner_of(&scan->source);

	/* Callers may have turned these off for queries of their own. */
	semsg_set_for_now("enable_seqscan", "on");
	semsg_set_for_now("enable_bitmapscan", "on");
	semsg_set_for_now("enable_nestloop", "on");

	error_context_stack = &context;
	SPI_connect();
	if (SPI_execute_extended(sql, &options) < 0)
		elog(ERROR, "could not run \"%s\"", sql);
	SPI_finish();
	error_context_stack = context.previous;

	semsg_restore_rights(saved);
	MemoryContextDelete(reader.row_context);
	return reader;
}

void
semsg_scan(SemsgScan *scan)
{
	char *last_key = read_rows(scan, query_for(scan)).last_key;

	if (last_key && scan->batch_key && strcmp(last_key, scan->batch_key) == 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
						errmsg("the batch query of %s does not get past the key \"%s\"",
							   scan->source.name, last_key),
						errhint("It must return only rows whose batch_key is above $2.")));
	scan->batch_key = last_key;
}

static Reader
read_no_rows(SemsgScan *scan)
{
	return read_rows(scan, psprintf("SELECT * FROM (%s) batch LIMIT 0", query_for(scan)));
}

void
semsg_lock_listing(SemsgScan *scan)
{
	(void) read_no_rows(scan);
}

PG_FUNCTION_INFO_V1(semsg_source_columns);
Datum
semsg_source_columns(PG_FUNCTION_ARGS)
{
	SemsgScan scan = {.source = semsg_source_from_sql(PG_GETARG_DATUM(0)), .path = ""};
	Reader reader = read_no_rows(&scan);
	Datum names[SEMSG_LISTED_PARTS];
	int count = 0;

	scan.batch_size = 1;
	if (scan.source.batch_query)
		(void) read_no_rows(&scan);

	for (int part = 0; part < SEMSG_LISTED_PARTS; part++)
	{
		if (reader.column_of[part] >= 0)
			names[count++] = CStringGetTextDatum(column_for(part));
	}
	PG_RETURN_ARRAYTYPE_P(construct_array(names, count, TEXTOID, -1, false, TYPALIGN_INT));
}

/* semsg_internal.explain_listing() */
PG_FUNCTION_INFO_V1(semsg_explain_listing);
Datum
semsg_explain_listing(PG_FUNCTION_ARGS)
{
	SemsgScan scan = {.source = semsg_source_from_sql(PG_GETARG_DATUM(0)),
					  .path = "",
					  .batch_size = PG_GETARG_INT32(1)};
	char *sql = psprintf("EXPLAIN (VERBOSE, FORMAT JSON) %s", query_for(&scan));
	ParamListInfo parameters = parameters_for(&scan);
	SemsgRights saved = become_owner_of(&scan.source);
	char *plan = semsg_run_explain(sql, parameters);

	semsg_restore_rights(saved);
	PG_RETURN_TEXT_P(cstring_to_text(plan));
}
