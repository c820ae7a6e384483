/*
 * certificate.h
 *		What senders and receivers both need to know about certificates.
 */
#ifndef SEMSG_CERTIFICATE_H
#define SEMSG_CERTIFICATE_H

#include <openssl/x509v3.h>

#include "protocol/error.h"
#include "protocol/text.h"

/* The most certificates in a chain, with its proxies and its root. */
#define SEMSG_MAX_CHAIN 12

typedef STACK_OF(X509) SemsgCertificates;
typedef STACK_OF(X509_CRL) SemsgCrls;

/* These skip other text and other kinds of PEM block, and return at least one item, or NULL. */
extern SemsgCertificates *semsg_pem_certificates(SemsgText pem, SemsgError *error);
extern SemsgCrls *semsg_pem_crls(SemsgText pem, SemsgError *error);

/* Also reads "TRUSTED CERTIFICATE" blocks, which only a local file may hold. */
extern SemsgCertificates *semsg_pem_ca_certificates(SemsgText pem, SemsgError *error);

extern void semsg_certificates_free(SemsgCertificates *certificates);
extern void semsg_crls_free(SemsgCrls *crls);

/* The position of the first certificate that is no proxy, or -1. */
extern int semsg_chain_end_entity(const SemsgCertificates *chain);

typedef struct SemsgPeriod
{
	int64_t not_before; /* seconds since 1970 */
	int64_t not_after;
	const X509 *last_to_start;
	const X509 *first_to_end;
} SemsgPeriod;

/* When the whole chain is in date. */
extern bool semsg_chain_period(const SemsgCertificates *chain, SemsgPeriod *period,
							   SemsgError *error);

/* Fails, naming the certificate and the date, if "now" is outside the period. */
extern bool semsg_period_check(const SemsgPeriod *period, int64_t now, SemsgError *error);

/* Refuses a key of the wrong kind for messages, or a weak one. */
extern bool semsg_certificate_check_signing_key(const X509 *certificate, SemsgError *error);

/* Refuses a key that is weaker than RSA with this many bits, or a small curve. */
extern bool semsg_certificate_check_strength(const X509 *certificate, int rsa_bits,
											 SemsgError *error);

#define SEMSG_MIN_RSA_BITS 2048

extern bool semsg_time_from_asn1(const ASN1_TIME *time, int64_t *seconds);

/* Text for errors.  Use it within the expression: semsg_show_name(name).text. */
typedef struct SemsgShown
{
	char text[200];
} SemsgShown;

extern SemsgShown semsg_show_name(const X509_NAME *name);
extern SemsgShown semsg_show_subject(const X509 *certificate);
extern SemsgShown semsg_show_time(int64_t seconds);

#endif
