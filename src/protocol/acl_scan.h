/*
 * acl_scan.h
 *		Cuts the text of an ACL into entries.
 */
#ifndef SEMSG_ACL_SCAN_H
#define SEMSG_ACL_SCAN_H

#include "protocol/error.h"
#include "protocol/text.h"

/* In canonical order. */
typedef enum SemsgAclTag
{
	SEMSG_ACL_OWNER,
	SEMSG_ACL_USER,
	SEMSG_ACL_OWNING_GROUP,
	SEMSG_ACL_GROUP,
	SEMSG_ACL_MASK,
	SEMSG_ACL_OTHER,
	SEMSG_ACL_TAG_COUNT
} SemsgAclTag;

typedef struct SemsgAclEntry
{
	SemsgText source; /* the whole entry, as typed */
	bool is_default;
	SemsgAclTag tag;
	SemsgText name; /* as typed, with its escapes */
	int permissions;
} SemsgAclEntry;

/* Skips separators and comments, and says whether an entry follows. */
extern bool semsg_acl_scan_more(SemsgText *rest);

/* Takes the entry that "rest" starts with. */
extern bool semsg_acl_scan_entry(SemsgText *rest, SemsgAclEntry *entry, SemsgError *error);

#endif
