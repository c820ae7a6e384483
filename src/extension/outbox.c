/*
 * outbox.c
 *		Queues entries in the writer's transaction.
 *
 * Entries are packed into a buffer, which goes to the table as one compressed row when it is full
 * and before commit.  A row for each entry would cost many times the WAL.
 *
 * A buffer that fills inside a savepoint also writes its parents' entries, and rolling back takes
 * that row away.  So those entries stay in the buffer until the savepoint has been released, and
 * each savepoint that changes the buffer first notes how to put it back.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/fmgrprotos.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "extension/bridge.h"
#include "extension/compat.h"
#include "extension/locks.h"
#include "extension/name_map.h"
#include "extension/outbox.h"
#include "extension/query.h"
#include "extension/wake.h"

#define CHUNK_BYTES 131072

/* How far the buffer is filled, and how much of that is in the table. */
typedef struct Extent
{
	size_t length;
	size_t written;
	int unwritten_entries;
} Extent;

typedef struct Savepoint
{
	struct Savepoint *outer;
	int nesting;
	Extent before;
} Savepoint;

static SemsgBuffer buffer;
static size_t written;
static int unwritten_entries;
static Savepoint *savepoints;
static bool committing;

/* Drops what is in the table, except what an open savepoint may need again. */
static void
forget_written(void)
{
	size_t kept = savepoints ? savepoints->before.length : 0;

	if (written <= kept)
		return;
	memmove(buffer.data + kept, buffer.data + written, buffer.length - written);
	buffer.length -= written - kept;
	written = kept;
}

static void
prepare_to_change(void)
{
	int nesting = GetCurrentTransactionNestLevel();

	if (nesting == (savepoints ? savepoints->nesting : 1))
		return;

	forget_written();

	Savepoint *savepoint = MemoryContextAlloc(TopTransactionContext, sizeof(Savepoint));

	*savepoint = (Savepoint){savepoints, nesting, {buffer.length, written, unwritten_entries}};
	savepoints = savepoint;
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId own pg_attribute_unused(),
						SubTransactionId parent pg_attribute_unused(),
						void *argument pg_attribute_unused())
{
	Savepoint *savepoint = savepoints;

	if (!savepoint || savepoint->nesting < GetCurrentTransactionNestLevel())
		return;

	if (event == SUBXACT_EVENT_ABORT_SUB)
	{
		buffer.length = savepoint->before.length;
		written = savepoint->before.written;
		unwritten_entries = savepoint->before.unwritten_entries;
	}
	else if (event != SUBXACT_EVENT_COMMIT_SUB)
		return;
	else if (--savepoint->nesting > (savepoint->outer ? savepoint->outer->nesting : 1))
		return; /* the parent had not changed the buffer, and takes the note over */

	savepoints = savepoint->outer;
	pfree(savepoint);
}

/*
 * Like nextval(), which would change what lastval() tells the application.  The transaction gets
 * its id first: the drain relies on that.
 */
static int64
draw_chunk_id(void)
{
	Datum sequence = ObjectIdGetDatum(semsg_internal_relation("outbox_chunk_id"));
	bool read_only = XactReadOnly;
	Oid user;
	int security;

	(void) GetCurrentTransactionId();
	LockRelationOid(DatumGetObjectId(sequence), RowExclusiveLock);
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, security | SECURITY_LOCAL_USERID_CHANGE);
	XactReadOnly = false; /* it may have been set since the entries were queued */

	semsg_lock(SEMSG_LOCK_OUTBOX_ID, ExclusiveLock);

	int64 id = DatumGetInt64(DirectFunctionCall1(pg_sequence_last_value, sequence)) + 1;

	(void) DirectFunctionCall2(setval_oid, sequence, Int64GetDatum(id));
	semsg_unlock(SEMSG_LOCK_OUTBOX_ID, ExclusiveLock);

	XactReadOnly = read_only;
	SetUserIdAndSecContext(user, security);
	return id;
}

/* There may be more than the primary key, as during and after a failed REINDEX CONCURRENTLY. */
static bool
has_plain_indexes(Relation table)
{
	List *indexes = RelationGetIndexList(table);
	bool plain = OidIsValid(table->rd_pkindex);
	ListCell *cell;

	foreach (cell, indexes)
	{
		HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));

		if (!HeapTupleIsValid(tuple))
			continue;
		plain = plain && ((Form_pg_index) GETSTRUCT(tuple))->indimmediate &&
				!((Form_pg_index) GETSTRUCT(tuple))->indisexclusion &&
				heap_attisnull(tuple, Anum_pg_index_indexprs, NULL) &&
				heap_attisnull(tuple, Anum_pg_index_indpred, NULL);
		ReleaseSysCache(tuple);
	}
	list_free(indexes);
	return plain;
}

Relation
semsg_outbox_open(void)
{
	Oid oid = semsg_internal_relation("outbox_chunk");
	Relation table = OidIsValid(oid) ? try_table_open(oid, RowExclusiveLock) : NULL;

	/* It is written without the executor, which would cope with anything. */
	if (table && (table->rd_rel->relkind != RELKIND_RELATION ||
				  RelationGetNumberOfAttributes(table) != SEMSG_CHUNK_COLUMNS ||
				  !superuser_arg(table->rd_rel->relowner) || !has_plain_indexes(table)))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("semsg's outbox does not have the columns and the index that its "
							   "library expects")));
	return table;
}

static bytea *
unwritten_pack(void)
{
	size_t length = buffer.length - written;
	bytea *pack = palloc(VARHDRSZ + 1 + length);

	SET_VARSIZE(pack, VARHDRSZ + 1 + length);
	VARDATA(pack)[0] = SEMSG_PACK_VERSION;
	memcpy(VARDATA(pack) + 1, buffer.data + written, length);
	return pack;
}

/*
 * The id is drawn now, while the transaction holds the locks on the rows that it has changed.  So
 * the order of ids is the order of changes to each file.
 */
static void
insert_chunk(Relation table)
{
	bytea *pack = unwritten_pack();
	bool nulls[SEMSG_CHUNK_COLUMNS] = {0};
	Datum values[SEMSG_CHUNK_COLUMNS] = {[SEMSG_CHUNK_ID] = Int64GetDatum(draw_chunk_id()),
										 [SEMSG_CHUNK_QUEUED_AT] =
											 TimestampTzGetDatum(GetCurrentTimestamp()),
										 [SEMSG_CHUNK_ENTRIES] = Int32GetDatum(unwritten_entries),
										 [SEMSG_CHUNK_PACK] = PointerGetDatum(pack)};
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(table), values, nulls);

	PushActiveSnapshot(ActiveSnapshotSet() ? GetActiveSnapshot() : GetTransactionSnapshot());
	CatalogTupleInsert(table, tuple);
	PopActiveSnapshot();
	heap_freetuple(tuple);
	pfree(pack);
}

void
semsg_outbox_write(void)
{
	if (unwritten_entries == 0)
		return;

	prepare_to_change();

	Relation table = semsg_outbox_open();

	if (table)
	{
		insert_chunk(table);
		table_close(table, NoLock);
		semsg_wake_at_commit(SEMSG_PUBLISHER, SEMSG_NEWS_OUTBOX);
	}
	written = buffer.length;
	unwritten_entries = 0;
	forget_written();
}

void
semsg_outbox_add(const SemsgEntry *entry)
{
	/* A parallel worker's buffer would never be written. */
	PreventCommandIfParallelMode("a notification");

	SemsgText file = semsg_entry_file(entry);
	SemsgText name = semsg_is_notification(entry->command) ? semsg_name_to_send(file) : file;
	SemsgEntry mapped;
	SemsgError error;

	if (name.data != file.data)
	{
		mapped = *entry;
		mapped.values[semsg_commands[entry->command].file_field].text = name;
		entry = &mapped;
	}

	if (!semsg_entry_check(entry, &error))
		semsg_raise(ERRCODE_INVALID_PARAMETER_VALUE, &error);
	PreventCommandIfReadOnly("a notification");
	prepare_to_change();

	size_t length = buffer.length;

	semsg_pack_append(&buffer, entry);
	if (buffer.failed)
	{
		buffer.failed = false;
		buffer.length = length;
		semsg_raise_out_of_memory();
	}
	unwritten_entries++;

	/* Another extension's commit callback may still change rows after ours has run. */
	if (buffer.length - written >= CHUNK_BYTES || committing)
		semsg_outbox_write();
}

static void
at_transaction_event(XactEvent event, void *argument pg_attribute_unused())
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
	{
		committing = true;
		semsg_outbox_write();
		return;
	}

	semsg_buffer_reset(&buffer);
	written = 0;
	unwritten_entries = 0;
	savepoints = NULL;
	committing = false;
}

void
semsg_install_outbox_callbacks(void)
{
	RegisterXactCallback(at_transaction_event, NULL);
	RegisterSubXactCallback(at_subtransaction_event, NULL);
}

PG_FUNCTION_INFO_V1(semsg_buffered_pack);
Datum
semsg_buffered_pack(PG_FUNCTION_ARGS)
{
	if (unwritten_entries == 0)
		PG_RETURN_NULL();
	PG_RETURN_BYTEA_P(unwritten_pack());
}
