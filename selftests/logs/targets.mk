# SPDX-License-Identifier: GPL-2.0

.PHONY: test-collect-cuts
test-collect-cuts: CUTS = 20
test-collect-cuts: ## weir collect file under CUTS power cuts
	@selftests/install-packages build vm test
	@$(MAKE) -s -j$$(nproc) user
	@selftests/vm/build-module $(KERNEL)
	@WEIR_KERNEL=$(KERNEL) WEIR_CUTS=$(CUTS) WEIR_SEED=$(SEED) selftests/logs/collect_cuts
