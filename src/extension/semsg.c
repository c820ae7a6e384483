/*
 * semsg.c
 *		Loads the library.
 *
 * Without preloading there is no shared memory and no worker, but changes are still captured.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"

#include "extension/launcher.h"
#include "extension/outbox.h"
#include "extension/redact.h"
#include "extension/settings.h"
#include "extension/shared.h"
#include "extension/wake.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	semsg_define_settings();
	semsg_install_redaction();
	semsg_install_outbox_callbacks();

	if (!process_shared_preload_libraries_in_progress || IsBinaryUpgrade)
		return;

	semsg_request_shared_memory();
	semsg_install_wake_hooks();
	semsg_register_launcher();
}
