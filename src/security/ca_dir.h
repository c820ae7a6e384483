/*
 * ca_dir.h
 *		The files of a hashed CA directory, read when they are needed and when they change.
 */
#ifndef SEMSG_CA_DIR_H
#define SEMSG_CA_DIR_H

#include "security/certificate.h"
#include "security/file.h"

typedef struct SemsgCaFile
{
	char *path;
	uint32_t hash;
	bool is_crl;
	bool consulted; /* loaded since semsg_ca_dir_begin */
	SemsgFileStamp stamp;
	SemsgCertificates *certificates;
	SemsgCrls *crls;
	SemsgError problem; /* why it has neither */
} SemsgCaFile;

/* Starts as all zeroes but for the path, which is borrowed. */
typedef struct SemsgCaDir
{
	const char *path;
	SemsgFileStamp stamp;
	SemsgCaFile *files;
	size_t count;
} SemsgCaDir;

/* Lists the directory afresh.  Fails if it is unreadable or has no hashed CA. */
extern bool semsg_ca_dir_list(SemsgCaDir *dir, SemsgError *error);
extern void semsg_ca_dir_clear(SemsgCaDir *dir);

/* Starts a verification, after which "consulted" tells which files its verdict depends on. */
extern void semsg_ca_dir_begin(SemsgCaDir *dir);

/* The hash under which a name's files are found. */
extern bool semsg_ca_name_hash(const X509_NAME *name, uint32_t *hash, SemsgError *error);

/* The next file after "previous", or the first after NULL, of this kind and hash.  Else NULL. */
extern SemsgCaFile *semsg_ca_dir_next(const SemsgCaDir *dir, uint32_t hash, bool is_crl,
									  const SemsgCaFile *previous);

/*
 * Brings the file's certificates or lists up to date, once in each verification, so that
 * all its steps see the same content or the same failure.
 */
extern bool semsg_ca_file_load(SemsgCaFile *file, SemsgError *error);

#endif
