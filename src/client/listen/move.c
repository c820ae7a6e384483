/*
 * move.c
 *		Renames without overwriting, also on file systems that lack RENAME_NOREPLACE.
 *
 * NFS and many cluster file systems refuse that flag.  There a file gets its new name as a hard
 * link, which fails if the name is taken, and then loses the old one.  A directory gets a plain
 * rename, which can replace nothing but an empty directory.
 */
#include "client/listen/move.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static bool
look_at(SemsgLeaf leaf, struct stat *status)
{
	return fstatat(leaf.parent, leaf.name, status, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool
fail_to_rename(SemsgError *error)
{
	if (errno != EEXIST && errno != ENOTEMPTY)
		return semsg_fail(error, "could not rename it: %m");
	semsg_fail(error, "its new name is taken");
	errno = EEXIST;
	return false;
}

bool
semsg_move_finish(SemsgLeaf from, SemsgLeaf to, SemsgError *error)
{
	if (unlinkat(from.parent, from.name, 0) == 0 || errno == ENOENT)
		return true;

	struct stat source;
	struct stat target;

	semsg_fail(error, "could not remove its old name: %m");

	/* A server may have removed the old name despite the error, and the last one must stay. */
	if (look_at(from, &source) && look_at(to, &target) && source.st_ino == target.st_ino &&
		target.st_nlink > 1)
		(void) unlinkat(to.parent, to.name, 0);
	return false;
}

bool
semsg_move(SemsgLeaf from, SemsgLeaf to, SemsgError *error)
{
	struct stat file;
	struct stat now;

	if (renameat2(from.parent, from.name, to.parent, to.name, RENAME_NOREPLACE) == 0)
		return true;

	/* The kernel reports a name that is taken before it asks the file system about the flag. */
	if ((errno != EINVAL && errno != EOPNOTSUPP) || !look_at(from, &file))
		return fail_to_rename(error);
	if (S_ISDIR(file.st_mode))
		return renameat(from.parent, from.name, to.parent, to.name) == 0 || fail_to_rename(error);
	if (linkat(from.parent, from.name, to.parent, to.name, 0) != 0)
		return errno == EEXIST
				   ? fail_to_rename(error)
				   : semsg_fail(error, "the file system lacks RENAME_NOREPLACE, and a hard link "
									   "in its place failed: %m");

	/* Another file may have been given the old name meanwhile. */
	return (look_at(from, &now) && now.st_ino != file.st_ino) || semsg_move_finish(from, to, error);
}
