"""The PostgreSQL majors that Debian lacks, which micromamba installs from conda-forge."""

import shutil
from pathlib import Path

from .installation import CHECKOUT
from .process import run
from .scratch import new_folder


def install_postgres(major: int) -> Path:
    """Install that major with PL/Python, unless it is there already, and return its pg_config."""
    home = CHECKOUT / "build" / "conda"
    home.mkdir(parents=True, exist_ok=True)
    # Root's servers run under another account, which cannot reach a checkout in /root.
    if run(["test", "-x", home], as_server=True, cwd=Path("/"), check=False).returncode != 0:
        home = new_folder("conda")

    prefix = home / f"pg{major}"
    complete = prefix / ".complete"
    if not complete.exists():
        if not shutil.which("micromamba"):
            raise RuntimeError(f"installing PostgreSQL {major} needs micromamba on PATH; "
                               '"make test" needs none, and tests the PostgreSQL that it finds')
        shutil.rmtree(prefix, ignore_errors=True)
        run(["sh", "-c", 'umask 022 && exec "$@"', "sh",
             "micromamba", "create", "--quiet", "--yes", "--prefix", prefix,
             "--override-channels", "--channel", "conda-forge",
             f"postgresql={major}", f"postgresql-plpython={major}"])
        complete.touch()
    return prefix / "bin" / "pg_config"
