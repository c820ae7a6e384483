/*
 * mode.c
 *		Permission bits as people write them.
 */
#include "protocol/mode.h"

#define LETTER_COUNT 9

static const char permission_letters[] = "rwxrwxrwx";

/* In each triple's last place: set-user-id, set-group-id and sticky, with and without execute. */
static const char special_with_execute[] = "sst";
static const char special_alone[] = "SST";

static bool
is_one_of(char c, const char *characters)
{
	return c != '\0' && strchr(characters, c) != NULL;
}

static bool
parse_octal(SemsgText text, int32_t *mode)
{
	int32_t bits = 0;

	for (size_t i = 0; i < text.length; i++)
	{
		if (text.data[i] < '0' || text.data[i] > '7')
			return false;
		bits = bits * 8 + (text.data[i] - '0');
		if (bits > SEMSG_MODE_MASK)
			return false;
	}
	*mode = bits;
	return text.length > 0;
}

/* *file_type gets the letter that ls puts first, or NUL if there is none. */
static bool
parse_letters(SemsgText text, int32_t *mode, char *file_type)
{
	int32_t bits = 0;
	char type = '\0';

	/* ls marks a file that has an ACL, a security context or extended attributes. */
	if (text.length > LETTER_COUNT && is_one_of(text.data[text.length - 1], "+.@"))
		text.length--;
	if (text.length == LETTER_COUNT + 1 && is_one_of(text.data[0], "-dlbcps"))
	{
		type = text.data[0];
		text = semsg_text_from(text, 1);
	}
	if (text.length != LETTER_COUNT)
		return false;
	for (int i = 0; i < LETTER_COUNT; i++)
	{
		char c = text.data[i];

		if (c == permission_letters[i])
			bits |= 0400 >> i;
		else if (i % 3 == 2 && c == special_with_execute[i / 3])
			bits |= 0400 >> i | 04000 >> (i / 3);
		else if (i % 3 == 2 && c == special_alone[i / 3])
			bits |= 04000 >> (i / 3);
		else if (c != '-')
			return false;
	}
	*mode = bits;
	*file_type = type;
	return true;
}

bool
semsg_mode_parse(SemsgText text, int32_t *mode, SemsgError *error)
{
	SemsgText trimmed = semsg_text_trim(text);
	char file_type;

	if (parse_octal(trimmed, mode) || parse_letters(trimmed, mode, &file_type))
		return true;
	semsg_fail(error, "invalid mode \"%s\"", SEMSG_EXCERPT(text));
	return semsg_hint(
		error, "Write it in octal up to 7777, as in \"644\", or in letters, as in \"rw-r--r--\".");
}

static void
format_letters(int32_t mode, char file_type, char *out)
{
	if (file_type != '\0')
		*out++ = file_type;
	for (int i = 0; i < LETTER_COUNT; i++)
	{
		bool allowed = (mode & 0400 >> i) != 0;

		if (i % 3 == 2 && (mode & 04000 >> (i / 3)) != 0)
			out[i] = (allowed ? special_with_execute : special_alone)[i / 3];
		else
			out[i] = (char) (allowed ? permission_letters[i] : '-');
	}
	out[LETTER_COUNT] = '\0';
}

void
semsg_mode_format(int32_t mode, SemsgText example, char out[SEMSG_MODE_TEXT_SIZE])
{
	int32_t ignored;
	char file_type;

	mode &= SEMSG_MODE_MASK;
	example = semsg_text_trim(example);
	if (parse_letters(example, &ignored, &file_type))
	{
		format_letters(mode, file_type, out);
		return;
	}

	int digits = mode <= 0777 && example.length <= 3 && parse_octal(example, &ignored) ? 3 : 4;

	out[digits] = '\0';
	for (int i = digits - 1; i >= 0; i--, mode /= 8)
		out[i] = (char) ('0' + mode % 8);
}
