/*
 * cells.h
 *		Cuts lines into cells: as CSV, at blanks, or not at all.
 */
#ifndef SEMSG_CELLS_H
#define SEMSG_CELLS_H

#include <csv.h>

#include "protocol/buffer.h"
#include "protocol/error.h"

#define SEMSG_MAX_CELLS 256

/* Any other separator is the delimiter of a CSV file. */
#define SEMSG_SEPARATE_NOTHING '\0'
#define SEMSG_SEPARATE_AT_BLANKS ' '
#define SEMSG_SEPARATE_ONE_COLUMN '\x1F' /* CSV with quotes and no delimiter */

/* All zeroes is a start. */
typedef struct SemsgCells
{
	int count; /* without empty ones at the end */
	SemsgText each[SEMSG_MAX_CELLS];
	bool is_open; /* a quoted cell goes on in the next line */

	bool has_parser;
	struct csv_parser parser;
	SemsgBuffer text;
	size_t record_length;
	int seen;
	bool overflowed;
} SemsgCells;

/* The cells borrow from the line, and last until the next call. */
extern bool semsg_cells_split(SemsgCells *cells, char separator, SemsgText line, SemsgError *error);

/* Forgets an open cell and frees the memory, after which the cells can be used again. */
extern void semsg_cells_reset(SemsgCells *cells);

#endif
