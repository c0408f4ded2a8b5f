import random
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError
from msgspec.structs import replace

from podmuster.certs.issue import LIFETIME, alternative_name, issue
from podmuster.certs.rotation import RENEW_BEFORE, SETTLE, Certificates, advance, expiries

HOST = "podmuster-webhook.podmuster.svc"
START = datetime(2030, 1, 1, tzinfo=UTC)
OVERLAP = timedelta(hours=1)
SECOND = timedelta(seconds=1)


def step(held, now=START, published_for=0 * SECOND, **options):
    return advance(held, [HOST], now, published_for=published_for, overlap=OVERLAP, **options)


def verifies(certificate, trusted, now=START, host=HOST):
    store = Store(x509.load_pem_x509_certificates(trusted))
    verifier = PolicyBuilder().store(store).time(now).build_server_verifier(alternative_name(host))
    try:
        verifier.verify(x509.load_pem_x509_certificate(certificate), [])
    except VerificationError:
        return False
    return True


def ca_count(held):
    return held.trusted.count(b"BEGIN")


@pytest.fixture(scope="module")
def first():
    return step(Certificates())


@pytest.mark.parametrize(
    ("host", "valid"), [("localhost", True), ("127.0.0.1", True), ("::1", True), ("other", False), ("127.0.0.2", False)]
)
def test_a_certificate_is_valid_for_its_names_and_addresses_alone(host, valid):
    issued = issue(["localhost", "127.0.0.1", "::1"], START)
    assert verifies(issued.certificate, issued.ca, host=host) == valid


def test_a_certificate_is_valid_on_a_machine_whose_clock_is_behind(first):
    assert verifies(first.certificate, first.trusted, START - timedelta(minutes=30))


def test_a_certificate_for_nothing_is_refused():
    with pytest.raises(ValueError, match="at least one DNS name"):
        issue([])


def test_nothing_changes_until_renewal_is_due(first):
    assert step(first, START + LIFETIME - RENEW_BEFORE, 100 * OVERLAP) == first
    assert expiries(first) == {"serving": START + LIFETIME, "ca": START + LIFETIME}


def test_a_rotation_trusts_then_serves_then_drops(first):
    now = START + LIFETIME - RENEW_BEFORE + SECOND
    trusting = step(first, now)
    assert trusting.certificate == first.certificate
    assert verifies(trusting.next_certificate, trusting.trusted, now)
    assert not verifies(trusting.next_certificate, first.trusted, now)
    assert step(trusting, now, SETTLE - SECOND) == trusting

    serving = step(trusting, now, SETTLE)
    assert serving == Certificates(trusting.trusted, trusting.next_certificate, trusting.next_key)
    assert verifies(first.certificate, serving.trusted, now)
    assert step(serving, now, OVERLAP - SECOND) == serving

    dropped = step(serving, now, OVERLAP)
    assert verifies(serving.certificate, dropped.trusted, now)
    assert not verifies(first.certificate, dropped.trusted, now)
    assert expiries(dropped)["ca"] == now + LIFETIME


def test_a_request_starts_one_rotation(first):
    trusting = step(first, requested=True)
    assert trusting.next_certificate
    assert step(trusting, requested=True) == trusting


def test_a_lost_secret_leaves_the_certificate_that_pods_still_serve_trusted(first):
    again = step(Certificates(), trusted_before=first.trusted * 3)
    assert verifies(first.certificate, again.trusted)
    assert verifies(again.certificate, again.trusted)
    assert ca_count(again) == 2


def _issued(hosts, now):
    issued = issue(hosts, now)
    return {"trusted": issued.ca, "certificate": issued.certificate, "key": issued.key}


_UNREADABLE = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
DAMAGE = {
    "no key": {"key": b""},
    "another key": {"key": issue([HOST]).key},
    "no CA": {"trusted": b""},
    "another CA": {"trusted": issue([HOST], START).ca},
    "unreadable CA": {"trusted": _UNREADABLE},
    "unreadable certificate": {"certificate": b"\xff\x00"},
    "another namespace's": _issued(["podmuster-webhook.other.svc"], START),
    "expired": _issued([HOST], START - LIFETIME),
    "not valid yet": _issued([HOST], START + timedelta(days=1)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_what_cannot_be_served_is_replaced_at_once(first, damage):
    damaged = replace(first, **DAMAGE[damage])
    mended = step(damaged)
    assert mended.certificate != damaged.certificate
    assert verifies(mended.certificate, mended.trusted)
    assert step(mended) == mended


def test_a_damaged_next_certificate_is_never_served(first):
    damaged = replace(step(first, requested=True), next_key=first.key)
    assert step(damaged, published_for=SETTLE).certificate == first.certificate


def test_a_certificate_followed_by_text_that_is_no_certificate_is_kept(first):
    edited = replace(first, certificate=first.certificate + _UNREADABLE, trusted=b"# ours\n" + first.trusted)
    assert step(edited) == replace(edited, trusted=first.trusted)


@pytest.mark.parametrize("seed", range(3))
def test_whatever_a_lagging_pod_serves_is_trusted_by_a_lagging_api_server(first, seed):
    rng = random.Random(seed)
    history = [(START - OVERLAP, first)]
    now = START

    def held_at(lag):
        return next(held for since, held in reversed(history) if since <= now - lag)

    for _ in range(200):
        now += rng.choice([SECOND, 5 * SECOND, 60 * SECOND, OVERLAP, timedelta(days=20)])
        since, held = history[-1]
        if (wanted := step(held, now, now - since, requested=rng.random() < 0.05)) != held:
            history.append((now, wanted))
        for pod_lag in (0 * SECOND, OVERLAP - SECOND):
            for server_lag in (0 * SECOND, SETTLE - SECOND):
                assert verifies(held_at(pod_lag).certificate, held_at(server_lag).trusted, now)
    assert len({held.certificate for _, held in history}) > 3
