/*
 * mapping.h
 *		Reads the rows of an attached table as attach() mapped them.
 */
#ifndef SEMSG_MAPPING_H
#define SEMSG_MAPPING_H

#include "executor/spi.h"
#include "executor/tuptable.h"
#include "utils/relcache.h"

#include "extension/query.h"
#include "protocol/command.h"

/* The columns for AddReplica come first, in the order of its fields. */
typedef enum SemsgPart
{
	SEMSG_PART_LFN = 0,
	SEMSG_PART_MODE = 2,
	SEMSG_PART_SIZE = 3,
	SEMSG_PART_FILENAME = 7,
	SEMSG_PART_USERNAME = SEMSG_MAX_FIELDS,
	SEMSG_PART_GROUPNAME,
	SEMSG_PART_ACL,
	SEMSG_PART_AVAILABLE,
	SEMSG_PART_COUNT
} SemsgPart;

typedef struct SemsgColumn
{
	AttrNumber number; /* invalid if the part is not mapped */
	Oid type;          /* below any domain */
	int16 length;
	bool by_value;
} SemsgColumn;

typedef struct SemsgMapping
{
	Oid table; /* the hash key: the attached table or one of its partitions */
	bool valid;
	Oid attached;
	uint32 send;  /* a bit for each command */
	bool indexed; /* by file name */
	SemsgColumn columns[SEMSG_PART_COUNT];
	SPIPlanPtr lookup;
} SemsgMapping;

/* A part that is not mapped is null. */
typedef struct SemsgFileRow
{
	SemsgArgument parts[SEMSG_PART_COUNT];
} SemsgFileRow;

extern SemsgMapping *semsg_mapping_of(Relation table);
extern void semsg_read_file_row(const SemsgMapping *mapping, TupleTableSlot *slot,
								SemsgFileRow *row);

/* Finds the row that has this name now, in any partition. */
extern bool semsg_find_file_row(SemsgMapping *mapping, SemsgArgument filename, SemsgFileRow *row);

#endif
