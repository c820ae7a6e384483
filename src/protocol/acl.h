/*
 * acl.h
 *		POSIX ACLs in text form.
 */
#ifndef SEMSG_ACL_H
#define SEMSG_ACL_H

#include "protocol/buffer.h"
#include "protocol/error.h"

/*
 * Reads any usual spelling and appends the short form that goes on the wire, as in
 * "u::rw-,u:anna:r--,g::r--,m::r--,o::---,d:u::rwx,...".  A missing mask is worked out as setfacl
 * does, provided that the owning group's entry is there to work from.  *mode gets the nine
 * permission bits that the ACL implies, or -1 if it lacks an owner, group or other entry.
 */
extern bool semsg_acl_normalize(SemsgText text, SemsgBuffer *out, int32_t *mode, SemsgError *error);

/* Appends the three-entry ACL that says no more than the mode. */
extern void semsg_acl_from_mode(int32_t mode, SemsgBuffer *out);

#endif
