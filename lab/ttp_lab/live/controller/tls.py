"""The controller's TLS files, checked before use: gRPC would only retry a bad one for ever."""

import ssl
from pathlib import Path

import finsy

from ttp_input.errors import InputError


def credentials(ca: Path, certificate: Path | None, key: Path | None) -> finsy.GRPCCredentialsTLS:
    for path in filter(None, (ca, certificate)):
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
        except OSError:
            raise InputError("no certificate in PEM form can be read from it", path) from None
    if certificate:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(certificate, key, password="")
        except OSError:
            raise InputError(
                f"this is not the key of {certificate}, in PEM form with no password", key
            ) from None
    return finsy.GRPCCredentialsTLS(cacert=ca, cert=certificate, private_key=key)
