/*
 * error.h
 *		How code outside PostgreSQL reports failure: it returns false or NULL and fills in a
 *		SemsgError.  It never prints, exits or aborts, not even when memory runs out.
 */
#ifndef SEMSG_ERROR_H
#define SEMSG_ERROR_H

#include <stdbool.h>

typedef struct SemsgError
{
	bool out_of_memory; /* then the failure is no verdict on the input */
	char message[512];  /* one printable line in PostgreSQL's style: lower case, no full stop */
	char hint[256];     /* a sentence that says what to do, or empty */
} SemsgError;

/* All three return false, so that a caller can return their result. */
extern bool semsg_fail(SemsgError *error, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
extern bool semsg_fail_out_of_memory(SemsgError *error);
extern bool semsg_hint(SemsgError *error, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Puts "context: " in front of the message, and keeps the rest.  Returns false. */
extern bool semsg_fail_within(SemsgError *error, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#endif
