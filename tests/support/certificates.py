"""A private certificate authority."""

import ssl
import uuid
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


class Authority:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._key, self._name = ec.generate_private_key(ec.SECP256R1()), _new_name()
        self.certificate = self._sign(self._name, self._key, x509.BasicConstraints(ca=True, path_length=None), days=1)

    def issue(self, address: str = "127.0.0.1", days: int = 1) -> tuple[Path, Path]:
        """A certificate that expires in `days`, and its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))])
        key_file = self._save(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        return self._sign(_new_name(), key, names, days), key_file

    def server(self, address: str = "127.0.0.1", days: int = 1, clients: "Authority | None" = None) -> ssl.SSLContext:
        """With `clients`, it demands a certificate from that authority."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.issue(address, days))
        if clients:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(clients.certificate)
        return context

    def _sign(self, name: x509.Name, key: ec.EllipticCurvePrivateKey, extension: x509.ExtensionType, days: int) -> Path:
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            self._name, name, key.public_key(), x509.random_serial_number(), now - timedelta(9), now + timedelta(days)
        )
        certificate = builder.add_extension(extension, critical=True).sign(self._key, hashes.SHA256())
        return self._save(certificate.public_bytes(Encoding.PEM))

    def _save(self, pem: bytes) -> Path:
        file = self._folder / f"{uuid.uuid4()}.pem"
        file.write_bytes(pem)
        return file


def _new_name() -> x509.Name:
    return x509.Name.from_rfc4514_string(f"CN={uuid.uuid4()}")
