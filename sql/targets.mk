# The regression tests, in the order in which they run.  Each is named after the folder of
# src/schema that it tests.  "setup" makes what the others share, so it comes first.

REGRESS_TESTS = \
	setup \
	common_spellings \
	common_command_lists \
	common_id_maps \
	common_name_maps \
	common_own_key \
	common_redact \
	worker_configuration \
	capture_notify \
	capture_attach \
	capture_file_operations \
	capture_order \
	capture_histories \
	capture_directories \
	capture_rules \
	capture_rule_renames \
	capture_schema_changes \
	capture_table_operations \
	capture_partitions \
	send_seal \
	send_compact \
	send_replay \
	send_replay_renames \
	send_replay_routes \
	apply_attach \
	apply_table_states \
	apply_renames \
	apply_handlers \
	apply_seven_commands \
	apply_blocking \
	apply_locked \
	apply_late_renames \
	apply_lagging \
	apply_rename_limits \
	apply_dry_run \
	apply_hourly_limit \
	apply_change_of_ca \
	apply_trust_by_key \
	receive_order \
	receive_forgetting \
	receive_dead_letters \
	receive_forwarding \
	worker_clock \
	queue_logins \
	queue_urls \
	peers_declare \
	peers_resend \
	peers_diverge \
	peers_discard \
	peers_new_sender \
	peers_malformed \
	peers_pair \
	drift_backfill \
	drift_compare \
	drift_dumps \
	drift_reconcile \
	drift_repair \
	drift_renames \
	drift_runs \
	drift_directions \
	drift_audits \
	monitor_alarms \
	monitor_diagnose \
	monitor_queries \
	monitor_certificates \
	monitor_growth \
	monitor_history \
	catalogue_interface \
	catalogue_dcache \
	catalogue_dcache_acls \
	catalogue_dcache_names \
	catalogue_dcache_operations \
	catalogue_dcache_pools \
	catalogue_lfc \
	catalogue_lfc_operations \
	catalogue_rucio \
	catalogue_rucio_minos \
	catalogue_rucio_update \
	catalogue_rucio_audits

UNLISTED_TESTS = $(filter-out $(REGRESS_TESTS:%=sql/%.sql),$(wildcard sql/*.sql))

.PHONY: all-tests-listed
installcheck: all-tests-listed
all-tests-listed:
	$(if $(UNLISTED_TESTS),$(error Add $(UNLISTED_TESTS) to REGRESS_TESTS in sql/targets.mk))
