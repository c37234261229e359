# SPDX-License-Identifier: GPL-2.0
#
#   make            the libraries, the tools, and weir.ko for KDIR
#   make user       the libraries and tools alone
#   make install    and uninstall; both honour PREFIX and DESTDIR
#   make demo       a real pipeline in a throwaway VM
#   make test       the suites, in VMs; KERNEL=debug and SUITES='a b' narrow it
#   make test-all   the same on every kernel
#   make bench-groups  hand-over times and the cost of idle handles, in a VM
#   make test-powercuts, test-replays, test-mutants, bench-durability: see docs/durability.md
#   make test-bank, bench-transactions: see docs/exactly-once.md
#   make lint       and make format

VERSION := 0.1.0
SOVERSION := 1

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
MANDIR ?= $(PREFIX)/share/man
KDIR ?= /lib/modules/$(shell uname -r)/build
KERNEL ?= distro

MAKEFLAGS += --no-print-directory --no-builtin-rules
.DELETE_ON_ERROR:
.PHONY: all user user-locked selftests module install install-user install-module uninstall \
	demo test test-all bench-groups lint format clean

all: user module

include lib/flags.mk lib/build.mk tools/build.mk

# Several VM runs may ask for a build at once.
user:
	@mkdir -p build
	@flock build/.lock $(MAKE) user-locked

user-locked: $(LIBRARIES) $(STAGED) $(PROGRAMS)
	@:

selftests: user
	@flock build/.lock $(MAKE) -C selftests

ifneq ($(wildcard $(KDIR)/Module.symvers),)
KRELEASE = $(shell sed -n 's/.*UTS_RELEASE "\(.*\)"/\1/p' $(KDIR)/include/generated/utsrelease.h)

module:
	@selftests/vm/build-module host $(KDIR) $(MAKEOVERRIDES)
	@cp build/kmod/host/weir.ko weir.ko

install-module: module
	install -D -m 644 weir.ko $(DESTDIR)/lib/modules/$(KRELEASE)/extra/weir.ko
	$(if $(DESTDIR),,depmod $(KRELEASE))
else ifeq ($(origin KDIR),file)
KRELEASE = $(shell uname -r)

module:
	@echo "weir.ko was NOT built: $(KDIR) has no kernel headers." >&2
	@echo "Install linux-headers-$(KRELEASE), or set KDIR, or try it in a VM: make demo" >&2

install-module: module
else
module install-module:
	$(error KDIR=$(KDIR) is not a built kernel or its headers: it has no Module.symvers)
endif

MAN_PAGES := $(wildcard docs/man/*.[1-8])
man_path = $(DESTDIR)$(MANDIR)/man$(subst .,,$(suffix $1))/$(notdir $1)

define newline


endef

install: install-user install-module

install-user: user
	install -D -m 755 -t $(DESTDIR)$(BINDIR) build/bin/weir
	install -D -m 644 -t $(DESTDIR)$(INCLUDEDIR) $(PUBLIC_HEADERS)
	install -D -m 644 -t $(DESTDIR)$(INCLUDEDIR)/linux $(UAPI_HEADERS)
	install -d $(DESTDIR)$(LIBDIR)/pkgconfig
	cp -P --remove-destination $(LIBRARIES) $(DESTDIR)$(LIBDIR)/
	$(foreach name,$(LIBRARY_NAMES),$(call fill_pc,$(PREFIX),$(LIBDIR),$(INCLUDEDIR)) \
		lib/$(name).pc.in >$(DESTDIR)$(LIBDIR)/pkgconfig/$(name).pc$(newline))
	$(Q)$(foreach page,$(MAN_PAGES),install -d $(dir $(call man_path,$(page))) && \
		cp -P --remove-destination $(page) $(call man_path,$(page))$(newline))
	$(if $(DESTDIR),,[ "$$(id -u)" != 0 ] || ldconfig)

INSTALLED_MODULE = $(wildcard $(DESTDIR)/lib/modules/$(KRELEASE)/extra/weir.ko)

uninstall:
	rm -f $(DESTDIR)$(BINDIR)/weir $(INSTALLED_MODULE) \
		$(PUBLIC_HEADERS:lib/%=$(DESTDIR)$(INCLUDEDIR)/%) \
		$(UAPI_HEADERS:include/uapi/%=$(DESTDIR)$(INCLUDEDIR)/%) \
		$(LIBRARIES:build/lib/%=$(DESTDIR)$(LIBDIR)/%) \
		$(LIBRARY_NAMES:%=$(DESTDIR)$(LIBDIR)/pkgconfig/%.pc)
	$(Q)rm -f $(foreach page,$(MAN_PAGES),$(call man_path,$(page)))
	$(if $(DESTDIR),,$(if $(INSTALLED_MODULE),depmod $(KRELEASE)))

demo:
	@selftests/install-packages build vm
	@$(MAKE) -s -j$$(nproc) user
	@selftests/vm/build-module $(KERNEL)
	@selftests/vm/run --no-build --kernel $(KERNEL) -- tools/demo </dev/null

test:
	@selftests/run-suites $(KERNEL:%=--kernel %) $(SUITES)

test-all:
	@selftests/run-suites $(addprefix --kernel ,distro 6.1 6.12 latest debug) $(SUITES)

bench-groups:
	@selftests/install-packages build vm
	@selftests/vm/run --kernel $(KERNEL) -- build/bench/groups </dev/null

.PHONY: test-powercuts test-replays test-mutants bench-durability
CUTS ?= 200
REPLAYS ?= 200
SEED ?= 1

# Not through run-suites, whose time limit is for short suites.
test-powercuts:
	@selftests/install-packages build vm test
	@$(MAKE) -s selftests
	@selftests/vm/build-module $(KERNEL)
	@WEIR_KERNEL=$(KERNEL) WEIR_CUTS=$(CUTS) WEIR_SEED=$(SEED) selftests/powercut_host.sh

test-replays:
	@selftests/install-packages test
	@WEIR_REPLAYS=$(REPLAYS) WEIR_SEED=$(SEED) selftests/vm/run --kernel $(KERNEL) \
		--timeout 0 -- selftests/logwrites_test.sh ext4 xfs </dev/null

test-mutants:
	@selftests/install-packages build vm test
	@WEIR_KERNEL=$(KERNEL) selftests/mutants

bench-durability:
	@selftests/install-packages test
	@selftests/vm/run --kernel $(KERNEL) --memory 256M -- build/bench/durability </dev/null

.PHONY: test-bank bench-transactions
KILLS ?= 500

test-bank: CUTS = 50
test-bank:
	@selftests/install-packages build vm test
	@WEIR_KILLS=$(KILLS) WEIR_SEED=$(SEED) selftests/vm/run --kernel $(KERNEL) \
		--timeout 0 -- selftests/bank_test.sh </dev/null
	@WEIR_KERNEL=$(KERNEL) WEIR_CUTS=$(CUTS) WEIR_SEED=$(SEED) selftests/bank_host.sh

bench-transactions:
	@selftests/install-packages build vm
	@selftests/vm/run --kernel $(KERNEL) -- build/bench/transactions </dev/null

lint:
	@selftests/lint $(CHECKS)

format:
	@selftests/lint --format $(FILES)

clean:
	rm -rf build weir.ko
