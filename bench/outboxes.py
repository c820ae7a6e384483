"""The ways in which a DBA could capture changes to the table of files."""

OUTBOX = """
CREATE TABLE outbox (id bigserial PRIMARY KEY, path text NOT NULL, mode int NOT NULL);
"""

PER_ROW = OUTBOX + """
CREATE FUNCTION capture() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO outbox (path, mode) VALUES (NEW.path, NEW.mode);
    RETURN NULL;
END $$;
CREATE TRIGGER capture AFTER UPDATE ON files FOR EACH ROW
WHEN (OLD.mode <> NEW.mode) EXECUTE FUNCTION capture()
"""

# This one does not look for rows whose mode has stayed the same, which spares it a join.
PER_STATEMENT = OUTBOX + """
CREATE FUNCTION capture() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO outbox (path, mode) SELECT path, mode FROM changed;
    RETURN NULL;
END $$;
CREATE TRIGGER capture AFTER UPDATE ON files REFERENCING NEW TABLE AS changed
FOR EACH STATEMENT EXECUTE FUNCTION capture()
"""

PGQ = """
CREATE EXTENSION pgq;
SELECT pgq.create_queue('outbox');
CREATE TRIGGER capture AFTER UPDATE ON files FOR EACH ROW
EXECUTE FUNCTION pgq.logutriga('outbox', 'ignore=owner,grp')
"""
