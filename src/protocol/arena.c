/*
 * arena.c
 *		Many small allocations that are freed together.
 */
#include "protocol/arena.h"

#include <stdint.h>
#include <stdlib.h>

/* Blocks double in size, so that a small message costs little and a large batch few calls. */
#define FIRST_BLOCK_SIZE 4096
#define LAST_BLOCK_SIZE 1048576
#define ALIGNMENT _Alignof(max_align_t)

typedef struct SemsgArenaBlock
{
	struct SemsgArenaBlock *next;
	size_t size;
	size_t used;
	max_align_t memory[];
} SemsgArenaBlock;

static SemsgArenaBlock *
add_block(SemsgArena *arena, size_t needed)
{
	size_t size = arena->blocks != NULL ? arena->blocks->size : FIRST_BLOCK_SIZE / 2;

	size = size < LAST_BLOCK_SIZE / 2 ? size * 2 : LAST_BLOCK_SIZE;
	if (size < needed)
		size = needed;

	SemsgArenaBlock *block = malloc(sizeof(SemsgArenaBlock) + size);

	if (block == NULL)
		return NULL;
	block->next = arena->blocks;
	block->size = size;
	block->used = 0;
	arena->blocks = block;
	return block;
}

void *
semsg_arena_allocate(SemsgArena *arena, size_t size)
{
	SemsgArenaBlock *block = arena->blocks;

	if (size > SIZE_MAX / 4)
		return NULL;
	size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
	if (block == NULL || size > block->size - block->used)
		block = add_block(arena, size);
	if (block == NULL)
		return NULL;

	char *memory = (char *) block->memory + block->used;

	block->used += size;
	return memory;
}

void
semsg_arena_free(SemsgArena *arena)
{
	while (arena->blocks != NULL)
	{
		SemsgArenaBlock *block = arena->blocks;

		arena->blocks = block->next;
		free(block);
	}
}
