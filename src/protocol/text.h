/*
 * text.h
 *		Byte strings with a length.  Foreign text may hold anything, NUL included.
 */
#ifndef SEMSG_TEXT_H
#define SEMSG_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Borrowed, and not NUL-terminated.  data may be NULL when length is 0. */
typedef struct SemsgText
{
	const char *data;
	size_t length;
} SemsgText;

static inline SemsgText
semsg_text(const char *string)
{
	return (SemsgText){string, string ? strlen(string) : 0};
}

static inline bool
semsg_text_equal(SemsgText a, SemsgText b)
{
	return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

/* Orders by byte value, like strcmp. */
extern int semsg_text_compare(SemsgText a, SemsgText b);

/*
 * Writes text for a log or an error: control characters and invalid UTF-8 become \xNN, and what
 * does not fit becomes "...".  Returns out, NUL-terminated.
 */
extern const char *semsg_text_printable(SemsgText text, char *out, size_t size);

#endif
