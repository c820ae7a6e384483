-- Lapses: the occasions on which a table has changed, or may have, without its triggers sending it.
--
-- Nothing in the catalogs shows a lapse afterwards, so each is noted until a user clears it.

-- Notes a lapse unless it is known, and warns of it.  "warn_again" also warns of a known one.
CREATE OR REPLACE FUNCTION semsg_internal.note_lapse(
    of_table text, what text, warn_again boolean DEFAULT true)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO semsg_internal.lapse (table_name, cause, noted_at)
    SELECT of_table, what, now()
    WHERE NOT EXISTS (SELECT FROM semsg_internal.lapse WHERE (table_name, cause) = (of_table, what));
    IF FOUND OR warn_again THEN
        RAISE WARNING 'semsg has lost track of table %: %', of_table, what
        USING HINT = 'Bring the receivers up to date, and call semsg.clear_lapses().';
    END IF;
END $$;

CREATE OR REPLACE FUNCTION semsg.clear_lapses(table_name text DEFAULT NULL) RETURNS bigint
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp BEGIN ATOMIC
    WITH cleared AS (
        DELETE FROM semsg_internal.lapse l
        WHERE clear_lapses.table_name IS NULL
           OR parse_ident(clear_lapses.table_name)
              IN (parse_ident(l.table_name), (parse_ident(l.table_name))[2:])
        RETURNING l.table_name, l.cause)
    SELECT count(DISTINCT (c.table_name, c.cause)) FROM cleared c;
END;
COMMENT ON FUNCTION semsg.clear_lapses IS
    'ends the reports of changes that bypassed the triggers of one table, or of all';

CREATE OR REPLACE FUNCTION semsg_internal.diagnose_lapses() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT 'warning', 'table ' || table_name, cause,
           format('Reconcile and repair what has changed since %s. Then call '
                  'semsg.clear_lapses(%L).', date_trunc('second', min(noted_at)), table_name)
    FROM semsg_internal.lapse GROUP BY table_name, cause;
END;

CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.clear_lapses');
