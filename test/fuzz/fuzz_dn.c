/*
 * fuzz_dn.c
 *		Whatever is accepted as a DN has a printable canonical form, which is its own.
 */
#include <openssl/err.h>
#include <stdlib.h>

#include "security/dn.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void
check(SemsgText dn)
{
	SemsgBuffer once = {0};
	SemsgBuffer twice = {0};
	SemsgError error;

	if (semsg_dn_normalize(dn, &once, &error) &&
		(!semsg_dn_normalize(semsg_buffer_text(&once), &twice, &error) ||
		 !semsg_text_equal(semsg_buffer_text(&once), semsg_buffer_text(&twice))))
		abort();
	for (size_t i = 0; i < once.length; i++)
		if (once.data[i] < ' ' || once.data[i] > '~')
			abort();
	if (ERR_peek_error() != 0)
		abort();
	semsg_buffer_free(&once);
	semsg_buffer_free(&twice);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SemsgBuffer named = {0};

	check((SemsgText){(const char *) data, size});

	/* Attribute names are compared inside OpenSSL, where the fuzzer cannot learn them. */
	semsg_buffer_append(&named, "/CN=", 4);
	semsg_buffer_append(&named, data, size);
	check(semsg_buffer_text(&named));
	check((SemsgText){named.data + 1, named.length - 1});
	semsg_buffer_free(&named);
	return 0;
}
