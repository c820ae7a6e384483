/*
 * trust.c
 *		The rules of semsg.trust(), kept in memory.
 */
#include "client/command/trust.h"

#include <search.h>
#include <stdlib.h>

#include "client/command/cli.h"
#include "protocol/name.h"
#include "security/dn.h"

typedef struct Range
{
	int64_t first;
	int64_t last;
} Range;

/* The numbers seen in a stream: one range, and one more for each gap. */
typedef struct Stream
{
	SemsgText name; /* follows the struct */
	Range *ranges;  /* in order */
	size_t count;
} Stream;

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
		if ((list->commands & 1U << SEMSG_ADD_REPLICA) && !list->lfn_prefixes)
			return semsg_fail(error, "%s is trusted for AddReplica, which needs --lfn-prefix",
							  list->subject);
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

static void
free_stream(void *stream)
{
	free(((Stream *) stream)->ranges);
	free(stream);
}

void
semsg_trust_free(SemsgTrusted *list)
{
	for (SemsgTrusted *next; list; list = next)
	{
		next = list->next;
		free_prefixes(list->prefixes);
		free_prefixes(list->lfn_prefixes);
		tdestroy(list->streams, free_stream);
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

static int
compare_streams(const void *a, const void *b)
{
	return semsg_text_compare(((const Stream *) a)->name, ((const Stream *) b)->name);
}

static Stream *
find_stream(SemsgTrusted *trusted, SemsgText name)
{
	Stream **found = tfind(&(Stream){.name = name}, &trusted->streams, compare_streams);

	if (found)
		return *found;

	Stream *stream = calloc(1, sizeof(Stream) + name.length);

	if (!stream)
		return NULL;
	stream->name = (SemsgText){memcpy(stream + 1, name.data, name.length), name.length};
	if (tsearch(stream, &trusted->streams, compare_streams))
		return stream;
	free(stream);
	return NULL;
}

static bool
add_number(Stream *stream, size_t place, int64_t number)
{
	Range *ranges = reallocarray(stream->ranges, stream->count + 1, sizeof(Range));

	if (!ranges)
		return false;
	stream->ranges = ranges;

	Range added = {number, number};
	size_t after = place;

	if (after < stream->count && ranges[after].first - 1 == number)
		added.last = ranges[after++].last;
	if (place > 0 && ranges[place - 1].last + 1 == number)
		added.first = ranges[--place].first;
	memmove(&ranges[place + 1], &ranges[after], (stream->count - after) * sizeof(Range));
	ranges[place] = added;
	stream->count = place + 1 + (stream->count - after);
	return true;
}

bool
semsg_trust_note_message(SemsgTrusted *trusted, SemsgText name, int64_t sequence, bool *is_new,
						 SemsgError *error)
{
	Stream *stream = find_stream(trusted, name);

	if (!stream)
		return semsg_fail_out_of_memory(error);

	size_t place = stream->count;

	while (place > 0 && stream->ranges[place - 1].first > sequence)
		place--;
	*is_new = place == 0 || stream->ranges[place - 1].last < sequence;
	return !*is_new || add_number(stream, place, sequence) || semsg_fail_out_of_memory(error);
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

	if (!(trusted->commands & 1U << entry->command))
		return semsg_fail(error, "%s is not trusted for %s", trusted->subject, command->name);
	if (!semsg_entry_check(entry, error))
		return false;
	for (int i = 0; i < command->field_count; i++)
		if (command->fields[i].kind == SEMSG_KIND_NAME &&
			!check_name(trusted,
						i == command->file_field ? trusted->prefixes : trusted->lfn_prefixes,
						entry->values[i].text, error))
			return false;
	return true;
}
