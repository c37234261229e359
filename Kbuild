# SPDX-License-Identifier: GPL-2.0

obj-m := weir.o
weir-y := $(patsubst $(src)/%.c,%.o,$(sort $(wildcard $(src)/kmod/*.c)))

weir-features := $(shell sh $(src)/kmod/compat/probe $(srctree)/include)
weir-y += $(if $(filter -DHAVE_CRC32C,$(weir-features)),,kmod/compat/crc32c.o)
ccflags-y := -I$(src) -I$(src)/include -I$(src)/include/uapi $(weir-features) \
	-include $(src)/kmod/compat/compat.h
