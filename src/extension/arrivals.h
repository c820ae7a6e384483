/*
 * arrivals.h
 *		The names that rows have taken in this transaction.
 *
 * A row's departure may be captured after another row has taken its name.  Without an index on the
 * name, finding that out takes a scan of the table, which these names mostly make needless.
 */
#ifndef SEMSG_ARRIVALS_H
#define SEMSG_ARRIVALS_H

#include "protocol/text.h"

extern void semsg_note_arrival(SemsgText name);

/* False only if the name has not been noted. */
extern bool semsg_may_have_arrived(SemsgText name);

#endif
