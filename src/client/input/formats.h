/*
 * formats.h
 *		The reader of each format, and how they hand over what they find.
 */
#ifndef SEMSG_FORMATS_H
#define SEMSG_FORMATS_H

#include "client/input/rows.h"
#include "client/input/source.h"

extern bool semsg_read_table(SemsgRows *rows, SemsgSource *source, SemsgError *error);
extern bool semsg_read_json_lines(SemsgRows *rows, SemsgSource *source, SemsgError *error);
extern bool semsg_read_syncat(SemsgRows *rows, SemsgSource *source, SemsgError *error);

/* Takes the row if there is one, and else rejects the line for "error". */
extern void semsg_rows_deliver(SemsgRows *rows, int64_t line, SemsgValue *row, SemsgError *error);

extern void semsg_rows_note(SemsgRows *rows, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Refuses text that is not UTF-8, unless the user has said that it is raw bytes. */
extern bool semsg_rows_check_encoding(const SemsgRows *rows, SemsgText text, SemsgError *error);

#endif
