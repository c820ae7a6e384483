"""Runs plpgsql_check over the PL/pgSQL functions of every extension, in a throw-away server."""

import sys

from harness.extensions import create_all_extensions
from harness.installation import Installation
from harness.postgres import Postgres
from harness.process import exit_on_signals

# A trigger function can be checked only against a table, so each is checked against those that it
# is on. Any table will do for one that is on none yet, as long as it reads no fields.
FINDINGS = """
SELECT DISTINCT format('%s, line %s: %s: %s', p.oid::regprocedure, c.lineno, c.level,
                       concat_ws('; ', c.message, c.detail, c.hint))
FROM pg_proc p
JOIN pg_language l ON l.oid = p.prolang AND l.lanname = 'plpgsql'
JOIN pg_depend d ON (d.classid, d.objid, d.deptype) = ('pg_proc'::regclass, p.oid, 'e')
JOIN pg_extension e ON e.oid = d.refobjid AND starts_with(e.extname, 'semsg')
LEFT JOIN pg_trigger t ON t.tgfoid = p.oid,
LATERAL plpgsql_check_function_tb(
    p.oid, CASE WHEN p.prorettype = 'trigger'::regtype THEN coalesce(t.tgrelid, 'pg_am'::regclass)
                ELSE 0 END,
    fatal_errors => false, extra_warnings => true, oldtable => t.tgoldtable,
    newtable => t.tgnewtable) c
ORDER BY 1
"""

# Shows that the query above still finds what is wrong.
CANARY = """
CREATE FUNCTION canary() RETURNS void LANGUAGE plpgsql AS 'BEGIN PERFORM no_such_column; END';
ALTER EXTENSION semsg ADD FUNCTION canary()
"""


def main() -> int:
    with Postgres(Installation(), {"shared_preload_libraries": ""}) as server:
        create_all_extensions(server.admin)
        server.admin.execute("CREATE EXTENSION plpgsql_check")
        findings = server.admin.column(FINDINGS)
        server.admin.execute(CANARY)
        if len(server.admin.column(FINDINGS)) == len(findings):
            findings.append("plpgsql_check did not notice a broken function")
    for finding in findings:
        print(finding)
    return 1 if findings else 0


if __name__ == "__main__":
    exit_on_signals()
    sys.exit(main())
