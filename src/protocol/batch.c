/*
 * batch.c
 *		Sorts a run of entries into groups without reordering any one file's entries.
 *
 * An entry joins the newest group of its kind, unless the previous entry for its file is in a later
 * group; then it opens a new one.  So a hash table remembers each file's last group.
 */
#include "protocol/batch.h"

#include <stdlib.h>

#include "protocol/arena.h"
#include "protocol/hash.h"
#include "protocol/hex.h"
#include "protocol/name.h"
#include "protocol/pack.h"
#include "protocol/tag.h"

/* In AMQP, besides a tag and a string: two type codes, a short size, and an int64 or a size. */
#define FIELD_OVERHEAD (SEMSG_TAG_DIGITS + 2 + 1 + 8)

/* The longest certificate chain, and ample room for the header with its two signatures. */
#define ENVELOPE_RESERVE (SEMSG_MAX_STRING + 16384)

#define FIRST_SLOT_COUNT 64

/* Entries of different classes never share a message. */
typedef enum EntryClass
{
	CLASS_ORDINARY,
	CLASS_HEX,       /* a receiver that lacks hex tags would refuse the whole message */
	CLASS_AMBIGUOUS, /* the message cannot have the specified signature */
	CLASS_COUNT
} EntryClass;

/* Groups are numbered from 1 here, so that 0 can mean none, and marks a free slot. */
typedef struct FileSlot
{
	uint32_t hash;
	uint32_t group;
	uint32_t item; /* in that group; its name is the slot's key */
} FileSlot;

struct SemsgBatcher
{
	SemsgGroup *groups;
	size_t group_count;
	size_t group_capacity;
	uint32_t newest_group[SEMSG_COMMAND_COUNT][CLASS_COUNT];

	FileSlot *slots; /* open addressing, at most half full */
	size_t slot_count;
	size_t file_count;
	SemsgHashKey hash_key;

	uint32_t entry_count;
	SemsgArena arena; /* the items' bytes */
	SemsgBuffer scratch;
};

SemsgBatcher *
semsg_batcher_create(void)
{
	SemsgBatcher *batcher = calloc(1, sizeof(SemsgBatcher));

	if (batcher != NULL)
		batcher->hash_key = semsg_hash_random_key();
	return batcher;
}

void
semsg_batcher_destroy(SemsgBatcher *batcher)
{
	if (batcher == NULL)
		return;
	for (size_t i = 0; i < batcher->group_count; i++)
		free(batcher->groups[i].items);
	free(batcher->groups);
	free(batcher->slots);
	semsg_arena_free(&batcher->arena);
	semsg_buffer_free(&batcher->scratch);
	free(batcher);
}

static EntryClass
classify(const SemsgEntry *entry, uint32_t *wire_size)
{
	const SemsgCommand *command = &semsg_commands[entry->command];
	bool hex = false;
	bool ambiguous = false;
	size_t size = 0;

	for (int i = 0; i < command->field_count; i++)
	{
		const SemsgValue *value = &entry->values[i];

		if (value->type != SEMSG_NULL)
			size += FIELD_OVERHEAD + command->fields[i].tag_length;
		if (value->type != SEMSG_STRING)
			continue;
		size += value->text.length;
		if (semsg_hex_is_needed(value->text))
		{
			hex = true;
			size += strlen(SEMSG_TAG_HEX_SUFFIX) + value->text.length;
		}
		else if (semsg_value_imitates_tag(command, value->text))
			ambiguous = true;
	}
	*wire_size = size < UINT32_MAX ? (uint32_t) size : UINT32_MAX;
	return ambiguous ? CLASS_AMBIGUOUS : hex ? CLASS_HEX : CLASS_ORDINARY;
}

/* Copies the entry into the arena, and its normal name too unless that is the name as given. */
static bool
copy_entry(SemsgBatcher *batcher, const SemsgEntry *entry, SemsgText normal, SemsgBatchItem *item)
{
	bool name_differs = normal.data != semsg_entry_file(entry).data;
	SemsgBuffer *scratch = &batcher->scratch;

	semsg_buffer_reset(scratch);
	semsg_pack_append(scratch, entry);
	if (scratch->failed)
		return false;

	char *copy =
		semsg_arena_allocate(&batcher->arena, scratch->length + (name_differs ? normal.length : 0));

	if (copy == NULL)
		return false;

	char *end = semsg_put_text(copy, semsg_buffer_text(scratch));

	item->packed = (SemsgText){copy, scratch->length};
	if (name_differs)
	{
		semsg_put_text(end, normal);
		item->name = (SemsgText){end, normal.length};
		return true;
	}

	SemsgPackReader reader = {.rest = item->packed};
	SemsgEntry copied;

	semsg_pack_next(&reader, &copied);
	item->name = semsg_entry_file(&copied);
	return true;
}

static bool
reserve_slot(SemsgBatcher *batcher)
{
	if (batcher->file_count < batcher->slot_count / 2)
		return true;

	size_t count = batcher->slot_count > 0 ? batcher->slot_count * 2 : FIRST_SLOT_COUNT;
	FileSlot *slots = calloc(count, sizeof(FileSlot));

	if (slots == NULL)
		return false;
	for (size_t i = 0; i < batcher->slot_count; i++)
	{
		const FileSlot *old = &batcher->slots[i];
		size_t place = old->hash & (count - 1);

		if (old->group == 0)
			continue;
		while (slots[place].group != 0)
			place = (place + 1) & (count - 1);
		slots[place] = *old;
	}
	free(batcher->slots);
	batcher->slots = slots;
	batcher->slot_count = count;
	return true;
}

/* The file's slot, or the free one where it belongs. */
static FileSlot *
find_slot(const SemsgBatcher *batcher, SemsgText name, uint32_t hash)
{
	size_t mask = batcher->slot_count - 1;

	for (size_t place = hash & mask;; place = (place + 1) & mask)
	{
		FileSlot *slot = &batcher->slots[place];

		if (slot->group == 0 ||
			(slot->hash == hash &&
			 semsg_text_equal(batcher->groups[slot->group - 1].items[slot->item].name, name)))
			return slot;
	}
}

static bool
add_to_group(SemsgGroup *group, const SemsgBatchItem *item)
{
	if (group->count == group->capacity)
	{
		size_t capacity = group->capacity > 0 ? group->capacity * 2 : 1;
		SemsgBatchItem *items = reallocarray(group->items, capacity, sizeof(SemsgBatchItem));

		if (items == NULL)
			return false;
		group->items = items;
		group->capacity = capacity;
	}
	group->items[group->count++] = *item;
	return true;
}

/* Opens the group together with its first item, so that no failure leaves an empty one. */
static bool
open_group(SemsgBatcher *batcher, SemsgCommandId command, const SemsgBatchItem *item)
{
	SemsgGroup group = {.command = command};

	if (batcher->group_count == batcher->group_capacity)
	{
		size_t capacity = batcher->group_capacity * 2 + SEMSG_COMMAND_COUNT;
		SemsgGroup *groups = reallocarray(batcher->groups, capacity, sizeof(SemsgGroup));

		if (groups == NULL)
			return false;
		batcher->groups = groups;
		batcher->group_capacity = capacity;
	}
	if (!add_to_group(&group, item))
		return false;
	batcher->groups[batcher->group_count++] = group;
	return true;
}

bool
semsg_batcher_add(SemsgBatcher *batcher, const SemsgEntry *entry, SemsgError *error)
{
	SemsgNameSpace space;
	SemsgText normal;
	SemsgBatchItem item = {.position = batcher->entry_count};

	if (!semsg_name_normalize(semsg_entry_file(entry), &space, &normal, error))
		return false;
	if (batcher->entry_count == INT32_MAX || !reserve_slot(batcher))
		return semsg_fail_out_of_memory(error);

	/* In a large batch the slot is not in the cache, so ask for it before the other work. */
	uint32_t hash = (uint32_t) semsg_hash(&batcher->hash_key, normal);

	__builtin_prefetch(&batcher->slots[hash & (batcher->slot_count - 1)]);
	if (!copy_entry(batcher, entry, normal, &item))
		return semsg_fail_out_of_memory(error);

	uint32_t *newest = &batcher->newest_group[entry->command][classify(entry, &item.wire_size)];
	FileSlot *slot = find_slot(batcher, normal, hash);
	bool joins = *newest != 0 && *newest >= slot->group;

	if (!(joins ? add_to_group(&batcher->groups[*newest - 1], &item)
				: open_group(batcher, entry->command, &item)))
		return semsg_fail_out_of_memory(error);
	if (!joins)
		*newest = (uint32_t) batcher->group_count;
	if (slot->group == 0)
		batcher->file_count++;
	*slot = (FileSlot){hash, *newest, (uint32_t) batcher->groups[*newest - 1].count - 1};
	batcher->entry_count++;
	return true;
}

const SemsgGroup *
semsg_batcher_group(const SemsgBatcher *batcher, size_t index)
{
	return index < batcher->group_count ? &batcher->groups[index] : NULL;
}

bool
semsg_batch_has_room(size_t entries, size_t wire_size, const SemsgBatchItem *item,
					 size_t max_message_size)
{
	size_t limit = max_message_size < SEMSG_MAX_RECEIVED ? max_message_size : SEMSG_MAX_RECEIVED;

	/* Usual chains are a few kilobytes, so a small limit need not allow for the longest. */
	size_t reserve = limit / 2 < ENVELOPE_RESERVE ? limit / 2 : ENVELOPE_RESERVE;

	return entries == 0 ||
		   (entries < SEMSG_MAX_ENTRIES && wire_size + item->wire_size <= limit - reserve);
}
