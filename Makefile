# SPDX-License-Identifier: GPL-2.0
# "make help" lists the targets. It prints the ## comment beside each, under the ##@ headings.

VERSION := 0.2.0
SOVERSION := 1

KDIR ?= /lib/modules/$(shell uname -r)/build
KERNEL ?= distro

MAKEFLAGS += --no-print-directory --no-builtin-rules
.DELETE_ON_ERROR:

##@ Building
.PHONY: all user user-locked selftests module install install-user install-module uninstall
all: user module ## the libraries, the tools, and weir.ko for KDIR

include lib/flags.mk lib/build.mk lib/python/build.mk tools/build.mk tools/dist/install.mk
include $(wildcard selftests/*/targets.mk)

# Several VM runs may ask for a build at once.
user: ## the libraries and tools alone
	@mkdir -p build
	@flock build/.lock $(MAKE) user-locked

user-locked: $(LIBRARIES) $(STAGED) $(PROGRAMS)
	@:

selftests: user ## the test programs
	@flock build/.lock $(MAKE) -C selftests

ifneq ($(wildcard $(KDIR)/Module.symvers),)
KRELEASE = $(shell sed -n 's/.*UTS_RELEASE "\(.*\)"/\1/p' $(KDIR)/include/generated/utsrelease.h)

module: ## weir.ko alone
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

install: install-user install-module ## everything, under PREFIX and DESTDIR
uninstall: ## remove what install put there

.PHONY: deb clean help
deb: ## Debian packages, in build/deb
	@tools/dist/build-debs

clean: ## remove all that was built
	rm -rf build weir.ko

help: ## this list
	@awk -F ':.*## ' '/^##@ / { print gap substr($$0, 5); gap = "\n" } \
		/^[a-z].*:.*## / { printf "  %-22s %s\n", $$1, $$2 }' \
		$(filter Makefile %.mk,$(MAKEFILE_LIST))

##@ Trying and testing (docs/internals/testing.md); KERNEL chooses a guest's kernel
.PHONY: demo check test test-all test-arm64 test-i386 lint format
demo: ## a real pipeline in a throwaway guest, and a Kafka client that reaches it
	@selftests/install-packages build vm demo
	@$(MAKE) -s -j$$(nproc) user
	@selftests/vm/build-module $(KERNEL)
	@selftests/vm/run --no-build --kernel $(KERNEL) -- tools/demo </dev/null
	@WEIR_KERNEL=$(KERNEL) tools/demo --from-host </dev/null

check: ## all that needs no guest, with the lint only for changed files
	@selftests/lint --changed
	@selftests/run-suites --no-guest --except model
	@$(MAKE) -s build/model.passed

# The models take most of a minute, and depend on nothing outside their folder.
build/model.passed: $(wildcard selftests/model/*)
	@selftests/run-suites --no-guest model
	@touch $@

ifdef CASES
export WEIR_CASES := $(CASES)
endif

# .ci/run has these folders and suites as steps of their own, which keeps make test under 15 minutes.
SLOW_SUITES := crash fuzz infra model serve stress collect_file collect_journal journal_test mirror \
	mirror_pull offline released_test rewrite ship syslog time_test work ynl

test: ## all but the slow suites; or SUITES='name folder' and CASES='name prefix'
	@selftests/run-suites $(KERNEL:%=--kernel %) $(or $(SUITES),$(SLOW_SUITES:%=--except %))

test-all: ## every suite on every kernel
	@selftests/run-suites $(addprefix --kernel ,distro 6.1 6.12 latest debug) $(SUITES)

test-arm64 test-i386: test-%: ## the guest suites on another architecture
	@selftests/vm/foreign $* selftests/run-suites --guest-only $(SUITES)

lint: ## every check of every file, or CHECKS='a b'
	@selftests/lint $(CHECKS)

format: ## put the C files, or FILES='a b', in the project's style
	@selftests/lint --format $(FILES)

##@ Benchmarks (docs/reference/performance.md)
.PHONY: bench bench-docs bench-groups bench-durability bench-transactions bench-storage
LINES_FROM ?= /var/log/dpkg.log

bench: ## weir beside its peers, or ONLY='a b'
	@selftests/install-packages build vm bench
	@$(MAKE) -s -j$$(nproc) user
	@$(MAKE) -s $(PEER_ENDS)
	@selftests/vm/build-module $(KERNEL)
	@WEIR_KERNEL=$(KERNEL) tools/bench/speed/main.py --lines '$(LINES_FROM)' $(ONLY)

bench-docs: ## copy those results into docs/reference
	cp -r build/bench/performance.md build/bench/plots docs/reference/

bench-groups: ## hand-over times and the cost of idle handles
	@selftests/install-packages build vm
	@selftests/vm/run --kernel $(KERNEL) -- build/bench/groups </dev/null

bench-durability: ## what a store's size costs, and what shared flushes gain
	@selftests/install-packages test
	@selftests/vm/run --kernel $(KERNEL) --memory 256M -- build/bench/durability </dev/null

bench-transactions: ## small transactions a second
	@selftests/install-packages build vm
	@selftests/vm/run --kernel $(KERNEL) -- build/bench/transactions </dev/null

bench-storage: ## compaction, gets, delayed jobs and idempotent appends, or ONLY='a b'
	@selftests/install-packages build vm
	@selftests/vm/run --kernel $(KERNEL) -- build/bench/storage $(ONLY) </dev/null

# The targets of selftests/*/targets.mk are listed after these, so this heading comes last.
##@ Long runs, and tests that "make test" leaves out; SEED chooses another run
.PHONY: test-install test-system test-upgrade test-powercuts test-replays test-keycuts
.PHONY: test-migration test-mutants test-bank test-gateway-crashes test-gateway-bank test-kafka
# Not a suite of "make test", since it builds everything again.
test-install: ## an installation from a fresh clone, with the clone deleted
	@selftests/install-packages build vm
	@selftests/fresh-clone

test-system: deb ## the packages on Debian with systemd, across reboots
	@selftests/system/run

test-upgrade: deb ## the same from the last release's packages, after a power cut
	@selftests/system/upgrade

CUTS ?= 200
REPLAYS ?= 200
SEED ?= 1

# Not through run-suites, whose time limit is for short suites.
test-powercuts: ## CUTS power cuts under load
	@selftests/install-packages build vm test
	@$(MAKE) -s selftests
	@selftests/vm/build-module $(KERNEL)
	@WEIR_KERNEL=$(KERNEL) WEIR_CUTS=$(CUTS) WEIR_SEED=$(SEED) selftests/crash/powercut_host.sh

test-replays: ## REPLAYS crashes that also lose the disk's cache
	@selftests/install-packages test
	@WEIR_REPLAYS=$(REPLAYS) WEIR_SEED=$(SEED) selftests/vm/run --kernel $(KERNEL) \
		--timeout 0 -- selftests/crash/logwrites_test.sh ext4 xfs </dev/null

test-migration: ## REPLAYS such crashes during the first attach of a store of format 1
	@selftests/install-packages test
	@WEIR_REPLAYS=$(REPLAYS) WEIR_SEED=$(SEED) selftests/vm/run --kernel $(KERNEL) \
		--timeout 0 -- selftests/crash/migration_test.sh ext4 xfs </dev/null

FILESYSTEMS ?= ext4 xfs

test-keycuts: CUTS = 100
test-keycuts: ## CUTS power cuts during compaction, trims and idempotent appends
	@selftests/install-packages test
	@WEIR_CUTS=$(CUTS) WEIR_SEED=$(SEED) selftests/vm/run --kernel $(KERNEL) \
		--timeout 0 -- selftests/crash/keycuts_test.sh $(FILESYSTEMS) </dev/null

test-mutants: ## show that the crash tests notice a missing precaution, or those in CASES
	@selftests/install-packages build vm test
	@WEIR_KERNEL=$(KERNEL) selftests/mutants

KILLS ?= 500

test-bank: CUTS = 50
test-bank: ## exactly-once under KILLS kills and CUTS power cuts
	@selftests/install-packages build vm test
	@WEIR_KILLS=$(KILLS) WEIR_SEED=$(SEED) selftests/vm/run --kernel $(KERNEL) \
		--timeout 0 -- selftests/crash/bank_test.sh </dev/null
	@WEIR_KERNEL=$(KERNEL) WEIR_CUTS=$(CUTS) WEIR_SEED=$(SEED) selftests/crash/bank_host.sh

test-gateway-crashes: KILLS = 100
test-gateway-crashes: CUTS = 20
test-gateway-crashes: ## Kafka clients under KILLS kills of the gateway and CUTS power cuts
	@selftests/install-packages build vm test
	@$(MAKE) -s -j$$(nproc) user
	@selftests/vm/build-module $(KERNEL)
	@WEIR_KERNEL=$(KERNEL) WEIR_KILLS=$(KILLS) WEIR_CUTS=$(CUTS) WEIR_SEED=$(SEED) \
		WEIR_FAULT=$(FAULT) selftests/crash/gateway_crash_host.sh

test-gateway-bank: KILLS = 50
test-gateway-bank: CUTS = 50
test-gateway-bank: ## the bank in Kafka's transactions, under KILLS kills and CUTS power cuts
	@selftests/install-packages build vm test
	@$(MAKE) -s -j$$(nproc) user
	@selftests/vm/build-module $(KERNEL)
	@WEIR_KERNEL=$(KERNEL) WEIR_KILLS=$(KILLS) WEIR_CUTS=$(CUTS) WEIR_SEED=$(SEED) \
		selftests/crash/gateway_bank_host.sh

test-kafka: ## the mirror against three real brokers
	@selftests/install-packages build vm test kafka
	@$(MAKE) -s selftests
	@selftests/vm/build-module $(KERNEL)
	@WEIR_KERNEL=$(KERNEL) selftests/kafka/run
