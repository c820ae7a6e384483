/*
 * arena.h
 *		Many small allocations that are freed together.  All zeroes is an empty arena.
 */
#ifndef SEMSG_ARENA_H
#define SEMSG_ARENA_H

#include <stddef.h>

typedef struct SemsgArena
{
	struct SemsgArenaBlock *blocks;
} SemsgArena;

/* Returns aligned memory that never moves, or NULL. */
extern void *semsg_arena_allocate(SemsgArena *arena, size_t size);
extern void semsg_arena_free(SemsgArena *arena);

#endif
