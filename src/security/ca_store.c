/*
 * ca_store.c
 *		Gives the verdict on a chain, and remembers it for as long as it holds.
 *
 * A verdict holds until a date in the chain or in a list passes, or the directory or a file that
 * was consulted changes.  Only chains that lead to a CA are remembered, so a stranger's own
 * certificates cannot push the real senders out.
 */
#include "security/ca_store.h"

#include <stdlib.h>
#include <time.h>

#include "security/chain.h"
#include "security/dn_form.h"
#include "security/openssl_error.h"
#include "security/revocation.h"

/* Room for every site of a large grid, in at most 32 MiB and usually under 3. */
#define CACHE_SIZE 512

typedef struct Dependency
{
	const char *path; /* belongs to the directory's listing */
	SemsgFileStamp stamp;
} Dependency;

typedef struct Judgement
{
	SemsgBuffer pem;
	SemsgVerdict verdict;
	SemsgError error;
	SemsgSigner signer;
	int64_t holds_from;
	int64_t holds_until;
	Dependency *dependencies;
	size_t dependency_count;
} Judgement;

struct SemsgCaStore
{
	char *path;
	SemsgCrlMode crl_mode;
	SemsgCaDir dir;
	int count;
	Judgement *cache[CACHE_SIZE]; /* the most recently used first */
};

static void
free_judgement(Judgement *judgement)
{
	semsg_buffer_free(&judgement->pem);
	free((char *) judgement->signer.subject);
	free((char *) judgement->signer.issuer);
	free((char *) judgement->signer.root);
	OPENSSL_free((char *) judgement->signer.sender_dn);
	EVP_PKEY_free(judgement->signer.key);
	free(judgement->dependencies);
	free(judgement);
}

static void
forget_all(SemsgCaStore *store)
{
	while (store->count > 0)
		free_judgement(store->cache[--store->count]);
}

/* Takes the chain's judgement out of the cache, or returns NULL. */
static Judgement *
take(SemsgCaStore *store, SemsgText pem)
{
	for (int i = 0; i < store->count; i++)
	{
		Judgement *judgement = store->cache[i];

		if (!semsg_text_equal(semsg_buffer_text(&judgement->pem), pem))
			continue;
		for (store->count--; i < store->count; i++)
			store->cache[i] = store->cache[i + 1];
		return judgement;
	}
	return NULL;
}

static void
put_first(SemsgCaStore *store, Judgement *judgement)
{
	if (store->count == CACHE_SIZE)
		free_judgement(store->cache[--store->count]);
	for (int i = store->count++; i > 0; i--)
		store->cache[i] = store->cache[i - 1];
	store->cache[0] = judgement;
}

static bool
still_holds(const Judgement *judgement, int64_t now)
{
	if (judgement->verdict == SEMSG_LOCAL_FAULT || now < judgement->holds_from ||
		now > judgement->holds_until)
		return false;
	for (size_t i = 0; i < judgement->dependency_count; i++)
		if (!semsg_file_unchanged(judgement->dependencies[i].path,
								  &judgement->dependencies[i].stamp))
			return false;
	return true;
}

static void
hold_no_longer_than(Judgement *judgement, int64_t last_second)
{
	if (last_second >= judgement->holds_from && last_second < judgement->holds_until)
		judgement->holds_until = last_second;
}

static bool
note_dependencies(Judgement *judgement, const SemsgCaDir *dir)
{
	for (const SemsgCaFile *file = dir->files; file < dir->files + dir->count; file++)
	{
		if (!file->consulted)
			continue;

		Dependency *grown =
			reallocarray(judgement->dependencies, judgement->dependency_count + 1, sizeof(*grown));

		if (!grown)
			return false;
		grown[judgement->dependency_count++] = (Dependency){file->path, file->stamp};
		judgement->dependencies = grown;
	}
	return true;
}

static bool
name_of(const X509 *certificate, const char **name, SemsgError *error)
{
	*name = semsg_dn_from_x509(X509_get_subject_name(certificate), error);
	return *name || semsg_fail_within(error, "the name of certificate \"%s\" is not acceptable",
									  semsg_show_subject(certificate).text);
}

static bool
describe_signer(const SemsgCertificates *chain, SemsgSigner *signer, SemsgError *error)
{
	int position = semsg_chain_end_entity(chain);
	const X509 *end_entity = sk_X509_value(chain, position);

	/* The issuer is spelled as in the CA's own certificate, which was checked for impostors. */
	if (!name_of(end_entity, &signer->subject, error) ||
		!name_of(sk_X509_value(chain, position + 1), &signer->issuer, error) ||
		!name_of(sk_X509_value(chain, sk_X509_num(chain) - 1), &signer->root, error))
		return false;
	signer->is_proxy = position > 0;
	signer->key = X509_get_pubkey(sk_X509_value(chain, 0));
	signer->sender_dn = X509_NAME_oneline(X509_get_subject_name(end_entity), NULL, 0);
	return (signer->key && signer->sender_dn) || semsg_fail_out_of_memory(error);
}

/* Fills in the judgement of a chain that leads to a CA.  False if it names no signer after all. */
static bool
judge(const SemsgCaStore *store, const SemsgCertificates *chain, int64_t now, Judgement *judgement)
{
	SemsgSigner *signer = &judgement->signer;
	SemsgError *error = &judgement->error;
	SemsgPeriod period;

	if (!describe_signer(chain, signer, error) || !semsg_chain_period(chain, &period, error))
		return false;
	if (now < period.not_before)
		return semsg_period_check(&period, now, error);
	signer->not_before = period.not_before;
	signer->not_after = period.not_after;

	judgement->verdict = semsg_revocation_check(&store->dir, store->crl_mode, chain, now,
												&signer->crl_next_update, error);
	if (judgement->verdict == SEMSG_VERIFIED && !semsg_period_check(&period, now, error))
		judgement->verdict = SEMSG_CERTIFICATE_EXPIRED;
	if (error->out_of_memory)
		return false;

	judgement->holds_from = now;
	judgement->holds_until = INT64_MAX;
	hold_no_longer_than(judgement, signer->not_after);
	hold_no_longer_than(judgement, signer->crl_next_update);
	return note_dependencies(judgement, &store->dir) || semsg_fail_out_of_memory(error);
}

/* Returns a judgement worth keeping, or else NULL with *verdict and the error set. */
static Judgement *
judge_afresh(SemsgCaStore *store, SemsgText pem, int64_t now, SemsgVerdict *verdict,
			 SemsgError *error)
{
	SemsgCertificates *chain;

	semsg_ca_dir_begin(&store->dir);
	*verdict = semsg_chain_build(&store->dir, pem, now, &chain, error);
	if (*verdict != SEMSG_VERIFIED)
		return NULL;

	Judgement *judgement = calloc(1, sizeof(*judgement));
	bool kept = false;

	if (judgement)
		semsg_buffer_append(&judgement->pem, pem.data, pem.length);
	if (!judgement || judgement->pem.failed)
		semsg_fail_out_of_memory(error);
	else
	{
		kept = judge(store, chain, now, judgement);
		*error = judgement->error;
	}
	semsg_certificates_free(chain);
	if (kept)
		return judgement;
	if (judgement)
		free_judgement(judgement);
	*verdict = error->out_of_memory ? SEMSG_LOCAL_FAULT : SEMSG_UNTRUSTED;
	return NULL;
}

SemsgVerdict
semsg_ca_store_verify_at(SemsgCaStore *store, SemsgText chain, int64_t now,
						 const SemsgSigner **signer, SemsgError *error)
{
	*signer = NULL;
	if (chain.length == 0)
	{
		semsg_fail(error, "the message is not signed: it has no certificate");
		return SEMSG_BAD_SIGNATURE;
	}
	if (!semsg_file_unchanged(store->path, &store->dir.stamp))
	{
		forget_all(store);
		if (!semsg_ca_dir_list(&store->dir, error))
			return SEMSG_LOCAL_FAULT;
	}

	Judgement *judgement = take(store, chain);

	if (!judgement || !still_holds(judgement, now))
	{
		SemsgVerdict verdict;

		if (judgement)
			free_judgement(judgement);
		judgement = judge_afresh(store, chain, now, &verdict, error);
		ERR_clear_error();
		if (!judgement)
			return verdict;
	}
	put_first(store, judgement);
	if (judgement->verdict != SEMSG_VERIFIED)
		*error = judgement->error;
	if (judgement->verdict != SEMSG_UNTRUSTED)
		*signer = &judgement->signer;
	return judgement->verdict;
}

SemsgVerdict
semsg_ca_store_verify(SemsgCaStore *store, SemsgText chain, const SemsgSigner **signer,
					  SemsgError *error)
{
	return semsg_ca_store_verify_at(store, chain, time(NULL), signer, error);
}

SemsgCaStore *
semsg_ca_store_create(const char *ca_dir, SemsgCrlMode crl_mode)
{
	SemsgCaStore *store = calloc(1, sizeof(*store));

	if (!store)
		return NULL;
	store->path = strdup(ca_dir ? ca_dir : "");
	if (!store->path)
	{
		free(store);
		return NULL;
	}
	store->crl_mode = crl_mode;
	store->dir.path = store->path;
	return store;
}

void
semsg_ca_store_free(SemsgCaStore *store)
{
	if (!store)
		return;
	forget_all(store);
	semsg_ca_dir_clear(&store->dir);
	free(store->path);
	free(store);
}
