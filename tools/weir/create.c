// SPDX-License-Identifier: GPL-2.0
/* weir create and weir alter, which take the same options. */
#include <grp.h>

#include "membership.h"
#include "parse.h"
#include "status.h"

#define RETAIN_MAX_MS (36500ULL * 86400000)

enum {
	OPTION_SIZE = OPTION_OWN,
	OPTION_RETAIN,
	OPTION_STORAGE,
	OPTION_WHEN_FULL,
	OPTION_MAX_RECORD,
	OPTION_PRESET,
	OPTION_MODE,
	OPTION_OWNER,
	OPTION_FRAMING,
	OPTION_FLUSH,
	OPTION_STALL,
	OPTION_HOLD_FOR,
	OPTION_NO_HOLD_FOR,
	/* A switch's number is one of these and its WEIR_TOPIC_* flag. */
	TURN_ON = 1 << 24,
	TURN_OFF = 1 << 25,
};

static const struct option options[] = {
	{ "partitions", required_argument, NULL, 'p' },
	{ "size", required_argument, NULL, OPTION_SIZE },
	{ "retain", required_argument, NULL, OPTION_RETAIN },
	{ "storage", required_argument, NULL, OPTION_STORAGE },
	{ "when-full", required_argument, NULL, OPTION_WHEN_FULL },
	{ "max-record", required_argument, NULL, OPTION_MAX_RECORD },
	{ "preset", required_argument, NULL, OPTION_PRESET },
	{ "mode", required_argument, NULL, OPTION_MODE },
	{ "owner", required_argument, NULL, OPTION_OWNER },
	{ "framing", required_argument, NULL, OPTION_FRAMING },
	{ "flush", required_argument, NULL, OPTION_FLUSH },
	{ "stall", required_argument, NULL, OPTION_STALL },
	{ "hold-for", required_argument, NULL, OPTION_HOLD_FOR },
	{ "no-hold-for", no_argument, NULL, OPTION_NO_HOLD_FOR },
	{ "free-finished", no_argument, NULL, TURN_ON | WEIR_TOPIC_FREE_FINISHED },
	{ "no-free-finished", no_argument, NULL, TURN_OFF | WEIR_TOPIC_FREE_FINISHED },
	{ "direct", no_argument, NULL, TURN_ON | WEIR_TOPIC_DIRECT },
	{ "no-direct", no_argument, NULL, TURN_OFF | WEIR_TOPIC_DIRECT },
	{ "checksum", no_argument, NULL, TURN_OFF | WEIR_TOPIC_NO_CHECKSUM },
	{ "no-checksum", no_argument, NULL, TURN_ON | WEIR_TOPIC_NO_CHECKSUM },
	{ "compress", no_argument, NULL, TURN_ON | WEIR_TOPIC_COMPRESS },
	{ "no-compress", no_argument, NULL, TURN_OFF | WEIR_TOPIC_COMPRESS },
	{ "hold-readers", no_argument, NULL, TURN_ON | WEIR_TOPIC_HOLD_READERS },
	{ "no-hold-readers", no_argument, NULL, TURN_OFF | WEIR_TOPIC_HOLD_READERS },
	{ "drop", no_argument, NULL, TURN_ON | WEIR_TOPIC_DROP },
	{ "no-drop", no_argument, NULL, TURN_OFF | WEIR_TOPIC_DROP },
	{ 0 },
};

struct change {
	const char *topic;
	const char *preset;
	struct weir_settings settings;
	bool json;
};

static void turn(struct weir_settings *settings, uint32_t flag, bool on)
{
	settings->flags = (settings->flags & ~flag) | (on ? flag : 0);
	settings->clear_flags = (settings->clear_flags & ~flag) | (on ? 0 : flag);
}

static uint32_t parse_mode(const char *text)
{
	unsigned long mode = strtoul(text, NULL, 8);

	if (!*text || text[strspn(text, "01234567")] || mode > 0777)
		usage_error("--mode takes octal permissions up to 0777, such as 0640, not '%s'",
			    text);
	return mode;
}

static uint32_t parse_gid(const char *text)
{
	if (text[strspn(text, "0123456789")])
		usage_error("--owner: there is no group '%s'", text);
	return parse_number("--owner", text, 0, UINT32_MAX - 1);
}

static void parse_owner(struct weir_settings *settings, char *text)
{
	const char *user = strsep(&text, ":"), *group = text ?: "";

	if (!*user && !*group)
		usage_error("--owner takes USER:GROUP, USER or :GROUP");
	if (*user) {
		settings->uid = parse_user("--owner", user);
		settings->set |= WEIR_SET_UID;
	}
	if (*group) {
		const struct group *known = getgrnam(group);

		settings->gid = known ? known->gr_gid : parse_gid(group);
		settings->set |= WEIR_SET_GID;
	}
}

static void add_hold(struct weir_settings *settings, char *text)
{
	static struct weir_hold holds[WEIR_HOLDS_MAX];
	const char *user = strchr(text, ':') ? strsep(&text, ":") : NULL;

	if (settings->hold_count == WEIR_HOLDS_MAX)
		usage_error("--hold-for can be given %u times at most", WEIR_HOLDS_MAX);
	holds[settings->hold_count++] = (struct weir_hold){
		.group = parse_group("--hold-for", text),
		.uid = user ? parse_user("--hold-for", user) : WEIR_TOPIC_OWNER,
	};
	settings->holds = holds;
	settings->set |= WEIR_SET_HOLDS;
}

static void parse_setting(struct weir_settings *settings, int option, char *text)
{
	static const char *const storages[] = { "disk", "memory", NULL };
	static const char *const framings[] = { "lines", "writes", NULL };

	switch (option) {
	case 'p':
		settings->partitions = parse_number("-p", text, 1, WEIR_PARTITIONS_MAX);
		settings->set |= WEIR_SET_PARTITIONS;
		break;
	case OPTION_SIZE:
		settings->budget = parse_size("--size", text, 1ULL << 60);
		settings->set |= WEIR_SET_BUDGET;
		break;
	case OPTION_RETAIN:
		settings->retain_ms = strcmp(text, "forever") ?
					      parse_duration("--retain", text, RETAIN_MAX_MS) :
					      0;
		settings->set |= WEIR_SET_RETAIN;
		break;
	case OPTION_WHEN_FULL:
		settings->when_full = parse_choice("--when-full", text, when_full_names);
		settings->set |= WEIR_SET_WHEN_FULL;
		break;
	case OPTION_MAX_RECORD:
		settings->max_record = parse_size("--max-record", text, WEIR_RECORD_MAX);
		settings->set |= WEIR_SET_MAX_RECORD;
		break;
	case OPTION_FLUSH:
		settings->flush_ms = parse_duration("--flush", text, UINT32_MAX);
		settings->set |= WEIR_SET_FLUSH;
		break;
	case OPTION_STALL:
		settings->stall_ms = parse_duration("--stall", text, UINT32_MAX);
		settings->set |= WEIR_SET_STALL;
		break;
	case OPTION_MODE:
		settings->mode = parse_mode(text);
		settings->set |= WEIR_SET_MODE;
		break;
	case OPTION_OWNER:
		parse_owner(settings, text);
		break;
	case OPTION_HOLD_FOR:
		add_hold(settings, text);
		break;
	case OPTION_NO_HOLD_FOR:
		settings->hold_count = 0;
		settings->set |= WEIR_SET_HOLDS;
		break;
	case OPTION_STORAGE:
		turn(settings, WEIR_TOPIC_MEMORY, parse_choice("--storage", text, storages));
		break;
	case OPTION_FRAMING:
		turn(settings, WEIR_TOPIC_WHOLE_WRITES, parse_choice("--framing", text, framings));
		break;
	default:
		turn(settings, option & ~(TURN_ON | TURN_OFF), option & TURN_ON);
	}
}

/* The preset fills in only what the options left open, and nothing that they rule out. */
static void add_preset(struct weir_settings *settings, const char *name)
{
	/* What a preset does not turn on it turns off, or alter would mix two presets. */
	const uint32_t governed = WEIR_TOPIC_MEMORY | WEIR_TOPIC_COMPRESS | WEIR_TOPIC_DROP |
				  WEIR_TOPIC_HOLD_READERS | WEIR_TOPIC_FREE_FINISHED;
	struct weir_settings preset = WEIR_INIT(weir_settings, .set = settings->set,
						.partitions = settings->partitions,
						.max_record = settings->max_record);
	uint32_t open = ~(settings->flags | settings->clear_flags);

	if (weir_settings_preset(&preset, name))
		usage_error("--preset takes log, ipc or queue, not '%s'", name);
	if (!(settings->set & WEIR_SET_WHEN_FULL))
		settings->when_full = preset.when_full;
	settings->set |= WEIR_SET_WHEN_FULL;
	if (preset.set & ~settings->set & WEIR_SET_BUDGET) {
		settings->budget = preset.budget;
		settings->set |= WEIR_SET_BUDGET;
	}

	if (settings->clear_flags & WEIR_TOPIC_MEMORY)
		preset.flags &= ~WEIR_TOPIC_NO_CHECKSUM;
	if (settings->flags & WEIR_TOPIC_MEMORY)
		preset.flags &= ~WEIR_TOPIC_COMPRESS;
	if (settings->when_full == WEIR_FULL_OVERWRITE)
		preset.flags &= ~WEIR_TOPIC_HOLD_READERS;
	settings->flags |= preset.flags & open;
	settings->clear_flags |= governed & ~preset.flags & open;
}

static struct change parse_change(int argc, char **argv)
{
	struct change change = { .settings = WEIR_INIT(weir_settings) };
	int option;

	while ((option = next_option(argc, argv, "p:", options)) != -1) {
		if (option == OPTION_JSON)
			change.json = true;
		else if (option == OPTION_PRESET)
			change.preset = optarg;
		else
			parse_setting(&change.settings, option, optarg);
	}
	expect_operands(argc, argv, 1, 1);
	change.topic = argv[optind];
	if (change.preset)
		add_preset(&change.settings, change.preset);
	return change;
}

static int conclude(struct weir_admin *admin, const struct change *change, int error,
		    const char *action)
{
	struct topic topic;
	int status;

	if (!error && change->json) {
		error = weir_admin_topics(admin, change->topic, keep_topic, &topic);
		if (!error)
			print_json(topic_json(&topic));
	}
	status = error ? explain_admin(admin, change->topic, error, action) : EXIT_SUCCESS;
	weir_admin_close(admin);
	return status;
}

static int run_create(int argc, char **argv)
{
	struct change change = parse_change(argc, argv);
	struct weir_admin *admin = connect_admin();
	int error = weir_admin_create(admin, change.topic, &change.settings);

	if (error == -ENOMEDIUM && !attach_first_store(admin))
		error = weir_admin_create(admin, change.topic, &change.settings);
	if (!error && change.settings.hold_count &&
	    change.settings.when_full == WEIR_FULL_OVERWRITE)
		note("'%s' overwrites, so its declared groups hold nothing back; %s", change.topic,
		     "add --when-full block or reject");
	return conclude(admin, &change, error, "create");
}

static int run_alter(int argc, char **argv)
{
	struct change change = parse_change(argc, argv);
	const struct weir_settings *settings = &change.settings;
	struct weir_admin *admin;

	if (!(settings->set | settings->flags | settings->clear_flags))
		usage_error("alter needs a setting to change");
	admin = connect_admin();
	return conclude(admin, &change, weir_admin_alter(admin, change.topic, settings), "alter");
}

#define ALTERABLE_HELP                                                                         \
	"  --preset NAME         log: on disk, compressed, never makes a logger wait\n"        \
	"                        ipc: in memory, direct, waits for attached readers\n"         \
	"                        queue: on disk, waits for its declared groups, and frees\n"   \
	"                        what they have finished. Other options win\n"                 \
	"  -p, --partitions N    how many partitions (1); can only grow\n"                     \
	"  --size SIZE           the whole topic's budget (256M)\n"                            \
	"  --retain DURATION     remove older records, such as 7d (forever)\n"                 \
	"  --when-full POLICY    overwrite (the default), block or reject\n"                   \
	"  --hold-for [USER:]GROUP\n"                                                          \
	"                        declare a group, by default the owner's, that holds back a\n" \
	"                        topic that blocks or rejects; repeat it to list them all\n"   \
	"  --no-hold-for         declare none\n"                                               \
	"  --[no-]free-finished  remove records once every declared group has finished them\n" \
	"  --[no-]hold-readers   attached readers hold back a topic that blocks or rejects\n"  \
	"  --[no-]drop           a logger drops and counts records rather than wait\n"         \
	"  --max-record SIZE     the largest record (1M)\n"                                    \
	"  --[no-]compress       pack sealed segments with zstd\n"                             \
	"  --framing KIND        write() makes records of lines (the default) or of writes\n"  \
	"  --flush DURATION      the longest that a record stays off the disk (1s)\n"          \
	"  --stall DURATION      the longest that a direct writer holds up others (250ms)\n"   \
	"  --owner USER:GROUP    of the node (root:root)\n"                                    \
	"  --mode MODE           of the node (0660): r to consume, w to produce\n"             \
	"  --json                print the topic as it now is\n"

const struct command create_command = {
	.name = "create",
	.operands = "TOPIC",
	.summary = "Make a topic, and its node in /dev/weir",
	.help = ALTERABLE_HELP
	"\nFixed for the topic's life:\n"
	"  --storage KIND        disk (the default) or memory\n"
	"  --[no-]direct         producers who trust each other write in place\n"
	"  --[no-]checksum       on by default; only memory topics can do without\n",
	.run = run_create,
};

const struct command alter_command = {
	.name = "alter",
	.operands = "TOPIC",
	.summary = "Change a topic's settings, also while it is in use",
	.help = ALTERABLE_HELP,
	.run = run_alter,
};
