/*
 * name.h
 *		The normal form of file names, which trust, ordering and lookup share.
 *
 * A path loses its empty and "." components, and one with ".." is refused.  A URL becomes its
 * lower-case host followed by such a path: "se.example.org/data/x".  The normal form of a normal
 * form is itself.
 */
#ifndef SEMSG_NAME_H
#define SEMSG_NAME_H

#include "protocol/bounds.h"
#include "protocol/error.h"
#include "protocol/text.h"

typedef struct SemsgNameSpace
{
	char data[SEMSG_MAX_NAME + 1];
} SemsgNameSpace;

/*
 * Sets *normal to the name's normal form.  It points into name if that is normal already, and into
 * space otherwise.  Fails if the name is empty or too long, has a NUL or a ".." component, names no
 * file, or is a URL without a valid host.
 */
extern bool semsg_name_normalize(SemsgText name, SemsgNameSpace *space, SemsgText *normal,
								 SemsgError *error);

/*
 * Whether a prefix covers a name, by whole components.  Both are in normal form.  "/" covers every
 * absolute path and no URL, and "*" covers everything.
 */
extern bool semsg_name_within(SemsgText name, SemsgText prefix);

/* A list of prefixes, each in normal form.  Searches rely on the order of semsg_prefixes_sort(). */
typedef struct SemsgPrefixes
{
	int count;
	SemsgText *items;
} SemsgPrefixes;

/*
 * Puts the items in the order of semsg_text_compare().  It is quick if they are in order already.
 */
extern void semsg_prefixes_sort(SemsgPrefixes *prefixes);

/* Returns the index of the first item that does not sort before the text, or else the count. */
extern int semsg_prefixes_find(const SemsgPrefixes *prefixes, SemsgText text);

/* Whether one of the prefixes covers the name, which is in normal form.  An empty one does not. */
extern bool semsg_prefixes_cover(const SemsgPrefixes *prefixes, SemsgText normal_name);

#endif
