/*
 * dn.h
 *		Distinguished names as people write them.
 */
#ifndef SEMSG_DN_H
#define SEMSG_DN_H

#include "protocol/buffer.h"
#include "protocol/error.h"

/*
 * Appends the canonical form of a DN given in UTF-8: printable ASCII in the style of
 * "/DC=org/DC=example/CN=x".  Two DNs have the same structure exactly if these forms are equal.
 */
extern bool semsg_dn_normalize(SemsgText dn, SemsgBuffer *out, SemsgError *error);

#endif
