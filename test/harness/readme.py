"""Runs the README's example, and has the checks that the guides' tests share with it."""

from collections.abc import Callable

from .database import Database
from .guide import Host, follow
from .installation import CHECKOUT

README = CHECKOUT / "README.md"


def fingerprint_of(database: Database) -> Callable[[], str]:
    """A value for a page's 'SHA256:...', which is not known until the identity has been made."""
    return lambda: str(database.value("SELECT quote_literal(fingerprint) FROM semsg.identity"))


def wait_until_all_is_well(*databases: Database) -> None:
    for database in databases:
        database.wait_for("SELECT DISTINCT state FROM semsg.peers", "in sync")
        database.wait_for("SELECT * FROM semsg.diagnose()", [])
        assert database.rows("SELECT * FROM semsg.dead_letters") == []


def check_readme_example(central: Database, site: Database) -> None:
    """Both must be empty.  The first must be named catalogue, on a server that accepts TCP."""
    follow(README, {
        "central": Host(central, {"'SHA256:...'": fingerprint_of(site)}),
        "site1": Host(site, {"'SHA256:...'": fingerprint_of(central),
                             "central.example.org": f"127.0.0.1:{central.server.port}"})})
    for side in (central, site):
        side.wait_for("SELECT * FROM files ORDER BY path",
                      [("/data/a", "0600", False), ("/data/c", "0644", True)])
    wait_until_all_is_well(central, site)
