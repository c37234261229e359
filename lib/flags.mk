# SPDX-License-Identifier: MIT
# How all of user space is compiled. CFLAGS, CPPFLAGS and LDFLAGS stay the user's.

TOP := $(patsubst %lib/flags.mk,%,$(lastword $(MAKEFILE_LIST)))
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
WERROR ?= -Werror

WARNINGS := -std=gnu11 -Wall -Wextra $(WERROR)
# Asked for late, since a target may install these packages first.
NL_LIBS = $(shell $(PKG_CONFIG) --libs libnl-genl-3.0)
TOOL_LIBS = $(shell $(PKG_CONFIG) --libs jansson libzstd)
PCRE_LIBS = $(shell $(PKG_CONFIG) --libs libpcre2-8)
INI_LIBS = $(shell $(PKG_CONFIG) --libs inih)
PACKAGE_INCLUDES = $(patsubst -I%,-isystem %,\
	$(shell $(PKG_CONFIG) --cflags libnl-genl-3.0 jansson libzstd inih))

# Records' times go up to the year 2262, also in 32-bit programs.
TIME_BITS := -D_TIME_BITS=64

# Of the library's headers, only the public ones are on this path.
# _GNU_SOURCE is empty to match kselftest's own definition.
WEIR_CFLAGS = $(WARNINGS) -D_GNU_SOURCE= -D_FILE_OFFSET_BITS=64 $(TIME_BITS) -pthread \
	-I$(TOP)include -I$(TOP)include/uapi -I$(TOP)lib/include $(PACKAGE_INCLUDES)

ifneq ($(V),1)
Q := @
show = $(if $(findstring s,$(firstword -$(MAKEFLAGS))),,@printf '  %-4s %s\n' $1 $(@:../%=%))
endif

define compile
$(call show,CC)
@mkdir -p $(@D)
$(Q)$(CC) $(WEIR_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<
endef

# $(call link,LIBRARIES)
define link
$(call show,LD)
@mkdir -p $(@D)
$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $(filter %.o %.a,$^) -Wl,--as-needed $1 $(PCRE_LIBS)
endef
