/*
 * fuzz_mode.c
 *		Any bytes as a mode, and as the example of a style.
 */
#include "check.h"

#include "protocol/mode.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SemsgText text = {(const char *) data, size};
	SemsgError error = {0};
	char written[SEMSG_MODE_TEXT_SIZE];
	int32_t mode = 0;
	int32_t again = -1;

	if (!semsg_mode_parse(text, &mode, &error))
		check_refusal(&error);
	CHECK(mode >= 0 && mode <= SEMSG_MODE_MASK);
	semsg_mode_format(mode, text, written);
	CHECK(semsg_mode_parse(semsg_text(written), &again, &error) && again == mode);
	return 0;
}
