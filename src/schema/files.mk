# The files that make joins into the extension's scripts, in order.  README.md has the rules.

schema_files = $(patsubst %,src/schema/%.sql,$(1))

SCHEMA_TABLES = $(addsuffix /tables,common worker capture send apply receive queue peers drift monitor)

# A view, or a function with an SQL-standard body, must follow all that it names.
SCHEMA_REPLACEABLE = \
	$(addprefix common/,arguments holders owners entries writes name_maps id_maps acls own_key identity counters) \
	common/name_index \
	$(addprefix worker/,brokers clock home endpoints pause) \
	$(addprefix capture/,outbox notify lapses triggers attachments uncarried directories) \
	$(addprefix capture/,rules schema_changes truncation table_checks table_events failed_rules) \
	$(addprefix send/,queue routes replay) \
	$(addprefix apply/,senders trust handlers attachment_lookups attachment_statements attachment_indexes) \
	apply/journal apply/parallel \
	$(addprefix receive/,subscriptions order forgetting dead_letters) \
	$(addprefix queue/,messages queues) \
	$(addprefix drift/,listings runs findings exchange ping buckets coverage reconcile answer backfill) \
	$(addprefix drift/,confirmation repair_entries repair audits reconciler dump_checks compare) \
	$(addprefix peers/,ranges peers answers receipts probes pairs) \
	$(addprefix monitor/,certificates journal history losses alarms status catalogues queries diagnose metrics) \
	catalogue/link catalogue/unchanged \
	common/signatures common/access

# $(call join_script,STATEMENT,EXTENSION) joins the prerequisites into a script that only STATEMENT
# runs.  In a file that several extensions share, @extension@ stands for each one's name.
join_script = { printf '%s\n' '\echo Use "$(1)" to load this file. \quit' \
	'-- Made by make, from the files that it names.  Edit those.'; \
	for file in $(filter %.sql,$^); do printf '\n-- %s\n' $$file; \
		sed 's/@extension@/$(2)/g' $$file; done; } > $@

# $(call script_rules,STEM,FULL,UPDATE) is the rules that join the files FULL into an extension's full
# script, and UPDATE into its update scripts.  A % in UPDATE stands for the older version.
define script_rules
$(1)--$(EXTVERSION).sql: $(2)
	$$(call join_script,CREATE EXTENSION $(notdir $(1)),$(notdir $(1)))

$(1)--%--$(EXTVERSION).sql: $(3)
	$$(call join_script,ALTER EXTENSION $(notdir $(1)) UPDATE,$(notdir $(1)))
endef

$(eval $(call script_rules,semsg, \
	src/schema/files.mk $(call schema_files, \
		prologue common/schemas common/install $(SCHEMA_TABLES) $(SCHEMA_REPLACEABLE)), \
	src/schema/files.mk $(call schema_files, \
		prologue update/% queue/tables peers/tables common/install $(SCHEMA_REPLACEABLE))))
