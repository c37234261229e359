# SPDX-License-Identifier: GPL-2.0
# The long runs of docs/internals/stress.md. The top Makefile includes this.

.PHONY: soak coverage
MINUTES ?= 60

# Not through run-suites, whose time limit is for short suites.
soak: KERNEL = debug
soak: ## stress on the debug kernel, for MINUTES
	@selftests/install-packages build vm test
	@WEIR_STRESS_SECONDS=$$(($(MINUTES) * 30)) WEIR_SEED=$(SEED) WEIR_STRESS_GATEWAY=1 \
		selftests/vm/run --kernel $(KERNEL) --timeout $$(($(MINUTES) * 60 + 1800)) \
		-- selftests/stress/stress_test.sh </dev/null

coverage: ## which lines the guest suites, or SUITES, run; ADD=1 keeps the last run's counts
	@selftests/vm/coverage $(if $(ADD),--add) $(SUITES)
