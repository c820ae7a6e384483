/*
 * trust.c
 *		The rules of semsg.trust(), kept in memory.
 */
#include "client/command/trust.h"

#include <stdlib.h>

#include "client/command/cli.h"
#include "protocol/name.h"
#include "security/dn.h"

static bool
normal_dn(const char *dn, char **normal, SemsgError *error)
{
	SemsgBuffer buffer = {0};
	bool ok = semsg_dn_normalize(semsg_text(dn), &buffer, error);

	free(*normal);
	*normal = ok ? strndup(buffer.data, buffer.length) : NULL;
	semsg_buffer_free(&buffer);
	return ok && (*normal || semsg_fail_out_of_memory(error));
}

bool
semsg_trust_add(SemsgTrusted **list, const char *dn, SemsgError *error)
{
	SemsgTrusted *trusted = calloc(1, sizeof(SemsgTrusted));

	if (!trusted)
		return semsg_fail_out_of_memory(error);
	trusted->next = *list;
	*list = trusted;
	if (!normal_dn(dn, &trusted->subject, error))
		return false;
	for (const SemsgTrusted *other = trusted->next; other; other = other->next)
		if (strcmp(other->subject, trusted->subject) == 0)
			return semsg_fail(error, "--trust is given twice for %s", trusted->subject);
	return true;
}

bool
semsg_trust_set_issuer(SemsgTrusted *trusted, const char *dn, SemsgError *error)
{
	return normal_dn(dn, &trusted->issuer, error);
}

bool
semsg_trust_add_commands(SemsgTrusted *trusted, const char *names, SemsgError *error)
{
	static const char separators[] = ", {}";
	SemsgCommandId command;

	while (*(names += strspn(names, separators)) != '\0')
	{
		SemsgText name = {names, strcspn(names, separators)};

		if (!semsg_parse_notification(name, &command, error))
			return false;
		trusted->commands |= 1U << command;
		names += name.length;
	}
	return true;
}

bool
semsg_trust_add_prefix(SemsgPrefix **prefixes, const char *prefix, SemsgError *error)
{
	SemsgNameSpace space;
	SemsgText normal;

	if (!semsg_name_normalize(semsg_text(prefix), &space, &normal, error))
		return false;
	if (normal.length > 1 && normal.data[normal.length - 1] == '*')
	{
		semsg_fail(error, "prefix \"%s\" ends in a wildcard", prefix);
		return semsg_hint(error, "A prefix is a directory, and covers everything below it.");
	}

	SemsgPrefix *added = calloc(1, sizeof(SemsgPrefix) + normal.length + 1);

	if (!added)
		return semsg_fail_out_of_memory(error);
	memcpy(added->normal, normal.data, normal.length);
	added->next = *prefixes;
	*prefixes = added;
	return true;
}

bool
semsg_trust_check(const SemsgTrusted *list, SemsgError *error)
{
	if (!list)
	{
		semsg_fail(error, "no sender is trusted, so every message would be refused");
		return semsg_hint(error, "Add --trust DN --commands LIST --prefix PREFIX.");
	}
	for (; list; list = list->next)
	{
		if (!list->commands || !list->prefixes)
		{
			semsg_fail(error, "%s is trusted for nothing", list->subject);
			return semsg_hint(error, "Put --commands and --prefix after its --trust. The prefix "
									 "'*' covers every name.");
		}
	}
	return true;
}

static void
free_prefixes(SemsgPrefix *prefix)
{
	for (SemsgPrefix *next; prefix; prefix = next)
	{
		next = prefix->next;
		free(prefix);
	}
}

void
semsg_trust_free(SemsgTrusted *list)
{
	for (SemsgTrusted *next; list; list = next)
	{
		next = list->next;
		free_prefixes(list->prefixes);
		free_prefixes(list->lfn_prefixes);
		semsg_seen_free(&list->seen);
		free(list->subject);
		free(list->issuer);
		free(list->root);
		free(list);
	}
}

SemsgTrusted *
semsg_trust_find(SemsgTrusted *list, const SemsgSigner *signer, SemsgError *error)
{
	const char *subject = signer->subject;

	while (list && strcmp(list->subject, subject) != 0)
		list = list->next;
	if (!list)
		semsg_fail(error, "%s is not a trusted sender", subject);
	else if (list->issuer && strcmp(list->issuer, signer->issuer) != 0)
		semsg_fail(error, "%s is trusted under the issuer %s, not under %s", subject, list->issuer,
				   signer->issuer);
	else if (list->root && strcmp(list->root, signer->root) != 0)
		semsg_fail(error, "%s is trusted under the root %s, not under %s", subject, list->root,
				   signer->root);
	else if (signer->is_proxy && !list->allow_proxy)
		semsg_fail(error, "%s is not trusted to sign with a proxy certificate", subject);
	else
		return list;
	return NULL;
}

bool
semsg_trust_pin(SemsgTrusted *trusted, const SemsgSigner *signer, bool used_signature2,
				SemsgError *error)
{
	if (!trusted->issuer)
		trusted->issuer = strdup(signer->issuer);
	if (!trusted->root)
		trusted->root = strdup(signer->root);

	/* Or else anyone could strip the strong signature from its messages and replay them. */
	if (used_signature2)
		trusted->spec_signature = false;
	return (trusted->issuer && trusted->root) || semsg_fail_out_of_memory(error);
}

static bool
check_name(const SemsgTrusted *trusted, const SemsgPrefix *prefix, SemsgText name,
		   SemsgError *error)
{
	SemsgNameSpace space;
	SemsgText normal;

	if (!semsg_name_normalize(name, &space, &normal, error))
		return false;
	for (; prefix; prefix = prefix->next)
		if (semsg_name_within(normal, semsg_text(prefix->normal)))
			return true;
	return semsg_fail(error, "%s is not trusted for the name \"%s\"", trusted->subject,
					  SEMSG_EXCERPT(name));
}

bool
semsg_trust_allows(const SemsgTrusted *trusted, const SemsgEntry *entry, SemsgError *error)
{
	const SemsgCommand *command = &semsg_commands[entry->command];
	const SemsgPrefix *lfn_prefixes =
		trusted->lfn_prefixes ? trusted->lfn_prefixes : trusted->prefixes;

	if (!(trusted->commands & 1U << entry->command))
		return semsg_fail(error, "%s is not trusted for %s", trusted->subject, command->name);
	if (!semsg_entry_check(entry, error))
		return false;
	for (int i = 0; i < command->field_count; i++)
		if (command->fields[i].kind == SEMSG_KIND_NAME &&
			!check_name(trusted, i == command->file_field ? trusted->prefixes : lfn_prefixes,
						entry->values[i].text, error))
			return false;
	return true;
}
