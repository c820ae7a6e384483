"""The manual is true: its SQL runs, it names every public object, and its links lead somewhere."""

import re

from harness.installation import CHECKOUT

DOCS = CHECKOUT / "docs"


def test_getting_started_syncs_two_servers(make_server, make_database, broker, ca, ca_dir):
    exchange = broker.exchange()
    queues = {"catalogue": exchange.bind(broker.queue(), "upstream"),
              "site1": exchange.bind(broker.queue(), "downstream")}
    sides = {"catalogue": make_database("catalogue"),
             "site": make_database("site", server=make_server())}
    credentials = {"catalogue": ca.issue("/DC=org/DC=example/CN=catalogue.example.org"),
                   "site": ca.issue("/DC=org/DC=example/CN=site1.example.org")}

    def localised(sql, side):
        for example, real in {
            "/etc/grid-security/postgres/hostcert.pem": credentials[side].cert_file,
            "/etc/grid-security/postgres/hostkey.pem": credentials[side].key_file,
            "/etc/grid-security/certificates": ca_dir.path,
            "amqps://semsg:secret@mq.example.org": broker.tls_url,
            "/exchange/semsg/": exchange.address(""),
            **{f"/amq/queue/{name}": queue.address for name, queue in queues.items()},
        }.items():
            sql = sql.replace(example, str(real))
        return sql

    page = (DOCS / "getting-started.md").read_text()
    blocks = re.findall(r"<!-- on: ([a-z ]+) -->\n```sql\n(.*?)```", page, re.DOTALL)
    assert len(blocks) == page.count("```sql")
    for names, block in blocks:
        for side in names.split():
            for statement in localised(block, side).split(";\n")[:-1]:
                if "diagnose()" in statement:
                    sides[side].wait_for(statement, [])
                else:
                    sides[side].execute(statement)

    sides["site"].wait_for("SELECT mode FROM files ORDER BY path", [(0o600,), (0o644,)])
    sides["catalogue"].wait_for("SELECT online FROM files ORDER BY path", [(True,), (False,)])


def test_the_reference_has_every_public_function_view_and_setting(make_site):
    site = make_site()
    reference = (DOCS / "sql-reference.md").read_text()
    code = " ".join(re.findall(r"`([^`]+)`", reference.replace("```", "`")))
    signatures = {}
    for name, listed in re.findall(r"\b(\w+)\(((?:[^()]|\([^()]*\))*)\)", code):
        signatures.setdefault(name, set()).update(re.findall(r"\w+", listed))

    parameters = site.rows("""
        SELECT proname::text, unnest(NULL::text || proargnames[1:pronargs]) FROM pg_proc
        WHERE pronamespace = 'semsg'::regnamespace""")
    others = site.column("""
        SELECT relname::text FROM pg_class WHERE relnamespace = 'semsg'::regnamespace
        UNION ALL SELECT name FROM pg_settings WHERE name LIKE 'semsg.%'""")
    missing = [f"{name}({parameter or ''})" for name, parameter in parameters
               if name not in signatures or (parameter and parameter not in signatures[name])]
    missing += [name for name in others
                if not re.search(rf"`(semsg\.)?{re.escape(name)}`", reference)]
    assert missing == []


def test_links_between_pages_lead_to_a_file_and_a_heading():
    def headings(page):
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
                for title in re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)}

    links = [(page, target, anchor) for page in [*CHECKOUT.glob("*.md"), *DOCS.glob("*.md")]
             for target, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text())]
    assert links
    assert [(page.name, target, anchor) for page, target, anchor in links
            if not (file := page.parent / target if target else page).exists()
            or (anchor and anchor not in headings(file))] == []
