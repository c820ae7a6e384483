/*
 * name.c
 *		The normal form of file names.
 *
 * Storage URLs are not read by a URL library because they break its rules: "%" and "#" are ordinary
 * characters, and ".." must be refused where a library would resolve it.
 *
 * A normal form never holds "//", so it is never taken for a URL again.  A host is never empty, so
 * a URL with one never comes out as an absolute path.
 */
#include "protocol/name.h"
#include "protocol/text.h"

#include <stdlib.h>

#define FEW_PREFIXES 8

/* A normal form being built.  It is never longer than the name, so it fits a SemsgNameSpace. */
typedef struct NormalForm
{
	SemsgText name; /* as given */
	char *data;
	size_t length;
	SemsgError *error;
} NormalForm;

/*
 * The fast path: a name is normal if it has no NUL, "//" or "/.", does not start with "." and does
 * not end in "/".  Some normal names, such as "/a/.b", fail this test and take the slow path.
 */
static bool
is_plainly_normal(SemsgText name)
{
	const char *bytes = name.data;
	size_t last = name.length - 1;
	size_t i = 0;

	if (bytes[0] == '.' || bytes[last] == '/' || bytes[last] == '\0')
		return false;

	/*
	 * Test eight positions at once.  "." and "/" differ only in their lowest bit, so "pairs" has a
	 * zero byte wherever "/" is followed by either.
	 */
	for (; i + SEMSG_WORD_SIZE <= last; i += SEMSG_WORD_SIZE)
	{
		uint64_t here = semsg_word_at(bytes + i);
		uint64_t next = semsg_word_at(bytes + i + 1) | SEMSG_EVERY_BYTE(1);
		uint64_t pairs = (here ^ SEMSG_EVERY_BYTE('/')) | (next ^ SEMSG_EVERY_BYTE('/'));

		if (semsg_word_has_below(here, 1) || semsg_word_has_below(pairs, 1))
			return false;
	}
	for (; i < last; i++)
	{
		if (bytes[i] == '\0' || (bytes[i] == '/' && (bytes[i + 1] | 1) == '/'))
			return false;
	}
	return true;
}

static bool
refuse(const NormalForm *form, const char *problem, const char *hint)
{
	semsg_fail(form->error, "name \"%s\" %s", SEMSG_EXCERPT(form->name), problem);
	return semsg_hint(form->error, "%s", hint);
}

/* The number of bytes before the first "stop", or all of them. */
static size_t
length_before(SemsgText text, char stop)
{
	const char *found = text.length > 0 ? memchr(text.data, stop, text.length) : NULL;

	return found != NULL ? (size_t) (found - text.data) : text.length;
}

static bool
append_components(NormalForm *form, SemsgText path)
{
	while (path.length > 0)
	{
		SemsgText component = {path.data, length_before(path, '/')};

		path = semsg_text_from(path, component.length + (component.length < path.length ? 1 : 0));
		if (component.length == 0 || semsg_text_equal(component, SEMSG_LITERAL(".")))
			continue;
		if (semsg_text_equal(component, SEMSG_LITERAL("..")))
			return refuse(form, "has a \"..\" component",
						  "Give the file's full name, without \"..\".");
		if (form->length > 0 && form->data[form->length - 1] != '/')
			form->data[form->length++] = '/';
		memcpy(form->data + form->length, component.data, component.length);
		form->length += component.length;
	}
	return true;
}

static bool
append_path(NormalForm *form, SemsgText path)
{
	if (path.data[0] == '/')
		form->data[form->length++] = '/';
	return append_components(form, path);
}

/* The length of "scheme://", or 0 if the name is no URL. */
static size_t
scheme_length(SemsgText name)
{
	const SemsgText separator = SEMSG_LITERAL("://");
	size_t i = 0;

	if (!semsg_is_letter(name.data[0]))
		return 0;
	while (i < name.length && (semsg_is_letter(name.data[i]) || semsg_is_digit(name.data[i]) ||
							   strchr("+-.", name.data[i]) != NULL))
		i++;
	return semsg_text_starts_with(semsg_text_from(name, i), separator) ? i + separator.length : 0;
}

/* A host needs a letter or digit, which rules out "", "." and "..", or is an IPv6 literal. */
static bool
is_host(SemsgText host)
{
	bool bracketed = host.length > 2 && host.data[0] == '[' && host.data[host.length - 1] == ']';
	bool substance = false;

	if (bracketed)
		host = (SemsgText){host.data + 1, host.length - 2};
	for (size_t i = 0; i < host.length; i++)
	{
		char c = host.data[i];

		if (semsg_is_letter(c) || semsg_is_digit(c) || (c & 0x80) != 0 || (bracketed && c == ':'))
			substance = true;
		else if (strchr("-._~%#", c) == NULL)
			return false;
	}
	return substance;
}

static bool
append_host(NormalForm *form, SemsgText authority)
{
	const char *user_end = memrchr(authority.data, '@', authority.length);
	SemsgText host =
		user_end != NULL ? semsg_text_from(authority, user_end + 1 - authority.data) : authority;
	size_t port = host.length;

	while (port > 0 && semsg_is_digit(host.data[port - 1]))
		port--;
	if (port > 0 && host.data[port - 1] == ':')
		host.length = port - 1;
	if (!is_host(host))
		return refuse(form, "is a URL without a valid host",
					  "Write it as scheme://host[:port]/path.");
	for (size_t i = 0; i < host.length; i++)
		form->data[form->length++] = semsg_to_lower(host.data[i]);
	return true;
}

/* Where the value of an SFN parameter starts, or 0.  It runs to the end: names may hold "&". */
static size_t
sfn_offset(SemsgText rest)
{
	const SemsgText parameter = SEMSG_LITERAL("SFN=");

	for (size_t i = length_before(rest, '?'); i < rest.length; i++)
	{
		if ((rest.data[i] == '?' || rest.data[i] == '&') &&
			semsg_text_starts_with(semsg_text_from(rest, i + 1), parameter))
			return i + 1 + parameter.length;
	}
	return 0;
}

static bool
is_local_url(SemsgText url)
{
	const SemsgText start = SEMSG_LITERAL("file:///");

	for (size_t i = 0; i < start.length; i++)
	{
		if (i == url.length || semsg_to_lower(url.data[i]) != start.data[i])
			return false;
	}
	return true;
}

static bool
append_url(NormalForm *form, SemsgText after_scheme)
{
	SemsgText authority = {after_scheme.data, length_before(after_scheme, '/')};

	authority.length = length_before(authority, '?');
	if (!append_host(form, authority))
		return false;

	SemsgText rest = semsg_text_from(after_scheme, authority.length);
	size_t sfn = sfn_offset(rest);

	if (sfn > 0)
	{
		/* SFN replaces the URL's own path.  Append that path only to refuse a ".." in it. */
		size_t host_length = form->length;

		if (!append_components(form, (SemsgText){rest.data, length_before(rest, '?')}))
			return false;
		form->length = host_length;
	}
	return append_components(form, semsg_text_from(rest, sfn));
}

bool
semsg_name_normalize(SemsgText name, SemsgNameSpace *space, SemsgText *normal, SemsgError *error)
{
	NormalForm form = {.name = name, .data = space->data, .error = error};

	if (name.length == 0)
	{
		semsg_fail(error, "name is empty");
		return semsg_hint(error, "Give a path or a URL.");
	}
	if (name.length > SEMSG_MAX_NAME)
	{
		semsg_fail(error, "name is too long: %zu bytes", name.length);
		return semsg_hint(error, "The protocol allows at most %d bytes.", SEMSG_MAX_NAME);
	}
	if (is_plainly_normal(name))
	{
		*normal = name;
		return true;
	}
	if (memchr(name.data, '\0', name.length) != NULL)
		return refuse(&form, "contains a NUL byte", "Remove the NUL byte.");

	size_t scheme = scheme_length(name);
	SemsgText rest = semsg_text_from(name, scheme);

	if (!(scheme == 0 || is_local_url(name) ? append_path(&form, rest) : append_url(&form, rest)))
		return false;
	if (form.length == 0)
		return refuse(&form, "names no file", "Give a path or a URL.");
	form.data[form.length] = '\0';

	SemsgText result = {form.data, form.length};

	*normal = semsg_text_equal(result, name) ? name : result;
	return true;
}

bool
semsg_name_within(SemsgText name, SemsgText prefix)
{
	if (semsg_text_equal(prefix, SEMSG_LITERAL("*")))
		return true;
	if (prefix.length == 0 || !semsg_text_starts_with(name, prefix))
		return false;
	return name.length == prefix.length || name.data[prefix.length] == '/' ||
		   semsg_text_equal(prefix, SEMSG_LITERAL("/"));
}

/*
 * Returns the next prefix, other than "*", that covers a name: each directory above it from the top
 * down, and then the name itself.  Start with an empty *prefix.  Returns false after the last.
 */
static bool
next_enclosing_name(SemsgText name, SemsgText *prefix)
{
	if (prefix->length == name.length)
		return false;

	size_t length = prefix->length + 1;

	/* The root is the one directory whose name ends in a slash. */
	if (length > 1 || name.data[0] != '/')
	{
		const char *slash = memchr(name.data + length, '/', name.length - length);

		length = slash ? (size_t) (slash - name.data) : name.length;
	}
	*prefix = (SemsgText){name.data, length};
	return true;
}

static int
compare_prefixes(const void *a, const void *b)
{
	return semsg_text_compare(*(const SemsgText *) a, *(const SemsgText *) b);
}

void
semsg_prefixes_sort(SemsgPrefixes *prefixes)
{
	for (int i = 1; i < prefixes->count; i++)
	{
		if (semsg_text_compare(prefixes->items[i - 1], prefixes->items[i]) > 0)
		{
			qsort(prefixes->items, (size_t) prefixes->count, sizeof(SemsgText), compare_prefixes);
			return;
		}
	}
}

int
semsg_prefixes_find(const SemsgPrefixes *prefixes, SemsgText text)
{
	int low = 0;
	int high = prefixes->count;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (semsg_text_compare(prefixes->items[middle], text) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool
has_prefix(const SemsgPrefixes *prefixes, SemsgText prefix)
{
	int index = semsg_prefixes_find(prefixes, prefix);

	return index < prefixes->count && semsg_text_equal(prefixes->items[index], prefix);
}

bool
semsg_prefixes_cover(const SemsgPrefixes *prefixes, SemsgText normal_name)
{
	SemsgText enclosing = {0};

	/* A short list is quicker to go through than the name's directories are. */
	if (prefixes->count <= FEW_PREFIXES)
	{
		for (int i = 0; i < prefixes->count; i++)
		{
			if (semsg_name_within(normal_name, prefixes->items[i]))
				return true;
		}
		return false;
	}

	while (next_enclosing_name(normal_name, &enclosing))
	{
		if (has_prefix(prefixes, enclosing))
			return true;
	}
	return has_prefix(prefixes, SEMSG_LITERAL("*"));
}
