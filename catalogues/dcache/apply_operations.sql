-- What dCache applies with file_operations: Rename, RenameDirectory and FileChanged.

-- Moves an entry of t_dirs as Chimera does.  Both parents get new times, and a directory's link count
-- includes its subdirectories but not its files.
CREATE OR REPLACE FUNCTION semsg_dcache_internal.rename_entry(e semsg.entry) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    is_directory boolean := e.command = 'RenameDirectory';
    above text := coalesce(substring(e.new_path FROM '^(.+)/'), '/');
    old_parent bigint := semsg_dcache_internal.inumber_of(coalesce(substring(e.path FROM '^(.+)/'), '/'));
    new_parent bigint := semsg_dcache_internal.inumber_of(above);
    id bigint := semsg_dcache_internal.inumber_of(e.path);
    outcome text := semsg_dcache_internal.check_rename(
        e, id IS NOT NULL, (SELECT itype FROM semsg_dcache_internal.t_inodes WHERE inumber = id),
        semsg_dcache_internal.inumber_of(e.new_path) IS NOT NULL,
        above, (SELECT itype FROM semsg_dcache_internal.t_inodes WHERE inumber = new_parent));
BEGIN
    IF outcome IS NOT NULL THEN
        RETURN outcome;
    END IF;

    UPDATE semsg_dcache_internal.t_dirs SET iparent = new_parent, iname = split_part(e.new_path, '/', -1)
    WHERE iparent = old_parent AND iname = split_part(e.path, '/', -1) AND ichild = id;
    IF NOT FOUND OR semsg_dcache_internal.inumber_of(e.new_path) IS DISTINCT FROM id THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('"%s" or "%s" was moved or removed meanwhile', e.path, above);
    END IF;
    UPDATE semsg_dcache_internal.t_inodes
    SET inlink = inlink + is_directory::int * ((inumber = new_parent)::int - (inumber = old_parent)::int),
        imtime = now(), ictime = now(), igeneration = igeneration + 1
    WHERE inumber IN (old_parent, new_parent);
    RETURN 'applied';
END $$;

-- FileChanged writes nothing.  The size, the checksums and the locations describe what the pools hold,
-- and a message does not change that.  Other contents than Chimera's are an error, so that somebody is told.
CREATE OR REPLACE FUNCTION semsg_dcache_internal.check_contents(e semsg.entry) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    id bigint := semsg_dcache_internal.inumber_of(e.path);
    size bigint := (SELECT f.size FROM semsg_dcache_internal.file(id) f);
    checksum text := (SELECT isum FROM semsg_dcache_internal.t_inodes_checksum
                      WHERE inumber = id AND itype = CASE WHEN upper(e.csumtype) IN ('AD', 'ADLER32') THEN 1
                                                          WHEN upper(e.csumtype) IN ('MD', 'MD5') THEN 2 END);
BEGIN
    IF size IS NULL THEN
        RETURN 'unknown file';
    ELSIF size <> e.size THEN
        RAISE data_exception USING MESSAGE = format('"%s" has size %s, not %s', e.path, size, e.size);
    ELSIF ltrim(lower(checksum), '0') <> ltrim(lower(e.csumvalue), '0') THEN
        RAISE data_exception USING MESSAGE = format('"%s" has checksum %s, not %s', e.path, checksum, e.csumvalue);
    -- An equal size does not show that the contents are equal.
    ELSIF checksum IS NULL AND e.csumvalue <> '' THEN
        RAISE data_exception USING
            MESSAGE = format('"%s" has no checksum of type "%s" to compare with %s', e.path, e.csumtype, e.csumvalue),
            HINT = 'Check the file''s contents, and then discard this letter.';
    END IF;
    RETURN CASE WHEN e.size IS NULL AND checksum IS NULL THEN 'skipped' ELSE 'unchanged' END;
END $$;
