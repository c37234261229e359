# SPDX-License-Identifier: GPL-2.0
#
#   make            the libraries, the tools, and weir.ko for KDIR
#   make user       the libraries and tools alone
#   make install    and uninstall; both honour PREFIX and DESTDIR
#   make deb        Debian packages, in build/deb
#   make demo       a real pipeline in a throwaway VM
#   make test       the suites, in VMs; KERNEL=debug and SUITES='a b' narrow it
#   make test-all   the same on every kernel
#   make test-install  an installation from a fresh clone, with the clone deleted
#   make test-system  those packages on Debian with systemd, across reboots
#   make bench      weir beside its peers; ONLY='a b' narrows it: see docs/reference/performance.md
#   make bench-groups  hand-over times and the cost of idle handles, in a VM
#   make test-powercuts, test-replays, test-mutants, bench-durability: see docs/reference/durability.md
#   make test-bank, bench-transactions: see docs/guide/exactly-once.md
#   make test-kafka the mirror against three real brokers: see docs/guide/mirror.md
#   make test-model the Spin models, with larger bounds: see docs/internals/ordering.md
#   make test-arm64, test-i386  the guest suites there: see docs/internals/testing.md
#   make soak, coverage: see docs/internals/stress.md
#   make fuzz       each parser for ten minutes: see docs/internals/fuzzing.md
#   make lint       and make format

VERSION := 0.1.0
SOVERSION := 1

KDIR ?= /lib/modules/$(shell uname -r)/build
KERNEL ?= distro

MAKEFLAGS += --no-print-directory --no-builtin-rules
.DELETE_ON_ERROR:
.PHONY: all user user-locked selftests module install install-user install-module uninstall \
	demo test test-all bench-groups lint format clean

all: user module

include lib/flags.mk lib/build.mk tools/build.mk tools/dist/install.mk
include $(wildcard selftests/*/targets.mk)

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

install: install-user install-module

.PHONY: deb test-system test-install
deb:
	@tools/dist/build-debs

# Not a suite of "make test", since it builds everything again.
test-install:
	@selftests/install-packages build vm
	@selftests/fresh-clone

test-system: deb
	@selftests/system/run

demo:
	@selftests/install-packages build vm
	@$(MAKE) -s -j$$(nproc) user
	@selftests/vm/build-module $(KERNEL)
	@selftests/vm/run --no-build --kernel $(KERNEL) -- tools/demo </dev/null

test:
	@selftests/run-suites $(KERNEL:%=--kernel %) $(SUITES)

test-all:
	@selftests/run-suites $(addprefix --kernel ,distro 6.1 6.12 latest debug) $(SUITES)

.PHONY: test-arm64 test-i386
test-arm64 test-i386: test-%:
	@selftests/vm/foreign $* selftests/run-suites --guest-only $(SUITES)

.PHONY: bench bench-docs
LINES_FROM ?= /var/log/dpkg.log

bench:
	@selftests/install-packages build vm bench
	@$(MAKE) -s -j$$(nproc) user
	@$(MAKE) -s $(PEER_ENDS)
	@selftests/vm/build-module $(KERNEL)
	@WEIR_KERNEL=$(KERNEL) tools/bench/speed/main.py --lines '$(LINES_FROM)' $(ONLY)

bench-docs:
	cp -r build/bench/performance.md build/bench/plots docs/reference/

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
	@WEIR_KERNEL=$(KERNEL) WEIR_CUTS=$(CUTS) WEIR_SEED=$(SEED) selftests/crash/powercut_host.sh

test-replays:
	@selftests/install-packages test
	@WEIR_REPLAYS=$(REPLAYS) WEIR_SEED=$(SEED) selftests/vm/run --kernel $(KERNEL) \
		--timeout 0 -- selftests/crash/logwrites_test.sh ext4 xfs </dev/null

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
		--timeout 0 -- selftests/crash/bank_test.sh </dev/null
	@WEIR_KERNEL=$(KERNEL) WEIR_CUTS=$(CUTS) WEIR_SEED=$(SEED) selftests/crash/bank_host.sh

bench-transactions:
	@selftests/install-packages build vm
	@selftests/vm/run --kernel $(KERNEL) -- build/bench/transactions </dev/null

.PHONY: test-kafka
test-kafka:
	@selftests/install-packages build vm test kafka
	@$(MAKE) -s selftests
	@selftests/vm/build-module $(KERNEL)
	@WEIR_KERNEL=$(KERNEL) selftests/kafka/run

lint:
	@selftests/lint $(CHECKS)

format:
	@selftests/lint --format $(FILES)

clean:
	rm -rf build weir.ko
