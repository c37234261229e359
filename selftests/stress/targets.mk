# SPDX-License-Identifier: GPL-2.0
# The long runs of docs/internals/stress.md. The top Makefile includes this.

.PHONY: soak coverage coverage-user
MINUTES ?= 60

# Not through run-suites, whose time limit is for short suites.
soak: KERNEL = debug
soak: ## stress on the debug kernel, for MINUTES
	@selftests/install-packages build vm test
	@WEIR_STRESS_SECONDS=$$(($(MINUTES) * 30)) WEIR_SEED=$(SEED) WEIR_STRESS_GATEWAY=1 \
		selftests/vm/run --kernel $(KERNEL) --timeout $$(($(MINUTES) * 60 + 1800)) \
		-- selftests/stress/stress_test.sh </dev/null

coverage: ## which of the module's lines the guest suites, or SUITES, run
	@selftests/vm/coverage $(SUITES)

coverage-user: ## the same for the libraries and the programs
	@selftests/vm/coverage-user $(SUITES)
