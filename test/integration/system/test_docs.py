"""The SQL reference names every public object, and every alert has a runbook with valid SQL."""

import re

import psycopg
import yaml

from harness.installation import CHECKOUT

DOCS = CHECKOUT / "docs"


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


def sections(page):
    """The text under each heading, by the heading's anchor."""
    _, *parts = re.split(r"^#+ (.*)", page.read_text(), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-"): text
            for title, text in zip(parts[::2], parts[1::2])}


def test_every_alert_links_to_a_runbook_that_names_it():
    runbooks = {f"docs/runbooks.md#{anchor}": text
                for anchor, text in sections(DOCS / "runbooks.md").items()}
    groups = yaml.safe_load((CHECKOUT / "monitoring" / "alerts.yml").read_text())["groups"]
    links = {rule["alert"]: rule["annotations"].get("runbook_url")
             for group in groups for rule in group["rules"]}
    assert links
    assert {alert: link for alert, link in links.items()
            if f"`{alert}`" not in runbooks.get(link, "")} == {}


def statements_in(page):
    """The statements of a page's sql blocks, with 1 in place of each psql variable."""
    text = page.read_text()
    blocks = re.findall(r"^ *```sql\n(.*?)^ *```$", text, re.MULTILINE | re.DOTALL)
    assert 0 < len(blocks) == text.count("```sql")
    return [re.sub(r"(?<=[ (]):\w+", "1", statement).strip() for block in blocks
            for statement in re.split(r"(?:;|\\gset)$", block, flags=re.MULTILINE)
            if statement.strip()]


def test_the_server_accepts_every_statement_of_the_runbooks(make_server, make_site):
    """A query is only planned, since most calls need a whole deployment to succeed."""
    site = make_site(server=make_server())  # of its own, because of ALTER SYSTEM
    site.execute("CREATE TABLE files (path text, online boolean)")
    errors = {}
    for statement in statements_in(DOCS / "runbooks.md"):
        try:
            if statement.startswith(("SELECT", "UPDATE")):
                site.execute(f"EXPLAIN {statement}")
            elif statement.startswith(("ALTER SYSTEM", "VACUUM")):
                site.execute(statement)
            else:
                with site.connection.transaction(force_rollback=True):
                    site.execute(statement)
        except psycopg.Error as error:
            errors[statement] = error.diag.message_primary
    assert errors == {}
