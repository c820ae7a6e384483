/*
 * lines.c
 *		Takes and trims lines.
 */
#include "client/common/lines.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define NO_BREAK_SPACE "\xC2\xA0"

size_t
semsg_byte_order_mark(SemsgText text)
{
	const SemsgText mark = SEMSG_LITERAL(BYTE_ORDER_MARK);

	return semsg_text_starts_with(text, mark) ? mark.length : 0;
}

bool
semsg_take_line(SemsgText *rest, bool is_all, SemsgText *line)
{
	size_t length = 0;

	if (rest->length == 0)
		return false;
	while (length < rest->length && rest->data[length] != '\n' && rest->data[length] != '\r')
		length++;

	SemsgText end = semsg_text_from(*rest, length);

	if (!is_all && (end.length == 0 || semsg_text_equal(end, SEMSG_LITERAL("\r"))))
		return false;
	*line = (SemsgText){rest->data, length};
	*rest = semsg_text_from(
		end, semsg_text_starts_with(end, SEMSG_LITERAL("\r\n")) ? 2 : end.length > 0);
	return true;
}

SemsgText
semsg_trim_blanks(SemsgText text)
{
	const SemsgText space = SEMSG_LITERAL(NO_BREAK_SPACE);

	for (;;)
	{
		text = semsg_text_trim(text);
		if (semsg_text_starts_with(text, space))
			text = semsg_text_from(text, space.length);
		else if (text.length >= space.length &&
				 semsg_text_equal(semsg_text_from(text, text.length - space.length), space))
			text.length -= space.length;
		else
			return text;
	}
}

bool
semsg_starts_with_scheme(SemsgText text)
{
	size_t length = 0;

	while (length < text.length && (semsg_is_letter(text.data[length]) ||
									semsg_is_digit(text.data[length]) || text.data[length] == '+'))
		length++;
	return length > 0 && semsg_is_letter(text.data[0]) &&
		   semsg_text_starts_with(semsg_text_from(text, length), SEMSG_LITERAL("://"));
}
