# The files that make joins into each catalogue extension's scripts.  src/schema/README.md has the
# rules.  enable.sql ends the replaceable files, since it closes what the script has made.

lfc_REPLACEABLE = names owners acls apply_dpm apply_lfc ../check_rename apply_operations rules enable
dcache_REPLACEABLE = names send pools rules apply ../check_rename apply_operations enable
rucio_REPLACEABLE = layouts protocols names apply apply_operations old_links diagnose enable

# These end the full script, and no update runs them.
lfc_FULL_ONLY = public

catalogue_files = catalogues/files.mk catalogues/require_semsg.sql src/schema/prologue.sql \
	$(patsubst %,catalogues/$(1)/%.sql,$(2))

$(foreach name,$(CATALOGUES),$(eval $(call script_rules,catalogues/semsg_$(name), \
	$(call catalogue_files,$(name),tables $($(name)_REPLACEABLE) $($(name)_FULL_ONLY)), \
	$(call catalogue_files,$(name),update/% $($(name)_REPLACEABLE)))))
