"""The serving certificate, reloaded when its files change."""

import logging
import ssl
from pathlib import Path

log = logging.getLogger(__name__)


class ServingCertificate:
    def __init__(self, directory: Path) -> None:
        self._files = (directory / "tls.crt", directory / "tls.key")
        self._tried: list[bytes] | str | None = None
        self._context: ssl.SSLContext | None = None

    def context(self) -> ssl.SSLContext | None:
        """The last pair that loaded, so that a half-written or mismatched one fails no handshake."""
        try:
            found: list[bytes] | str = [file.read_bytes() for file in self._files]
        except OSError as error:
            found = str(error)
        if found != self._tried:
            self._tried = found
            self._load()
        return self._context

    def _load(self) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        directory = self._files[0].parent
        try:
            # The empty password keeps OpenSSL from prompting for that of an encrypted key.
            context.load_cert_chain(*self._files, password="")
        except OSError as error:
            log.warning("cannot load tls.crt and tls.key", extra={"directory": directory, "error": str(error)})
        else:
            self._context = context
            log.info("certificate loaded", extra={"directory": directory})
