"""A database with semsg in it and a certificate of its own."""

from .database import Database
from .pki import CaDirectory, Credential
from .postgres import Postgres


class Site(Database):
    """A superuser's session in an existing database, which sends as `credential`."""

    def __init__(self, server: Postgres, name: str, credential: Credential,
                 ca_dir: CaDirectory) -> None:
        super().__init__(server, name)
        self.credential = credential
        self.ca_dir = ca_dir

    @property
    def dn(self) -> str:
        return self.credential.dn

    def set_identity(self, credential: Credential | None = None) -> None:
        self.credential = credential or self.credential
        self.execute("SELECT semsg.set_identity(cert => %s, key => %s, ca_dir => %s)",
                     [str(self.credential.cert_file), str(self.credential.key_file),
                      str(self.ca_dir.path)])

    def add_broker(self, *urls: str, name: str = "main") -> None:
        self.execute("SELECT semsg.add_broker(%s, %s::text[])", [name, list(urls)])
