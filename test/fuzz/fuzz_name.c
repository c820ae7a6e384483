/*
 * fuzz_name.c
 *		Any bytes as a file name.
 */
#include "check.h"

#include <strings.h>

#include "protocol/name.h"

static void
check_components(SemsgText normal)
{
	char closed[SEMSG_MAX_NAME + 3];

	CHECK(memchr(normal.data, '\0', normal.length) == NULL);
	(void) snprintf(closed, sizeof(closed), "%s%.*s/", normal.data[0] == '/' ? "" : "/",
					(int) normal.length, normal.data);
	CHECK(strstr(closed, "/./") == NULL && strstr(closed, "/../") == NULL);
	CHECK(strstr(closed, "//") == NULL || normal.length == 1);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SemsgText name = {(const char *) data, size};
	SemsgNameSpace space;
	SemsgNameSpace other_space;
	SemsgText normal;
	SemsgText again;
	SemsgError error = {0};

	if (!semsg_name_normalize(name, &space, &normal, &error))
	{
		check_refusal(&error);
		return 0;
	}
	CHECK(normal.length > 0 && normal.length <= size);
	check_components(normal);
	CHECK(semsg_name_normalize(normal, &other_space, &again, &error));
	CHECK(again.data == normal.data && again.length == normal.length);
	CHECK(semsg_name_within(normal, normal));
	CHECK(semsg_name_within(normal, semsg_text("/")) ==
		  (name.data[0] == '/' || (size >= 8 && strncasecmp(name.data, "file:///", 8) == 0)));
	return 0;
}
