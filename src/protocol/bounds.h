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
#define SEMSG_MAX_STREAM 255

/* The last millisecond of the year 9999. */
#define SEMSG_MAX_TIME 253402300799999LL

/* Fields in a header or a body: more than all 9999 entry numbers can use. */
#define SEMSG_MAX_MAP_FIELDS 131072

#endif
