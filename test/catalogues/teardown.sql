-- Undoes setup.sql.  The role can be dropped only if the extension has left it nothing.
SET client_min_messages = warning;
DROP SCHEMA lfc, chimera, rucio CASCADE;
SELECT semsg.revoke_access('regress_catalogue') \gset
DROP ROLE regress_catalogue;
DROP EXTENSION IF EXISTS semsg_lfc, semsg_dcache, semsg_rucio;
