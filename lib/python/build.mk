# SPDX-License-Identifier: GPL-2.0

.PHONY: python
python: ## the Python package, in build/python
	@selftests/install-packages build python
	@mkdir -p build
	@flock build/.python.lock $(MAKE) -s build/python/ready

# pip builds in the folder that it is given, so it gets a copy, with the links resolved.
build/python/ready: $(shell find -L lib/python -name build -prune -o -name __pycache__ -prune -o -type f -print)
	rm -rf build/python build/python-source
	cp -RL lib/python build/python-source
	/usr/bin/python3 -m pip -q install --root-user-action ignore --target build/python \
		./build/python-source
	touch $@
