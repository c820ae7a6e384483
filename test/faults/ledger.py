"""The table that both sites keep, and the checks on it.

Each field has one source for each file, since conflicts between senders are not resolved: site 0
sets the permissions and owners of even files and the availability of odd ones, and site 1 the rest.

Every value but the availability carries a version that rises with each change.  A trigger of the
test's own notes each version that falls, and counts how often each field has changed.  So the
checks do not depend on what semsg says of itself.
"""

from collections.abc import Sequence

from harness.site import Site

_COMMANDS = "{Chmod,Chown,SetACL,FileAvailable,FileNotAvailable}"

_SCHEMA = """
CREATE TABLE files (
    id int PRIMARY KEY, path text NOT NULL UNIQUE,
    mode int DEFAULT 0, owner text DEFAULT 'u0', grp text DEFAULT 'g0', acl text,
    online boolean DEFAULT true,
    changes int[] DEFAULT '{0,0,0,0,0}') WITH (fillfactor = 50);
CREATE TABLE setbacks (path text, before text, after text);

-- The mode is a version modulo 512, and an ACL has the same bits as the mode that is set with it.
CREATE FUNCTION acl_of(mode int, version int) RETURNS text LANGUAGE sql IMMUTABLE RETURN
    'u::' || substr('-----x-w--wxr--r-xrw-rwx', (mode >> 6) * 3 + 1, 3) ||
    ',u:v' || version::text || ':r--,g::r--' ||
    ',m::' || substr('-----x-w--wxr--r-xrw-rwx', (mode >> 3 & 7) * 3 + 1, 3) ||
    ',o::' || substr('-----x-w--wxr--r-xrw-rwx', (mode & 7) * 3 + 1, 3);
CREATE FUNCTION acl_version(acl text) RETURNS int LANGUAGE sql IMMUTABLE RETURN
    split_part(split_part(acl, ':v', 2), ':', 1)::int;
CREATE FUNCTION name_version(name text) RETURNS int LANGUAGE sql IMMUTABLE RETURN
    substr(name, 2)::int;

CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (NEW.mode - OLD.mode) & 511 >= 256
       OR public.name_version(NEW.owner) < public.name_version(OLD.owner)
       OR public.name_version(NEW.grp) < public.name_version(OLD.grp)
       OR public.acl_version(NEW.acl) < public.acl_version(OLD.acl) THEN
        INSERT INTO public.setbacks VALUES (OLD.path, OLD::text, NEW::text);
    END IF;
    NEW.changes := ARRAY[OLD.changes[1] + (NEW.mode <> OLD.mode)::int,
                         OLD.changes[2] + (NEW.owner <> OLD.owner)::int,
                         OLD.changes[3] + (NEW.grp <> OLD.grp)::int,
                         OLD.changes[4] + (NEW.acl <> OLD.acl)::int,
                         OLD.changes[5] + (NEW.online <> OLD.online)::int];
    RETURN NEW;
END $$;
CREATE TRIGGER audit BEFORE UPDATE ON files FOR EACH ROW EXECUTE FUNCTION audit();
"""

_MODE = "mode = (mode + 1) & 511"
_OWNER = "owner = 'u' || name_version(owner) + 1"
_GROUP = "grp = 'g' || name_version(grp) + 1"
_ACL = f"{_MODE}, acl = acl_of((mode + 1) & 511, acl_version(acl) + 1)"
_AVAILABILITY = "online = NOT online"

# Each assignment, with the parity of the files on which site 0 may make it.
ASSIGNMENTS = [(_MODE, 0), (_OWNER, 0), (_GROUP, 0), (f"{_OWNER}, {_GROUP}", 0), (_ACL, 0),
               (f"{_MODE}, {_OWNER}", 0), (_AVAILABILITY, 1), (_AVAILABILITY, 1)]


def create(site: Site, files: int) -> None:
    site.execute(_SCHEMA)
    site.execute("INSERT INTO files (id, path, acl) "
                 "SELECT n, '/data/run' || n / 100 || '/file' || n, acl_of(0, 0) "
                 "FROM generate_series(0, %s - 1) n", [files])
    site.execute("ANALYZE files")
    site.execute("SELECT semsg.attach('files', filename => 'path', mode => 'mode',"
                 " username => 'owner', groupname => 'grp', acl => 'acl', available => 'online',"
                 " send => %(commands)s, apply => %(commands)s)", {"commands": _COMMANDS})


def _compare(sites: Sequence[Site]) -> dict[str, list[object]]:
    found: dict[str, list[object]] = {"tables differ": [], "applied twice": [], "lost": []}
    tables = [site.rows("SELECT id, changes, path, mode, owner, grp, acl, online "
                        "FROM files ORDER BY id") for site in sites]
    for rows in zip(*tables, strict=True):
        if rows[0][2:] != rows[1][2:]:
            found["tables differ"].append(rows)
        for field, parity in enumerate((0, 0, 0, 0, 1)):
            source = (rows[0][0] + parity) % 2
            made, applied = rows[source][1][field], rows[1 - source][1][field]
            if applied != made:
                found["applied twice" if applied > made else "lost"].append(rows)
    return found


def violations_at(site: Site) -> dict[str, list[object]]:
    """What one site's history shows by itself, at any time."""
    return {
        "went back": [*site.rows("SELECT * FROM setbacks")],
        "dead letters": [*site.rows(
            "SELECT reason, detail, encode(substr(message, 1, 600), 'escape')"
            " FROM semsg.dead_letters")],
        # An entry that comes again at once changes nothing, so only the journal shows it.
        "applied twice": [*site.rows(
            "SELECT stream, sequence FROM semsg.journal WHERE direction = 'received' AND number = 1"
            " GROUP BY stream, sequence HAVING count(*) > 1")]}


def violations(sites: Sequence[Site]) -> dict[str, list[object]]:
    """Each kind of thing that went wrong, with a few examples."""
    found = _compare(sites)
    for site in sites:
        for kind, examples in violations_at(site).items():
            found.setdefault(kind, []).extend(examples)
    return {kind: examples[:3] for kind, examples in found.items() if examples}
