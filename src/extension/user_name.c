/*
 * user_name.c
 *		The form in which the names of users are compared: a DN by its structure, any other as it
 *is.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "extension/bridge.h"
#include "security/dn.h"

PG_FUNCTION_INFO_V1(semsg_normal_user);
Datum
semsg_normal_user(PG_FUNCTION_ARGS)
{
	static SemsgBuffer normal;
	Datum name = DirectFunctionCall1(btrim1, PG_GETARG_DATUM(0));
	SemsgError error;

	semsg_buffer_reset(&normal);
	if (!semsg_dn_normalize(semsg_to_wire(semsg_varlena_bytes(name)), &normal, &error) &&
		!normal.failed)
		return name;
	return CStringGetTextDatum(semsg_display(semsg_buffer_result(&normal)));
}
