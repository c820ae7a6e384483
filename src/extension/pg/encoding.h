/*
 * encoding.h
 *		Between text datums in the database's encoding and the UTF-8 of the wire.
 *
 * A SQL_ASCII database's bytes pass as they are, in both directions.
 */
#ifndef SEMSG_ENCODING_H
#define SEMSG_ENCODING_H

#include "utils/array.h"

#include "protocol/text.h"

/* Returns the bytes of a text or bytea datum, detoasted. */
extern SemsgText semsg_varlena_bytes(Datum value);

/* Returns the elements of a text[] or bytea[].  A NULL has a null pointer. */
extern SemsgText *semsg_array_elements(ArrayType *array, int *count);

/* These convert from the database's encoding.  The results may point into the arguments. */
extern SemsgText semsg_to_wire(SemsgText local);
extern char *semsg_string_to_wire(const char *local);

/* Converts to the database's encoding.  Returns NULL if that cannot hold the text. */
extern text *semsg_from_wire(SemsgText wire);

/* Never fails, even outside a transaction: what cannot be held is written as \xNN. */
extern char *semsg_display(SemsgText wire);

/* The same for JSON, in whose strings that backslash must be doubled. */
extern char *semsg_display_json(SemsgText wire);

#endif
