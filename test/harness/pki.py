"""Certificate authorities, certificates, proxies and revocation lists, made at run time."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Literal

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509.oid import NameOID

from .process import run
from .scratch import new_folder, write_file

Key = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey
KeyType = Literal["rsa", "ec", "ed25519"]
# A moment, or its distance from now.
When = datetime | timedelta

YESTERDAY = timedelta(days=-1)
NEXT_YEAR = timedelta(days=365)

_PEM = serialization.Encoding.PEM
_ATTRIBUTES = {
    "C": NameOID.COUNTRY_NAME, "ST": NameOID.STATE_OR_PROVINCE_NAME, "L": NameOID.LOCALITY_NAME,
    "O": NameOID.ORGANIZATION_NAME, "OU": NameOID.ORGANIZATIONAL_UNIT_NAME,
    "CN": NameOID.COMMON_NAME, "DC": NameOID.DOMAIN_COMPONENT, "UID": NameOID.USER_ID,
    "emailAddress": NameOID.EMAIL_ADDRESS,
}
# RFC 3820's ProxyCertInfo with the policy "inherit all". cryptography has no class for it.
PROXY_CERT_INFO = x509.UnrecognizedExtension(
    x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14"), bytes.fromhex("300c300a06082b06010505071501"))


def parse_dn(dn: str) -> x509.Name:
    """Read "/DC=org/CN=host/a.example.org"."""
    parts = re.split(f"/({'|'.join(_ATTRIBUTES)})=", dn)
    if parts[0]:
        raise ValueError(f"{dn!r} does not start with /attribute=")
    return x509.Name([x509.NameAttribute(_ATTRIBUTES[attribute], value)
                      for attribute, value in zip(parts[1::2], parts[2::2])])


def format_dn(name: x509.Name) -> str:
    """The slash form, with bytes outside printable ASCII as \\xHH."""
    labels = {oid: label for label, oid in _ATTRIBUTES.items()}
    text = "".join(f"/{labels[attribute.oid]}={attribute.value!s}" for attribute in name)
    return "".join(chr(byte) if 32 <= byte < 127 else f"\\x{byte:02X}" for byte in text.encode())


def new_key(key_type: KeyType) -> Key:
    if key_type == "rsa":
        return rsa.generate_private_key(public_exponent=65537, key_size=2048)
    if key_type == "ec":
        return ec.generate_private_key(ec.SECP256R1())
    return ed25519.Ed25519PrivateKey.generate()


@functools.cache
def _stock_key(_number: int) -> Key:
    return new_key("rsa")


# Making an RSA key takes longer than many a test, so hosts take turns with a few.
_stock_keys = map(_stock_key, itertools.cycle(range(12)))


def _moment(when: When) -> datetime:
    return datetime.now(timezone.utc) + when if isinstance(when, timedelta) else when


def _digest_for(key: Key) -> hashes.HashAlgorithm | None:
    return None if isinstance(key, ed25519.Ed25519PrivateKey) else hashes.SHA256()


def _key_usage(is_ca: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True, key_encipherment=not is_ca, key_cert_sign=is_ca, crl_sign=is_ca,
        content_commitment=False, data_encipherment=False, key_agreement=False,
        encipher_only=False, decipher_only=False)


class Credential:
    """A certificate and its key, in memory and in the files cert_file and key_file."""

    def __init__(self, subject: str | x509.Name, issuer: Credential | None, key_type: KeyType,
                 not_before: When, not_after: When, *, is_ca: bool = False, is_proxy: bool = False,
                 hosts: Sequence[str] = (), passphrase: str | None = None) -> None:
        self.subject = parse_dn(subject) if isinstance(subject, str) else subject
        self.issuer = issuer
        self.is_proxy = is_proxy
        self.passphrase = passphrase
        self.folder = new_folder("credential")
        self.cert_file = self.folder / "cert.pem"
        self.key_file = self.folder / "key.pem"
        self._key_type = key_type
        self._is_ca = is_ca
        self._hosts = hosts
        self.renew(not_before=not_before, not_after=not_after)

    def renew(self, *, not_before: When = YESTERDAY, not_after: When = NEXT_YEAR,
              key_type: KeyType | None = None) -> None:
        """Replace the key and the certificate, under the same subject and file names."""
        self._key_type = key_type or self._key_type
        from_stock = self._key_type == "rsa" and not self._is_ca
        self.key: Key = next(_stock_keys) if from_stock else new_key(self._key_type)
        self.certificate: x509.Certificate = self._certify(not_before, not_after)
        encryption: serialization.KeySerializationEncryption = serialization.NoEncryption()
        if self.passphrase:
            encryption = serialization.BestAvailableEncryption(self.passphrase.encode())
        key_pem = self.key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, encryption)
        write_file(self.key_file, key_pem, 0o600)
        write_file(self.cert_file, self.chain_pem)
        if self.is_proxy:
            # As voms-proxy-init saves it: the certificate, the key, then the rest of the chain.
            rest = self.chain_pem.removeprefix(self.pem)
            self.cert_file = self.key_file
            write_file(self.key_file, self.pem + key_pem.decode() + rest, 0o600)

    def _certify(self, not_before: When, not_after: When) -> x509.Certificate:
        signer = self.issuer or self
        builder = (
            x509.CertificateBuilder()
            .subject_name(self.subject)
            .issuer_name(signer.subject)
            .public_key(self.key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(_moment(not_before))
            .not_valid_after(_moment(not_after))
            .add_extension(x509.BasicConstraints(self._is_ca, None), critical=True)
            .add_extension(_key_usage(self._is_ca), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(self.key.public_key()), False)
            .add_extension(
                x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.key.public_key()), False)
        )
        if self._hosts:
            names = x509.SubjectAlternativeName([x509.DNSName(host) for host in self._hosts])
            builder = builder.add_extension(names, critical=False)
        if self.is_proxy:
            builder = builder.add_extension(PROXY_CERT_INFO, critical=True)
        return builder.sign(signer.key, _digest_for(signer.key))

    @property
    def dn(self) -> str:
        """The name that messages are sent under: for a proxy, that of its owner."""
        return self.issuer.dn if self.is_proxy and self.issuer else format_dn(self.subject)

    @property
    def pem(self) -> str:
        return self.certificate.public_bytes(_PEM).decode()

    @property
    def chain_pem(self) -> str:
        """This certificate and those above it, short of the root."""
        return self.pem + (self.issuer.chain_pem if self.issuer and self.issuer.issuer else "")

    def proxy(self, *, key_type: KeyType = "rsa", not_before: When = YESTERDAY,
              not_after: When = timedelta(hours=12)) -> Credential:
        """An RFC 3820 proxy. Its cert_file and key_file are one file."""
        number = x509.NameAttribute(NameOID.COMMON_NAME, str(x509.random_serial_number() % 10**9))
        return Credential(x509.Name([*self.subject, number]), self, key_type, not_before,
                          not_after, is_proxy=True)


class Authority(Credential):
    """A CA: a root, or with `issuer` an intermediate one."""

    def __init__(self, subject: str | x509.Name = "/DC=org/DC=example/CN=Example CA",
                 issuer: Authority | None = None, *, key_type: KeyType = "ec",
                 not_before: When = YESTERDAY, not_after: When = NEXT_YEAR) -> None:
        super().__init__(subject, issuer, key_type, not_before, not_after, is_ca=True)
        self._revoked: list[int] = []

    def intermediate(self, subject: str | x509.Name) -> Authority:
        return Authority(subject, self)

    def issue(self, subject: str | x509.Name, *, key_type: KeyType = "rsa",
              not_before: When = YESTERDAY, not_after: When = NEXT_YEAR,
              passphrase: str | None = None, hosts: Sequence[str] = ("localhost",)) -> Credential:
        """A host certificate, good for signing and for either end of TLS."""
        return Credential(subject, self, key_type, not_before, not_after, hosts=hosts,
                          passphrase=passphrase)

    def revoke(self, credential: Credential) -> None:
        """List a certificate in later CRLs. CaDirectory.publish_crl() makes that known."""
        self._revoked.append(credential.certificate.serial_number)

    def crl_pem(self, next_update: When = timedelta(days=7)) -> str:
        """A revocation list, which is stale if next_update is past."""
        issued = min(_moment(timedelta(0)), _moment(next_update)) - timedelta(seconds=10)
        builder = (x509.CertificateRevocationListBuilder().issuer_name(self.subject)
                   .last_update(issued).next_update(_moment(next_update)))
        for serial in self._revoked:
            builder = builder.add_revoked_certificate(
                x509.RevokedCertificateBuilder().serial_number(serial)
                .revocation_date(issued).build())
        return builder.sign(self.key, _digest_for(self.key)).public_bytes(_PEM).decode()

    @functools.cached_property
    def subject_hash(self) -> str:
        return run(["openssl", "x509", "-noout", "-subject_hash"], stdin=self.pem).stdout.strip()


class CaDirectory:
    """A hashed directory like /etc/grid-security/certificates. Each CA comes with a fresh CRL."""

    def __init__(self, *authorities: Authority, crls: bool = True) -> None:
        self.path = new_folder("certificates")
        self._files: dict[Authority, Path] = {}
        for authority in authorities:
            self.add(authority, crl=crls)

    def add(self, authority: Authority, crl: bool = True) -> None:
        names = (self.path / f"{authority.subject_hash}.{n}" for n in itertools.count())
        unused = next(name for name in names if not name.exists())
        self._files[authority] = write_file(unused, authority.pem)
        if crl:
            self.publish_crl(authority)

    def remove(self, authority: Authority) -> None:
        self.crl_file(authority).unlink(missing_ok=True)
        self._files.pop(authority).unlink()

    def crl_file(self, authority: Authority) -> Path:
        certificate = self._files.get(authority, self.path / f"{authority.subject_hash}.0")
        return certificate.with_suffix(f".r{certificate.suffix[1:]}")

    def publish_crl(self, authority: Authority, next_update: When = timedelta(days=7)) -> None:
        write_file(self.crl_file(authority), authority.crl_pem(next_update))
