"""Steps that tests of syncing share: a table of files, and the ways in and out of a site."""

from .peer import Message
from .proxy import Proxy
from .rabbitmq import Queue
from .site import Site
from .wait import wait_until

COMMANDS = ["AddReplica", "Chmod", "Chown", "FileAvailable", "FileDeleted", "FileNotAvailable",
            "SetACL"]


def create_files(site: Site, *paths: str) -> None:
    """Make a table `files` that applies every command and sends none. Its rows have mode 0."""
    site.execute("""
        CREATE TABLE files (path text PRIMARY KEY, mode int DEFAULT 0, owner text, grp text,
                            acl text, online boolean DEFAULT true, lfn text, size bigint)""")
    site.execute("INSERT INTO files SELECT unnest(%s::text[])", [list(paths)])
    attach_files(site, send=[])


def attach_files(site: Site, send: list[str]) -> None:
    site.execute("""
        SELECT semsg.attach('files', 'path', 'mode', 'owner', 'grp', 'acl', 'online', lfn => 'lfn',
                            size => 'size', send => %s::text[], apply => %s::text[],
                            replace => true)""", [send, COMMANDS])


def mode_of(site: Site, path: str) -> int:
    return int(site.value("SELECT mode FROM files WHERE path = %s", [path]))


def trust(site: Site, dn: str, commands: list[str] = COMMANDS, prefix: str = "*",
          **options: str | bool | int) -> None:
    named = "".join(f", {name} => %({name})s" for name in options)
    site.execute(f"SELECT semsg.trust(%(dn)s, %(commands)s::text[], ARRAY[%(prefix)s]{named})",
                 {"dn": dn, "commands": commands, "prefix": prefix, **options})


def send_to(site: Site, queue: Queue) -> Queue:
    """Add the route 'out'."""
    site.execute("SELECT semsg.add_route('out', 'main', %s)", [queue.address])
    return queue


def listen_to(site: Site, queue: Queue) -> Queue:
    """Add the subscription 'in'. It waits for no gap, since tests spoil messages."""
    site.execute("SELECT semsg.subscribe('in', 'main', %s, gap_timeout => '0')", [queue.address])
    return queue


def connect(sender: Site, receiver: Site, queue: Queue) -> Queue:
    trust(receiver, sender.dn)
    return listen_to(receiver, send_to(sender, queue))


def receive(site: Site, message: Message | bytes) -> str:
    """The fate of a message that is handed to semsg.receive()."""
    wire = message.to_sql() if isinstance(message, Message) else message
    return str(site.value("SELECT semsg.receive(%s)", [wire]))


def last_detail(site: Site) -> str:
    return str(site.value("SELECT detail FROM semsg.dead_letters ORDER BY id DESC LIMIT 1"))


def tune(site: Site, **settings: str | int) -> None:
    """Set semsg.* settings for this database, while it is paused or has no work for workers."""
    for name, value in settings.items():
        site.execute(f"ALTER DATABASE {site.name} SET semsg.{name} = '{value}'")
        site.execute(f"SET semsg.{name} = '{value}'")
    # A worker that has only come to look for work would stay on with the old settings.  One that is
    # starting reads them before it shows in pg_stat_activity, and locks the database meanwhile.
    site.wait_for("""SELECT count(*) FROM pg_locks JOIN pg_database d ON objid = d.oid
                     WHERE classid = d.tableoid AND datname = current_database()""", 0)
    site.wait_for("""SELECT count(*) FROM pg_stat_activity
                     WHERE datname = current_database() AND backend_type LIKE 'semsg%'""", 0)


def wait_for_heartbeats(proxy: Proxy, count: int) -> None:
    """Wait until the broker has sent something on otherwise idle connections, `count` times."""
    for _ in range(count):
        passed = proxy.passed["to_client"]
        wait_until(lambda: proxy.passed["to_client"] > passed, "a heartbeat")


def wait_for_state(site: Site, name: str, state: str) -> str:
    """Wait until a route or subscription is in a state, and return its last error."""
    __tracebackhide__ = True
    site.wait_for("SELECT state FROM semsg.status WHERE name = %s", state, [name])
    return str(site.value("SELECT last_error FROM semsg.status WHERE name = %s", [name]))
