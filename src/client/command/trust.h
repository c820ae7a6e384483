/*
 * trust.h
 *		Whom "semsg listen" trusts, for what, and what it has seen from them.
 */
#ifndef SEMSG_CLIENT_TRUST_H
#define SEMSG_CLIENT_TRUST_H

#include "client/command/seen.h"
#include "protocol/entry.h"
#include "security/ca_store.h"

typedef struct SemsgPrefix
{
	struct SemsgPrefix *next;
	char normal[];
} SemsgPrefix;

typedef struct SemsgTrusted
{
	struct SemsgTrusted *next;
	char *subject;
	char *issuer; /* given, or else pinned like the root by the first verified message */
	char *root;
	unsigned commands; /* a bit for each */
	SemsgPrefix *prefixes;
	SemsgPrefix *lfn_prefixes; /* or NULL for the same */
	bool allow_proxy;
	bool spec_signature;

	SemsgSeen seen;
} SemsgTrusted;

/* Puts a sender, who may do nothing yet, at the head of the list. */
extern bool semsg_trust_add(SemsgTrusted **list, const char *dn, SemsgError *error);
extern bool semsg_trust_set_issuer(SemsgTrusted *trusted, const char *dn, SemsgError *error);
extern bool semsg_trust_add_commands(SemsgTrusted *trusted, const char *names, SemsgError *error);
extern bool semsg_trust_add_prefix(SemsgPrefix **prefixes, const char *prefix, SemsgError *error);

/* Fails unless there is a sender, and each may do something. */
extern bool semsg_trust_check(const SemsgTrusted *list, SemsgError *error);
extern void semsg_trust_free(SemsgTrusted *list);

/* NULL, with the reason, if the signer is not trusted. */
extern SemsgTrusted *semsg_trust_find(SemsgTrusted *list, const SemsgSigner *signer,
									  SemsgError *error);

/* Call it only for a verified message. */
extern bool semsg_trust_pin(SemsgTrusted *trusted, const SemsgSigner *signer, bool used_signature2,
							SemsgError *error);

extern bool semsg_trust_allows(const SemsgTrusted *trusted, const SemsgEntry *entry,
							   SemsgError *error);

#endif
