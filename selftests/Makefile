# SPDX-License-Identifier: GPL-2.0
# The test programs. "make selftests" at the top builds the libraries, then these.

include ../lib/flags.mk

KSOURCE ?= $(shell vm/kernel source)
KSELFTEST := $(KSOURCE)/tools/testing/selftests
OUTPUT := ../build/selftests
OVERRIDE_TARGETS := 1

# Suite names are unique, so the programs of every folder are built side by side.
vpath %_test.c $(wildcard */)
TEST_GEN_PROGS := $(basename $(notdir $(wildcard */*_test.c)))
TEST_GEN_FILES := $(basename $(wildcard helpers/*.c))
KAFKA_LIBS := $(shell $(PKG_CONFIG) --silence-errors --libs rdkafka)
TEST_GEN_FILES := $(filter-out $(if $(KAFKA_LIBS),,helpers/mock-kafka),$(TEST_GEN_FILES))
TEST_PROGS := $(wildcard */*_test.sh)

# lib.mk would choose a compiler of its own.
LIBRARY_CC := $(CC)
include $(KSELFTEST)/lib.mk
CC := $(LIBRARY_CC)

WEIR_CFLAGS += -I. -I../lib -isystem $(KSELFTEST)
# Helpers that only one folder's suites use lie beside them.
HELPERS := $(filter-out %_test.c,$(wildcard common/*.c crash/*.c groups/*.c storage/*.c))
COMMON := $(HELPERS:%.c=$(OUTPUT)/%.o)
ARCHIVES := $(wildcard ../build/lib/libweir-admin.a ../build/lib/libweir.a)
STRESS := $(OUTPUT)/helpers/stress-run
LIMITS := $(OUTPUT)/helpers/limits-run
CLOCKS := $(OUTPUT)/helpers/clocks.so

.DELETE_ON_ERROR:

all: $(STRESS) $(LIMITS) $(CLOCKS)
	@:

$(OUTPUT)/%.o: %.c ../lib/flags.mk
	$(compile)

$(TEST_GEN_PROGS) $(TEST_GEN_FILES): %: %.o $(COMMON) $(ARCHIVES)
	$(call link,$(NL_LIBS) $(TOOL_LIBS) $(KAFKA_LIBS) -luring -lm)

$(STRESS): $(patsubst %.c,$(OUTPUT)/%.o,$(wildcard stress/*.c)) $(COMMON) $(ARCHIVES)
	$(call link,$(NL_LIBS) $(TOOL_LIBS) -lm)

$(LIMITS): $(OUTPUT)/limits/run.o $(COMMON) $(ARCHIVES)
	$(call link,$(NL_LIBS) $(TOOL_LIBS) -lm)

$(OUTPUT)/serve/clocks.o: WEIR_CFLAGS += -fPIC
$(CLOCKS): $(OUTPUT)/serve/clocks.o
	$(call link,-shared)

-include $(wildcard $(OUTPUT)/*.d $(OUTPUT)/*/*.d)

# lib.mk would run the suites right here, and they load and unload the module.
.PHONY: in-guest
run_tests: in-guest
in-guest:
	@test -e /run/vm/session || { echo "The suites only run in a guest: make test" >&2; exit 1; }
