"""Temporary folders, free ports, and the account that servers run under."""

import atexit
import functools
import itertools
import os
import pwd
import random
import shutil
import socket
import tempfile
from pathlib import Path

_port_claims: list[socket.socket] = []
_name_numbers = itertools.count(1)


@functools.cache
def server_account() -> pwd.struct_passwd | None:
    """The account to switch to, or None if we are not root. PostgreSQL refuses to run as root."""
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None


def give_to_servers(path: Path) -> None:
    if account := server_account():
        os.chown(path, account.pw_uid, account.pw_gid)


@functools.cache
def _root() -> Path:
    root = Path(tempfile.mkdtemp(prefix="semsg-"))
    give_to_servers(root)
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root


def new_folder(label: str) -> Path:
    """An empty folder that servers can write. It is removed at exit, if not before."""
    folder = _root() / unique_name(label)
    folder.mkdir(mode=0o700)
    give_to_servers(folder)
    return folder


def write_file(path: Path, content: str | bytes, mode: int = 0o644) -> Path:
    """Write a file that the servers' account owns. Readers never see half of it."""
    draft = path.with_name(f".{path.name}.new")
    draft.write_bytes(content.encode() if isinstance(content, str) else content)
    draft.chmod(mode)
    give_to_servers(draft)
    return draft.replace(path)


def unique_name(label: str) -> str:
    return f"{label}_{next(_name_numbers)}"


def free_port() -> int:
    """A loopback port that stays ours while its server restarts.

    It lies below the range of outgoing connections, and an abstract socket claims it against
    other test runs on this host.
    """
    while True:
        port = random.SystemRandom().randrange(10000, 25000)
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0semsg-port-{port}")
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
            continue
        _port_claims.append(claim)
        return port
