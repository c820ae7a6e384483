/*
 * openssl_error.c
 *		Turns a failure of OpenSSL into a SemsgError.
 */
#include "security/openssl_error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

void
semsg_openssl_begin(void)
{
	ERR_clear_error();
	errno = 0;
}

bool
semsg_openssl_fail(SemsgError *error, const char *format, ...)
{
	/*
	 * OpenSSL 3.0 also reports some bad input as ERR_R_MALLOC_FAILURE.  Believing that would let a
	 * stranger's message pass for a local fault.
	 */
	bool out_of_memory = errno == ENOMEM;
	const char *reason = ERR_reason_error_string(ERR_peek_error());
	char what[sizeof(error->message)];
	va_list arguments;

	ERR_clear_error();
	if (out_of_memory)
		return semsg_fail_out_of_memory(error);
	va_start(arguments, format);
	(void) vsnprintf(what, sizeof(what), format, arguments);
	va_end(arguments);
	return reason ? semsg_fail(error, "%s: %s", what, reason) : semsg_fail(error, "%s", what);
}
