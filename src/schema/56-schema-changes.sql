-- Keeps what is stored by name in step with the users' tables and functions.

-- The event does not tell the old name, but it is the one that has just ceased to exist.
CREATE FUNCTION semsg_internal.follow_renamed_column() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    renamed record;
BEGIN
    FOR renamed IN
        SELECT c.relation, c.parameter, t.attname
        FROM pg_event_trigger_ddl_commands() d
        JOIN pg_attribute t ON (t.attrelid, t.attnum) = (d.objid, d.objsubid)
        JOIN semsg_internal.attached_column c ON c.attnum IS NULL
        WHERE d.object_type = 'table column'
          AND d.objid IN (SELECT c.relation UNION SELECT pg_partition_ancestors(c.relation)
                          UNION SELECT inhparent FROM pg_inherits WHERE inhrelid = c.relation)
    LOOP
        UPDATE semsg_internal.attachment
        SET columns = columns || jsonb_build_object(renamed.parameter, renamed.attname)
        WHERE relation = renamed.relation;
    END LOOP;
END $$;
CREATE EVENT TRIGGER semsg_follow_renamed_column ON ddl_command_end WHEN tag IN ('ALTER TABLE')
EXECUTE FUNCTION semsg_internal.follow_renamed_column();
ALTER EVENT TRIGGER semsg_follow_renamed_column ENABLE ALWAYS;

CREATE FUNCTION semsg_internal.follow_drop() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropped record;
BEGIN
    FOR dropped IN
        SELECT a.relation, d.objsubid, d.address_names[3] AS column_name
        FROM pg_event_trigger_dropped_objects() d
        JOIN semsg_internal.attachment a ON d.classid = 'pg_class'::regclass AND d.objid = a.relation
    LOOP
        IF NOT EXISTS (SELECT FROM pg_class WHERE oid = dropped.relation) THEN
            DELETE FROM semsg_internal.attachment WHERE relation = dropped.relation;
        ELSIF EXISTS (SELECT FROM semsg_internal.attached_column
                      WHERE relation = dropped.relation AND column_name = dropped.column_name) THEN
            RAISE dependent_objects_still_exist USING
                MESSAGE = format('cannot drop column "%s" of table %s because semsg uses it',
                                 dropped.column_name, dropped.relation),
                HINT = 'Call semsg.attach() again without it, or semsg.detach().';
        END IF;
    END LOOP;
END $$;
CREATE EVENT TRIGGER semsg_follow_drop ON sql_drop EXECUTE FUNCTION semsg_internal.follow_drop();
ALTER EVENT TRIGGER semsg_follow_drop ENABLE ALWAYS;
