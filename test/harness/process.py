"""Child processes that run unprivileged and never outlive us."""

import atexit
import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from .scratch import server_account
from .wait import TIMEOUT, wait_until

Command = Sequence[str | Path]

# The kernel sends the parent-death signal when the parent *thread* ends, so one that lasts
# starts every daemon.
_spawner = ThreadPoolExecutor(max_workers=1)


def exit_on_signals() -> None:
    """Make SIGTERM and SIGHUP unwind the stack as Ctrl-C does, so that clean-up runs."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _frame: sys.exit(128 + received))


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Our environment, less what could point a child at the user's own servers or make job."""
    foreign = ("PG", "RABBITMQ_", "ERL_", "MAKE", "MFLAGS")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    return {**kept, "LC_ALL": "C.UTF-8", **(extra or {})}


def _wrap(command: Command, as_server: bool, death_signal: signal.Signals) -> Command:
    options = [f"--pdeathsig={death_signal.name}"]
    if as_server and (account := server_account()):
        options += [f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--clear-groups"]
    return ["setpriv", *options, "--", *command]


def run(
    command: Command,
    *,
    as_server: bool = False,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    check: bool = True,
) -> subprocess.CompletedProcess[str]:
    """Run a program to its end. With check, a failure raises an error that holds its output."""
    result = subprocess.run(
        _wrap(command, as_server, signal.SIGTERM),
        cwd=cwd,
        env=environment(env),
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
    )
    if check and result.returncode != 0:
        line = " ".join(map(str, command))
        raise RuntimeError(f"{line} exited {result.returncode}:\n{result.stdout}{result.stderr}")
    return result


def _has_ended(process: psutil.Process) -> bool:
    try:
        if not process.is_running():
            return True
        return bool(process.status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True


def _signal_all(processes: Sequence[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Daemon:
    """A server process and its descendants. Its output is appended to a log file."""

    def __init__(
        self,
        command: Command,
        log: Path,
        env: Mapping[str, str] | None = None,
        death_signal: signal.Signals = signal.SIGKILL,
    ) -> None:
        def spawn() -> subprocess.Popen[bytes]:
            with log.open("ab") as output:
                return subprocess.Popen(
                    _wrap(command, True, death_signal),
                    cwd=log.parent,
                    env=environment(env),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )

        self._child = _spawner.submit(spawn).result()
        self._process = psutil.Process(self._child.pid)
        self._death_signal = death_signal
        self.pid = self._child.pid
        atexit.register(self.close)

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def _family(self) -> list[psutil.Process]:
        return [self._process, *self._process.children(recursive=True)] if self.running else []

    def send_signal(self, number: signal.Signals) -> None:
        self._child.send_signal(number)

    def freeze(self) -> None:
        # The leader first, so that it starts nobody while we list the rest.
        self.send_signal(signal.SIGSTOP)
        _signal_all(self._family(), signal.SIGSTOP)

    def thaw(self) -> None:
        _signal_all(self._family(), signal.SIGCONT)

    def stop(self, number: signal.Signals, timeout: float = TIMEOUT) -> None:
        """Ask the leader to end, and fail if it does not."""
        self.thaw()
        self.send_signal(number)
        self._child.wait(timeout)

    def kill(self) -> None:
        """End the whole family at once, as a power cut would."""
        self.send_signal(signal.SIGSTOP)
        family = self._family()
        _signal_all(family, signal.SIGKILL)
        self._child.wait()
        wait_until(lambda: all(map(_has_ended, family)), "killed processes to end")

    def close(self) -> None:
        """End it by the quickest means that leaves nothing behind."""
        if self._death_signal != signal.SIGKILL:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.stop(self._death_signal, timeout=10)
        self.kill()
        atexit.unregister(self.close)
