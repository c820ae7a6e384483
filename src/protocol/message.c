/*
 * message.c
 *		The two sorted maps that make a message.
 */
#include "protocol/message.h"

#include <stdlib.h>

#include "protocol/buffer.h"

#define FIRST_CAPACITY 16

void
semsg_message_reset(SemsgMessage *message)
{
	message->header.count = 0;
	message->body.count = 0;
	semsg_arena_free(&message->arena);
}

void
semsg_message_free(SemsgMessage *message)
{
	free(message->header.fields);
	free(message->body.fields);
	semsg_arena_free(&message->arena);
	*message = (SemsgMessage){0};
}

bool
semsg_map_append(SemsgFieldMap *map, SemsgText tag, SemsgValue value)
{
	if (map->count == map->capacity)
	{
		size_t capacity = map->capacity > 0 ? map->capacity * 2 : FIRST_CAPACITY;
		SemsgField *fields = reallocarray(map->fields, capacity, sizeof(SemsgField));

		if (fields == NULL)
			return false;
		map->fields = fields;
		map->capacity = capacity;
	}
	map->fields[map->count++] = (SemsgField){tag, value};
	return true;
}

static int
compare_fields(const void *a, const void *b)
{
	return semsg_text_compare(((const SemsgField *) a)->tag, ((const SemsgField *) b)->tag);
}

/* The first field whose tag is not above the one before it, or NULL. */
static const SemsgField *
first_out_of_order(const SemsgFieldMap *map)
{
	for (size_t i = 1; i < map->count; i++)
	{
		if (compare_fields(&map->fields[i - 1], &map->fields[i]) >= 0)
			return &map->fields[i];
	}
	return NULL;
}

bool
semsg_map_sort(SemsgFieldMap *map, SemsgError *error)
{
	if (first_out_of_order(map) == NULL)
		return true;

	/* In glibc this is a merge sort and in musl a heap sort, so no order of tags makes it slow. */
	qsort(map->fields, map->count, sizeof(SemsgField), compare_fields);

	const SemsgField *repeated = first_out_of_order(map);

	if (repeated != NULL)
		return semsg_fail(error, "tag \"%s\" is repeated", SEMSG_EXCERPT(repeated->tag));
	return true;
}

SemsgField *
semsg_map_field(const SemsgFieldMap *map, SemsgText tag)
{
	SemsgField key = {.tag = tag};

	if (map->count == 0)
		return NULL;
	return bsearch(&key, map->fields, map->count, sizeof(SemsgField), compare_fields);
}

const SemsgValue *
semsg_map_find(const SemsgFieldMap *map, const char *tag)
{
	const SemsgField *field = semsg_map_field(map, semsg_text(tag));

	return field != NULL && field->value.type != SEMSG_NULL ? &field->value : NULL;
}

bool
semsg_message_set_header(SemsgMessage *message, const char *tag, SemsgText value)
{
	SemsgFieldMap *header = &message->header;
	SemsgText name = semsg_text(tag);
	char *copy = semsg_arena_allocate(&message->arena, name.length + value.length);

	if (copy == NULL)
		return false;
	semsg_put_text(semsg_put_text(copy, name), value);

	SemsgField field = {{copy, name.length},
						{.type = SEMSG_STRING, .text = {copy + name.length, value.length}}};
	SemsgField *place = semsg_map_field(header, name);

	if (place == NULL)
	{
		if (!semsg_map_append(header, field.tag, field.value))
			return false;
		for (place = &header->fields[header->count - 1];
			 place > header->fields && compare_fields(place - 1, &field) > 0; place--)
			place[0] = place[-1];
	}
	*place = field;
	return true;
}

bool
semsg_value_to_integer(SemsgValue *value, SemsgType type)
{
	int64_t number;

	if (semsg_value_is_integer(value))
		number = value->number;
	else if (value->type != SEMSG_STRING || !semsg_text_to_integer(value->text, &number))
		return false;
	if (type == SEMSG_INT32 && (number < INT32_MIN || number > INT32_MAX))
		return false;
	*value = (SemsgValue){.type = type, .number = number};
	return true;
}
