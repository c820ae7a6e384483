/*
 * rows.h
 *		Reads a list of entries or a storage dump, in any of their formats, row by row.
 */
#ifndef SEMSG_ROWS_H
#define SEMSG_ROWS_H

#include <stdio.h>

#include "protocol/entry.h"

typedef enum SemsgFormat
{
	SEMSG_FORMAT_ANY,
	SEMSG_FORMAT_PLAIN,
	SEMSG_FORMAT_CSV,
	SEMSG_FORMAT_JSON,
	SEMSG_FORMAT_SYNCAT,
	SEMSG_FORMAT_NUL /* names as "find -print0" writes them */
} SemsgFormat;

/* The fields of a dump's rows. */
enum
{
	SEMSG_DUMP_FILENAME,
	SEMSG_DUMP_SIZE,
	SEMSG_DUMP_CHECKSUM,
	SEMSG_DUMP_MODE,
	SEMSG_DUMP_USERNAME
};

extern const SemsgCommand semsg_dump_shape;

typedef struct SemsgRows SemsgRows;

struct SemsgRows
{
	const SemsgCommand *shape; /* a command, or semsg_dump_shape */
	const char *name;          /* of the file, whose ending may tell its format */
	SemsgFormat format;
	const char *encoding; /* NULL for UTF-8, or "bytes" for none */
	const char *columns;  /* their names in order, with "-" for one to ignore, or NULL */
	int64_t skip;         /* lines at the start */

	/* Takes a row, which may be changed and does not last.  Refusing makes it a bad line. */
	bool (*take)(SemsgRows *rows, SemsgValue *values, SemsgError *error);

	/* Is told of each bad line, and says whether to read on. */
	bool (*reject)(SemsgRows *rows, int64_t line, const SemsgError *error);

	/* Is told what was assumed or left out. */
	void (*note)(SemsgRows *rows, const char *remark);
	void *context;

	int64_t taken;
	int64_t rejected;
	bool stopped;
	bool last_row_unterminated; /* so it may have been cut short */
	char recorded[64];          /* the time that a syncat dump gives, or empty */
};

/* Fails only if the file as a whole is at fault.  Bad lines are counted in "rejected". */
extern bool semsg_rows_read(SemsgRows *rows, FILE *file, SemsgError *error);

extern bool semsg_format_parse(const char *name, SemsgFormat *format, SemsgError *error);

#endif
