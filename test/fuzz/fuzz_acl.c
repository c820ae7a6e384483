/*
 * fuzz_acl.c
 *		Any bytes as an ACL.  The canonical form must be its own canonical form.
 */
#include "check.h"

#include "protocol/acl.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SemsgBuffer first = {0};
	SemsgBuffer second = {0};
	SemsgError error = {0};
	int32_t mode;
	int32_t again;

	if (semsg_acl_normalize((SemsgText){(const char *) data, size}, &first, &mode, &error))
	{
		CHECK(mode >= -1 && mode <= 0777);
		CHECK(semsg_acl_normalize(semsg_buffer_text(&first), &second, &again, &error));
		CHECK(same_bytes(&first, &second) && again == mode);
	}
	else
	{
		check_refusal(&error);
		CHECK(first.length == 0);
	}
	semsg_buffer_free(&first);
	semsg_buffer_free(&second);
	return 0;
}
