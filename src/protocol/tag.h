/*
 * tag.h
 *		The header's fixed tags, and the body's, each of which names a field of an entry.
 */
#ifndef SEMSG_TAG_H
#define SEMSG_TAG_H

#include "protocol/command.h"

#define SEMSG_TAG_CERTIFICATE "Certificate"
#define SEMSG_TAG_HEX_SUFFIX "_Hex"
#define SEMSG_TAG_DIGITS 4

typedef struct SemsgHeaderTag
{
	const char *tag;
	bool in_signature;
	bool in_signature2;
} SemsgHeaderTag;

/* NULL for a tag that the protocol does not know. */
extern const SemsgHeaderTag *semsg_header_tag(SemsgText tag);

/* What a tag such as "Filename_Hex0007" says. */
typedef struct SemsgBodyTag
{
	int field;
	bool hex;
	int number; /* 1 to 9999, and 1 in a message without NEntries */
} SemsgBodyTag;

/* False if the tag names no field of the command. */
extern bool semsg_body_tag_parse(const SemsgCommand *command, bool numbered, SemsgText tag,
								 SemsgBodyTag *parsed);

/* Whether a value holds one of the command's tags, plain or hex, followed by four digits. */
extern bool semsg_value_imitates_tag(const SemsgCommand *command, SemsgText value);

static inline SemsgText
semsg_field_tag(const SemsgFieldSpec *field)
{
	return (SemsgText){field->tag, field->tag_length};
}

#endif
