/*
 * peer.h
 *		Takes the Reconcile entries of a verified message.
 */
#ifndef SEMSG_PEER_H
#define SEMSG_PEER_H

#include "extension/received.h"
#include "extension/trust.h"

/* Gives each of them an outcome, and leaves other entries pending.  wanted may be NULL. */
extern void semsg_hear_peer(const SemsgTrust *trust, const SemsgPrefixes *wanted, SemsgItem *items,
							int count);

#endif
