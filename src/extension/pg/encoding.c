/*
 * encoding.c
 *		Between text datums in the database's encoding and the UTF-8 of the wire.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "extension/pg/compat.h"
#include "extension/pg/encoding.h"

SemsgText
semsg_varlena_bytes(Datum value)
{
	struct varlena *plain = PG_DETOAST_DATUM_PACKED(value);

	return (SemsgText){VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain)};
}

SemsgText *
semsg_array_elements(ArrayType *array, int *count)
{
	Datum *values;
	bool *nulls;

	deconstruct_array(array, ARR_ELEMTYPE(array), -1, false, TYPALIGN_INT, &values, &nulls, count);

	SemsgText *elements = palloc(*count * sizeof(SemsgText));

	for (int i = 0; i < *count; i++)
		elements[i] = nulls[i] ? (SemsgText){0} : semsg_varlena_bytes(values[i]);
	return elements;
}

static bool
database_needs_conversion(void)
{
	return GetDatabaseEncoding() != PG_UTF8 && GetDatabaseEncoding() != PG_SQL_ASCII;
}

SemsgText
semsg_to_wire(SemsgText local)
{
	if (!database_needs_conversion())
		return local;

	const char *converted = pg_server_to_any(local.data, (int) local.length, PG_UTF8);

	return converted == local.data ? local : semsg_text(converted);
}

char *
semsg_string_to_wire(const char *local)
{
	return local ? pg_server_to_any(local, (int) strlen(local), PG_UTF8) : NULL;
}

text *
semsg_from_wire(SemsgText wire)
{
	int length = (int) wire.length;

	if (length == 0)
		return cstring_to_text("");
	if (!database_needs_conversion())
		return pg_verifymbstr(wire.data, length, true) ? cstring_to_text_with_len(wire.data, length)
													   : NULL;

	/* Finding the conversion reads a catalog. */
	Oid conversion = IsTransactionState()
						 ? FindDefaultConversionProc(PG_UTF8, GetDatabaseEncoding())
						 : InvalidOid;
	int room = length * MAX_CONVERSION_GROWTH + 1;
	char *converted = palloc(room);

	if (!OidIsValid(conversion) ||
		pg_do_encoding_conversion_buf(conversion, PG_UTF8, GetDatabaseEncoding(),
									  (unsigned char *) wire.data, length,
									  (unsigned char *) converted, room, true) != length)
		return NULL;
	return cstring_to_text(converted);
}

static char *
display(SemsgText wire, const char *backslash)
{
	text *exact = semsg_from_wire(wire);
	StringInfoData escaped;

	if (exact)
		return text_to_cstring(exact);

	initStringInfo(&escaped);
	for (size_t i = 0; i < wire.length; i++)
	{
		if (wire.data[i] == '\0' || IS_HIGHBIT_SET(wire.data[i]))
			appendStringInfo(&escaped, "%sx%02x", backslash, (unsigned char) wire.data[i]);
		else
			appendStringInfoChar(&escaped, wire.data[i]);
	}
	return escaped.data;
}

char *
semsg_display(SemsgText wire)
{
	return display(wire, "\\");
}

char *
semsg_display_json(SemsgText wire)
{
	return display(wire, "\\\\");
}
