// SPDX-License-Identifier: GPL-2.0
/* weir apply */
#include <fcntl.h>
#include <sys/file.h>

#include <weir/settings.h>

#include "../../common/broken.h"
#include "../../common/group.h"
#include "../../common/system.h"
#include "../admin/snapshot.h"
#include "../admin/store.h"
#include "../apply/access.h"
#include "../apply/conf.h"
#include "commands.h"

#define CONF_DIRECTORY "/etc/weir"
#define LOCK_FILE "/run/weir-apply.lock"

struct apply {
	struct conf conf;
	struct weir_admin *admin;
	/* As things were before any change. */
	struct snapshot snapshot;
	struct broken_topics broken;
	/* The names of the topics that were created, or would be, as keys. */
	json_t *created;
	json_t *changes;
	json_t *unlisted;
	bool dry_run;
	bool check;
	bool discard;
	bool recreate;
	bool json;
	bool failed;
};

/*
 * After any mistake, existing topics are left alone: the faulty section may have been meant to
 * affect one, for example as a group that holds it.
 */
static bool may_touch_existing(const struct apply *apply)
{
	return !json_array_size(apply->conf.mistakes);
}

static json_t *text_json(char *text)
{
	json_t *value = json_bytes(text, strlen(text));

	free(text);
	return value;
}

/* If @was and @now differ, add that to @differences and print it to @out. Takes over both. */
static void compare_key(json_t *differences, const char *name, char *was, char *now, FILE *out)
{
	struct words key = setting_key(name);

	if (!strcmp(was, now)) {
		free(was);
		free(now);
		return;
	}
	fprintf(out, "%s%s %s -> %s", json_object_size(differences) ? ", " : "", key.text,
		*was ? was : "(none)", *now ? now : "(none)");
	json_put(differences, key.text,
		 json_pack("{soso}", "from", text_json(was), "to", text_json(now)));
}

/* An object with a member for each key that differs. Prints them to @out, too. */
static json_t *compare(const struct desired *from, const struct desired *to, FILE *out)
{
	json_t *differences = must(json_object());

	for (const struct setting *setting = all_settings; setting->name; setting++)
		compare_key(differences, setting->name, setting_text(setting, &from->settings),
			    setting_text(setting, &to->settings), out);
	return differences;
}

static json_t *settings_json(const struct desired *desired)
{
	json_t *object = must(json_object());

	/* A preset has no bit: it shows in the others. */
	for (const struct setting *setting = all_settings; setting->name; setting++)
		if (setting->bit)
			json_put(object, setting_key(setting->name).text,
				 text_json(setting_text(setting, &desired->settings)));
	return object;
}

/* Takes over @change and @what, which follows "create" and the like. @trouble is NULL for none. */
static void report(struct apply *apply, const struct section *section, const char *action,
		   json_t *change, char *what, const char *trouble)
{
	json_put(change, "action", json_string(action));
	json_put(change, "done", json_boolean(!trouble && !apply->dry_run));
	json_put(change, "error", json_bytes(trouble, trouble ? strlen(trouble) : 0));
	json_push(apply->changes, change);
	if (trouble) {
		note("%s:%u: cannot %s %s: %s", section->location.file, section->location.line,
		     action, what, trouble);
		apply->failed = true;
	} else if (!apply->json) {
		printf("%s%s ", apply->dry_run ? "would " : "", action);
		put_escaped(stdout, what, strlen(what));
		putchar('\n');
	}
	free(what);
}

/* Lasts until the next call. */
static const char *admin_trouble(const struct apply *apply, int error)
{
	static char advice[256];

	if (error == -ENOTEMPTY) {
		snprintf(advice, sizeof(advice), "%s; --discard allows that",
			 weir_admin_error(apply->admin));
		return advice;
	}
	return error ? weir_admin_error(apply->admin) : NULL;
}

/*
 * Save a copy of the access that was applied, so that the next run can tell whether the file
 * changed.
 */
static void remember_access(struct apply *apply, const struct conf_topic *topic)
{
	const struct section *section = &topic->section;
	struct topic now;
	int error;

	if (apply->dry_run || geteuid())
		return;
	error = -weir_admin_topics(apply->admin, section->name, keep_topic, &now);
	if (!error)
		error = access_remember(&topic->desired.settings, now.status.id,
					apply->snapshot.store.path);
	if (!error)
		return;
	note("%s:%u: cannot note the access of topic %s in %s, so the next run may widen it: %s",
	     section->location.file, section->location.line, section->name,
	     apply->snapshot.store.path, strerror(error));
	apply->failed = true;
}

static void create_topic(struct apply *apply, const struct conf_topic *topic)
{
	const char *name = topic->section.name;
	struct topic hidden;
	int error;

	if (apply->dry_run) {
		/* The topic may exist after all, hidden because the caller cannot read it. */
		error = weir_admin_topics(apply->admin, name, keep_topic, &hidden);
		error = error == -EACCES ? error : 0;
	} else {
		error = weir_admin_create(apply->admin, name, &topic->desired.settings);
	}
	if (!error)
		json_put(apply->created, name, json_true());
	report(apply, &topic->section, "create", json_pack("{ss}", "topic", name),
	       format_text("topic %s", name), admin_trouble(apply, error));
	if (!error)
		remember_access(apply, topic);
}

static bool needs_new_topic(const struct weir_settings *from, const struct weir_settings *to)
{
	return ((from->flags ^ to->flags) & WEIR_TOPIC_FIXED) || to->partitions < from->partitions;
}

static bool drops_a_hold(const struct weir_settings *from, const struct weir_settings *to)
{
	for (uint32_t i = 0; i < from->hold_count; i++) {
		bool kept = false;

		for (uint32_t j = 0; j < to->hold_count; j++)
			kept |= from->holds[i].uid == to->holds[j].uid &&
				!strcmp(from->holds[i].group, to->holds[j].group);
		if (!kept)
			return true;
	}
	return false;
}

#define UNLESS_ASKED " could discard records; --discard allows that"

/* Why the change could remove records that would otherwise stay, or NULL. */
static const char *could_discard(const struct weir_settings *from, const struct weir_settings *to)
{
	bool held = from->when_full != WEIR_FULL_OVERWRITE;
	bool frees = to->flags & WEIR_TOPIC_FREE_FINISHED;

	if ((from->flags ^ to->flags) & WEIR_TOPIC_COMPACT)
		return "turning compaction on or off" UNLESS_ASKED;
	if ((to->flags & WEIR_TOPIC_COMPACT) && to->partitions > from->partitions)
		return "moving keys to other partitions" UNLESS_ASKED;
	if (to->budget < from->budget)
		return "a smaller size" UNLESS_ASKED;
	if (to->budget / to->partitions < from->budget / from->partitions)
		return "sharing the size among more partitions" UNLESS_ASKED;
	if (to->retain_ms && (!from->retain_ms || to->retain_ms < from->retain_ms))
		return "a shorter retention" UNLESS_ASKED;
	if (from->flags & ~to->flags & WEIR_TOPIC_KEEP)
		return "turning keep off" UNLESS_ASKED;
	if (frees && !(from->flags & WEIR_TOPIC_FREE_FINISHED))
		return "freeing what is finished" UNLESS_ASKED;
	if (held && to->when_full == WEIR_FULL_OVERWRITE)
		return "starting to overwrite" UNLESS_ASKED;
	if ((held || frees) && drops_a_hold(from, to))
		return "ending a group's hold" UNLESS_ASKED;
	return NULL;
}

static const char *recreate_topic(struct apply *apply, const struct conf_topic *topic)
{
	const char *name = topic->section.name;
	int error = 0;

	if (!apply->recreate)
		return "that takes a new topic; --recreate deletes this one, and all its records";
	if (!apply->dry_run)
		error = weir_admin_delete(apply->admin, name);
	if (!apply->dry_run && !error) {
		error = weir_admin_create(apply->admin, name, &topic->desired.settings);
		if (error)
			note("the old topic '%s' is deleted", name);
	}
	if (!error)
		json_put(apply->created, name, json_true());
	return admin_trouble(apply, error);
}

static const char *alter_topic(struct apply *apply, const struct conf_topic *topic,
			       const struct desired *current, uint64_t records)
{
	struct weir_settings settings = topic->desired.settings;
	const char *danger = could_discard(&current->settings, &settings);

	if (danger && records && !apply->discard)
		return danger;
	if (apply->dry_run)
		return NULL;
	if (apply->discard)
		settings.set |= WEIR_SET_DISCARD;
	return admin_trouble(apply, weir_admin_alter(apply->admin, topic->section.name, &settings));
}

#define TOO_MANY_GRANTS "with the denials that it has, that is over 16 users and groups"

/* False after a refusal or a failure. */
static bool change_topic(struct apply *apply, struct conf_topic *topic,
			 const struct topic *existing)
{
	const char *trouble = NULL;
	json_t *differences;
	struct desired current;
	char *list = NULL;
	size_t length;
	FILE *out = must(open_memstream(&list, &length));
	bool anew;

	desired_copy(&current, existing);
	anew = needs_new_topic(&current.settings, &topic->desired.settings);
	if (!anew)
		desired_keep_unnamed(&topic->desired, existing);
	differences = compare(&current, &topic->desired, out);
	fclose(out);
	if (json_object_size(differences)) {
		if (anew)
			trouble = recreate_topic(apply, topic);
		else if (!access_name_removals(&topic->desired, existing))
			trouble = TOO_MANY_GRANTS;
		else
			trouble = alter_topic(apply, topic, &current, existing->status.records);
		report(apply, &topic->section, anew && apply->recreate ? "recreate" : "alter",
		       json_pack("{sssO}", "topic", existing->name, "settings", differences),
		       format_text("topic %s (%s)", existing->name, list), trouble);
	}
	json_decref(differences);
	free(list);
	return !trouble;
}

static void report_kept(struct apply *apply, const struct conf_topic *topic,
			const struct desired *kept)
{
	char *list = NULL;
	size_t length;
	FILE *out = must(open_memstream(&list, &length));
	json_t *differences = compare(kept, &topic->desired, out);

	fclose(out);
	if (json_object_size(differences))
		report(apply, &topic->section, "keep",
		       json_pack("{sssO}", "topic", topic->section.name, "settings", differences),
		       format_text("topic %s as it is, since the file would widen its access (%s)",
				   topic->section.name, list),
		       NULL);
	json_decref(differences);
	free(list);
}

static void update_topic(struct apply *apply, const struct conf_topic *topic,
			 const struct topic *existing)
{
	/* Only the ACL is changed in this copy. Its other lists still point into @topic. */
	struct conf_topic allowed = *topic;

	allowed.desired.settings.grants = allowed.desired.grants;
	if (!access_limit(&allowed.desired, existing, apply->snapshot.store.path)) {
		report(apply, &topic->section, "alter", json_pack("{ss}", "topic", existing->name),
		       format_text("topic %s", existing->name), TOO_MANY_GRANTS);
		return;
	}
	report_kept(apply, topic, &allowed.desired);
	if (change_topic(apply, &allowed, existing))
		remember_access(apply, topic);
}

/*
 * Did a user take the name first, though the file does not mean the topic for that user? An alter
 * would not make it safe to use: its creator could still change or delete it.
 */
static bool is_anothers(const struct conf_topic *topic, const struct topic *existing)
{
	uint32_t creator = existing->status.creator;

	return creator && creator != geteuid() && creator != topic->desired.settings.uid;
}

#define NOT_THE_OWNERS "name that user in Owner=, or --recreate deletes it, and all its records"

static void replace_anothers(struct apply *apply, const struct conf_topic *topic,
			     const struct topic *existing)
{
	const char *trouble = apply->recreate ? recreate_topic(apply, topic) : NOT_THE_OWNERS;

	report(apply, &topic->section, apply->recreate ? "recreate" : "alter",
	       json_pack("{sssI}", "topic", existing->name, "creator",
			 (json_int_t)existing->status.creator),
	       format_text("topic %s, which %s created", existing->name,
			   user_name(existing->status.creator)),
	       trouble);
	if (!trouble)
		remember_access(apply, topic);
}

static void apply_topic(struct apply *apply, const struct conf_topic *topic)
{
	const struct topic_snapshot *existing = snapshot_find(&apply->snapshot,
							      topic->section.name);

	if (topic->section.faulty)
		return;
	if (broken_find(&apply->broken, topic->section.name))
		apply->failed = true;
	else if (!existing)
		create_topic(apply, topic);
	else if (may_touch_existing(apply) && is_anothers(topic, &existing->topic))
		replace_anothers(apply, topic, &existing->topic);
	else if (may_touch_existing(apply))
		update_topic(apply, topic, &existing->topic);
	if (existing)
		warn_of_stray_file(&existing->topic);
}

/*
 * Whether the group has members, or an offset in any partition. Applying Start=latest to a new
 * partition of a running group would skip records.
 */
static bool has_begun(const struct topic_snapshot *topic, const char *name, uint32_t uid)
{
	struct group_sum sum = { 0 };

	while (snapshot_next_group(topic, &sum))
		if (sum.parts->uid == uid && !strcmp(sum.parts->name, name))
			return sum.has_offsets || sum.members;
	return false;
}

static void start_group(struct apply *apply, const struct conf_group *group, const char *topic)
{
	const struct topic_snapshot *existing = snapshot_find(&apply->snapshot, topic);
	const struct conf_topic *listed = conf_find_topic(&apply->conf, topic);
	uint32_t whence = strcmp(group->start, "latest") ? WEIR_SEEK_EARLIEST : WEIR_SEEK_LATEST;
	bool is_new = json_object_get(apply->created, topic);
	const char *name = group->section.name;
	uint32_t uid;
	int error = 0;

	if (!is_new && (!existing || !may_touch_existing(apply)))
		return;
	if (!is_new && listed && is_anothers(listed, &existing->topic))
		return;
	uid = conf_group_uid(group, listed ? &listed->desired.settings : &existing->topic.settings);
	if (!is_new && has_begun(existing, name, uid))
		return;
	if (!apply->dry_run)
		error = weir_group_reset(topic, name, uid, WEIR_ALL_PARTITIONS, whence, 0);
	/* A member has joined meanwhile, and has chosen for itself. */
	if (error == -EBUSY)
		return;
	report(apply, &group->section, "start",
	       json_pack("{sssssIss}", "topic", topic, "group", name, "uid", (json_int_t)uid,
			 "start", group->start),
	       format_text("group %s:%s in %s at %s", user_name(uid), name, topic, group->start),
	       error ? weir_strerror(error) : NULL);
}

/* This never renews it, or each boot would. */
static const char *set_quota(struct apply *apply, const struct conf_quota *quota)
{
	if (apply->dry_run)
		return NULL;
	return admin_trouble(apply, weir_admin_set_quota(apply->admin, quota->uid,
							 &quota->desired.settings));
}

static void change_quota(struct apply *apply, const struct conf_quota *quota,
			 const struct weir_quota_status *existing)
{
	const struct weir_quota_settings current = { .budget = existing->budget,
						     .prefix = existing->prefix,
						     .topics = existing->topics,
						     .partitions = existing->partitions,
						     .creations = existing->creations };
	json_t *differences = must(json_object());
	char *list = NULL;
	size_t length;
	FILE *out = must(open_memstream(&list, &length));

	for (int key = 0; key < QUOTA_KEYS; key++)
		compare_key(differences, quota_keys[key], quota_text(&current, key),
			    quota_text(&quota->desired.settings, key), out);
	fclose(out);
	if (json_object_size(differences))
		report(apply, &quota->section, "alter",
		       json_pack("{sIsO}", "quota", (json_int_t)quota->uid, "settings",
				 differences),
		       format_text("the quota of %s (%s)", quota->section.name, list),
		       set_quota(apply, quota));
	json_decref(differences);
	free(list);
}

static void apply_quota(struct apply *apply, const struct conf_quota *quota)
{
	const struct weir_quota_status *existing = quota_find(&apply->snapshot.quotas, quota->uid);

	if (quota->section.faulty)
		return;
	if (!existing)
		report(apply, &quota->section, "create",
		       json_pack("{sI}", "quota", (json_int_t)quota->uid),
		       format_text("the quota of %s", quota->section.name),
		       set_quota(apply, quota));
	else if (may_touch_existing(apply))
		change_quota(apply, quota, existing);
}

static void check_subscriptions(struct apply *apply, struct conf_group *group)
{
	for (size_t i = 0; i < group->count; i++) {
		const struct subscription *to = &group->subscriptions[i];
		char *hint;

		if (group->hold || conf_find_topic(&apply->conf, to->topic) ||
		    snapshot_find(&apply->snapshot, to->topic) ||
		    broken_find(&apply->broken, to->topic))
			continue;
		hint = conf_suggest_topic(&apply->conf, to->topic);
		conf_mistake(&apply->conf, &group->section, to->location,
			     "topic '%s' is in no file, and does not exist%s", to->topic, hint);
		free(hint);
	}
}

static void mention_unlisted(struct apply *apply)
{
	for (size_t i = 0; i < apply->snapshot.count; i++) {
		const char *name = apply->snapshot.topics[i].topic.name;

		if (conf_find_topic(&apply->conf, name))
			continue;
		json_push(apply->unlisted, json_string(name));
		if (!apply->json)
			printf("leave topic %s, which is in none of these files\n", name);
	}
	for (size_t i = 0; !apply->conf.for_user && i < apply->snapshot.quotas.count; i++) {
		uint32_t uid = apply->snapshot.quotas.all[i].uid;

		if (!conf_find_quota(&apply->conf, uid) && !apply->json)
			printf("leave the quota of user %u, which is in none of these files\n",
			       uid);
	}
}

static int look(struct apply *apply)
{
	const struct weir_store_status *store = &apply->snapshot.store;
	int error = snapshot_take(&apply->snapshot, apply->admin, NULL,
				  SNAPSHOT_GROUPS | SNAPSHOT_QUOTAS);

	if (error || store->attached)
		return error;
	if (apply->dry_run)
		return access(store->path, F_OK) && errno == ENOENT ? 0 : -ENOMEDIUM;
	return attach_first_store(apply->admin);
}

/*
 * Starting weir also starts weir-apply.service, so root's own run often meets that one. The lock
 * lasts until the exit, and no other user can open its file to hold root up.
 */
static void wait_for_other_runs(void)
{
	int lock = geteuid() ? -1 : open(LOCK_FILE, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);

	if (lock >= 0)
		flock(lock, LOCK_EX);
}

static void reconcile(struct apply *apply)
{
	struct conf *conf = &apply->conf;
	int error;

	wait_for_other_runs();
	apply->admin = connect_admin();
	error = look(apply);
	if (error) {
		apply->failed = explain_admin(apply->admin, NULL, error, "list the topics");
		return;
	}
	apply->broken = broken_topics(apply->admin);
	for (size_t i = 0; i < apply->broken.count; i++)
		warn_of_broken(&apply->broken.all[i]);
	for (size_t i = 0; i < conf->group_count; i++)
		check_subscriptions(apply, conf->groups[i]);

	for (size_t i = 0; i < conf->topic_count; i++)
		apply_topic(apply, conf->topics[i]);
	for (size_t i = 0; i < conf->group_count; i++) {
		const struct conf_group *group = conf->groups[i];

		for (size_t j = 0; group->start && !group->section.faulty && j < group->count; j++)
			start_group(apply, group, group->subscriptions[j].topic);
	}
	/* After the topics, so that no user takes one of their names first. */
	for (size_t i = 0; i < conf->quota_count; i++)
		apply_quota(apply, conf->quotas[i]);
	if (may_touch_existing(apply))
		mention_unlisted(apply);
	else
		note("until the mistakes are fixed, topics that exist are left as they are");
}

static json_t *group_json(const struct conf_group *group)
{
	json_t *topics = must(json_array());

	for (size_t i = 0; i < group->count; i++)
		json_push(topics, json_string(group->subscriptions[i].topic));
	return json_pack("{sssososs?sb}", "name", group->section.name, "topics", topics, "uid",
			 group->uid == WEIR_TOPIC_OWNER ? json_null() : json_integer(group->uid),
			 "start", group->start, "hold", group->hold);
}

static json_t *quotas_json(const struct conf *conf)
{
	json_t *quotas = must(json_object());

	for (size_t i = 0; i < conf->quota_count; i++) {
		const struct conf_quota *quota = conf->quotas[i];
		json_t *object;

		if (quota->section.faulty)
			continue;
		object = must(json_object());
		for (int key = 0; key < QUOTA_KEYS; key++)
			json_put(object, setting_key(quota_keys[key]).text,
				 text_json(quota_text(&quota->desired.settings, key)));
		json_put(quotas, format_words("%u", quota->uid).text, object);
	}
	return quotas;
}

static json_t *conf_json(const struct conf *conf)
{
	json_t *topics = must(json_object()), *groups = must(json_array());

	for (size_t i = 0; i < conf->topic_count; i++)
		if (!conf->topics[i]->section.faulty)
			json_put(topics, conf->topics[i]->section.name,
				 settings_json(&conf->topics[i]->desired));
	for (size_t i = 0; i < conf->group_count; i++)
		if (!conf->groups[i]->section.faulty)
			json_push(groups, group_json(conf->groups[i]));
	return json_pack("{sosososO}", "topics", topics, "groups", groups, "quotas",
			 quotas_json(conf), "mistakes", conf->mistakes);
}

static void parse_options(struct apply *apply, int argc, char **argv)
{
	enum {
		OPTION_CHECK = OPTION_OWN,
		OPTION_DISCARD,
		OPTION_RECREATE
	};
	static const struct option options[] = {
		{ "dry-run", no_argument, NULL, 'n' },
		{ "check", no_argument, NULL, OPTION_CHECK },
		{ "discard", no_argument, NULL, OPTION_DISCARD },
		{ "recreate", no_argument, NULL, OPTION_RECREATE },
		{ 0 },
	};
	int option;

	while ((option = next_option(argc, argv, "n", options)) != -1) {
		apply->dry_run |= option == 'n';
		apply->check |= option == OPTION_CHECK;
		apply->discard |= option == OPTION_DISCARD;
		apply->recreate |= option == OPTION_RECREATE;
		apply->json |= option == OPTION_JSON;
	}
}

static bool has_own_quota(void)
{
	struct quotas quotas = { 0 };
	struct weir_admin *admin;
	bool found;

	if (!geteuid() || weir_admin_open(&admin))
		return false;
	found = !quotas_take(&quotas, admin) && quota_find(&quotas, geteuid());
	quotas_free(&quotas);
	weir_admin_close(admin);
	return found;
}

static int run_apply(int argc, char **argv)
{
	struct apply apply = {
		.created = must(json_object()),
		.changes = must(json_array()),
		.unlisted = must(json_array()),
	};
	struct conf *conf = &apply.conf;

	parse_options(&apply, argc, argv);
	conf_init(conf);
	/* The files in /etc are root's, whoever looks at them. */
	conf->for_user = optind < argc && has_own_quota();
	if (optind == argc && (!access(CONF_DIRECTORY, F_OK) || errno != ENOENT))
		conf_read(conf, CONF_DIRECTORY);
	for (int i = optind; i < argc; i++)
		conf_read(conf, argv[i]);
	conf_finish(conf);

	if (!apply.check && conf->topic_count + conf->group_count + conf->quota_count)
		reconcile(&apply);
	if (apply.json && apply.check)
		print_json(conf_json(conf));
	else if (apply.json)
		print_json(json_pack("{sbsOsOsO}", "dry_run", apply.dry_run, "changes",
				     apply.changes, "unlisted", apply.unlisted, "mistakes",
				     conf->mistakes));
	apply.failed |= json_array_size(conf->mistakes) > 0;

	if (apply.admin)
		weir_admin_close(apply.admin);
	snapshot_free(&apply.snapshot);
	free(apply.broken.all);
	json_decref(apply.created);
	json_decref(apply.changes);
	json_decref(apply.unlisted);
	conf_free(conf);
	return apply.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command apply_command = {
	.name = "apply",
	.operands = "[FILE...]",
	.summary = "Make topics, groups and quotas match the files in " CONF_DIRECTORY,
	.help = "A directory stands for its *.conf files, which weir.conf(5) describes. Topics that\n"
		"are in no file are left. While a file has a mistake, missing topics whose own\n"
		"sections are sound are still created, and nothing else changes.\n\n"
		"  -n, --dry-run   say what would change\n"
		"  --check         only check the files; needs no module\n"
		"  --discard       allow changes that could remove records, such as a smaller size\n"
		"  --recreate      delete a topic, records and all, if only a new one can match\n"
		"  --json          print an object with the changes and the mistakes\n",
	.run = run_apply,
};
