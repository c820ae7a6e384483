-- What the extensions in catalogues/ share: linking one to a catalogue's tables, and unlinking it.
--
-- Their code is written against views in their own schema, which has the extension's name.  Linking
-- makes those views, and handlers that call that code.  Both belong to the catalogue's owner, so that
-- the catalogue's triggers never run as a superuser.  An extension's rules are named after it.

CREATE FUNCTION semsg_internal.unlink_catalogue(extension name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    object record;
BEGIN
    PERFORM semsg.unwatch(name) FROM semsg.rules WHERE starts_with(name, extension || ' ');
    PERFORM semsg.remove_handler(command) FROM semsg.handlers
    WHERE starts_with(function, extension || '.');
    PERFORM semsg.remove_listing(name) FROM semsg.listings WHERE name = extension;
    FOR object IN
        SELECT o.type, o.identity FROM pg_depend d, pg_identify_object(d.classid, d.objid, 0) o
        WHERE (d.refclassid, d.refobjid) = ('pg_namespace'::regclass, extension::text::regnamespace)
          AND o.type IN ('view', 'function')
          AND NOT EXISTS (SELECT FROM pg_depend m
                          WHERE (m.classid, m.objid, m.deptype) = (d.classid, d.objid, 'e'))
    LOOP
        EXECUTE format('DROP %s %s', object.type, object.identity);
    END LOOP;
END $$;

-- "tables" holds each table's name and then its columns.  Returns the catalogue's owner.
CREATE FUNCTION semsg_internal.link_catalogue(
    extension name, schema regnamespace, VARIADIC tables text[]) RETURNS regrole
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner regrole;
BEGIN
    PERFORM semsg_internal.required(schema::text, 'schema'), semsg_internal.unlink_catalogue(extension);
    SELECT relowner INTO owner FROM pg_class WHERE oid = format('%s.%I', schema, tables[1])::regclass;
    FOR i IN 1 .. cardinality(tables) BY 2 LOOP
        EXECUTE format('CREATE VIEW %1$I.%2$I AS SELECT %3$s FROM %4$s.%2$I;
                        ALTER VIEW %1$I.%2$I OWNER TO %5$s',
                       extension, tables[i], tables[i + 1], schema, owner);
    END LOOP;
    EXECUTE format('GRANT USAGE ON SCHEMA %1$I TO %2$s;
                    GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA %1$I TO %2$s',
                   extension, owner);
    PERFORM semsg_internal.grant_helpers(owner);
    RETURN owner;
END $$;

-- "outcome" is an expression that applies the entry "e".  The settings keep a plan that was made
-- while the catalogue was small from reading all of it later.
CREATE FUNCTION semsg_internal.link_handler(extension name, owner regrole, command text, outcome text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    handler text := format('%I.%I(semsg.entry[])', extension, 'handle_' || lower(command));
BEGIN
    EXECUTE format('CREATE FUNCTION %1$s RETURNS SETOF semsg.outcome
                    LANGUAGE sql SET enable_seqscan = off SET jit = off
                    BEGIN ATOMIC SELECT e.number, %2$s FROM unnest($1) e; END;
                    ALTER FUNCTION %1$s OWNER TO %3$s', handler, outcome, owner);
    PERFORM semsg.set_handler(command, handler);
END $$;

CREATE FUNCTION semsg_internal.link_listing(
    extension name, owner regrole, query text, batch_query text, send text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM semsg.set_listing(extension, query, batch_query, send);
    UPDATE semsg_internal.listing SET owner = pg_get_userbyid(link_listing.owner) WHERE name = extension;
END $$;
