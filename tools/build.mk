# SPDX-License-Identifier: GPL-2.0
# The command, the mirror, the examples and the benchmarks. tools/weir/main.c maps the folders.
#
# They use libweir through its public headers. The one symbol beyond those is weir_crc32c(), which
# the formats' inline code in include/weir/ needs, and which comes from the static archive.

COMMON_OBJECTS := $(call objects,tools/common)
COMMAND_OBJECTS := $(COMMON_OBJECTS) $(call objects,tools/weir) $(call objects,tools/weir/*)
BENCH_OBJECTS := $(call objects,tools/bench)
BENCHMARKS := $(BENCH_OBJECTS:build/obj/tools/%.o=build/%)
EXAMPLES := $(patsubst tools/%.c,build/%,$(wildcard tools/examples/*.c))
PROGRAMS := $(if $(COMMAND_OBJECTS),build/bin/weir) $(BENCHMARKS) $(EXAMPLES)

COMMAND_LIBS = $(NL_LIBS) $(TOOL_LIBS) $(INI_LIBS) -lresolv -ldl -lm

build/bin/weir: $(COMMAND_OBJECTS) $(ARCHIVES)
	$(call link,$(COMMAND_LIBS))

# These two are programs of their own, and take from an archive what they need of the command.
COLLECT_OBJECTS := $(call objects,tools/collect)
SHIP_OBJECTS := $(call objects,tools/ship)
PROGRAMS += build/bin/weir-collect build/bin/weir-ship

build/obj/tools/command.a: $(filter-out build/obj/tools/weir/cmd/% %/main.o,$(COMMAND_OBJECTS))
	$(call show,AR)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

build/bin/weir-collect: $(COLLECT_OBJECTS) build/obj/tools/command.a $(ARCHIVES)
	$(call link,$(shell $(PKG_CONFIG) --libs libsystemd) $(COMMAND_LIBS))

build/bin/weir-ship: $(SHIP_OBJECTS) build/obj/tools/command.a $(ARCHIVES)
	$(call link,$(shell $(PKG_CONFIG) --libs libcurl zlib) $(COMMAND_LIBS))

-include $(COLLECT_OBJECTS:.o=.d) $(SHIP_OBJECTS:.o=.d)

# The mirror is built only where librdkafka is installed.
MIRROR_OBJECTS := $(call objects,tools/mirror) $(call objects,tools/mirror/*)
KAFKA_LIBS := $(shell $(PKG_CONFIG) --silence-errors --libs rdkafka)
MIRROR := $(if $(KAFKA_LIBS),build/bin/weir-mirror)
PROGRAMS += $(MIRROR)

build/bin/weir-mirror: $(MIRROR_OBJECTS) $(COMMON_OBJECTS) $(ARCHIVES)
	$(call link,$(KAFKA_LIBS) $(NL_LIBS) $(INI_LIBS))

# The gateway is under MIT, as is all that it links. Like the kernel's, its callbacks and handlers
# often have a parameter that they do not need.
SERVE_OBJECTS := $(call objects,tools/serve) $(call objects,tools/serve/*)
SERVE_PACKAGES := libevent_core libevent_openssl openssl zlib liblz4 libzstd snappy
SERVE_LIBS = $(shell $(PKG_CONFIG) --libs $(SERVE_PACKAGES))
PROGRAMS += build/bin/weir-serve

$(SERVE_OBJECTS): WARNINGS += -Wno-unused-parameter
# libevent takes the platform's own struct timeval, so the files that give it one keep that.
$(patsubst %.c,build/obj/%.o,$(shell grep -rl --include='*.c' timeval tools/serve)): TIME_BITS :=
build/bin/weir-serve: $(SERVE_OBJECTS) $(COMMON_OBJECTS) $(ARCHIVES)
	$(call link,$(SERVE_LIBS) $(NL_LIBS) $(INI_LIBS))

$(BENCHMARKS): build/%: build/obj/tools/%.o $(ARCHIVES)
	$(call link,$(NL_LIBS) $(TOOL_LIBS) -lm)

# As a user would build them: with what pkg-config says and nothing else.
$(EXAMPLES): build/%: tools/%.c $(LIBRARIES) $(STAGED)
	$(call show,CC)
	@mkdir -p $(@D)
	$(Q)$(CC) $(WARNINGS) $(CFLAGS) $(LDFLAGS) -o $@ $< -Wl,--as-needed \
		$$(PKG_CONFIG_PATH=build/lib/pkgconfig:$$PKG_CONFIG_PATH \
		$(PKG_CONFIG) --cflags --libs $(LIBRARY_NAMES))

-include $(COMMAND_OBJECTS:.o=.d) $(BENCH_OBJECTS:.o=.d) $(MIRROR_OBJECTS:.o=.d) $(SERVE_OBJECTS:.o=.d)

# The ends of "make bench". Only it installs the peers' libraries, so the suites get weir's own.
END_OBJECTS := $(call objects,tools/bench/ends)
END_COMMON := $(addprefix build/obj/tools/bench/ends/,end.o workload.o)
OWN_ENDS := $(addprefix build/bench/end-,weir stand-in limit descriptor)
PEER_ENDS := $(addprefix build/bench/end-,journal redis kafka)
PROGRAMS += $(OWN_ENDS)

build/bench/end-journal: END_PACKAGE := libsystemd
build/bench/end-redis: END_PACKAGE := hiredis
build/bench/end-kafka: END_PACKAGE := rdkafka
build/bench/end-%: build/obj/tools/bench/ends/%.o $(END_COMMON) build/lib/libweir.a
	$(call link,$(if $(END_PACKAGE),$(shell $(PKG_CONFIG) --libs $(END_PACKAGE))))

# Its own weir_sys_* come first, so the archive's are left out.
build/bench/end-stand-in: $(addprefix build/obj/tools/bench/ends/,weir.o stand_in.o) \
		$(END_COMMON) $(ARCHIVES)
	$(call link,$(NL_LIBS))

.SECONDARY: $(END_OBJECTS)
-include $(END_OBJECTS:.o=.d)
