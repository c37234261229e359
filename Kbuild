# SPDX-License-Identifier: GPL-2.0

obj-m := weir.o

# The folders of kmod/, lowest first. Each uses only compat/ and those before it, as the lint checks.
weir-layers := base record topic segment idempotence log drops read keys group clean txn store dev netlink
weir-sources := $(sort $(wildcard $(weir-layers:%=$(src)/kmod/%/*.c)))
weir-y := $(patsubst $(src)/%.c,%.o,$(weir-sources)) kmod/main.o

weir-features := $(shell sh $(src)/kmod/compat/probe $(srctree)/include)
weir-y += $(if $(filter -DHAVE_CRC32C,$(weir-features)),,kmod/compat/crc32c.o)
ccflags-y := -I$(src)/kmod -I$(src)/include -I$(src)/include/uapi $(weir-features) \
	-include $(src)/kmod/compat/compat.h
