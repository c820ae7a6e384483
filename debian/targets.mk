# What is released, made from the last commit:
#
#   make deb     Debian packages in build/deb/, for each major that postgresql-common supports here
#   make dist    the PGXN archive, build/semsg-VERSION.zip

DIST_NAME = semsg-$(shell sed -n 's/^  "version": "\(.*\)",$$/\1/p' META.json)
# The packages' own run of the regression tests needs postgresql-all. Set this empty to have it.
DEB_BUILD_OPTIONS ?= nocheck
DEB_FOLDER ?= build/deb

.PHONY: deb dist warn-if-uncommitted

deb: warn-if-uncommitted
	@scripts/install-packages build deb
	rm -rf '$(DEB_FOLDER)'/*semsg*
	mkdir -p '$(DEB_FOLDER)'
	git archive --prefix=$(DIST_NAME)/ HEAD | tar -x -C '$(DEB_FOLDER)'
	cd '$(DEB_FOLDER)/$(DIST_NAME)' && pg_buildext updatecontrol && \
		env -u MAKEFLAGS -u COPT DEB_BUILD_OPTIONS='$(DEB_BUILD_OPTIONS)' dpkg-buildpackage \
		--no-sign $(if $(filter nocheck,$(DEB_BUILD_OPTIONS)),--build-profiles=nocheck)

dist: warn-if-uncommitted
	mkdir -p build
	git archive --prefix=$(DIST_NAME)/ --output=build/$(DIST_NAME).zip HEAD

warn-if-uncommitted:
	@git diff --quiet HEAD || echo 'Warning: changes that are not committed are left out.' >&2
