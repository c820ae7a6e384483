/*
 * text.c
 *		Comparing, printing and reading byte strings.
 *
 * The C library's routines for characters and numbers want a final NUL and follow the locale, and
 * snprintf is too slow for a million fields a second, so the few that are needed are here.
 */
#include "protocol/text.h"

#define ELLIPSIS "..."

int
semsg_text_compare(SemsgText a, SemsgText b)
{
	size_t shared = a.length < b.length ? a.length : b.length;
	int order = shared > 0 ? memcmp(a.data, b.data, shared) : 0;

	return order != 0 ? order : (a.length > b.length) - (a.length < b.length);
}

SemsgText
semsg_text_trim(SemsgText text)
{
	while (text.length > 0 && semsg_is_space(text.data[0]))
		text = semsg_text_from(text, 1);
	while (text.length > 0 && semsg_is_space(text.data[text.length - 1]))
		text.length--;
	return text;
}

size_t
semsg_text_character(SemsgText text, uint32_t *code_point)
{
	static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
	const unsigned char *bytes = (const unsigned char *) text.data;

	if (text.length == 0)
		return 0;
	*code_point = bytes[0];
	if (bytes[0] < 0x80)
		return 1;

	size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;

	if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > text.length)
		return 0;

	uint32_t code = bytes[0] & (0x7fU >> length);

	for (size_t i = 1; i < length; i++)
	{
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	*code_point = code;
	return length;
}

static bool
is_control(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0);
}

const char *
semsg_text_printable(SemsgText text, char *out, size_t size)
{
	static const char digits[] = "0123456789abcdef";
	size_t used = 0;
	size_t cut = 0; /* the last character boundary that leaves room for the ellipsis */

	if (size == 0)
		return "";
	while (text.length > 0)
	{
		uint32_t code;
		size_t length = semsg_text_character(text, &code);
		unsigned char byte = (unsigned char) text.data[0];
		char escape[] = {'\\', 'x', digits[byte >> 4], digits[byte & 15]};
		SemsgText shown = {text.data, length};

		if (length == 0 || is_control(code))
		{
			shown = (SemsgText){escape, sizeof(escape)};
			length = 1;
		}
		if (shown.length >= size - used)
		{
			used = size < sizeof(ELLIPSIS) ? size - 1 : cut + strlen(ELLIPSIS);
			memset(out + cut, '.', used - cut);
			break;
		}
		memcpy(out + used, shown.data, shown.length);
		used += shown.length;
		if (used + sizeof(ELLIPSIS) <= size)
			cut = used;
		text = semsg_text_from(text, length);
	}
	out[used] = '\0';
	return out;
}

bool
semsg_text_to_integer(SemsgText text, int64_t *number)
{
	bool negative = text.length > 0 && text.data[0] == '-';
	size_t start = negative || (text.length > 0 && text.data[0] == '+') ? 1 : 0;
	int64_t sum = 0;

	if (start == text.length)
		return false;
	for (size_t i = start; i < text.length; i++)
	{
		int digit = text.data[i] - '0';

		if (!semsg_is_digit(text.data[i]) || __builtin_mul_overflow(sum, 10, &sum) ||
			__builtin_add_overflow(sum, negative ? -digit : digit, &sum))
			return false;
	}
	*number = sum;
	return true;
}

SemsgText
semsg_text_from_integer(int64_t number, char space[SEMSG_INTEGER_SIZE])
{
	uint64_t rest = number < 0 ? 0 - (uint64_t) number : (uint64_t) number;
	size_t start = SEMSG_INTEGER_SIZE;

	do
	{
		space[--start] = (char) ('0' + rest % 10);
		rest /= 10;
	} while (rest > 0);
	if (number < 0)
		space[--start] = '-';
	return (SemsgText){space + start, SEMSG_INTEGER_SIZE - start};
}
