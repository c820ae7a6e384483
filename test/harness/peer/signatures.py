"""The two signatures: the bytes that each covers, and how it is made and checked."""

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

from ..pki import Key
from .message import Fields, Message, ProtocolError

_SPEC_HEADER_TAGS = ("Command", "NEntries", "SenderDN")
_STRONG_HEADER_TAGS = (*_SPEC_HEADER_TAGS, "Proto_Major", "Proto_Minor", "Proto_Patch", "Stream",
                       "Sequence", "Created", "Expires")


def _sorted_pairs(fields: Fields) -> list[tuple[bytes, bytes]]:
    return sorted((tag.encode(), str(int(value) if isinstance(value, int) else value).encode())
                  for tag, value in fields.items() if value is not None)


def spec_buffer(message: Message) -> bytes:
    header = {tag: value for tag, value in message.header.items() if tag in _SPEC_HEADER_TAGS}
    return b"".join(tag + value for tag, value in _sorted_pairs({**message.body, **header}))


def strong_buffer(message: Message) -> bytes:
    header = {tag: value for tag, value in message.header.items() if tag in _STRONG_HEADER_TAGS}
    return b"SEMsg2" + b"".join(
        b"%s%d:%s%d:%s" % (part, len(tag), tag, len(value), value)
        for part, fields in ((b"H", header), (b"B", message.body))
        for tag, value in _sorted_pairs(fields))


def _signed_bytes(message: Message, tag: str) -> tuple[bytes, hashes.HashAlgorithm]:
    if tag == "Signature":
        return spec_buffer(message), hashes.SHA1()
    return strong_buffer(message), hashes.SHA256()


def make_signature(message: Message, tag: str, key: Key) -> str:
    """The value of the header tag Signature or Signature2."""
    buffer, digest = _signed_bytes(message, tag)
    if isinstance(key, rsa.RSAPrivateKey):
        return key.sign(buffer, padding.PKCS1v15(), digest).hex()
    if isinstance(key, ec.EllipticCurvePrivateKey):
        return key.sign(buffer, ec.ECDSA(digest)).hex()
    if tag == "Signature":
        raise ValueError("an Ed25519 key cannot sign with SHA-1")
    return key.sign(buffer).hex()


def check_signature(message: Message, tag: str, public_key: object) -> None:
    buffer, digest = _signed_bytes(message, tag)
    try:
        signature = bytes.fromhex(message.header[tag])
        if isinstance(public_key, rsa.RSAPublicKey):
            public_key.verify(signature, buffer, padding.PKCS1v15(), digest)
        elif isinstance(public_key, ec.EllipticCurvePublicKey):
            public_key.verify(signature, buffer, ec.ECDSA(digest))
        elif isinstance(public_key, ed25519.Ed25519PublicKey) and tag == "Signature2":
            public_key.verify(signature, buffer)
        else:
            raise ProtocolError(f"{tag} cannot be made with this kind of key")
    except (InvalidSignature, ValueError) as error:
        raise ProtocolError(f"{tag} does not verify") from error
