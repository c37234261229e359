# SPDX-License-Identifier: GPL-2.0
# What is installed where. One list serves both install and uninstall.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/weir
SYSTEMDDIR ?= $(PREFIX)/lib/systemd
UNITDIR ?= $(SYSTEMDDIR)/system
MODPROBEDIR ?= $(PREFIX)/lib/modprobe.d
SOURCEDIR ?= $(PREFIX)/src/weir-$(VERSION)
VMDIR = $(DATADIR)/weir-vm

COMMANDS := $(addprefix build/bin/,weir weir-collect weir-ship weir-serve) $(MIRROR)
MODULE_SOURCE := Kbuild $(wildcard kmod/*.c kmod/*/* include/weir/*.h) $(UAPI_HEADERS)
VM_SCRIPTS := install-packages $(addprefix vm/,build-module common.sh debug.config fill-chroot \
	init kernel machine.sh run session tunnel.c)

define newline


endef

# Each line is $(call each,HOW,FILES,PATTERN,DESTINATION), where the last two are as for patsubst.
define manifest
$(call each,copy,$(COMMANDS),build/bin/%,$(BINDIR)/%)
$(call each,copy,$(filter-out %.so,$(LIBRARIES)),build/lib/%,$(LIBDIR)/%)
$(call each,link,$(filter %.so,$(LIBRARIES)),build/lib/%,$(LIBDIR)/%)
$(call each,copy,$(PUBLIC_HEADERS),lib/include/%,$(INCLUDEDIR)/%)
$(call each,copy,$(UAPI_HEADERS),include/uapi/%,$(INCLUDEDIR)/%)
$(call each,pc,$(LIBRARY_NAMES:%=lib/%.pc.in),lib/%.in,$(LIBDIR)/pkgconfig/%)
$(foreach n,1 3 4 5 7 8,$(call each,link,$(wildcard docs/man/*.$n),docs/man/%,$(MANDIR)/man$n/%))
$(call each,copy,README.md $(wildcard docs/*.md docs/*/*.md docs/*/*.svg docs/*/plots/*),%,$(DOCDIR)/%)
$(call each,copy,tools/dist/completion.bash,tools/dist/%.bash,$(DATADIR)/bash-%/completions/weir)
$(call each,fill,$(wildcard tools/dist/systemd/*.in),tools/dist/systemd/%.in,$(UNITDIR)/%)
$(call each,copy,$(wildcard tools/dist/drop-ins/*),tools/dist/drop-ins/%,$(DATADIR)/weir/%)
$(call each,copy,tools/dist/example.conf,tools/dist/%,$(DATADIR)/weir/%)
$(call each,copy,tools/dist/modprobe.conf,tools/dist/modprobe%,$(MODPROBEDIR)/weir%)
$(call each,copy,$(MODULE_SOURCE),%,$(SOURCEDIR)/%)
$(call each,fill,tools/dist/dkms.conf.in,tools/dist/%.in,$(SOURCEDIR)/%)
$(call each,copy,$(MODULE_SOURCE),%,$(VMDIR)/%)
$(call each,copy,$(VM_SCRIPTS:%=selftests/%),selftests/%,$(VMDIR)/scripts/%)
endef

# $(call put_HOW,FILE,DESTINATION). The umask and the checkout's modes must not show.
put_copy = install -m $$([ -x $1 ] && echo 755 || echo 644) $1 $2
put_link = if [ -L $1 ]; then cp -P --remove-destination $1 $2; else install -m 644 $1 $2; fi
put_fill = sed 's|@BINDIR@|$(BINDIR)|; s|@VERSION@|$(VERSION)|' $1 >$2
put_pc = $(call fill_pc,$(PREFIX),$(LIBDIR),$(INCLUDEDIR)) $1 >$2

install-user: each = $(foreach file,$2,$(call put,$1,$(file),$(patsubst $3,$4,$(file)))$(newline))
put = $(Q)umask 022 && mkdir -p "$(DESTDIR)$(dir $3)" && $(call put_$1,$2,"$(DESTDIR)$3")

# weir-vm finds the rest by relative paths, so it also works in DESTDIR.
install-user: user
	$(manifest)
	$(Q)umask 022 && realpath -ms --relative-to=$(VMDIR) $(PREFIX) $(BINDIR) $(LIBDIR) \
		>"$(DESTDIR)$(VMDIR)/layout"
	$(Q)ln -sfr "$(DESTDIR)$(VMDIR)/scripts/vm/run" "$(DESTDIR)$(BINDIR)/weir-vm"
	$(if $(DESTDIR),,[ "$$(id -u)" != 0 ] || ldconfig)
	@echo "Installed in $(DESTDIR)$(PREFIX)."

INSTALLED_MODULE = $(wildcard $(DESTDIR)/lib/modules/$(KRELEASE)/extra/weir.ko)

uninstall: each = $(Q)rm -f $(foreach file,$(patsubst $3,$4,$2),"$(DESTDIR)$(file)")$(newline)

# The store and /etc/weir are the operator's, and stay.
uninstall:
	$(manifest)
	$(Q)rm -f "$(DESTDIR)$(VMDIR)/layout" "$(DESTDIR)$(BINDIR)/weir-vm" $(INSTALLED_MODULE)
	$(Q)for own in $(VMDIR) $(SOURCEDIR) $(DOCDIR) $(DATADIR)/weir; do \
		[ ! -d "$(DESTDIR)$$own" ] || find "$(DESTDIR)$$own" -type d -empty -delete; done
	$(if $(DESTDIR),,$(if $(INSTALLED_MODULE),depmod $(KRELEASE)))
	$(if $(DESTDIR),,[ "$$(id -u)" != 0 ] || ldconfig)
