/*
 * repair.c
 *		Sends or applies the entries that 88-repair.sql has planned.
 *
 * They are sealed ahead of the outbox, so a change that is still on its way has the last word.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "extension/compat.h"
#include "extension/handler.h"
#include "extension/listing.h"
#include "extension/name_map.h"
#include "extension/receive.h"
#include "extension/seal.h"

/* The rows of the plan, from first to before end, that hold one command or one round. */
typedef struct Part
{
	const SemsgRows *plan;
	int first;
	int end;
} Part;

static SemsgEntry
planned_entry(const SemsgRows *plan, int row)
{
	SemsgPackReader reader;
	SemsgEntry entry;

	semsg_pack_open(&reader, semsg_get_bytes(plan, row, 1));
	if (!semsg_pack_next(&reader, &entry))
		elog(ERROR, "a planned repair holds no entry");
	return entry;
}

static int
add_part(SemsgBatcher *batcher, void *argument)
{
	const Part *part = argument;
	SemsgError error;

	for (int row = part->first; row < part->end; row++)
	{
		SemsgEntry entry = planned_entry(part->plan, row);

		if (!semsg_batcher_add(batcher, &entry, &error))
			semsg_raise(ERRCODE_INVALID_PARAMETER_VALUE, &error);
	}
	return part->end - part->first;
}

static SemsgItem
item_for(SemsgEntry entry)
{
	SemsgNameSpace space;
	SemsgText name;
	SemsgError error;

	if (!semsg_name_normalize(semsg_entry_file(&entry), &space, &name, &error))
		semsg_raise(ERRCODE_INVALID_PARAMETER_VALUE, &error);
	return (SemsgItem){.entry = entry, .name = semsg_copy_text(semsg_local_name(name))};
}

/* Shortens the part to its first command.  Returns how many entries were applied. */
static int
apply_part(Part *part, int64 run, const char *sender)
{
	SemsgItem *items = palloc((part->end - part->first) * sizeof(SemsgItem));
	int applied = 0;
	int count = 0;

	for (; part->first + count < part->end; count++)
	{
		items[count] = item_for(planned_entry(part->plan, part->first + count));
		if (items[count].entry.command != items[0].entry.command)
			break;
	}
	part->end = part->first + count;
	semsg_run_handlers(&(SemsgReceiver){0}, sender, items, count);

	for (int i = 0; i < count; i++)
	{
		const char *outcome = items[i].outcome == SEMSG_DEAD_LETTER
								  ? psprintf("failed: %s", items[i].detail)
								  : semsg_outcome_name(items[i].outcome);

		/* Of a finding's several entries, one that did not work is the one to show. */
		semsg_query("UPDATE semsg_internal.finding SET applied = $3 WHERE (run, id) = ($1, $2)"
					"  AND coalesce(applied IN ('applied', 'unchanged'), true)",
					SQL_INT(run), SQL_INT(semsg_get_int(part->plan, part->first + i, 0)),
					SQL_STRING(outcome));
		applied += items[i].outcome == SEMSG_APPLIED;
	}
	return applied;
}

PG_FUNCTION_INFO_V1(semsg_repair);
Datum
semsg_repair(PG_FUNCTION_ARGS)
{
	SemsgRows plan = semsg_query(
		"SELECT * FROM semsg_internal.plan_repair($1, lower(btrim($2)), $3, $4, $5, $6, $7)",
		SQL_ARGUMENT(0, INT8OID), SQL_ARGUMENT(1, TEXTOID), SQL_ARGUMENT(2, TEXTARRAYOID),
		SQL_ARGUMENT(3, TEXTARRAYOID), SQL_ARGUMENT(4, INT8ARRAYOID), SQL_ARGUMENT(5, TEXTOID),
		SQL_ARGUMENT(6, FLOAT8OID));
	SemsgRows run = semsg_query("SELECT lower(btrim($2)) = 'apply', coalesce(peer, '') "
								"FROM semsg_internal.run WHERE id = $1",
								SQL_ARGUMENT(0, INT8OID), SQL_ARGUMENT(1, TEXTOID));
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "semsg repair", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	int64 done = 0;

	for (Part part = {&plan, 0, 0}; part.first < plan.count; part.first = part.end)
	{
		part.end = Min(part.first + SEMSG_MAX_ENTRIES, plan.count);
		if (semsg_get_bool(&run, 0, 0))
			done += apply_part(&part, PG_GETARG_INT64(0), semsg_get_string(&run, 0, 1));
		else
			done += semsg_seal_round_with(NULL, add_part, &part).entries;
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	PG_RETURN_INT64(done);
}

PG_FUNCTION_INFO_V1(semsg_lock_applying);
Datum
semsg_lock_applying(PG_FUNCTION_ARGS pg_attribute_unused())
{
	semsg_stand_in_for_applier();
	PG_RETURN_VOID();
}
