-- What DPM and LFC apply with file_operations: Rename, RenameDirectory and FileChanged.

-- DPM

-- Moves an entry as the name server does.  A directory's link count is its number of entries.
CREATE OR REPLACE FUNCTION semsg_lfc_internal.rename_entry(e semsg.entry) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    above text := coalesce(substring(e.new_path FROM '^(.+)/'), '/');
    new_parent bigint := semsg_lfc_internal.id_of(above);
    id bigint := semsg_lfc_internal.id_of(e.path);
    seconds int := extract(epoch FROM now());
    was record;
    parent_mode int;
    outcome text;
BEGIN
    -- No foreign key keeps the new parent from being removed, so it is locked.
    SELECT filemode INTO parent_mode FROM semsg_lfc_internal.cns_file_metadata
    WHERE fileid = new_parent FOR NO KEY UPDATE;
    SELECT parent_fileid, filemode INTO was FROM semsg_lfc_internal.cns_file_metadata
    WHERE fileid = id FOR UPDATE;
    outcome := semsg_lfc_internal.check_rename(
        e, FOUND, was.filemode & 61440, semsg_lfc_internal.id_of(e.new_path) IS NOT NULL,
        above, parent_mode & 61440);
    IF outcome IS NOT NULL THEN
        RETURN outcome;
    ELSIF (semsg_lfc_internal.path_of(id), semsg_lfc_internal.path_of(new_parent))
          IS DISTINCT FROM (e.path, above) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('"%s" or "%s" was moved meanwhile', e.path, above);
    END IF;

    UPDATE semsg_lfc_internal.cns_file_metadata
    SET parent_fileid = new_parent, name = split_part(e.new_path, '/', -1), ctime = seconds WHERE fileid = id;
    UPDATE semsg_lfc_internal.cns_file_metadata
    SET nlink = nlink + (fileid = new_parent)::int - (fileid = was.parent_fileid)::int,
        mtime = seconds, ctime = seconds
    WHERE fileid IN (was.parent_fileid, new_parent);
    RETURN 'applied';
END $$;

-- FileChanged writes nothing.  The size, the checksum and the replicas describe what the disk servers
-- hold, and a message does not change that.  Other contents are an error, so that somebody is told.
CREATE OR REPLACE FUNCTION semsg_lfc_internal.check_contents(e semsg.entry) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    id bigint := semsg_lfc_internal.id_of(e.path);
    problem text := semsg_lfc_internal.other_contents(id, e);
BEGIN
    IF NOT EXISTS (SELECT FROM semsg_lfc_internal.cns_file_metadata
                   WHERE fileid = id AND filemode & 61440 = 32768) THEN
        RETURN 'unknown file';
    ELSIF problem IS NOT NULL THEN
        RAISE data_exception USING MESSAGE = format('"%s" %s', e.path, problem);
    -- An equal size does not show that the contents are equal.
    ELSIF e.csumvalue <> '' AND NOT EXISTS (
            SELECT FROM semsg_lfc_internal.cns_file_metadata
            WHERE fileid = id AND csumtype = semsg_lfc_internal.checksum_type(e.csumtype) AND csumvalue <> '') THEN
        RAISE data_exception USING
            MESSAGE = format('"%s" has no checksum of type "%s" to compare with %s', e.path, e.csumtype, e.csumvalue),
            HINT = 'Check the file''s contents, and then discard this letter.';
    END IF;
    RETURN CASE WHEN e.size IS NULL AND e.csumvalue IS NULL THEN 'skipped' ELSE 'unchanged' END;
END $$;

-- LFC

-- The name that a rename gives a replica.  Its scheme, port and endpoint stay if they can.  It is
-- an error if "SFN=" would make that the name of another file, or if it is too long.
CREATE OR REPLACE FUNCTION semsg_lfc_internal.renamed_sfn(sfn text, e semsg.entry) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    key text := semsg_lfc.replica_key(sfn);
    rest text := substr(key, length(e.normal_name) + 1);
    respelled text := left(sfn, -length(substring(key FROM '/.*')))
                      || substring(e.new_normal_name FROM '/.*') || rest;
BEGIN
    IF semsg_lfc.replica_key(respelled) = e.new_normal_name || rest THEN
        RETURN respelled;
    ELSIF semsg_lfc.replica_key(rtrim(e.newname, '/') || rest) = e.new_normal_name || rest THEN
        RETURN rtrim(e.newname, '/') || rest;
    END IF;
    RAISE invalid_parameter_value USING
        MESSAGE = format('replica "%s" cannot be written as a URL under "%s"', sfn, e.newname);
END $$;

-- Renames a site's replica, or all its replicas under a directory, with their marks.  LFNs stay, since
-- other sites' replicas share them.
CREATE OR REPLACE FUNCTION semsg_lfc_internal.rename_replicas(e semsg.entry) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    is_directory boolean := e.command = 'RenameDirectory';
    below text := rtrim(e.normal_name, '/') || '/';
    -- The keys that move lie between these two.  "0" follows "/", and no name holds a NUL.
    lowest text := CASE WHEN is_directory THEN below ELSE e.normal_name END;
    beyond text := CASE WHEN is_directory THEN left(below, -1) || '0' ELSE e.normal_name || chr(1) END;
    new_host text := nullif(split_part(e.new_normal_name, '/', 1), split_part(e.normal_name, '/', 1));
BEGIN
    PERFORM FROM semsg_lfc_internal.cns_file_replica
    WHERE semsg_lfc.replica_key(sfn) ~>=~ lowest AND semsg_lfc.replica_key(sfn) ~<~ beyond FOR UPDATE;
    IF NOT FOUND THEN
        IF EXISTS (SELECT FROM semsg_lfc_internal.cns_file_replica
                   WHERE semsg_lfc.replica_key(sfn) = e.normal_name
                      OR (semsg_lfc.replica_key(sfn) ~>=~ below
                          AND semsg_lfc.replica_key(sfn) ~<~ (left(below, -1) || '0'))) THEN
            RAISE wrong_object_type USING MESSAGE = format(
                '"%s" is not a %s', e.filename, CASE WHEN is_directory THEN 'directory' ELSE 'regular file' END);
        END IF;
        RETURN 'unknown file';
    ELSIF e.new_normal_name = e.normal_name THEN
        RETURN 'unchanged';
    ELSIF EXISTS (
        SELECT FROM semsg_lfc_internal.cns_file_replica r, semsg_lfc_internal.cns_file_replica target
        WHERE semsg_lfc.replica_key(r.sfn) ~>=~ lowest AND semsg_lfc.replica_key(r.sfn) ~<~ beyond
          AND semsg_lfc.replica_key(target.sfn) IN (
              e.new_normal_name,
              e.new_normal_name || substr(semsg_lfc.replica_key(r.sfn), length(e.normal_name) + 1))) THEN
        RETURN 'target exists';
    END IF;

    -- The marks go first, or the trigger on the replicas would remove them.
    UPDATE semsg_lfc.unavailable_replicas u
    SET normal_name = e.new_normal_name || substr(u.normal_name, length(e.normal_name) + 1),
        sfn = semsg_lfc_internal.renamed_sfn(u.sfn, e)
    FROM semsg_lfc_internal.cns_file_replica r
    WHERE semsg_lfc.replica_key(r.sfn) ~>=~ lowest AND semsg_lfc.replica_key(r.sfn) ~<~ beyond
      AND u.normal_name = semsg_lfc.replica_key(r.sfn) AND u.fileid = r.fileid;
    UPDATE semsg_lfc_internal.cns_file_replica
    SET sfn = semsg_lfc_internal.renamed_sfn(sfn, e), host = coalesce(new_host, host)
    WHERE semsg_lfc.replica_key(sfn) ~>=~ lowest AND semsg_lfc.replica_key(sfn) ~<~ beyond;
    RETURN 'applied';
END $$;

-- A site may change where its replica lies.  The size and the checksum belong to the LFN, so it may
-- change them only if no other replica still has the old contents.
CREATE OR REPLACE FUNCTION semsg_lfc_internal.change_replica(e semsg.entry) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    id bigint := (SELECT fileid FROM semsg_lfc_internal.cns_file_replica
                  WHERE semsg_lfc.replica_key(sfn) = e.normal_name LIMIT 1);
    sum_type text := semsg_lfc_internal.checksum_type(e.csumtype);
    seconds int := extract(epoch FROM now());
    problem text;
    is_shared boolean;
    was record;
    file record;
BEGIN
    SELECT filesize, csumtype, csumvalue INTO was FROM semsg_lfc_internal.cns_file_metadata
    WHERE fileid = id FOR UPDATE;
    IF NOT FOUND THEN
        RETURN 'unknown file';
    END IF;
    problem := semsg_lfc_internal.other_contents(id, e);
    is_shared := EXISTS (SELECT FROM semsg_lfc_internal.cns_file_replica
                         WHERE fileid = id AND semsg_lfc.replica_key(sfn) <> e.normal_name);
    IF problem IS NOT NULL AND is_shared THEN
        RAISE data_exception USING MESSAGE = format(
            'LFN "%s" has other replicas, and %s', semsg_lfc_internal.path_of(id), problem);
    END IF;

    file := was;
    file.filesize := coalesce(e.size, was.filesize);
    IF sum_type IS NOT NULL AND e.csumvalue <> '' AND (NOT is_shared OR coalesce(was.csumvalue, '') = '') THEN
        file.csumtype := sum_type;
        file.csumvalue := lower(e.csumvalue);
    ELSIF problem IS NOT NULL THEN
        file.csumtype := '';
        file.csumvalue := '';
    END IF;
    UPDATE semsg_lfc_internal.cns_file_metadata
    SET filesize = file.filesize, csumtype = file.csumtype, csumvalue = file.csumvalue, ctime = seconds,
        mtime = CASE WHEN problem IS NULL THEN mtime ELSE seconds END
    WHERE fileid = id AND file IS DISTINCT FROM was;

    UPDATE semsg_lfc_internal.cns_file_replica
    SET host = coalesce(e.server, host), status = coalesce(e.status, status),
        f_type = coalesce(e.f_type, f_type), poolname = coalesce(e.poolname, poolname), fs = coalesce(e.fs, fs)
    WHERE semsg_lfc.replica_key(sfn) = e.normal_name
      AND (host, status, f_type, poolname, fs) IS DISTINCT FROM
          (coalesce(e.server, host), coalesce(e.status, status), coalesce(e.f_type, f_type),
           coalesce(e.poolname, poolname), coalesce(e.fs, fs));
    RETURN CASE WHEN FOUND OR file IS DISTINCT FROM was THEN 'applied' ELSE 'unchanged' END;
END $$;
