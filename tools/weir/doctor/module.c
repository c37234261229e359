// SPDX-License-Identifier: GPL-2.0
/* Whether the module is built, allowed and loaded, for this kernel and the next. */
#include <dlfcn.h>
#include <sys/utsname.h>

#include "../../common/report.h"
#include "doctor.h"

#define MODULES "/lib/modules"
#define DKMS "/var/lib/dkms/weir"
#define SECURE_BOOT "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
#define SHARED_LIBRARY "libweir.so.1"

struct kernel {
	struct doctor *doctor;
	const char *release;
	/* "the running kernel 6.1.0", or the like. */
	char *title;
	/* The level of a finding that keeps the module from loading in this kernel. */
	enum level level;
	/* The module's file, or NULL. */
	char *path;
};

static bool holds(char *text, const char *part)
{
	bool found = strstr(text, part);

	free(text);
	return found;
}

/* Why only signed modules load, or NULL. */
static const char *signature_rule(const struct doctor *doctor)
{
	/* Four bytes of attributes come before the value. */
	char *variable = tree_read(doctor, SECURE_BOOT);
	bool secure = strlen(variable) == 5 && variable[4] == 1;
	char *lockdown = tree_read(doctor, "/sys/kernel/security/lockdown");
	bool locked = *lockdown && !strstr(lockdown, "[none]");
	/* A kernel need not lock down under Secure Boot, and if it can say, it knows best. */
	bool unlocked = *lockdown && !locked;
	bool enforced = holds(tree_read(doctor, "/sys/module/module/parameters/sig_enforce"), "Y");

	free(variable);
	free(lockdown);
	if (secure && (enforced || !unlocked))
		return "Secure Boot";
	if (locked)
		return "the kernel's lockdown";
	return enforced ? "module.sig_enforce" : NULL;
}

/* The file that modprobe would load. modules.dep has a line "PATH: DEPENDENCY..." for each. */
static char *find_indexed(const struct doctor *doctor, const char *release)
{
	char *index = format_text("%s" MODULES "/%s/modules.dep", doctor->root, release);
	char *line = NULL, *path = NULL;
	FILE *file = fopen(index, "re");
	size_t size = 0;

	while (file && !path && getline(&line, &size, file) > 0) {
		*strchrnul(line, ':') = '\0';
		if (!strncmp(basename(line), "weir.ko", strlen("weir.ko")) &&
		    tree_has(doctor, MODULES "/%s/%s", release, line))
			path = format_text(MODULES "/%s/%s", release, line);
	}
	if (file)
		fclose(file);
	free(line);
	free(index);
	return path;
}

/* The latest that DKMS has the source of, or NULL. */
static char *dkms_version(const struct doctor *doctor)
{
	char **names = tree_list(doctor, DKMS), *version = NULL;

	for (char **name = names; *name; name++) {
		if (!tree_has(doctor, DKMS "/%s/source", *name))
			continue;
		free(version);
		version = must(strdup(*name));
	}
	tree_free_list(names);
	return version;
}

/* DKMS leaves the log of a build that failed, whose first line names the kernel. */
static char *failed_build(const struct kernel *kernel, const char *version)
{
	char *log = tree_read(kernel->doctor, DKMS "/%s/build/make.log", version);
	char *ours = format_text(" for kernel %s ", kernel->release), *rest = log, *cause = NULL;
	char *line = format_text("%s ", strsep(&rest, "\n"));
	bool is_ours = strstr(line, ours);
	const char *last = "";

	free(line);
	while (is_ours && !cause && (line = strsep(&rest, "\n"))) {
		if (strcasestr(line, "error:") || strstr(line, "***"))
			cause = format_text("%.300s", line);
		last = *line ? line : last;
	}
	if (is_ours && !cause)
		cause = format_text("%.300s", last);
	free(ours);
	free(log);
	return cause;
}

static void explain_dkms(const struct kernel *kernel, const char *version)
{
	const char *release = kernel->release;
	struct doctor *doctor = kernel->doctor;
	char *install = format_text("'sudo dkms install weir/%s -k %s'", version, release);
	char *built = tree_find(doctor, DKMS "/%s/%s/*/module/weir.ko*", version, release);
	char *cause = failed_build(kernel, version);

	if (built)
		diagnose(doctor, kernel->level, "not-installed",
			 format_text("DKMS built the module for %s, but has not installed it",
				     kernel->title),
			 format_text("run %s", install));
	else if (!tree_has(doctor, MODULES "/%s/build", release))
		diagnose(doctor, kernel->level, "no-headers",
			 format_text("DKMS cannot build the module for %s: its headers are missing",
				     kernel->title),
			 format_text("install linux-headers-%s, then run %s", release, install));
	else if (cause)
		diagnose(doctor, kernel->level, "build-failed",
			 format_text("the module did not build for %s: %s", kernel->title, cause),
			 format_text("read " DKMS "/%s/build/make.log; %s, then run %s; %s",
				     version, "fix that or upgrade weir", install,
				     "until then, boot a kernel that has the module"));
	else
		diagnose(doctor, kernel->level, "not-built",
			 format_text("DKMS has not built the module for %s", kernel->title),
			 format_text("run %s", install));
	free(cause);
	free(built);
	free(install);
}

static void explain_absence(const struct kernel *kernel)
{
	const char *release = kernel->release;
	struct doctor *doctor = kernel->doctor;
	char *unindexed = tree_find(doctor, MODULES "/%s/extra/weir.ko*", release);
	char *version = dkms_version(doctor);

	if (!unindexed)
		unindexed = tree_find(doctor, MODULES "/%s/updates/dkms/weir.ko*", release);
	if (unindexed)
		diagnose(doctor, kernel->level, "not-indexed",
			 format_text("modprobe does not know of %s", unindexed),
			 format_text("run 'sudo depmod %s'", release));
	else if (version)
		explain_dkms(kernel, version);
	else
		diagnose(doctor, kernel->level, "not-installed",
			 format_text("the module is not installed for %s", kernel->title),
			 format_text("install weir-dkms, or in weir's source run %s%s/build'",
				     "'sudo make install KDIR=" MODULES "/", release));
	free(unindexed);
	free(version);
}

static bool is_signed_well(const struct kernel *kernel, bool is_proven)
{
	struct doctor *doctor = kernel->doctor;
	const char *rule = signature_rule(doctor);
	char *signer = rule ? tree_modinfo(doctor, kernel->path, "signer") : NULL;
	bool good = !signer;

	if (signer && !*signer)
		diagnose(doctor, kernel->level, "unsigned",
			 format_text("%s is not signed, so %s refuses it", kernel->path, rule),
			 format_text("sign it with a key of your own, as DKMS does, and enrol %s",
				     "that with 'sudo mokutil --import KEY' and a reboot"));
	else if (signer && !is_proven && !holds(tree_read(doctor, "/proc/keys"), signer))
		diagnose(doctor, kernel->level, "unknown-key",
			 format_text("%s is signed by '%s', which is not among the %s, so %s %s",
				     kernel->path, signer, "keys that /proc/keys shows", rule,
				     "would refuse it"),
			 format_text("enrol the key, for DKMS with %s, then reboot and confirm it",
				     "'sudo mokutil --import /var/lib/dkms/mok.pub'"));
	else
		good = true;
	free(signer);
	return good;
}

/* A module that suits a later kernel of the same ABI is linked there from weak-updates. */
static bool is_built_for(const struct kernel *kernel, char *vermagic)
{
	*strchrnul(vermagic, ' ') = '\0';
	return !strcmp(vermagic, kernel->release) || strstr(kernel->path, "/weak-updates/");
}

/* Finds the module's file. @is_proven: its key is known to be good, since weir is loaded. */
static bool can_load(struct kernel *kernel, bool is_proven)
{
	struct doctor *doctor = kernel->doctor;
	bool good = false;
	char *vermagic;

	kernel->path = find_indexed(doctor, kernel->release);
	if (!kernel->path) {
		explain_absence(kernel);
		return false;
	}
	vermagic = tree_modinfo(doctor, kernel->path, "vermagic");
	if (!vermagic || !*vermagic)
		diagnose(doctor, kernel->level, "unreadable",
			 format_text("modinfo cannot read %s", kernel->path),
			 format_text("install kmod if it is missing, or else weir's module again"));
	else if (!is_built_for(kernel, vermagic))
		diagnose(doctor, kernel->level, "wrong-kernel",
			 format_text("%s was built for %s, so %s refuses it", kernel->path,
				     vermagic, kernel->title),
			 format_text("remove it, and build the module again with linux-headers-%s",
				     kernel->release));
	else
		good = is_signed_well(kernel, is_proven);
	free(vermagic);
	return good;
}

static void explain_unloaded(struct doctor *doctor)
{
	if (holds(tree_read(doctor, "/proc/sys/kernel/modules_disabled"), "1"))
		diagnose(doctor, LEVEL_ERROR, "modules-disabled",
			 format_text(
				 "the module is not loaded, and kernel.modules_disabled is set"),
			 format_text("list weir in /etc/modules-load.d, and reboot"));
	else
		diagnose(doctor, LEVEL_ERROR, "not-loaded",
			 format_text("the module is installed, but not loaded"),
			 format_text(
				 "run 'sudo modprobe weir'; if that fails, 'sudo dmesg' says why"));
}

static void compare_with_tool(struct doctor *doctor, const char *what, const char *version,
			      const char *fix)
{
	if (version && *version && strcmp(version, WEIR_VERSION) != 0)
		diagnose(doctor, LEVEL_WARNING, "version",
			 format_text("%s is version %s, and this tool is " WEIR_VERSION, what,
				     version),
			 format_text("%s", fix));
}

static void compare_versions(const struct kernel *kernel, bool loaded)
{
	struct doctor *doctor = kernel->doctor;
	char *running = tree_read(doctor, "/sys/module/weir/version");
	char *running_build = tree_read(doctor, "/sys/module/weir/srcversion");
	char *stored = kernel->path ? tree_modinfo(doctor, kernel->path, "version") : NULL;
	char *stored_build = stored ? tree_modinfo(doctor, kernel->path, "srcversion") : NULL;

	if (loaded && stored && strcmp(stored, running) != 0)
		diagnose(doctor, LEVEL_WARNING, "stale-module",
			 format_text("the loaded module is version %s, and %s is %s", running,
				     kernel->path, stored),
			 advise_reload(doctor));
	else if (loaded && stored_build && strcmp(stored_build, running_build) != 0)
		diagnose(doctor, LEVEL_WARNING, "stale-module",
			 format_text("the loaded module is another build than %s", kernel->path),
			 advise_reload(doctor));
	else if (loaded)
		diagnose(doctor, LEVEL_OK, "module",
			 format_text("the module, version %s, is loaded in %s", running,
				     kernel->release),
			 NULL);
	compare_with_tool(doctor, stored ? kernel->path : "the loaded module", stored ?: running,
			  "install all of weir from one release");
	free(running);
	free(running_build);
	free(stored);
	free(stored_build);
}

static void examine_newer_kernels(struct doctor *doctor, const char *running, bool loaded)
{
	char **releases = tree_list(doctor, MODULES);

	for (char **release = releases; *release; release++) {
		struct kernel kernel = { doctor, *release, .level = LEVEL_WARNING };

		/* Headers alone, or what a removed kernel left, cannot be booted. */
		if (strverscmp(*release, running) <= 0 ||
		    !tree_has(doctor, MODULES "/%s/kernel", *release))
			continue;
		kernel.title = format_text("the newer kernel %s", *release);
		if (can_load(&kernel, loaded))
			diagnose(doctor, LEVEL_OK, "newer-kernel",
				 format_text("%s has the module", kernel.title), NULL);
		free(kernel.title);
		free(kernel.path);
	}
	tree_free_list(releases);
}

static char *running_release(const struct doctor *doctor)
{
	char *release = tree_read(doctor, "/proc/sys/kernel/osrelease");
	struct utsname names;

	if (*release || uname(&names))
		return release;
	free(release);
	return must(strdup(names.release));
}

bool examine_module(struct doctor *doctor)
{
	bool loaded = tree_has(doctor, "/sys/module/weir");
	char *release = running_release(doctor);
	struct kernel kernel = {
		.doctor = doctor,
		.release = release,
		.title = format_text("the running kernel %s", release),
		/* If the module is loaded, a fault matters only after a reboot. */
		.level = loaded ? LEVEL_WARNING : LEVEL_ERROR,
	};

	if (can_load(&kernel, loaded) && !loaded)
		explain_unloaded(doctor);
	compare_versions(&kernel, loaded);
	examine_newer_kernels(doctor, release, loaded);
	free(kernel.title);
	free(kernel.path);
	free(release);
	return loaded;
}

/* Check the shared library that other programs load. This tool is linked statically. */
void examine_library(struct doctor *doctor)
{
	void *library = dlopen(SHARED_LIBRARY, RTLD_LAZY | RTLD_LOCAL);
	const char *(*version)(void) = library ? dlsym(library, "weir_version") : NULL;

	if (version)
		compare_with_tool(
			doctor, SHARED_LIBRARY, version(),
			"upgrade the older one; 'ldconfig -p' shows which library is found");
	if (library)
		dlclose(library);
}
