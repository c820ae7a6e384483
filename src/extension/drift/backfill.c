/*
 * backfill.c
 *		Seals one batch of a listing.
 *
 * The batch is read in a snapshot whose outbox has just been drained.  So every change that it
 * shows has gone before it, and every change that it does not show comes after.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "extension/common/filter.h"
#include "extension/common/takeover.h"
#include "extension/drift/file_state.h"
#include "extension/pg/raise.h"
#include "extension/send/seal.h"

typedef struct Batch
{
	SemsgScan scan;
	uint32 commands;
	SemsgBatcher *batcher; /* NULL until the batch is read */
	int entries;
	int64 incomplete;
} Batch;

/* AddReplica makes a file available, which would be wrong unless FileNotAvailable follows it. */
static bool
would_revive(const SemsgListedFile *file, const SemsgFileState *state, uint32 commands)
{
	const SemsgArgument *available = &file->parts[SEMSG_PART_AVAILABLE];

	return state->count > 0 && state->entries[0].command == SEMSG_ADD_REPLICA &&
		   !available->is_null && !DatumGetBool(available->value) &&
		   !(commands & SEMSG_COMMAND_BIT(SEMSG_FILE_NOT_AVAILABLE));
}

static void
add_file(SemsgScan *scan, const SemsgListedFile *file)
{
	Batch *batch = scan->state;
	SemsgFileState state;
	SemsgError error;

	semsg_read_file_state(file, batch->commands, &state);
	if (would_revive(file, &state, batch->commands))
	{
		semsg_read_file_state(file, batch->commands & ~SEMSG_COMMAND_BIT(SEMSG_ADD_REPLICA),
							  &state);
		state.incomplete = true;
	}
	for (int i = 0; i < state.count; i++)
	{
		if (!semsg_batcher_add(batch->batcher, &state.entries[i], &error))
			semsg_raise(ERRCODE_INVALID_PARAMETER_VALUE, &error);
	}
	batch->entries += state.count;
	batch->incomplete += state.incomplete;
}

static int
read_batch(SemsgBatcher *batcher, void *argument)
{
	Batch *batch = argument;

	batch->batcher = batcher;
	semsg_scan(&batch->scan);
	return batch->entries;
}

PG_FUNCTION_INFO_V1(semsg_backfill_batch);
Datum
semsg_backfill_batch(PG_FUNCTION_ARGS)
{
	SemsgDrainCursor cursor = {0};

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1) || PG_ARGISNULL(2) || PG_ARGISNULL(3))
		elog(ERROR, "only the batch key may be NULL");

	Batch batch = {.scan = semsg_scan_for_run(PG_GETARG_HEAPTUPLEHEADER(1)),
				   .commands = semsg_commands_from_array(PG_GETARG_ARRAYTYPE_P(2))};

	batch.scan.source = semsg_source_from_sql(PG_GETARG_DATUM(0));
	batch.scan.batch_size = PG_GETARG_INT32(3);
	batch.scan.batch_key = PG_ARGISNULL(4) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(4));
	batch.scan.visit = add_file;
	batch.scan.state = &batch;

	semsg_take_over_sealing();
	semsg_lock_listing(&batch.scan);
	(void) semsg_seal_round_with(&cursor, read_batch, &batch);
	return semsg_record(fcinfo, SQL_BOOL(batch.batcher != NULL), SQL_STRING(batch.scan.batch_key),
						SQL_INT(batch.scan.files), SQL_INT(batch.entries),
						SQL_INT(batch.scan.invalid + batch.incomplete));
}
