# "make fuzz" runs each test/fuzz/fuzz_NAME.c under libFuzzer for FUZZ_SECONDS, and keeps its corpus.
# "make fuzz-short" runs each for a fixed count from a fixed seed.  "make fuzz-NAME" runs one.
# Each line of NAME.seeds, with printf's escapes, is a first input, and NAME.dict is a dictionary.
# An input that fails is saved in build/fuzz/.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 60
FUZZ_RUNS ?= 30000
FUZZ_CFLAGS = -g -O1 -fsanitize=address,undefined -fno-sanitize-recover=all $(WARNINGS) -Werror
FUZZ_NAMES = $(patsubst test/fuzz/fuzz_%.c,%,$(wildcard test/fuzz/fuzz_*.c))
FUZZ_LONG = $(FUZZ_NAMES:%=fuzz-%)
FUZZ_SHORT = $(FUZZ_NAMES:%=fuzz-short-%)

build/fuzz/%.o: %.c
	@mkdir -p $(@D)
	$(FUZZ_CC) $(FUZZ_CFLAGS) -fsanitize=fuzzer-no-link $(CORE_CPPFLAGS) -MMD -MP -c $< -o $@

# The lexer of logged SQL includes the server's headers, but runs without the server.
FUZZ_LEXER = src/extension/common/redact_calls
build/fuzz/$(FUZZ_LEXER).o build/fuzz/test/fuzz/fuzz_redact.o: FUZZ_CFLAGS += -isystem $(includedir_server)

FUZZ_SOURCES = $(CORE_SOURCES) $(CLIENT_COMMON_SOURCES) $(CLIENT_INPUT_SOURCES) $(FUZZ_LEXER).c
FUZZ_SOURCES += src/extension/common/name_filter.c
FUZZ_SOURCES += $(patsubst %,src/client/listen/%.c,inbox probes set_aside state)
build/fuzz/libcore.a: $(patsubst %.c,build/fuzz/%.o,$(FUZZ_SOURCES))
	rm -f $@
	$(AR) qcs $@ $^

$(FUZZ_NAMES:%=build/fuzz/fuzz_%): build/fuzz/%: build/fuzz/test/fuzz/%.o build/fuzz/libcore.a
	$(FUZZ_CC) $(FUZZ_CFLAGS) -fsanitize=fuzzer $^ $(CORE_LIBS) $(CLIENT_INPUT_LIBS) \
		$(CLIENT_LISTEN_LIBS) -o $@

.PHONY: fuzz fuzz-short $(FUZZ_LONG) $(FUZZ_SHORT)
fuzz: $(FUZZ_LONG)
fuzz-short: $(FUZZ_SHORT)

$(FUZZ_LONG): fuzz-%: build/fuzz/fuzz_%
	test/fuzz/run.sh $* build/fuzz/corpus/$* -max_total_time=$(FUZZ_SECONDS)

# Each of its inputs is a transaction in SQLite.
fuzz-short-probe: FUZZ_RUNS = 500

$(FUZZ_SHORT): fuzz-short-%: build/fuzz/fuzz_%
	rm -rf build/fuzz/short/$*
	test/fuzz/run.sh $* build/fuzz/short/$* -seed=1 -runs=$(FUZZ_RUNS)

-include $(wildcard build/fuzz/*/*/*.d build/fuzz/*/*/*/*.d)
