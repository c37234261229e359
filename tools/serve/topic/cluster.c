// SPDX-License-Identifier: MIT
/* DescribeLogDirs, and the requests about what one broker with no authorizer does not have. */
#include <sys/statvfs.h>

#include "task.h"

void handle_describe_acls(struct request *request, const struct describe_acls_request *in,
			  struct describe_acls_response *out)
{
	out->error_code = KAFKA_SECURITY_DISABLED;
	out->error_message = bytes_of("No Authorizer is configured; a topic's node has its access");
	request_reply(request);
}

void handle_list_partition_reassignments(struct request *request,
					 const struct list_partition_reassignments_request *in,
					 struct list_partition_reassignments_response *out)
{
	request_reply(request);
}

struct survey {
	struct topic_names all; /* if the request is for every topic */
	struct log_dir *out;
	bool wanted[WEIR_PARTITIONS_MAX]; /* of the topic at hand, which is the last in @out */
};

static struct log_dir_topic *last_topic(const struct survey *survey)
{
	return &survey->out->topics.items[survey->out->topics.count - 1];
}

static int take_size(const struct weir_partition_status *status, void *context)
{
	struct survey *survey = context;
	struct log_dir_topic *out = last_topic(survey);

	if (survey->wanted[status->index])
		out->partitions.items[out->partitions.count++] = (struct log_dir_partition){
			.partition_index = (int32_t)status->index,
			.partition_size = (int64_t)status->bytes,
		};
	return 0;
}

static int read_sizes(struct task *task, struct weir_admin *admin)
{
	return weir_admin_partitions(admin, task->name, take_size, task->context);
}

static void drop_if_empty(struct task *task)
{
	struct survey *survey = task->context;

	survey->out->topics.count -= !last_topic(survey)->partitions.count;
}

static void measure_topic(struct task *task)
{
	const struct describe_log_dirs_request *request = task->request->body;
	const struct named_partitions *in = request->topics.items;
	struct survey *survey = task->context;
	struct bytes name = in ? in[task->index].topic : survey->all.items[task->index];
	struct log_dir_topic *out;
	struct topic *topic;

	if (topic_find(name, TOPIC_READ, &topic))
		return;
	memset(survey->wanted, 0, sizeof(survey->wanted));
	memset(survey->wanted, !in, topic->partitions);
	for (size_t i = 0; in && i < in[task->index].partitions.count; i++) {
		uint32_t index = in[task->index].partitions.items[i];

		if (index < topic->partitions)
			survey->wanted[index] = true;
	}
	out = &survey->out->topics.items[survey->out->topics.count++];
	out->name = name;
	RESERVE_ITEMS(&task->request->arena, out->partitions, topic->partitions);
	task_name(task, bytes_of(topic->name));
	task_change(task, read_sizes, drop_if_empty);
}

/* False if the store is not attached. */
static bool describe_store(struct arena *arena, struct log_dir *out)
{
	struct weir_admin *admin = topic_admin();
	const struct weir_store_status *store;
	struct statvfs disk;

	out->total_bytes = -1;
	out->usable_bytes = -1;
	if (!admin || weir_admin_store(admin, &store))
		return false;
	out->log_dir = arena_copy(arena, bytes_of(store->path));
	if (store->attached && !statvfs(store->path, &disk)) {
		out->total_bytes = (int64_t)(disk.f_blocks * disk.f_frsize);
		out->usable_bytes = (int64_t)(disk.f_bavail * disk.f_frsize);
	}
	return store->attached;
}

void handle_describe_log_dirs(struct request *request, const struct describe_log_dirs_request *in,
			      struct describe_log_dirs_response *out)
{
	struct survey *survey = arena_alloc(&request->arena, sizeof(*survey));
	struct task *task;

	survey->out = ALLOC_ITEMS(&request->arena, out->results, 1);
	if (!describe_store(&request->arena, survey->out))
		survey->out->error_code = KAFKA_STORAGE_ERROR;
	if (!in->topics.items)
		survey->all = topics_list(&request->arena);
	task = task_new(request, in->topics.count ?: survey->all.count, measure_topic);
	RESERVE_ITEMS(&request->arena, survey->out->topics, task->count);
	task->context = survey;
	task_start(task);
}
