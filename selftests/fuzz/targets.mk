# SPDX-License-Identifier: GPL-2.0
# libFuzzer targets for the parsers: see docs/internals/fuzzing.md.

SECONDS_EACH ?= 600
FUZZ_CC ?= clang
FUZZ_CFLAGS := -O1 -gline-tables-only -fno-omit-frame-pointer -fsanitize=address,undefined \
	-fno-sanitize-recover=all
FUZZ_LIBS = $(KAFKA_LIBS) $(NL_LIBS) $(TOOL_LIBS) $(INI_LIBS) $(SERVE_LIBS) -lresolv

FUZZ_TARGETS := $(basename $(notdir $(wildcard selftests/fuzz/targets/*.c)))
FUZZERS := $(FUZZ_TARGETS:%=build/fuzz/bin/%)

# Whatever parses is built again, with the sanitizers. The rest is the ordinary build's.
FUZZED := $(addprefix lib/core/,array.c crc32c.c cursor.c encode.c lend.c record.c) \
	$(wildcard lib/ext/filter/*.c tools/weir/offline/*.c) \
	$(wildcard tools/weir/record/*.c) \
	$(addprefix tools/common/,explain.c group.c ini_file.c local_time.c parse.c \
		parse_time.c text.c usage.c) \
	$(addprefix tools/weir/,admin/desired.c admin/quota_settings.c admin/settings.c \
		apply/conf.c cli/json.c cmd/dump.c cmd/salvage.c cmd/verify.c filter/selection.c \
		produce/lines.c syslog/parse.c) \
	tools/mirror/headers.c \
	$(wildcard tools/serve/wire/*.c tools/serve/records/*.c) \
	$(addprefix tools/serve/,base/arena.c auth/crypto.c auth/login.c auth/passwords.c auth/sasl.c)
FUZZ_HELPERS := $(wildcard selftests/fuzz/*.c) $(addprefix selftests/common/,bundle.c check.c disk.c)
FUZZ_OBJECTS := $(patsubst %.c,build/fuzz/obj/%.o,$(FUZZED) $(FUZZ_HELPERS))

# The targets have the inline validator in them. The helpers' branches and the CRC's guide nothing.
build/fuzz/obj/lib/%.o build/fuzz/obj/tools/%.o build/fuzz/obj/selftests/fuzz/targets/%.o: \
	FUZZ_COVERAGE := -fsanitize=fuzzer-no-link
build/fuzz/obj/lib/core/crc32c.o: FUZZ_COVERAGE :=

build/fuzz/obj/tools/serve/%.o: WARNINGS += -Wno-unused-parameter

build/fuzz/obj/%.o: override CC := $(FUZZ_CC)
build/fuzz/obj/%.o: override CFLAGS = $(FUZZ_CFLAGS) $(FUZZ_COVERAGE) -Ilib -Iselftests
build/fuzz/obj/%.o: %.c lib/flags.mk selftests/fuzz/targets.mk
	$(compile)

build/fuzz/parsers.a: $(FUZZ_OBJECTS) $(filter-out %/main.o $(FUZZED:%.c=build/obj/%.o),\
		$(COMMAND_OBJECTS) $(SERVE_OBJECTS) $(LIB_OBJECTS) $(ADMIN_OBJECTS))
	$(call show,AR)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(FUZZERS): build/fuzz/bin/%: build/fuzz/obj/selftests/fuzz/targets/%.o build/fuzz/parsers.a
	$(call show,LD)
	@mkdir -p $(@D)
	$(Q)$(FUZZ_CC) $(FUZZ_CFLAGS) -fsanitize=fuzzer -o $@ $^ -Wl,--as-needed $(FUZZ_LIBS) $(PCRE_LIBS)

.PHONY: fuzz fuzzers fuzz-seeds
fuzzers: user
	@flock build/fuzz.lock $(MAKE) $(FUZZERS)

fuzz: ## each parser, or TARGETS, for SECONDS_EACH seconds
	@selftests/install-packages build test
	@$(MAKE) -s fuzzers
	@selftests/fuzz/run $(SECONDS_EACH) $(or $(TARGETS),$(FUZZ_TARGETS))

fuzz-seeds: selftests ## have the module write the fuzzers' binary seeds again
	@selftests/vm/run --kernel $(KERNEL) -- selftests/fuzz/make-seeds </dev/null >build/seeds.tar
	@tar -C selftests/fuzz/seeds -x -m --no-same-owner -f build/seeds.tar

-include $(FUZZ_OBJECTS:.o=.d) $(FUZZ_TARGETS:%=build/fuzz/obj/selftests/fuzz/targets/%.d)
