"""What the demo prints: headings, the SQL that it runs, and progress."""

import sys
import textwrap
import time
from collections.abc import Callable

from harness.database import Database
from harness.wait import wait_until

_BAR_WIDTH = 30


def heading(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n== {text}")


def say(text: str) -> None:
    print(textwrap.fill(text, 96, initial_indent="  ", subsequent_indent="  "))


def run_sql(database: Database, statement: str) -> None:
    """Run a statement, and show it and its result much as psql would."""
    prompt = f"  {database.name}=# "
    statement = textwrap.dedent(statement).strip()
    print(prompt + statement.replace("\n", "\n" + " " * len(prompt)) + ";")
    cursor = database.execute(statement)
    if cursor.description is None:
        if cursor.rowcount >= 0:
            say(cursor.statusmessage or "")
    elif " FROM " in statement:  # what a bare function call returns is of no interest
        _print_table([[column.name for column in cursor.description],
                      *(["" if value is None else str(value) for value in row] for row in cursor)])


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    for row in rows:
        print("    " + "  ".join(map(str.ljust, row, widths)).rstrip())


def follow(count: Callable[[], int], total: int, explain: Callable[[], str]) -> None:
    """Show progress until count() reaches total. Fail if it stalls, however long it takes."""
    on_terminal = sys.stdout.isatty()
    done = 0
    while done < total:
        # Counting takes processor time from the servers that are being timed.
        time.sleep(0.1)
        shown = done
        done = wait_until(lambda: now if (now := count()) > shown else None,
                          "more changes to arrive", explain=explain)
        bar = ("#" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, ".")
        line = f"  [{bar}] {done:>7,} of {total:,}"
        if on_terminal:
            print(f"\r{line}", end="" if done < total else "\n", flush=True)
        elif 5 * done // total > 5 * shown // total:
            print(line)
