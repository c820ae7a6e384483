/*
 * verify.c
 *		Checks that a message was signed by the owner of a verified chain.
 */
#include "security/verify.h"

#include <errno.h>

#include "protocol/hex.h"
#include "protocol/signed_bytes.h"
#include "security/dn.h"
#include "security/openssl_error.h"
#include "security/private_key.h"

static bool
check_sender(const SemsgSigner *signer, SemsgText sender_dn, SemsgError *error)
{
	if (sender_dn.length == 0)
		return semsg_fail(error, "the message has no SenderDN");
	if (semsg_text_equal(sender_dn, semsg_text(signer->sender_dn)))
		return true;

	SemsgBuffer canonical = {0};
	SemsgError problem = {0};
	char shown[200];
	bool same = semsg_dn_normalize(sender_dn, &canonical, &problem) &&
				semsg_text_equal(semsg_buffer_text(&canonical), semsg_text(signer->subject));

	semsg_buffer_free(&canonical);
	if (problem.out_of_memory)
		return semsg_fail_out_of_memory(error);
	return same ||
		   semsg_fail(error, "SenderDN \"%s\" is not the certificate's subject \"%s\"",
					  semsg_text_printable(sender_dn, shown, sizeof(shown)), signer->subject);
}

static bool
check_bytes(EVP_PKEY *key, const char *digest, const char *tag, SemsgText hex,
			const SemsgBuffer *bytes, SemsgError *error)
{
	unsigned char signature[SEMSG_MAX_SIGNATURE];
	size_t length = hex.length / 2;

	if (bytes->failed)
		return semsg_fail_out_of_memory(error);
	if (length > sizeof(signature) || !semsg_hex_decode(hex, (char *) signature))
		return semsg_fail(error, "%s is not a signature in hex", tag);

	semsg_openssl_begin();

	EVP_MD_CTX *context = EVP_MD_CTX_new();
	bool ok = false;

	if (!context || EVP_DigestVerifyInit_ex(context, NULL, digest, NULL, NULL, key, NULL) != 1)
		semsg_openssl_fail(error, "%s cannot be checked with this key and crypto policy", tag);
	else if (EVP_DigestVerify(context, signature, length, (const unsigned char *) bytes->data,
							  bytes->length) == 1)
		ok = true;
	else if (errno == ENOMEM)
		semsg_fail_out_of_memory(error);
	else
		semsg_fail(error, "%s does not match: the message was altered, or signed with another key",
				   tag);
	EVP_MD_CTX_free(context);
	return ok;
}

static bool
check_signature(EVP_PKEY *key, const SemsgMessage *message, const SemsgEnvelope *envelope,
				bool allow_spec_signature, SemsgBuffer *bytes, SemsgError *error)
{
	if (envelope->signature2.length > 0)
	{
		semsg_signed_bytes_strong(message, bytes);
		return check_bytes(key, semsg_key_takes_digest(key) ? SEMSG_STRONG_DIGEST : NULL,
						   "Signature2", envelope->signature2, bytes, error);
	}
	if (envelope->signature.length == 0)
		return semsg_fail(error, "the message is not signed");
	if (!allow_spec_signature)
	{
		semsg_fail(error, "the message has no Signature2, which this sender must use");
		return semsg_hint(error,
						  "Only a sender that is trusted with spec_signature => true, and has "
						  "never used Signature2, may leave it out.");
	}
	if (!semsg_spec_signature_is_safe(message, error))
		return false;
	semsg_signed_bytes_spec(message, bytes);
	return check_bytes(key, SEMSG_SPEC_DIGEST, "Signature", envelope->signature, bytes, error);
}

SemsgVerdict
semsg_verify_signature(const SemsgSigner *signer, const SemsgMessage *message,
					   const SemsgEnvelope *envelope, bool allow_spec_signature, SemsgError *error)
{
	if (!check_sender(signer, envelope->sender_dn, error))
		return error->out_of_memory ? SEMSG_LOCAL_FAULT : SEMSG_UNTRUSTED;

	SemsgBuffer bytes = {0};
	bool ok = check_signature(signer->key, message, envelope, allow_spec_signature, &bytes, error);

	semsg_buffer_free(&bytes);
	ERR_clear_error();
	if (ok)
		return SEMSG_VERIFIED;
	return error->out_of_memory ? SEMSG_LOCAL_FAULT : SEMSG_BAD_SIGNATURE;
}
