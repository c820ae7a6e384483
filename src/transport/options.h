/*
 * options.h
 *		Whether a link's options make sense together.
 */
#ifndef SEMSG_OPTIONS_H
#define SEMSG_OPTIONS_H

#include "transport/link.h"
#include "transport/url.h"

/* Empty strings must have become NULL.  semsg_link_create calls this, and does no I/O itself. */
extern bool semsg_options_check(const SemsgUrl *url, const SemsgLinkOptions *options,
								SemsgError *error);

#endif
