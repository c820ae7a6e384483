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

#define SEMSG_LITERAL(string) ((SemsgText){"" string, sizeof(string) - 1})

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

/* The same for a short excerpt, which lasts until the end of the enclosing block. */
#define SEMSG_EXCERPT_SIZE 128
#define SEMSG_EXCERPT(text)                                                                        \
	semsg_text_printable(text, (char[SEMSG_EXCERPT_SIZE]){0}, SEMSG_EXCERPT_SIZE)

/* What follows the first "offset" bytes, which must exist. */
static inline SemsgText
semsg_text_from(SemsgText text, size_t offset)
{
	return offset == 0 ? text : (SemsgText){text.data + offset, text.length - offset};
}

static inline bool
semsg_text_starts_with(SemsgText text, SemsgText prefix)
{
	return text.length >= prefix.length &&
		   semsg_text_equal((SemsgText){text.data, prefix.length}, prefix);
}

/* Unlike <ctype.h>, these do not depend on the locale that the server has set. */
static inline bool
semsg_is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static inline bool
semsg_is_upper(char c)
{
	return c >= 'A' && c <= 'Z';
}

static inline char
semsg_to_lower(char c)
{
	return (char) (semsg_is_upper(c) ? c - 'A' + 'a' : c);
}

static inline bool
semsg_is_letter(char c)
{
	return semsg_is_upper(c) || (c >= 'a' && c <= 'z');
}

static inline bool
semsg_is_space(char c)
{
	return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

/* Drops spaces, tabs and line ends from both ends. */
extern SemsgText semsg_text_trim(SemsgText text);

/* The length of the UTF-8 character that the text starts with, or 0 if there is no valid one. */
extern size_t semsg_text_character(SemsgText text, uint32_t *code_point);

/* Reads an optional sign and decimal digits.  False for anything else, and on overflow. */
extern bool semsg_text_to_integer(SemsgText text, int64_t *number);

/* Writes the shortest decimal form, somewhere within space. */
#define SEMSG_INTEGER_SIZE 20
extern SemsgText semsg_text_from_integer(int64_t number, char space[SEMSG_INTEGER_SIZE]);

#endif
