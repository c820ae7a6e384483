/*
 * test_stream_name.c
 *		Reading the names of streams.
 */
#include "support_protocol.h"

#include "wire/stream_name.h"

#define ID "0123456789abcdef0123456789abcdef"
#define PREVIOUS "ffffffffffffffffffffffffffffffff"

TEST(a_name_tells_what_the_stream_follows)
{
	SemsgStreamName parts = semsg_read_stream_name(SEMSG_LITERAL(ID "." PREVIOUS ".42"));

	assert_true(semsg_text_equal(parts.id, SEMSG_LITERAL(ID)));
	assert_true(semsg_text_equal(parts.previous_id, SEMSG_LITERAL(PREVIOUS)));
	assert_int_equal(parts.previous_sequence, 42);
}

TEST(any_other_name_is_opaque)
{
	static const char *const names[] = {
		"",
		ID,
		"b.a.2",
		ID "." PREVIOUS ".",
		ID "." PREVIOUS ".0",
		ID "." PREVIOUS ".+1",
		ID "." PREVIOUS ".1x",
		ID "." PREVIOUS ".1000000000000000000",
		ID ".FFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFF.1",
	};

	for (EACH(name, names))
	{
		SemsgStreamName parts = semsg_read_stream_name(semsg_text(*name));

		assert_true(semsg_text_equal(parts.id, semsg_text(*name)));
		assert_int_equal(parts.previous_id.length, 0);
		assert_int_equal(parts.previous_sequence, 0);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_name_tells_what_the_stream_follows),
		cmocka_unit_test(any_other_name_is_opaque),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
