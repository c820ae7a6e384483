"""ALTER EXTENSION UPDATE, from the commit that $SEMSG_UPGRADE_FROM names to the present build."""

import os
import re

import pytest

from harness.extensions import create_all_extensions
from harness.installation import CHECKOUT, Installation
from harness.postgres import Postgres
from harness.process import run

pytestmark = pytest.mark.timeout(600)

# Columns that every release has, so that the same queries run before and after.
CONTENTS = [
    "SELECT command, filename, entry::text FROM semsg.outbox",
    "SELECT command, filename, entry::text, outcome FROM semsg.journal ORDER BY 1, 2, 3, 4",
    "SELECT id, reason, sender, filename, entry::text, message FROM semsg.dead_letters ORDER BY 1",
    "SELECT kind, name, outcome, total FROM semsg.counters ORDER BY 1, 2, 3",
    "SELECT name, broker, address FROM semsg.routes",
    "SELECT name, broker, address FROM semsg.subscriptions",
    "SELECT dn, commands, prefixes, issuer FROM semsg.trusted_senders",
]


def contents(database):
    return [database.rows(query) for query in CONTENTS]


def installation_of(commit, folder):
    run(["git", "-C", CHECKOUT, "archive", "--output", folder / "tree.tar", commit])
    run(["tar", "-x", "-f", "tree.tar"], cwd=folder)
    # The joined script may lag behind its sources in a commit that is no release.
    for source in folder.glob("src/schema/*.sql"):
        source.touch()
    installation = Installation(with_semsg=False)
    installation.install_from(folder)
    return installation


def give_access(database):
    for level in ("notify", "monitor", "admin"):
        if not database.value("SELECT to_regrole(%s)", [f"may_{level}"]):
            database.execute(f"CREATE ROLE may_{level} LOGIN")
        database.execute("SELECT semsg.grant_access(%s, %s)", [f"may_{level}", level])


def update(database):
    installed = "SELECT extname FROM pg_extension WHERE extname ~ '^semsg' ORDER BY 1"
    for name in database.column(installed):
        database.execute(f"ALTER EXTENSION {name} UPDATE")


def dump(database):
    """Its schema, in the statements of pg_dump, less the random key that newer ones write."""
    text = database.server.run("pg_dump", "--schema-only", database.name).stdout
    return sorted(re.sub(r"^(--|\\).*\n", "", text, flags=re.MULTILINE).split(";\n"))


def whole_schema(database):
    """What a dump holds, and all that it leaves to CREATE EXTENSION. This ruins the database."""
    parts = [
        dump(database),
        database.rows("SELECT extname, extversion FROM pg_extension ORDER BY 1"),
        database.column("SELECT unnest(extconfig)::regclass::text FROM pg_extension ORDER BY 1"),
        database.rows("SELECT * FROM semsg_internal.privilege ORDER BY 1, 2"),
        database.column("SELECT pg_describe_object(classid, objid, 0) FROM pg_depend "
                        "WHERE deptype = 'e' ORDER BY 1"),
    ]
    database.execute("""DELETE FROM pg_depend WHERE deptype = 'e' AND objid >= 16384;
                        DELETE FROM pg_init_privs WHERE privtype = 'e'""")
    return [*parts, dump(database)]


def test_a_database_in_use_is_updated(tmp_path, make_pair):
    with Postgres(installation_of(os.environ.get("SEMSG_UPGRADE_FROM", "HEAD"), tmp_path)) as old:
        bare = old.create_database("bare")
        extensions = create_all_extensions(bare)
        give_access(bare)

        catalogue, site = make_pair(old)
        catalogue.execute("UPDATE files SET mode = '0640'")
        catalogue.execute("SELECT semsg.notify_chmod('/other/file', '644')")
        site.execute("INSERT INTO files VALUES ('/other/file', '0600')")
        site.wait_for("SELECT count(*) FROM files WHERE mode = '0640'", 100)
        site.wait_for("SELECT reason FROM semsg.dead_letters", "forbidden")
        site.execute("SELECT semsg.receive('no message')")
        assert catalogue.value("SELECT semsg.flush()")

        # Half of the backlog is sealed into messages, and half is still in the outbox.
        for database in (catalogue, site):
            database.execute("SELECT semsg.pause()")
        old.admin.wait_for("SELECT count(*) FROM pg_stat_activity "
                           "WHERE backend_type ~ '^semsg' AND datname IS NOT NULL", 0)
        catalogue.execute("UPDATE files SET mode = '0440' WHERE path < '/data/5'")
        catalogue.execute("SELECT semsg.seal()")
        catalogue.execute("UPDATE files SET mode = '0400' WHERE path >= '/data/4'")
        before = contents(catalogue), contents(site)
        assert len(before[0][0]) > 100 and len(before[1][1]) >= 100 and len(before[1][2]) == 2
        old.stop()
        new = Postgres(Installation(), data=old.data)

    with new:
        catalogue, site, bare = (new.database(name) for name in ("catalogue", "site", "bare"))
        for database in (catalogue, site, bare):
            update(database)
        assert (contents(catalogue), contents(site)) == before

        for database in (catalogue, site):
            database.execute("SELECT semsg.resume()")
        catalogue.execute("UPDATE files SET mode = '0755' WHERE path = '/data/1'")
        site.wait_for("SELECT * FROM files WHERE path ^@ '/data' ORDER BY path",
                      catalogue.rows("SELECT * FROM files ORDER BY path"))
        site.execute("SELECT semsg.trust(dn, commands, '{/data/,/other/}') "
                     "FROM semsg.trusted_senders")
        site.execute("SELECT semsg.retry(id) FROM semsg.dead_letters WHERE reason = 'forbidden'")
        site.wait_for("SELECT mode FROM files WHERE path = '/other/file'", "0644")

        fresh = new.create_database("fresh")
        for name in extensions:
            fresh.execute(f"CREATE EXTENSION {name} CASCADE")
        give_access(fresh)
        for updated_part, fresh_part in zip(whole_schema(bare), whole_schema(fresh)):
            assert updated_part == fresh_part
        assert new.crashes() == []


def test_an_update_script_opens_new_objects_to_those_who_have_access():
    installation = Installation()
    with Postgres(installation, {"shared_preload_libraries": ""}) as server:
        database = server.create_database("db")
        database.execute("CREATE EXTENSION semsg")
        give_access(database)
        version = database.value("SELECT extversion FROM pg_extension WHERE extname = 'semsg'")
        (installation.sharedir / "extension" / f"semsg--{version}--next.sql").write_text("""
            CREATE FUNCTION semsg.novelty() RETURNS int LANGUAGE sql RETURN 1;
            REVOKE ALL ON FUNCTION semsg.novelty FROM PUBLIC;
            CALL semsg_internal.allow('monitor', 'EXECUTE ON FUNCTION semsg.novelty');""")
        before = dump(database)

        database.execute("ALTER EXTENSION semsg UPDATE TO next")

        assert database.column("SELECT rolname FROM pg_roles WHERE rolname ^@ 'may_' AND "
                               "has_function_privilege(oid, 'semsg.novelty()', 'EXECUTE') "
                               "ORDER BY 1") == ["may_admin", "may_monitor"]
        added = {statement.strip() for statement in dump(database)} - set(map(str.strip, before))
        assert added == {f"GRANT ALL ON FUNCTION semsg.novelty() TO may_{level}"
                         for level in ("admin", "monitor")}
