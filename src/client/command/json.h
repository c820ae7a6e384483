/*
 * json.h
 *		Entries as JSON lines, in the form that "semsg send" reads.
 */
#ifndef SEMSG_JSON_H
#define SEMSG_JSON_H

#include <jansson.h>
#include <stdio.h>

#include "protocol/entry.h"

/* Text that is not UTF-8 goes in hex, under the key with "_hex" added.  False if memory ran out. */
extern bool semsg_json_set_text(json_t *object, const char *key, SemsgText text);

/*
 * Writes a line with the command, the fields that are present, and then the members of "more",
 * which may be NULL.  False on any failure.
 */
extern bool semsg_json_write_row(FILE *out, const SemsgCommand *shape, const SemsgValue *values,
								 json_t *more);
extern bool semsg_json_write_line(FILE *out, const json_t *object);

#endif
