/*
 * table_commands.c
 *		What the SQL that follows users' tables cannot find out, or do, by itself.
 *
 * The callers are in triggers.sql, table_events.sql and attachment_indexes.sql.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/event_trigger.h"
#include "commands/tablecmds.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "extension/pg/compat.h"
#include "extension/pg/owner_rights.h"
#include "extension/pg/query.h"

static void
follow_action(Oid table, const AlterTableCmd *action)
{
	if (action->subtype == AT_AttachPartition || action->subtype == AT_DetachPartition ||
		action->subtype == AT_DetachPartitionFinalize)
	{
		Oid partition = RangeVarGetRelid(castNode(PartitionCmd, action->def)->name, NoLock, false);

		semsg_query("SELECT semsg_internal.follow_partition($1, $2, $3)", SQL_OID(table),
					SQL_OID(partition),
					SQL_STRING(action->subtype == AT_AttachPartition ? "attached" : "detached"));
	}
	else if (action->subtype == AT_AlterColumnType || SEMSG_SETS_EXPRESSION(action))
	{
		/* The expression after USING is kept as the column's default. */
		bool is_computed = action->subtype != AT_AlterColumnType ||
						   castNode(ColumnDef, action->def)->raw_default != NULL;

		semsg_query("SELECT semsg_internal.follow_column_type($1, $2, $3)", SQL_OID(table),
					SQL_STRING(action->name), SQL_BOOL(is_computed));
	}
}

/*
 * semsg_internal.follow_alter_table(): the event trigger for the actions that bring, take or
 * rewrite rows.  It reads the statement, whose tables are locked, under the caller's search_path.
 */
PG_FUNCTION_INFO_V1(semsg_follow_alter_table);
Datum
semsg_follow_alter_table(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not called as an event trigger");

	const Node *parsed = ((EventTriggerData *) fcinfo->context)->parsetree;

	if (!IsA(parsed, AlterTableStmt))
		PG_RETURN_VOID();

	const AlterTableStmt *statement = (const AlterTableStmt *) parsed;
	Oid table = RangeVarGetRelid(statement->relation, NoLock, true);

	for (int i = 0; OidIsValid(table) && i < list_length(statement->cmds); i++)
		follow_action(table, list_nth_node(AlterTableCmd, statement->cmds, i));
	PG_RETURN_VOID();
}

/* semsg_internal.has_rows(relation).  A foreign table is taken to have some. */
PG_FUNCTION_INFO_V1(semsg_has_rows);
Datum
semsg_has_rows(PG_FUNCTION_ARGS)
{
	Relation table = table_open(PG_GETARG_OID(0), AccessShareLock);
	bool found = table->rd_rel->relkind == RELKIND_FOREIGN_TABLE;

	if (table->rd_rel->relkind == RELKIND_RELATION)
	{
		Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
		TableScanDesc scan = table_beginscan(table, snapshot, 0, NULL);
		TupleTableSlot *slot = table_slot_create(table, NULL);

		found = table_scan_getnextslot(scan, ForwardScanDirection, slot);
		ExecDropSingleTupleTableSlot(slot);
		table_endscan(scan);
		UnregisterSnapshot(snapshot);
	}
	table_close(table, AccessShareLock);
	PG_RETURN_BOOL(found);
}

/* semsg_internal.enable_always(relation, trigger_name).  The caller must own the table. */
PG_FUNCTION_INFO_V1(semsg_enable_always);
Datum
semsg_enable_always(PG_FUNCTION_ARGS)
{
	AlterTableCmd *part = makeNode(AlterTableCmd);

	part->subtype = AT_EnableAlwaysTrig;
	part->name = pstrdup(NameStr(*PG_GETARG_NAME(1)));

	/* There is no statement for an event trigger to collect this under. */
	EventTriggerInhibitCommandCollection();
	PG_TRY();
	{
		AlterTableInternal(PG_GETARG_OID(0), list_make1(part), true);
	}
	PG_FINALLY();
	{
		EventTriggerUndoInhibitCommandCollection();
	}
	PG_END_TRY();
	CommandCounterIncrement();
	PG_RETURN_VOID();
}

/* semsg_internal.explain_as_owner(relation, query).  Planning can run the owner's functions. */
PG_FUNCTION_INFO_V1(semsg_explain_as_owner);
Datum
semsg_explain_as_owner(PG_FUNCTION_ARGS)
{
	char *sql = psprintf("EXPLAIN (FORMAT JSON) %s", text_to_cstring(PG_GETARG_TEXT_PP(1)));
	SemsgRights saved = semsg_become_table_owner(PG_GETARG_OID(0));
	char *plan = semsg_run_explain(sql, NULL);

	semsg_restore_rights(saved);
	PG_RETURN_TEXT_P(cstring_to_text(plan));
}
