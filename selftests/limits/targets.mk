# SPDX-License-Identifier: GPL-2.0

.PHONY: test-limits
test-limits: ## reach the largest limits, in a guest of 2 GiB, and say what each step costs
	@selftests/install-packages build vm test
	@selftests/vm/run --kernel $(KERNEL) --memory 2G --timeout 1800 -- sh -c \
		'PYTHONPATH=selftests/serve selftests/limits/gateway.py && limits-run' </dev/null
