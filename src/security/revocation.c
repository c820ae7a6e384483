/*
 * revocation.c
 *		Checks a verified chain against the revocation lists in the CA directory.
 *
 * OpenSSL can do this while it validates the path, but it has no "if present", and it does not say
 * which file is at fault or until when its answer holds.
 */
#include "security/revocation.h"

#define FETCH_HINT "Fetch the CA's current revocation list, for example with fetch-crl."
#define NEVER INT64_MAX

/* What the lists of one CA say about one certificate. */
typedef struct Inquiry
{
	X509 *certificate;
	X509 *ca;
	const SemsgCaFile *revoked_by;
	const SemsgCaFile *freshest; /* of the lists that cover the certificate */
	int64_t next_update;         /* of that list */
	bool faulty;
	SemsgError fault;
} Inquiry;

/* A CA that has changed its key may have a list for each, under one name. */
static bool
is_for_another_key(const X509_CRL *crl, const X509 *ca)
{
	AUTHORITY_KEYID *id = X509_CRL_get_ext_d2i(crl, NID_authority_key_identifier, NULL, NULL);
	bool another = id && X509_check_akid(ca, id) == X509_V_ERR_AKID_SKID_MISMATCH;

	AUTHORITY_KEYID_free(id);
	return another;
}

/* Whether absence from the list means that the certificate is good.  Not so for a delta list. */
static bool
covers(const X509_CRL *crl, X509 *certificate)
{
	for (int i = -1; (i = X509_CRL_get_ext_by_critical(crl, 1, i)) >= 0;)
	{
		int nid = OBJ_obj2nid(X509_EXTENSION_get_object(X509_CRL_get_ext(crl, i)));

		if (nid != NID_issuing_distribution_point && nid != NID_authority_key_identifier)
			return false;
	}

	ISSUING_DIST_POINT *scope =
		X509_CRL_get_ext_d2i(crl, NID_issuing_distribution_point, NULL, NULL);
	bool covered = !scope || (scope->onlyattr <= 0 && !scope->onlysomereasons &&
							  (X509_check_ca(certificate) ? scope->onlyuser : scope->onlyCA) <= 0);

	ISSUING_DIST_POINT_free(scope);
	return covered;
}

static void
note_bad_list(Inquiry *inquiry, const SemsgCaFile *file, const char *problem)
{
	inquiry->faulty = true;
	semsg_fail(&inquiry->fault, "revocation list \"%s\" of CA \"%s\" %s", file->path,
			   semsg_show_subject(inquiry->ca).text, problem);
	semsg_hint(&inquiry->fault, FETCH_HINT);
}

static void
consult_list(Inquiry *inquiry, const SemsgCaFile *file, X509_CRL *crl)
{
	const ASN1_TIME *due = X509_CRL_get0_nextUpdate(crl);
	int64_t next_update = NEVER;
	X509_REVOKED *entry;

	if (X509_NAME_cmp(X509_CRL_get_issuer(crl), X509_get_subject_name(inquiry->ca)) != 0)
		note_bad_list(inquiry, file, "was issued by another CA");
	else if (X509_CRL_verify(crl, X509_get0_pubkey(inquiry->ca)) != 1)
	{
		if (!is_for_another_key(crl, inquiry->ca))
			note_bad_list(inquiry, file, "has a bad signature");
	}
	else if (due && !semsg_time_from_asn1(due, &next_update))
		note_bad_list(inquiry, file, "has an invalid date");
	else
	{
		if (X509_CRL_get0_by_cert(crl, &entry, inquiry->certificate) == 1)
			inquiry->revoked_by = file;
		if (covers(crl, inquiry->certificate) &&
			(!inquiry->freshest || next_update > inquiry->next_update))
		{
			inquiry->freshest = file;
			inquiry->next_update = next_update;
		}
	}
}

static void
inquire(Inquiry *inquiry, const SemsgCaDir *dir, SemsgCrlMode mode, int64_t now)
{
	SemsgCaFile *file = NULL;
	uint32_t hash;

	inquiry->faulty =
		!semsg_ca_name_hash(X509_get_subject_name(inquiry->ca), &hash, &inquiry->fault);
	if (inquiry->faulty)
		return;
	while ((file = semsg_ca_dir_next(dir, hash, true, file)))
	{
		if (!semsg_ca_file_load(file, &inquiry->fault))
			inquiry->faulty = true;
		for (int i = 0; i < sk_X509_CRL_num(file->crls); i++)
			consult_list(inquiry, file, sk_X509_CRL_value(file->crls, i));
	}
	if (inquiry->faulty)
		return;

	if (inquiry->freshest && now > inquiry->next_update)
		semsg_fail(&inquiry->fault, "revocation list \"%s\" of CA \"%s\" has been stale since %s",
				   inquiry->freshest->path, semsg_show_subject(inquiry->ca).text,
				   semsg_show_time(inquiry->next_update).text);
	else if (!inquiry->freshest && mode == SEMSG_CRL_REQUIRED)
		semsg_fail(&inquiry->fault, "CA \"%s\" has no revocation list at \"%s/%08x.r0\"",
				   semsg_show_subject(inquiry->ca).text, dir->path, hash);
	else
		return;
	semsg_hint(&inquiry->fault, FETCH_HINT);
	inquiry->faulty = true;
}

SemsgVerdict
semsg_revocation_check(const SemsgCaDir *dir, SemsgCrlMode mode, const SemsgCertificates *chain,
					   int64_t now, int64_t *next_update, SemsgError *error)
{
	SemsgVerdict verdict = SEMSG_VERIFIED;

	*next_update = 0;
	if (mode == SEMSG_CRL_OFF)
		return verdict;

	/* Nobody issues lists for proxies.  A fault does not end the search, as revocation beats it. */
	for (int i = semsg_chain_end_entity(chain); i + 1 < sk_X509_num(chain); i++)
	{
		Inquiry inquiry = {.certificate = sk_X509_value(chain, i),
						   .ca = sk_X509_value(chain, i + 1)};

		inquire(&inquiry, dir, mode, now);
		if (inquiry.revoked_by)
		{
			semsg_fail(error, "certificate \"%s\" is revoked, according to \"%s\"",
					   semsg_show_subject(inquiry.certificate).text, inquiry.revoked_by->path);
			return SEMSG_UNTRUSTED;
		}
		if (inquiry.faulty && verdict == SEMSG_VERIFIED)
		{
			*error = inquiry.fault;
			verdict = SEMSG_LOCAL_FAULT;
		}
		if (inquiry.freshest && inquiry.next_update != NEVER &&
			(*next_update == 0 || inquiry.next_update < *next_update))
			*next_update = inquiry.next_update;
	}
	return verdict;
}
