"""Decides the next step in the life of the certificates, without I/O.

A rotation replaces the CA and the serving certificate together, in three steps, so that the API server always trusts
whatever any webhook pod serves: trust the new CA as well, serve the new certificate, and drop the old CA.
"""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from msgspec import Struct, field

from podmuster.certs.issue import LIFETIME, alternative_name, issue

RENEW_BEFORE = LIFETIME / 3
# Time for every API server to see a new caBundle through its own watch.
SETTLE = timedelta(seconds=10)

_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")


class Certificates(Struct, frozen=True, omit_defaults=True):
    """The Secret's data, in PEM. Any of it may be missing or damaged."""

    trusted: bytes = field(default=b"", name="ca.crt")
    certificate: bytes = field(default=b"", name="tls.crt")
    key: bytes = field(default=b"", name="tls.key")
    next_certificate: bytes = field(default=b"", name="next.crt")
    next_key: bytes = field(default=b"", name="next.key")


def advance(
    held: Certificates,
    hosts: Sequence[str],
    now: datetime,
    *,
    published_for: timedelta,
    overlap: timedelta,
    requested: bool = False,
    trusted_before: bytes = b"",
) -> Certificates:
    """What the Secret should hold next, which is mostly what it holds now.

    published_for is how long the Secret has been unchanged with its CAs in every caBundle. trusted_before is kept when
    the Secret was lost, because the webhook pods serve their old certificate until they see the new one.
    """
    cas = _valid(held.trusted, now)
    serving_ca = _signer(held.certificate, held.key, cas, hosts, now)
    next_ca = _signer(held.next_certificate, held.next_key, cas, hosts, now)
    if next_ca and (not serving_ca or published_for >= SETTLE):
        return Certificates(_bundle(cas), held.next_certificate, held.next_key)
    if not serving_ca:
        new = issue(hosts, now)
        return Certificates(_bundle(_valid(held.trusted + trusted_before + new.ca, now)), new.certificate, new.key)
    if next_ca:
        return Certificates(_bundle(cas), held.certificate, held.key, held.next_certificate, held.next_key)
    if requested or min(expiries(held).values()) - now < RENEW_BEFORE:
        new = issue(hosts, now)
        return Certificates(_bundle(cas) + new.ca, held.certificate, held.key, new.certificate, new.key)
    return Certificates(_bundle([serving_ca] if published_for >= overlap else cas), held.certificate, held.key)


def expiries(held: Certificates) -> dict[str, datetime]:
    """When the serving certificate and its CA expire. It must be usable, as it is in whatever advance returns."""
    serving = _read(held.certificate)[0]
    ca = next(ca for ca in _read(held.trusted) if is_signed_by(serving, ca))
    return {"serving": serving.not_valid_after_utc, "ca": ca.not_valid_after_utc}


def _signer(
    pem: bytes, key: bytes, cas: Sequence[x509.Certificate], hosts: Sequence[str], now: datetime
) -> x509.Certificate | None:
    """The CA that vouches for a certificate, or None if the certificate cannot be served for these hosts now."""
    try:
        certificate = x509.load_pem_x509_certificate(pem)
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        has_key = serialization.load_pem_private_key(key, None).public_key() == certificate.public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm, x509.ExtensionNotFound, x509.InvalidVersion):
        return None
    if not has_key or not _is_valid(certificate, now) or not set(map(alternative_name, hosts)) <= set(names):
        return None
    return next((ca for ca in cas if is_signed_by(certificate, ca)), None)


def is_signed_by(certificate: x509.Certificate, ca: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(ca)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def _read(pem: bytes) -> list[x509.Certificate]:
    """The certificates that can be read, each once."""
    found = []
    for block in _PEM.findall(pem):
        try:
            found.append(x509.load_pem_x509_certificate(block))
        except (ValueError, x509.InvalidVersion):
            continue
    return list(dict.fromkeys(found))


def _is_valid(certificate: x509.Certificate, now: datetime) -> bool:
    return certificate.not_valid_before_utc <= now < certificate.not_valid_after_utc


def _valid(pem: bytes, now: datetime) -> list[x509.Certificate]:
    return [certificate for certificate in _read(pem) if _is_valid(certificate, now)]


def _bundle(cas: Sequence[x509.Certificate]) -> bytes:
    return b"".join(ca.public_bytes(serialization.Encoding.PEM) for ca in cas)
