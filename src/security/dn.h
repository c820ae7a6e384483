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
 *
 * It reads the slash form, and comma forms in either direction.  As in OpenSSL 3, a slash or a plus
 * sign inside a value comes out escaped ("/CN=host\/se.example.org"), but need not be typed so.  A
 * value that contains "/attr=" or "+attr=" is refused.
 */
extern bool semsg_dn_normalize(SemsgText dn, SemsgBuffer *out, SemsgError *error);

#endif
