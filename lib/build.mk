# SPDX-License-Identifier: MIT
# libweir and libweir-admin, laid out under build/ as they are once installed.

objects = $(patsubst %.c,build/obj/%.o,$(wildcard $1/*.c))

LIB_FOLDERS := core producer consumer ext/filter ext open
LIB_OBJECTS := $(foreach folder,$(LIB_FOLDERS),$(call objects,lib/$(folder)))
ADMIN_OBJECTS := $(call objects,lib/admin)
LIBRARY_NAMES := $(if $(ADMIN_OBJECTS),weir-admin) $(if $(LIB_OBJECTS),weir)
ARCHIVES := $(LIBRARY_NAMES:%=build/lib/lib%.a)
LIBRARIES := $(ARCHIVES) $(ARCHIVES:.a=.so) $(ARCHIVES:.a=.so.$(SOVERSION))
PUBLIC_HEADERS := $(wildcard lib/include/*.h)
UAPI_HEADERS := $(wildcard include/uapi/linux/weir*.h)
STAGED := $(PUBLIC_HEADERS:lib/include/%=build/include/%) \
	$(UAPI_HEADERS:include/uapi/%=build/include/%) $(LIBRARY_NAMES:%=build/lib/pkgconfig/%.pc)

build/obj/lib/%.o: WEIR_CFLAGS += -Ilib -fPIC -fno-plt -fvisibility=hidden

build/obj/%.o: %.c lib/flags.mk
	$(compile)

build/lib/libweir.a: $(LIB_OBJECTS)
build/lib/libweir-admin.a: $(ADMIN_OBJECTS)
build/lib/%.a:
	$(call show,AR)
	@mkdir -p $(@D) && rm -f $@
	$(Q)$(AR) rcs $@ $^

SHARED = -shared -Wl,-z,defs,-soname,$(@F),--version-script,$(filter %.map,$^)

build/lib/libweir.so.$(SOVERSION): $(LIB_OBJECTS) lib/libweir.map
	$(call link,$(SHARED))

build/lib/libweir-admin.so.$(SOVERSION): $(ADMIN_OBJECTS) lib/admin/libweir-admin.map
	$(call link,$(SHARED) $(NL_LIBS))

build/lib/%.so: build/lib/%.so.$(SOVERSION)
	$(Q)ln -sf $(<F) $@

build/include/%.h: lib/include/%.h
	$(Q)install -D -m 644 $< $@

build/include/linux/%.h: include/uapi/linux/%.h
	$(Q)install -D -m 644 $< $@

# $(call fill_pc,PREFIX,LIBDIR,INCLUDEDIR)
fill_pc = sed -e '/^\#/d; s|@PREFIX@|$1|; s|@LIBDIR@|$2|; s|@INCLUDEDIR@|$3|; s|@VERSION@|$(VERSION)|'

# Programs built against the uninstalled libraries find them again by their run path.
build/lib/pkgconfig/%.pc: lib/%.pc.in Makefile
	@mkdir -p $(@D)
	$(Q)$(call fill_pc,$(CURDIR)/build,$(CURDIR)/build/lib,$(CURDIR)/build/include) \
		-e 's|^Libs:|& -Wl,-rpath,$${libdir}|' $< >$@

-include $(LIB_OBJECTS:.o=.d) $(ADMIN_OBJECTS:.o=.d)
