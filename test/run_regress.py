"""Runs "make installcheck" against a throw-away server: all of sql/, or the named tests."""

import subprocess
import sys

from harness.installation import CHECKOUT, Installation
from harness.postgres import Postgres
from harness.process import environment, exit_on_signals


def main(tests: list[str]) -> int:
    installation = Installation()
    # A packager's server does not preload semsg, and the tests must pass there.
    with Postgres(installation, {"shared_preload_libraries": ""}) as server:
        command = installation.make_command(
            "installcheck", f"EXTRA_REGRESS_OPTS=--outputdir='{CHECKOUT}'")
        if tests:
            command.append(f"REGRESS={' '.join(tests)}")
        status = subprocess.call(command, env=environment(server.client_environment))

        differences = CHECKOUT / "regression.diffs"
        if status != 0 and differences.exists():
            print("\n".join(differences.read_text(errors="replace").splitlines()[:200]))
        if crashes := server.crashes():
            print("The server crashed:", *crashes, server.log_tail(), sep="\n")
            return 1
        return status


if __name__ == "__main__":
    exit_on_signals()
    try:
        sys.exit(main(sys.argv[1:]))
    except RuntimeError as error:
        sys.exit(str(error))
