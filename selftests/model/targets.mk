# SPDX-License-Identifier: GPL-2.0

.PHONY: test-model
test-model: ## the Spin models, with larger bounds
	@selftests/install-packages build test
	@WEIR_MODEL_LARGE=1 selftests/model/model_host.sh
