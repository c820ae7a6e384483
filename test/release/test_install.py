"""The Debian packages, the PGXN archive and a clone each install, and run the README's example.

All three are made from the last commit, and go into private installations.
"""

import json
import re
import shutil
import zipfile

import pytest

from harness.extensions import create_all_extensions
from harness.installation import CHECKOUT, Installation
from harness.postgres import Postgres
from harness.process import run
from harness.queue_server import accept_tcp
from harness.readme import check_readme_example
from harness.scratch import give_to_servers, new_folder

pytestmark = pytest.mark.timeout(900)

META = json.loads((CHECKOUT / "META.json").read_text())
PROGRAM = """#include <MsgProducerCAPI.h>
             int main(void) { void *volatile used = (void *) MsgProd_Init; return !used; }"""


def check_installation(installation):
    with accept_tcp(Postgres(installation)) as central, Postgres(installation) as site:
        assert set(create_all_extensions(site.admin)) == set(META["provides"])
        check_readme_example(central.create_database("catalogue"), site.create_database("site"))
        assert central.crashes() + site.crashes() == []


def test_the_debian_packages(tmp_path):
    run(["make", "deb", f"DEB_FOLDER={tmp_path}", "DEB_BUILD_OPTIONS=nocheck noopt noautodbgsym"],
        cwd=CHECKOUT)
    run(["lintian", "--fail-on=error,warning", *tmp_path.glob("*.changes")])

    installation = Installation(with_semsg=False)
    for name in (f"postgresql-{installation.major}-semsg", "semsg-client", "libsemsg1",
                 "libsemsg-dev"):
        (package,) = tmp_path.glob(f"{name}_{META['version']}_*.deb")
        run(["dpkg-deb", "--extract", package, installation.root])
    check_installation(installation)

    usr = installation.root / "usr"
    assert run([usr / "bin/semsg", "--version"]).stdout.startswith("semsg 1.")
    assert list(usr.glob("share/doc/postgresql-*-semsg/examples/alerts.yml"))
    (libdir,) = (library.parent for library in usr.glob("lib/*/libsemsg.so"))
    flags = run(["pkg-config", "--cflags", "--libs", "libsemsg"],
                env={"PKG_CONFIG_PATH": str(libdir / "pkgconfig"),
                     "PKG_CONFIG_SYSROOT_DIR": str(installation.root)}).stdout.split()
    run(["cc", "-x", "c", "-", "-o", tmp_path / "producer", *flags], stdin=PROGRAM)
    run([tmp_path / "producer"], env={"LD_LIBRARY_PATH": str(libdir)})


def test_the_pgxn_archive():
    run(["make", "dist"], cwd=CHECKOUT)
    name = f"semsg-{META['version']}"
    home, staged = new_folder("home"), new_folder("staged")
    archive = home / f"{name}.zip"
    shutil.copy(CHECKOUT / "build" / archive.name, archive)
    give_to_servers(archive)

    installation = Installation(with_semsg=False)
    # pgxn knows nothing of DESTDIR, and wants a way to write where PostgreSQL is.
    run(["pgxn", "install", "--sudo", "env", "--pg_config", installation.pg_config, archive],
        as_server=True, cwd=home,
        env={"HOME": str(home), "DESTDIR": str(staged), "COPT": "-O0", "MAKEFLAGS": "-j2"})
    shutil.copytree(staged, installation.root, dirs_exist_ok=True)
    installation.root.chmod(0o755)
    check_installation(installation)

    # Debian has no validator, so these are the rules of the specification that an edit could break.
    assert {"name", "version", "abstract", "maintainer", "license", "meta-spec"} <= set(META)
    assert re.fullmatch(r"\d+\.\d+\.\d+", META["version"])
    for extension, provided in META["provides"].items():
        assert f"{name}/{provided['file']}" in zipfile.ZipFile(archive).namelist()
        control = (installation.sharedir / "extension" / f"{extension}.control").read_text()
        assert f"default_version = '{provided['version'].rpartition('.')[0]}'" in control


def test_a_clone(tmp_path):
    run(["git", "clone", "--quiet", CHECKOUT.as_uri(), tmp_path])
    installation = Installation(with_semsg=False)
    installation.install_from(tmp_path)
    check_installation(installation)
