/*
 * file.h
 *		Reads the files that hold keys, certificates and lists, and notices when they change.
 */
#ifndef SEMSG_SECURITY_FILE_H
#define SEMSG_SECURITY_FILE_H

#include <sys/stat.h>

#include "protocol/buffer.h"
#include "protocol/error.h"

/* The state of a file or directory just before it was read.  All zeroes matches nothing. */
typedef struct SemsgFileStamp
{
	bool settled; /* old enough that another change would get a later time */
	struct stat status;
} SemsgFileStamp;

extern bool semsg_file_stamp(int fd, SemsgFileStamp *stamp);

/* Whether the path surely holds what it held then.  Costs one stat. */
extern bool semsg_file_unchanged(const char *path, const SemsgFileStamp *stamp);

/* Reads a regular file into an empty buffer.  "kind" names it in errors, as in "key file". */
extern bool semsg_file_read(const char *kind, const char *path, size_t max_size,
							SemsgBuffer *content, SemsgFileStamp *stamp, SemsgError *error);

#endif
