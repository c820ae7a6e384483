-- What the catalogues that keep a tree of directories ask of a rename.  It goes into each one's own private
-- schema, since a catalogue's owner may not use semsg's.

-- Returns NULL if the rename can be made.  Otherwise it returns the entry's outcome, or raises an error.
-- A type is the S_IFMT bits of a mode.  "parent" is above the new name, and has a NULL type if it is absent.
CREATE OR REPLACE FUNCTION @extension@_internal.check_rename(
    e semsg.entry, source_exists boolean, source_type int, target_exists boolean, parent text, parent_type int)
RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    is_directory boolean := e.command = 'RenameDirectory';
    s_ifdir CONSTANT int := 16384;
    s_ifreg CONSTANT int := 32768;
BEGIN
    IF NOT source_exists THEN
        RETURN 'unknown file';
    ELSIF source_type <> (CASE WHEN is_directory THEN s_ifdir ELSE s_ifreg END) THEN
        RAISE wrong_object_type USING MESSAGE = format(
            '"%s" is not a %s', e.path, CASE WHEN is_directory THEN 'directory' ELSE 'regular file' END);
    ELSIF starts_with(e.new_path, '/') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('"%s" has no local path: call semsg.map_names()', e.newname);
    ELSIF e.new_path = e.path THEN
        RETURN 'unchanged';
    ELSIF is_directory AND starts_with(e.new_path, rtrim(e.path, '/') || '/') THEN
        RAISE invalid_parameter_value USING MESSAGE = format('cannot move "%s" under itself', e.path);
    ELSIF target_exists THEN
        RETURN 'target exists';
    ELSIF parent_type IS NULL THEN
        RAISE undefined_object USING MESSAGE = format('directory "%s" does not exist', parent);
    ELSIF parent_type <> s_ifdir THEN
        RAISE wrong_object_type USING MESSAGE = format('"%s" is not a directory', parent);
    END IF;
    RETURN NULL;
END $$;
