/*
 * stream_name.c
 *		Reading the name of a stream.
 */
#include "wire/stream_name.h"

#define MAX_SEQUENCE_DIGITS 18

/* Takes "ID." off the front of *rest, and returns false if it is not there. */
static bool
take_id(SemsgText *rest, SemsgText *id)
{
	if (rest->length <= SEMSG_STREAM_ID_LENGTH || rest->data[SEMSG_STREAM_ID_LENGTH] != '.')
		return false;
	for (size_t i = 0; i < SEMSG_STREAM_ID_LENGTH; i++)
	{
		if (!semsg_is_digit(rest->data[i]) && (rest->data[i] < 'a' || rest->data[i] > 'f'))
			return false;
	}
	*id = (SemsgText){rest->data, SEMSG_STREAM_ID_LENGTH};
	*rest = semsg_text_from(*rest, SEMSG_STREAM_ID_LENGTH + 1);
	return true;
}

/* The number has no sign, and is above 0. */
static bool
read_sequence(SemsgText text, int64_t *sequence)
{
	return text.length <= MAX_SEQUENCE_DIGITS && semsg_text_to_integer(text, sequence) &&
		   semsg_is_digit(text.data[0]) && *sequence > 0;
}

SemsgStreamName
semsg_read_stream_name(SemsgText name)
{
	SemsgStreamName parts;
	SemsgText rest = name;

	if (take_id(&rest, &parts.id) && take_id(&rest, &parts.previous_id) &&
		read_sequence(rest, &parts.previous_sequence))
		return parts;
	return (SemsgStreamName){.id = name};
}
