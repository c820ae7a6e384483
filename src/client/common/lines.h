/*
 * lines.h
 *		Lines as editors and pasting leave them, in the configuration file and in lists alike.
 */
#ifndef SEMSG_LINES_H
#define SEMSG_LINES_H

#include "protocol/text.h"

/* The length of the byte order mark that the text starts with, or 0. */
extern size_t semsg_byte_order_mark(SemsgText text);

/*
 * Takes a line that ends in LF, CRLF or CR from "rest".  False, with nothing taken, if there is no
 * whole one.  "is_all" says that no more text follows.
 */
extern bool semsg_take_line(SemsgText *rest, bool is_all, SemsgText *line);

/* Drops blanks from both ends, and the no-break spaces that pasting leaves. */
extern SemsgText semsg_trim_blanks(SemsgText text);

/* Whether the text starts with "scheme://". */
extern bool semsg_starts_with_scheme(SemsgText text);

#endif
