/*
 * pack.c
 *		The stored form of entries.
 *
 * An entry is its command's number in one byte, then each of the command's fields as a length and
 * that many bytes.  A length is a varint (seven bits a byte, lowest first), and 0 means null.  An
 * integer's bytes are its two's complement, lowest first, in as few bytes as keep its sign.
 * Nothing is compressed here, since PostgreSQL compresses the whole pack when it stores it.
 */
#include "protocol/pack.h"

#define MAX_VARINT_SIZE 10

void
semsg_pack_start(SemsgBuffer *pack)
{
	semsg_buffer_append_byte(pack, SEMSG_PACK_VERSION);
}

static char *
put_string(char *at, SemsgText text)
{
	size_t rest = text.length;

	for (; rest >= 0x80; rest >>= 7)
		*at++ = (char) (rest | 0x80);
	*at++ = (char) rest;
	return semsg_put_text(at, text);
}

static char *
put_integer(char *at, int64_t number)
{
	uint64_t bits = (uint64_t) number;
	int length = 1;

	for (uint64_t rest = (number < 0 ? ~bits : bits) >> 7; rest > 0; rest >>= 8)
		length++;
	*at++ = (char) length;
	for (int i = 0; i < length; i++, bits >>= 8)
		*at++ = (char) bits;
	return at;
}

void
semsg_pack_append(SemsgBuffer *pack, const SemsgEntry *entry)
{
	const SemsgCommand *command = &semsg_commands[entry->command];
	size_t room = 1;

	for (int i = 0; i < command->field_count; i++)
	{
		const SemsgValue *value = &entry->values[i];

		room += MAX_VARINT_SIZE + (value->type == SEMSG_STRING ? value->text.length : 0);
	}
	if (!semsg_buffer_reserve(pack, room))
		return;

	char *at = pack->data + pack->length;

	*at++ = (char) entry->command;
	for (int i = 0; i < command->field_count; i++)
	{
		const SemsgValue *value = &entry->values[i];
		SemsgType type = command->fields[i].type;

		if (type == SEMSG_STRING && value->type == SEMSG_STRING)
			at = put_string(at, value->text);
		else if (type != SEMSG_STRING && semsg_value_is_integer(value))
			at = put_integer(at, type == SEMSG_INT32 ? (int32_t) value->number : value->number);
		else
			*at++ = 0;
	}
	pack->length = (size_t) (at - pack->data);
}

static bool
give_up(SemsgPackReader *reader, const char *problem)
{
	reader->problem = problem;
	reader->rest.length = 0;
	return false;
}

void
semsg_pack_open(SemsgPackReader *reader, SemsgText pack)
{
	*reader = (SemsgPackReader){0};
	if (pack.length == 0)
		give_up(reader, "it has no version byte");
	else if (pack.data[0] != SEMSG_PACK_VERSION)
		give_up(reader, "its version is unknown");
	else
		reader->rest = semsg_text_from(pack, 1);
}

static bool
take_field(SemsgText *rest, SemsgText *bytes)
{
	uint64_t length = 0;

	for (size_t i = 0; i < rest->length && i < MAX_VARINT_SIZE - 1; i++)
	{
		unsigned char byte = (unsigned char) rest->data[i];

		length |= (uint64_t) (byte & 0x7f) << (7 * i);
		if (byte >= 0x80)
			continue;
		if (length > rest->length - i - 1)
			return false;
		*bytes = (SemsgText){rest->data + i + 1, (size_t) length};
		*rest = semsg_text_from(*rest, i + 1 + bytes->length);
		return true;
	}
	return false;
}

static int64_t
integer_of(SemsgText bytes)
{
	uint64_t bits = (bytes.data[bytes.length - 1] & 0x80) != 0 ? UINT64_MAX : 0;

	for (size_t i = bytes.length; i > 0; i--)
		bits = bits << 8 | (unsigned char) bytes.data[i - 1];
	return (int64_t) bits;
}

bool
semsg_pack_next(SemsgPackReader *reader, SemsgEntry *entry)
{
	if (reader->rest.length == 0)
		return false;

	unsigned char id = (unsigned char) reader->rest.data[0];
	SemsgText rest = semsg_text_from(reader->rest, 1);

	if (id >= SEMSG_COMMAND_COUNT)
		return give_up(reader, "an entry's command is unknown");

	const SemsgCommand *command = &semsg_commands[id];

	entry->command = (SemsgCommandId) id;
	for (int i = 0; i < command->field_count; i++)
	{
		SemsgType type = command->fields[i].type;
		SemsgText bytes;

		if (!take_field(&rest, &bytes))
			return give_up(reader, "it ends within an entry");
		if (bytes.length == 0)
			entry->values[i] = (SemsgValue){.type = SEMSG_NULL};
		else if (type == SEMSG_STRING)
			entry->values[i] = (SemsgValue){.type = type, .text = bytes};
		else if (bytes.length <= (type == SEMSG_INT32 ? sizeof(int32_t) : sizeof(int64_t)))
			entry->values[i] = (SemsgValue){.type = type, .number = integer_of(bytes)};
		else
			return give_up(reader, "an integer is too wide");
	}
	for (int i = command->field_count; i < SEMSG_MAX_FIELDS; i++)
		entry->values[i].type = SEMSG_NULL;
	reader->rest = rest;
	return true;
}
