"""The extensions that this checkout installs, and the creation of them all in one database."""

from .database import Database


def create_all_extensions(database: Database) -> list[str]:
    """Create semsg and every catalogue extension, and return their names."""
    names = database.column(
        r"SELECT name::text FROM pg_available_extensions WHERE name ~ '^semsg(_|$)' ORDER BY 1")
    for name in names:
        database.execute(f"CREATE EXTENSION IF NOT EXISTS {name} CASCADE")
    return names
