/*
 * file.c
 *		Reads the files that hold keys, certificates and lists, and notices when they change.
 */
#include "security/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* File times advance in ticks of the kernel's clock, or on old file systems in whole seconds. */
#define FINE_TICK_MS 20
#define COARSE_TICK_MS 2000

static int64_t
milliseconds(struct timespec time)
{
	return (int64_t) time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

bool
semsg_file_stamp(int fd, SemsgFileStamp *stamp)
{
	struct timespec now;

	stamp->settled = false;
	if (clock_gettime(CLOCK_REALTIME, &now) != 0 || fstat(fd, &stamp->status) != 0)
		return false;

	struct timespec changed = stamp->status.st_ctim;

	stamp->settled = llabs(milliseconds(now) - milliseconds(changed)) >
					 (changed.tv_nsec != 0 ? FINE_TICK_MS : COARSE_TICK_MS);
	return true;
}

static bool
same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

bool
semsg_file_unchanged(const char *path, const SemsgFileStamp *stamp)
{
	const struct stat *then = &stamp->status;
	struct stat now;

	return stamp->settled && stat(path, &now) == 0 && now.st_dev == then->st_dev &&
		   now.st_ino == then->st_ino && now.st_size == then->st_size &&
		   same_time(now.st_mtim, then->st_mtim) && same_time(now.st_ctim, then->st_ctim);
}

static bool
fail_to_read(const char *kind, const char *path, SemsgError *error)
{
	int cause = errno;

	semsg_fail(error, "could not read %s \"%s\": %s", kind, path, strerror(cause));
	if (cause == EACCES)
		semsg_hint(error, "The file and the directories above it must be accessible to user ID %u.",
				   (unsigned) geteuid());
	else if (cause == ENOENT && path[0] != '/')
		semsg_hint(error, "Give an absolute path.");
	return false;
}

static bool
read_open_file(int fd, const char *kind, const char *path, size_t max_size, SemsgBuffer *content,
			   SemsgFileStamp *stamp, SemsgError *error)
{
	if (!semsg_file_stamp(fd, stamp))
		return fail_to_read(kind, path, error);
	if (!S_ISREG(stamp->status.st_mode))
		return semsg_fail(error, "%s \"%s\" is not a regular file", kind, path);
	if ((uintmax_t) stamp->status.st_size > max_size)
		return semsg_fail(error, "%s \"%s\" is larger than %zu bytes", kind, path, max_size);

	/* One allocation, so that no stray copy of a key is left behind. */
	size_t size = (size_t) stamp->status.st_size;

	if (!semsg_buffer_reserve(content, size + 1))
		return semsg_fail_out_of_memory(error);
	while (content->length < size)
	{
		ssize_t count = read(fd, content->data + content->length, size - content->length);

		if (count == 0)
			break;
		if (count > 0)
			content->length += (size_t) count;
		else if (errno != EINTR)
			return fail_to_read(kind, path, error);
	}
	return true;
}

bool
semsg_file_read(const char *kind, const char *path, size_t max_size, SemsgBuffer *content,
				SemsgFileStamp *stamp, SemsgError *error)
{
	/* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (fd < 0)
		return fail_to_read(kind, path, error);

	bool ok = read_open_file(fd, kind, path, max_size, content, stamp, error);

	close(fd);
	return ok;
}
