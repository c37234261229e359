// SPDX-License-Identifier: GPL-2.0
#include "offline.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/process.h"
#include "common/records.h"
#include "common/scratch.h"
#include "common/system.h"

void store_stop(void)
{
	MUST(weir_admin_detach(admin()));
}

uint32_t store_start(const char *path)
{
	const struct weir_store_status *status;

	if (weir_admin_attach(admin(), path))
		FAIL("cannot attach %s: %s", path, weir_admin_error(admin()));
	MUST(weir_admin_store(admin(), &status));
	return status->broken_topics;
}

void own_store_begin(void)
{
	scratch_begin();
	MUST(mkdir(WORK, 0700));
	MUST(mkdir(OWN_STORE, 0700));
	store_stop();
	store_start(OWN_STORE);
}

void own_store_end(void)
{
	scratch_end();
	weir_admin_detach(admin());
	store_start(STORE);
	remove_tree(WORK);
}

static const char *text_of(const char *path, struct file_image *kept)
{
	free(kept->bytes);
	*kept = image_load(path_of("%s", path));
	kept->bytes[kept->size] = '\0';
	return (const char *)kept->bytes;
}

struct outcome run_weir(const char *const *argv)
{
	static struct file_image out, err;
	int status;
	pid_t pid;

	CHILD(pid) {
		MUST(dup2(MUST(creat("/tmp/weir.out", 0600)), STDOUT_FILENO));
		MUST(dup2(MUST(creat("/tmp/weir.err", 0600)), STDERR_FILENO));
		MUST(execvp(argv[0], (char *const *)argv));
	}
	MUST(waitpid(pid, &status, 0));
	if (!WIFEXITED(status))
		FAIL("weir %s died of signal %d", argv[1], WTERMSIG(status));
	return (struct outcome){ WEXITSTATUS(status), text_of("/tmp/weir.out", &out),
				 text_of("/tmp/weir.err", &err) };
}

json_t *outcome_json(struct outcome outcome, int status)
{
	json_t *value = json_loads(outcome.out, 0, NULL);

	if (!value || outcome.status != status)
		FAIL("status %d where %d was due: %.2000s %s", outcome.status, status, outcome.out,
		     outcome.err);
	return value;
}

long long json_number(const json_t *object, const char *name)
{
	CHECK(json_is_integer(json_object_get(object, name)));
	return json_integer_value(json_object_get(object, name));
}

const char *json_text(const json_t *object, const char *name)
{
	return json_string_value(json_object_get(object, name)) ?: "";
}

bool doctor_finds(const char *name)
{
	struct outcome outcome = WEIR("doctor", "--json");

	return outcome.status == 1 && strstr(outcome.out, path_of("\"%s\"", name).text);
}

static void count_loss(struct census *census, uint64_t first, uint64_t count)
{
	CHECK(count);
	if (!census->lost)
		census->first_lost = first;
	census->lost += count;
	census->end = first + count;
}

struct census census_by_library(const struct topic *topic, uint32_t partition)
{
	struct weir_consumer *consumer =
		OPEN_CONSUMER(topic, .flags = WEIR_CONSUMER_ONE_PARTITION | WEIR_CONSUMER_TO_END,
			      .partition = partition);
	struct census census = {};
	int count;

	while ((count = weir_consumer_poll(consumer, 1, TIMEOUT_MS)) != -ENODATA) {
		if (count == -EBADMSG) {
			const struct weir_loss *loss = weir_consumer_loss(consumer);

			count_loss(&census, loss->first, loss->count);
			continue;
		}
		if (count < 0)
			FAIL("%s: %s", topic->name, weir_strerror(count));
		for (int i = 0; i < count; i++) {
			const struct weir_record *record = weir_consumer_record(consumer, i);

			CHECK(record->offset >= census.end);
			CHECK(numbered_is(record->value, record->value_length, 0, record->offset));
			census.end = record->offset + 1;
			census.records++;
		}
	}
	weir_consumer_close(consumer);
	return census;
}

struct census census_by_read(const struct topic *topic)
{
	int fd = topic_open(topic, O_RDONLY | O_NONBLOCK);
	static char text[64 * KIB];
	struct census census = {};
	struct weir_gap gap;
	long length;

	while ((length = read(fd, text, sizeof(text))) > 0 || errno != EAGAIN) {
		for (char *at = text; length > 0 && (at = memchr(at, '\n', text + length - at));
		     at++)
			census.records++;
		if (length > 0)
			continue;
		CHECK_EQ(EBADMSG, ERRNO(length));
		MUST(ioctl(fd, WEIR_IOC_GAP, &gap));
		CHECK_EQ(WEIR_LOSS_DAMAGE, gap.cause);
		count_loss(&census, gap.first, gap.count);
	}
	close(fd);
	return census;
}
