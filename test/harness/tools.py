"""The semsg command and libsemsg, installed into a private prefix."""

import fcntl
import functools
import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .installation import CHECKOUT
from .process import run
from .scratch import new_folder
from .wait import TIMEOUT

# What the tools would take from whoever runs the tests.
_FOREIGN_VARIABLES = ("SEMSG_", "X509_", "PG")


@functools.cache
def prefix() -> Path:
    folder = new_folder("client")
    (CHECKOUT / "build").mkdir(exist_ok=True)
    with (CHECKOUT / "build" / "client.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        run(["make", "-s", "-j2", "-C", CHECKOUT, "install-client", f"PREFIX={folder}"])
    (folder / "empty.cf").touch()
    return folder


def environment(extra: Mapping[str, object] | None = None) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items()
            if not name.startswith(_FOREIGN_VARIABLES)}
    ours: dict[str, object] = {
        "SEMSG_CONFIG": prefix() / "empty.cf", "LD_LIBRARY_PATH": prefix() / "lib",
        "PKG_CONFIG_PATH": prefix() / "lib" / "pkgconfig", **(extra or {})}
    return kept | {name: str(value) for name, value in ours.items()}


def command(*arguments: object, program: str | Path = "semsg") -> list[str]:
    return [str(prefix() / "bin" / program), *map(str, arguments)]


def semsg(*arguments: object, stdin: bytes = b"", status: int = 0, program: str | Path = "semsg",
          env: Mapping[str, object] | None = None) -> subprocess.CompletedProcess[str]:
    """Run the command to its end, which must be the given exit status."""
    __tracebackhide__ = True
    done = subprocess.run(command(*arguments, program=program), input=stdin, capture_output=True,
                          env=environment(env), timeout=2 * TIMEOUT)
    result = subprocess.CompletedProcess(done.args, done.returncode, done.stdout.decode(),
                                         done.stderr.decode())
    if result.returncode != status:
        raise AssertionError(f"exit status {result.returncode}, not {status}:\n"
                             f"{result.stdout[-2000:]}{result.stderr[-4000:]}")
    return result


def json_lines(text: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in text.splitlines()]


class Background:
    """A tool that runs meanwhile, with its output in files. As a context manager it is killed."""

    def __init__(self, *arguments: object, program: str | Path = "semsg",
                 env: Mapping[str, object] | None = None) -> None:
        self._folder = new_folder("tool")
        with (self._folder / "out").open("w") as out, (self._folder / "err").open("w") as err:
            self.process = subprocess.Popen(command(*arguments, program=program), stdout=out,
                                            stderr=err, stdin=subprocess.PIPE, env=environment(env))

    @property
    def stdout(self) -> str:
        return (self._folder / "out").read_text()

    @property
    def stderr(self) -> str:
        return (self._folder / "err").read_text()

    def finish(self) -> int:
        """Close its input and wait for its exit status."""
        self.process.communicate(timeout=2 * TIMEOUT)
        return self.process.returncode

    def __enter__(self) -> "Background":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
