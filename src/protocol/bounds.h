/*
 * bounds.h
 *		The protocol's limits, in bytes unless they count entries.
 */
#ifndef SEMSG_BOUNDS_H
#define SEMSG_BOUNDS_H

#define SEMSG_MAX_ENTRIES 1000
#define SEMSG_MAX_NAME 4096
#define SEMSG_MAX_STRING 65536
#define SEMSG_DEFAULT_MAX_SENT 1048576
#define SEMSG_MAX_RECEIVED 16777216

#endif
