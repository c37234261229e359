# SPDX-License-Identifier: GPL-2.0
# Suites that others wrote for Kafka: see docs/internals/testing.md.

.PHONY: test-clients
test-clients: ## Kafka clients' own suites, against Kafka and weir; or SUITES, CASES and SIDE
	@selftests/install-packages build vm test kafka clients
	@$(MAKE) -s -j$$(nproc) user
	@selftests/vm/build-module $(KERNEL)
	@WEIR_KERNEL=$(KERNEL) selftests/clients/run $(SIDE:%=--side %) --tests '$(CASES)' $(SUITES)

.PHONY: test-apps
test-apps: ## one application, written with each of nine Kafka clients; or CLIENTS and SIDE
	@selftests/install-packages build vm test kafka clients python
	@$(MAKE) -s -j$$(nproc) user
	@selftests/vm/build-module $(KERNEL)
	@WEIR_KERNEL=$(KERNEL) WEIR_SIDE=$(SIDE) selftests/clients/apps/run $(CLIENTS)

.PHONY: test-differential
test-differential: ## the same random requests to Kafka and to weir; or SEED and EPISODES
	@selftests/install-packages build vm test kafka
	@$(MAKE) -s -j$$(nproc) user
	@selftests/vm/build-module $(KERNEL)
	@WEIR_KERNEL=$(KERNEL) selftests/clients/differential $(SEED:%=--seed %) $(EPISODES:%=--episodes %)

.PHONY: test-ecosystem
test-ecosystem: ## Streams, Connect, MirrorMaker and Kafka's transactional copier; or CASES
	@selftests/install-packages build vm test kafka clients
	@$(MAKE) -s -j$$(nproc) user
	@selftests/vm/build-module $(KERNEL)
	@WEIR_KERNEL=$(KERNEL) WEIR_SEED=$(SEED) selftests/ecosystem/run
