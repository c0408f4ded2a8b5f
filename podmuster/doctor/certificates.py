"""Checks the caBundle, and the serving certificate against it."""

import base64
from collections.abc import Iterator
from datetime import UTC, datetime

from cryptography import x509

from podmuster import kinds
from podmuster.certs.keeper import ROTATE
from podmuster.certs.rotation import is_signed_by
from podmuster.doctor.findings import Finding, ok, problem, skipped, warning
from podmuster.doctor.site import Site
from podmuster.text import duration

_SOON = 14 * 86400


def ca_bundle(site: Site) -> Iterator[Finding]:
    bundles = _bundles(site)
    if not bundles:
        yield skipped("there is no webhook configuration")
    elif not all(bundles):
        yield problem("a webhook's caBundle is empty or is not PEM, so the API server trusts nothing", _renew(site))
    else:
        expiry = min(max(ca.not_valid_after_utc for ca in bundle) for bundle in bundles)
        yield _lifetime(site, "the CA", expiry)


def certificate(site: Site) -> Iterator[Finding]:
    """A `podmuster run` keeps its certificate in a file. It is as old as its CA, and the dry run tries it."""
    name = _secret_name(site)
    if name is None:
        return
    secret = site.find(kinds.SECRETS, site.home, name) or {}
    chain = _certificates((secret.get("data") or {}).get("tls.crt", ""))
    host = f"podmuster-webhook.{site.home}.svc"
    if not chain:
        yield problem(f"the Secret {name} has no certificate", _renew(site))
    elif not {host, f"*.{site.home}.svc"} & set(_hosts(chain[0])):
        yield problem(f"the certificate in {name} is not for {host}", _renew(site))
    elif not all(_vouches(bundle, chain) for bundle in _bundles(site)):
        yield problem(f"the certificate in {name} is not signed by the CA in the caBundle", _renew(site))
    else:
        yield _lifetime(site, f"the certificate in {name}", chain[0].not_valid_after_utc)


def _lifetime(site: Site, what: str, expiry: datetime) -> Finding:
    left = (expiry - datetime.fromtimestamp(site.now, UTC)).total_seconds()
    if left <= 0:
        return problem(f"{what} expired {duration(-left)} ago", _renew(site))
    message = f"{what} is valid for {duration(left)} more"
    return warning(message, _renew(site)) if left < _SOON else ok(message)


def _renew(site: Site) -> str:
    if site.local:
        return "Start `podmuster run` again: it makes a new CA and certificate."
    annotations = (each["metadata"].get("annotations", {}) for each in site.configurations.values())
    if any("cert-manager.io/inject-ca-from" in each for each in annotations):
        look = f"kubectl describe certificate podmuster-webhook -n {site.home}"
        return f"cert-manager renews and injects it. See why it has not: `{look}`, and the log of its cainjector."
    if "--certificates" in site.arguments("controller"):
        rotate = f"kubectl annotate secret {_secret_name(site)} -n {site.home} {ROTATE}=now"
        return (
            f"The controller mends this while it runs. If it does run, read its log, or ask for new ones: `{rotate}`."
        )
    return "Put a new pair in the Secret, then run `helm upgrade` with `--set-file certificates.caBundle=ca.crt`."


def _secret_name(site: Site) -> str | None:
    deployment = site.deployment("webhook") if site.configurations else None
    volumes = deployment["spec"]["template"]["spec"].get("volumes", ()) if deployment else ()
    return next((volume["secret"]["secretName"] for volume in volumes if volume["name"] == "tls"), None)


def _bundles(site: Site) -> list[list[x509.Certificate]]:
    return [_certificates(encoded) for encoded in {config.get("caBundle", "") for config in site.client_configs}]


def _certificates(encoded: str) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(base64.b64decode(encoded))
    except ValueError:
        return []


def _hosts(served: x509.Certificate) -> list[str]:
    try:
        names = served.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return []
    return names.get_values_for_type(x509.DNSName)


def _vouches(bundle: list[x509.Certificate], chain: list[x509.Certificate]) -> bool:
    return any(link == ca or is_signed_by(link, ca) for ca in bundle for link in chain)
