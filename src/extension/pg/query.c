/*
 * query.c
 *		Runs semsg's own SQL, and returns rows from its C functions.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/tuplestore.h"

#include "extension/pg/compat.h"
#include "extension/pg/query.h"

#define MAX_ARGUMENTS 32

typedef struct CachedQuery
{
	const char *sql;
	SPIPlanPtr plan;
} CachedQuery;

SemsgArgument
semsg_string_argument(const char *string)
{
	return (SemsgArgument){TEXTOID, string ? CStringGetTextDatum(string) : 0, string == NULL};
}

SemsgArgument
semsg_bytes_argument(SemsgText bytes)
{
	if (!bytes.data)
		return (SemsgArgument){BYTEAOID, 0, true};
	return (SemsgArgument){
		BYTEAOID, PointerGetDatum(cstring_to_text_with_len(bytes.data, (int) bytes.length)), false};
}

char *
semsg_run_explain(const char *sql, ParamListInfo parameters)
{
	SPIExecuteOptions options = {.params = parameters};
	MemoryContext caller = CurrentMemoryContext;

	SPI_connect();
	if (SPI_execute_extended(sql, &options) < 0 || SPI_processed != 1)
		elog(ERROR, "could not run \"%s\"", sql);

	char *plan =
		MemoryContextStrdup(caller, SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1));

	SPI_finish();
	return plan;
}

void
semsg_set_for_now(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
							 false);
}

static SPIPlanPtr
plan_for(const char *sql, int count, Oid *types)
{
	static HTAB *cache;

	if (!cache)
	{
		HASHCTL control = {.keysize = sizeof(const char *), .entrysize = sizeof(CachedQuery)};

		cache = hash_create("semsg queries", 64, &control, HASH_ELEM | HASH_BLOBS);
	}

	CachedQuery *cached = hash_search(cache, &sql, HASH_FIND, NULL);

	if (!cached)
	{
		SPIPlanPtr plan = SPI_prepare_cursor(sql, count, types, CURSOR_OPT_GENERIC_PLAN);

		if (!plan || SPI_keepplan(plan) != 0)
			elog(ERROR, "could not prepare \"%s\": %s", sql, SPI_result_code_string(SPI_result));
		cached = hash_search(cache, &sql, HASH_ENTER, NULL);
		cached->plan = plan;
	}
	return cached->plan;
}

SemsgRows
semsg_copy_spi_rows(MemoryContext destination)
{
	SemsgRows rows = {.count = (int) SPI_processed};

	if (SPI_tuptable)
	{
		MemoryContext previous = MemoryContextSwitchTo(destination);

		rows.columns = CreateTupleDescCopy(SPI_tuptable->tupdesc);
		rows.tuples = palloc(rows.count * sizeof(HeapTuple));
		for (int i = 0; i < rows.count; i++)
			rows.tuples[i] = heap_copytuple(SPI_tuptable->vals[i]);
		MemoryContextSwitchTo(previous);
	}
	return rows;
}

SemsgRows
semsg_run_query(const char *sql, const SemsgArgument *arguments)
{
	MemoryContext caller = CurrentMemoryContext;
	Oid types[MAX_ARGUMENTS];
	Datum values[MAX_ARGUMENTS];
	char nulls[MAX_ARGUMENTS];
	int count;
	Oid user;
	int security;

	for (count = 0; count < MAX_ARGUMENTS && OidIsValid(arguments[count].type); count++)
	{
		types[count] = arguments[count].type;
		values[count] = arguments[count].value;
		nulls[count] = arguments[count].is_null ? 'n' : ' ';
	}

	Assert(IsTransactionState());
	Assert(count < MAX_ARGUMENTS);

	/* After an error, the abort restores the user and the settings. */
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, security | SECURITY_LOCAL_USERID_CHANGE);

	int nesting = NewGUCNestLevel();

	semsg_set_for_now("search_path", "pg_catalog, pg_temp");

	/* A plan made for an empty queue must still be good when it is long, or full of dead rows. */
	semsg_set_for_now("enable_seqscan", "off");
	semsg_set_for_now("enable_bitmapscan", "off");
	semsg_set_for_now("jit", "off");

	SPI_connect();

	SPIPlanPtr plan = plan_for(sql, count, types);

	/*
	 * Where it can, SPI takes the snapshot itself, once it has locked the tables.  One from before
	 * a wait for pg_repack's lock would miss the last changes that it has copied.
	 */
	Snapshot snapshot =
		ActiveSnapshotSet() && !IsolationUsesXactSnapshot() ? InvalidSnapshot : GetLatestSnapshot();
	int status =
		SPI_execute_snapshot(plan, values, nulls, snapshot, InvalidSnapshot, false, true, 0);

	if (status < 0)
		elog(ERROR, "could not run \"%s\": %s", sql, SPI_result_code_string(status));

	SemsgRows rows = semsg_copy_spi_rows(caller);

	SPI_finish();
	AtEOXact_GUC(true, nesting);
	SetUserIdAndSecContext(user, security);
	return rows;
}

static int
column_index(const SemsgRows *rows, const char *name)
{
	int number = rows->columns ? SPI_fnumber(rows->columns, name) : 0;

	if (number <= 0)
		elog(ERROR, "a query of semsg's returned no column \"%s\"", name);
	return number - 1;
}

static Datum
get(const SemsgRows *rows, int row, const char *column, bool *is_null)
{
	int index = column_index(rows, column);

	if (row >= rows->count)
		elog(ERROR, "a query of semsg's returned no row %d", row);
	return heap_getattr(rows->tuples[row], index + 1, rows->columns, is_null);
}

bool
semsg_is_null(const SemsgRows *rows, int row, const char *column)
{
	bool is_null;

	(void) get(rows, row, column, &is_null);
	return is_null;
}

bool
semsg_get_bool(const SemsgRows *rows, int row, const char *column)
{
	bool is_null;
	Datum value = get(rows, row, column, &is_null);

	return !is_null && DatumGetBool(value);
}

int64
semsg_get_int(const SemsgRows *rows, int row, const char *column)
{
	bool is_null;
	Datum value = get(rows, row, column, &is_null);
	Form_pg_attribute attribute = TupleDescAttr(rows->columns, column_index(rows, column));

	if (is_null)
		return 0;
	if (attribute->atttypid == INT4OID)
		return DatumGetInt32(value);
	return attribute->attlen == sizeof(Oid) ? DatumGetObjectId(value) : DatumGetInt64(value);
}

void *
semsg_get_pointer(const SemsgRows *rows, int row, const char *column)
{
	bool is_null;
	Datum value = get(rows, row, column, &is_null);

	if (TupleDescAttr(rows->columns, column_index(rows, column))->attlen != -1)
		elog(ERROR, "column \"%s\" of a query of semsg's has an unexpected type", column);
	return is_null ? NULL : PG_DETOAST_DATUM(value);
}

char *
semsg_get_string(const SemsgRows *rows, int row, const char *column)
{
	text *value = semsg_get_pointer(rows, row, column);

	return value ? text_to_cstring(value) : NULL;
}

SemsgText
semsg_get_bytes(const SemsgRows *rows, int row, const char *column)
{
	bytea *value = semsg_get_pointer(rows, row, column);

	return value ? (SemsgText){VARDATA(value), VARSIZE(value) - VARHDRSZ} : (SemsgText){0};
}

static TupleDesc
result_columns(FunctionCallInfo fcinfo)
{
	TupleDesc columns;

	if (get_call_result_type(fcinfo, NULL, &columns) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	return columns;
}

/* The check keeps a library from crashing on another version's SQL. */
static HeapTuple
form_tuple(TupleDesc columns, const SemsgArgument *arguments)
{
	Datum values[MAX_ARGUMENTS];
	bool nulls[MAX_ARGUMENTS];

	for (int i = 0; i < columns->natts; i++)
	{
		Oid type = TupleDescAttr(columns, i)->atttypid;

		if (arguments[i].type == INT8OID && type == INT4OID)
			values[i] = Int32GetDatum((int32) DatumGetInt64(arguments[i].value));
		else if (arguments[i].type == type)
			values[i] = arguments[i].value;
		else
			elog(ERROR, "column %d of a function of semsg's has an unexpected type", i + 1);
		nulls[i] = arguments[i].is_null;
	}
	return heap_form_tuple(columns, values, nulls);
}

void
semsg_begin_result(FunctionCallInfo fcinfo)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	if (!result || !IsA(result, ReturnSetInfo) || !(result->allowedModes & SFRM_Materialize))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("set-valued function called in context that cannot accept a set")));

	TupleDesc columns = result_columns(fcinfo);
	MemoryContext previous = MemoryContextSwitchTo(result->econtext->ecxt_per_query_memory);

	result->returnMode = SFRM_Materialize;
	result->setDesc = CreateTupleDescCopy(columns);
	result->setResult =
		tuplestore_begin_heap(result->allowedModes & SFRM_Materialize_Random, false, work_mem);
	MemoryContextSwitchTo(previous);
}

void
semsg_add_result(FunctionCallInfo fcinfo, const SemsgArgument *values)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	HeapTuple tuple = form_tuple(result->setDesc, values);

	tuplestore_puttuple(result->setResult, tuple);
	heap_freetuple(tuple);
}

Datum
semsg_form_result(FunctionCallInfo fcinfo, const SemsgArgument *values)
{
	return HeapTupleGetDatum(form_tuple(BlessTupleDesc(result_columns(fcinfo)), values));
}

Oid
semsg_internal_relation(const char *name)
{
	return get_relname_relid(name, get_namespace_oid("semsg_internal", true));
}
