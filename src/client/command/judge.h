/*
 * judge.h
 *		Takes a received message to the JSON lines of the entries that may be acted on.
 */
#ifndef SEMSG_JUDGE_H
#define SEMSG_JUDGE_H

#include <stdio.h>

#include "client/command/trust.h"
#include "client/common/settings.h"

typedef struct SemsgJudge
{
	const SemsgSettings *settings;
	SemsgTrusted *trusted;
	SemsgCaStore *store;
	FILE *dead_letters; /* or NULL for standard error */
	int64_t refusals;   /* of messages and of single entries */
} SemsgJudge;

typedef enum SemsgJudgement
{
	SEMSG_JUDGED,  /* the lines are there, and what was refused has been reported */
	SEMSG_STALLED, /* a fault on this side, so try again later */
	SEMSG_BROKEN   /* writing failed or memory ran out, so stop */
} SemsgJudgement;

/* Writes nothing to "lines" unless the message is verified and new. */
extern SemsgJudgement semsg_judge(SemsgJudge *judge, SemsgText wire, bool oversized, FILE *lines,
								  SemsgError *error);

#endif
