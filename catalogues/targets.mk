# "make install" also installs the extensions for catalogues, which need no building.

CATALOGUE_FILES = $(wildcard $(addprefix $(or $(srcdir),.)/catalogues/semsg_*.,control sql))

.PHONY: install-catalogues uninstall-catalogues bench-catalogues

ifneq ($(wildcard $(PGXS)),)
install: install-catalogues
uninstall: uninstall-catalogues
endif

install-catalogues: installdirs
	$(INSTALL_DATA) $(CATALOGUE_FILES) '$(DESTDIR)$(datadir)/extension/'

uninstall-catalogues:
	rm -f $(addprefix '$(DESTDIR)$(datadir)/extension'/,$(notdir $(CATALOGUE_FILES)))

bench-catalogues:
	@$(HARNESS_PYTHON) bench/catalogues.py $(BENCH_ARGS)
