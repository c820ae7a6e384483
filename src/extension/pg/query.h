/*
 * query.h
 *		Runs semsg's own SQL, and returns rows from its C functions.
 *
 * A query runs as a superuser, with a fixed search_path, and sees all that has been committed
 * whatever the isolation level.  Its plan is cached under the address of its text, which must
 * therefore be a literal.
 */
#ifndef SEMSG_QUERY_H
#define SEMSG_QUERY_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "catalog/pg_type.h"
#include "datatype/timestamp.h"
#include "fmgr.h"
#include "nodes/params.h"
#include "utils/array.h"

#include "protocol/text.h"

typedef struct SemsgArgument
{
	Oid type;
	Datum value;
	bool is_null;
} SemsgArgument;

#define SQL_BOOL(value) ((SemsgArgument){BOOLOID, BoolGetDatum(value), false})
#define SQL_INT(value) ((SemsgArgument){INT8OID, Int64GetDatum(value), false})
#define SQL_INT_UNLESS_ZERO(value) ((SemsgArgument){INT8OID, Int64GetDatum(value), (value) == 0})
#define SQL_OID(value) ((SemsgArgument){OIDOID, ObjectIdGetDatum(value), false})
#define SQL_TIME(value) ((SemsgArgument){TIMESTAMPTZOID, Int64GetDatum(value), false})
#define SQL_POINTER(type, value) ((SemsgArgument){(type), PointerGetDatum(value), (value) == NULL})

/* For these two, a null pointer is SQL's NULL.  The string is in the database's encoding. */
extern SemsgArgument semsg_string_argument(const char *string);
extern SemsgArgument semsg_bytes_argument(SemsgText bytes);
#define SQL_STRING(value) semsg_string_argument(value)
#define SQL_BYTES(value) semsg_bytes_argument(value)

/* Passes on an argument of the calling function. */
#define SQL_ARGUMENT(number, type)                                                                 \
	((SemsgArgument){(type), PG_GETARG_DATUM(number), PG_ARGISNULL(number)})

/* They live in the caller's memory context.  Without a result, count is the rows affected. */
typedef struct SemsgRows
{
	int count;
	TupleDesc columns;
	HeapTuple *tuples;
} SemsgRows;

/*
 * Runs one statement, whose arguments end with a zeroed one, and returns its result.  Needs a
 * transaction.  Call it through the macros below, which insist on a literal.
 */
extern SemsgRows semsg_run_query(const char *sql, const SemsgArgument *arguments);

/* Copies the result of the last statement that SPI ran.  Call it before SPI_finish(). */
extern SemsgRows semsg_copy_spi_rows(MemoryContext destination);

#define semsg_query(sql, ...) semsg_run_query("" sql, (SemsgArgument[]){__VA_ARGS__, {0}})
#define semsg_plain_query(sql) semsg_run_query("" sql, (SemsgArgument[]){{0}})

/*
 * These return a value by its row, counted from 0, and the name of its column.  NULL comes out as
 * 0, false or a null pointer.  They raise an error if there is no such row or column.
 * semsg_get_int() also reads OIDs and times, and semsg_get_pointer() any type of variable length.
 */
extern bool semsg_is_null(const SemsgRows *rows, int row, const char *column);
extern bool semsg_get_bool(const SemsgRows *rows, int row, const char *column);
extern int64 semsg_get_int(const SemsgRows *rows, int row, const char *column);
extern char *semsg_get_string(const SemsgRows *rows, int row, const char *column);
extern SemsgText semsg_get_bytes(const SemsgRows *rows, int row, const char *column);
extern void *semsg_get_pointer(const SemsgRows *rows, int row, const char *column);

/* For a function that returns a set: begin, return each row, and return (Datum) 0. */
extern void semsg_begin_result(FunctionCallInfo fcinfo);
extern void semsg_add_result(FunctionCallInfo fcinfo, const SemsgArgument *values);
#define semsg_return_next(fcinfo, ...) semsg_add_result(fcinfo, (SemsgArgument[]){__VA_ARGS__, {0}})

/* For a function that returns one row. */
extern Datum semsg_form_result(FunctionCallInfo fcinfo, const SemsgArgument *values);
#define semsg_record(fcinfo, ...) semsg_form_result(fcinfo, (SemsgArgument[]){__VA_ARGS__, {0}})

/* Runs an EXPLAIN (FORMAT JSON) with the current rights, and returns the plan. */
extern char *semsg_run_explain(const char *sql, ParamListInfo parameters);

/* Sets a parameter until the GUC nesting level is left. */
extern void semsg_set_for_now(const char *name, const char *value);

/* The OID of a relation in semsg_internal, or InvalidOid once the extension has been dropped. */
extern Oid semsg_internal_relation(const char *name);

#endif
