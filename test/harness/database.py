"""One session in a database, with short helpers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg.conninfo import make_conninfo

from .wait import TIMEOUT, wait_until

if TYPE_CHECKING:
    from .postgres import Postgres

Row = tuple[Any, ...]
Params = Sequence[Any] | Mapping[str, Any] | None


class Database:
    """An autocommit session that opens on first use, and again after its server restarts."""

    def __init__(self, server: Postgres, name: str = "postgres", user: str = "postgres") -> None:
        self.server = server
        self.name = name
        self.user = user
        self.notices: list[str] = []
        self._connection: psycopg.Connection[Row] | None = None
        self._sessions: list[Database] = []

    @property
    def conninfo(self) -> str:
        return make_conninfo(host=self.server.host, port=self.server.port, dbname=self.name,
                             user=self.user)

    @property
    def connection(self) -> psycopg.Connection[Row]:
        if self._connection is None or self._connection.closed:
            self._connection = psycopg.connect(
                self.conninfo, autocommit=True, prepare_threshold=None, client_encoding="UTF8",
                hostaddr="", options="")
            self._connection.add_notice_handler(
                lambda notice: self.notices.append(notice.message_primary or ""))
            self.server.track(self._connection)
        return self._connection

    def connect(self, user: str | None = None) -> Database:
        """Another session in this database, which is closed along with this one."""
        self._sessions.append(Database(self.server, self.name, user or self.user))
        return self._sessions[-1]

    def execute(self, sql: str, params: Params = None) -> psycopg.Cursor[Row]:
        """Run one statement with %s parameters, or several without."""
        __tracebackhide__ = True
        return self.connection.execute(sql, params)

    def rows(self, sql: str, params: Params = None) -> list[Row]:
        __tracebackhide__ = True
        return self.execute(sql, params).fetchall()

    def column(self, sql: str, params: Params = None) -> list[Any]:
        __tracebackhide__ = True
        return [value for (value,) in self.rows(sql, params)]

    def value(self, sql: str, params: Params = None) -> Any:
        """The one value that a query returns, or None if it returns no row."""
        __tracebackhide__ = True
        values = self.column(sql, params)
        if len(values) > 1:
            raise ValueError(f"{sql} returned {len(values)} rows: {values[:10]}")
        return values[0] if values else None

    def wait_for(self, sql: str, expected: Any = True, params: Params = None,
                 timeout: float = TIMEOUT) -> None:
        """Poll until a query returns one expected value, row (a tuple) or rows (a list of them)."""
        __tracebackhide__ = True
        last: object = None

        def arrived() -> bool:
            nonlocal last
            try:
                last = self.rows(sql, params)
            except psycopg.OperationalError as error:
                last = error  # the server may be recovering
                return False
            return last in (expected, [expected], [(expected,)])

        wait_until(arrived, f"{expected!r} from {sql}", timeout,
                   lambda: f"last result: {last!r}\n{self.describe()}")

    def describe(self) -> str:
        """What semsg and the server say of themselves, to explain a failure."""
        lines = []
        session = self.connect("postgres")
        for view in ("semsg.status", "semsg.dead_letters"):
            lines.append(f"{view}:")
            try:
                session.execute("SET statement_timeout = '5s'")
                found = session.column(f"SELECT to_json(v)::text FROM {view} v LIMIT 10")
                lines += [f"  {row[:1000]}" for row in found]
            except psycopg.Error as error:
                lines.append(f"  {error}")
        session.close()
        return "\n".join([*lines, "end of the server log:", self.server.log_tail()])

    def close(self) -> None:
        for session in self._sessions:
            session.close()
        if self._connection:
            self._connection.close()

    def __enter__(self) -> Database:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
