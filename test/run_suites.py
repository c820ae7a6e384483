"""Runs every test suite, and ends with one total: "N passed, N failed"."""

import re
import subprocess
import sys
import time
from dataclasses import dataclass

from harness.installation import CHECKOUT


@dataclass(frozen=True)
class Suite:
    """A make target, and patterns for its results: a match counts as its group, or else as 1."""

    target: str
    passed: str
    failed: str
    options: tuple[str, ...] = ()


# These suites need nothing of PostgreSQL, and PGXS might name a compiler that is not here.
STANDALONE = ("--silent", "--jobs=2", "--output-sync", "PG_CONFIG=false")

SUITES = [
    # pg_regress has written TAP since PostgreSQL 16.
    Suite("regress", r"^ok \d+ |\.\.\. ok ", r"^not ok \d+ |\.\.\. FAILED"),
    Suite("unit", r"^\[  PASSED  \] (\d+) test", r"^\[  FAILED  \] (?:\S+: )?(\d+) test",
          STANDALONE),
    Suite("fuzz-short", r"\bDone \d+ runs", r"^SUMMARY: ", STANDALONE),
    Suite("integration", r"(\d+) passed(?=.* in [\d.]+s.* =+$)",
          r"(\d+) (?:failed|error|skipped)(?=.* in [\d.]+s.* =+$)"),
]


def count(pattern: str, output: str) -> int:
    matches = re.finditer(pattern, output, re.MULTILINE)
    return sum(int(match[1]) if match.lastindex else 1 for match in matches)


def run_suite(suite: Suite) -> tuple[int, int]:
    print(f"\n== make {suite.target}")
    lines = []
    command = ["make", "--no-print-directory", *suite.options, suite.target]
    with subprocess.Popen(command, cwd=CHECKOUT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          errors="replace") as make:
        for line in make.stdout or ():
            print(line, end="")
            lines.append(line)
    output = "".join(lines)
    passed, failed = count(suite.passed, output), count(suite.failed, output)
    # A suite that does not build, crashes or runs nothing has failed, whatever it printed.
    if make.returncode != 0 or passed == 0:
        failed = max(failed, 1)
    return passed, failed


def main() -> int:
    summary = []
    total_passed = total_failed = 0
    for suite in SUITES:
        started = time.monotonic()
        passed, failed = run_suite(suite)
        summary.append(f"{suite.target:<12} {passed:>5} ok {failed:>4} not ok "
                       f"{time.monotonic() - started:>5.0f} s")
        total_passed += passed
        total_failed += failed
    print("", *summary, f"{total_passed} passed, {total_failed} failed", sep="\n")
    return 1 if total_failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
