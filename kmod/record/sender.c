// SPDX-License-Identifier: GPL-2.0
/* Who sent a record, in terms that outlive the process and the boot. */

#include <linux/cgroup.h>
#include <linux/cred.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <linux/stringhash.h>
#include <linux/uaccess.h>
#include <weir/format.h>

#include "record/sender.h"

uuid_t weir_boot_id;

void __init weir_sender_init(void)
{
	/* The kernel exports the boot id to user space only. */
	struct file *file = filp_open("/proc/sys/kernel/random/boot_id", O_RDONLY, 0);
	char text[UUID_STRING_LEN + 1] = "";
	loff_t pos = 0;

	if (!IS_ERR(file)) {
		kernel_read(file, text, UUID_STRING_LEN, &pos);
		fput(file);
	}
	if (uuid_parse(text, &weir_boot_id))
		pr_notice("cannot read the boot id from /proc; records will carry none\n");
}

/* Fills @path too, if there is one. */
static __always_inline u64 cgroup_of(struct task_struct *thread, char *path, size_t size)
{
	u64 id = 0;
#ifdef CONFIG_CGROUPS
	struct cgroup *cgroup;

	rcu_read_lock();
	cgroup = task_dfl_cgroup(thread);
	id = cgroup_id(cgroup);
	if (path)
		cgroup_path(cgroup, path, size);
	rcu_read_unlock();
#endif
	return id;
}

/*
 * The real ids, so that what a set-user-id program is tricked into printing is not attributed to
 * root. The kernel's own ids are those of the initial namespace, so they need no mapping.
 */
static __le32 sender_uid(const struct cred *cred)
{
	return cpu_to_le32(__kuid_val(cred->uid));
}

static __le32 sender_gid(const struct cred *cred)
{
	return cpu_to_le32(__kgid_val(cred->gid));
}

static struct weir_sender *sender_alloc(u16 flags)
{
	struct weir_sender *sender = kzalloc(sizeof(*sender), GFP_KERNEL_ACCOUNT);

	BUILD_BUG_ON(sizeof(sender->prefix) + sizeof(struct weir_batch_transaction) +
			     2 * sizeof(struct weir_record_header) >
		     WEIR_BATCH_OVERHEAD);
	if (!sender)
		return NULL;
	refcount_set(&sender->refs, 1);
	sender->prefix.header.flags = cpu_to_le16(flags | WEIR_BATCH_ORIGIN);
	export_uuid(sender->prefix.origin.boot_id, &weir_boot_id);
	return sender;
}

static void measure_cgroup(struct weir_sender *sender)
{
	char *path = sender->prefix.cgroup;
	size_t length = strnlen(path, WEIR_CGROUP_MAX);

	memset(path + length, 0, sizeof(sender->prefix.cgroup) - length);
	sender->length = offsetof(typeof(sender->prefix), cgroup) + weir_pad(length);
	sender->prefix.origin.cgroup_length = cpu_to_le32(length);
	sender->cgroup_hash = full_name_hash(NULL, path, length);
}

static __always_inline struct weir_process current_process(void)
{
	return (struct weir_process){ task_tgid(current), current->group_leader, current,
				      current_cred() };
}

struct weir_sender *weir_sender_of(const struct weir_process *process)
{
	struct weir_sender *sender = sender_alloc(WEIR_BATCH_ATTESTED);

	if (!sender)
		return NULL;
	sender->process = get_pid(process->pid);
	sender->cgroup_id = cgroup_of(process->thread, sender->prefix.cgroup, WEIR_CGROUP_MAX + 1);
	measure_cgroup(sender);
	sender->prefix.header.pid = cpu_to_le32(pid_nr(process->pid));
	sender->prefix.header.uid = sender_uid(process->cred);
	sender->prefix.header.gid = sender_gid(process->cred);
	get_task_comm(sender->prefix.origin.comm, process->leader);
	sender->rate = weir_rate_key(process->thread, process->cred,
				     le32_to_cpu(sender->prefix.header.uid), sender->prefix.cgroup,
				     sender->cgroup_id);
	return sender;
}

struct weir_sender *weir_sender_capture(void)
{
	const struct weir_process process = current_process();

	return weir_sender_of(&process);
}

struct weir_sender *weir_sender_unattested(const struct weir_sender *sender)
{
	struct weir_sender *copy = kmemdup(sender, sizeof(*sender), GFP_KERNEL_ACCOUNT);

	if (!copy)
		return NULL;
	refcount_set(&copy->refs, 1);
	get_pid(copy->process);
	copy->prefix.header.flags &= ~cpu_to_le16(WEIR_BATCH_ATTESTED);
	return copy;
}

static struct weir_rate_key relayed_rate_key(const struct weir_relay *relay, const char *path)
{
	struct weir_rate_key key;
	struct task_struct *task;
	const struct cred *cred;
	bool there;

	rcu_read_lock();
	task = get_pid_task(find_vpid(relay->pid), PIDTYPE_TGID);
	rcu_read_unlock();
	cred = task ? get_task_cred(task) : NULL;
	/* The pid may be another process's by now. */
	there = cred && from_kuid(&init_user_ns, cred->uid) == relay->uid;
	key = weir_rate_key(there ? task : NULL, there ? cred : NULL, relay->uid, path, 0);
	put_cred(cred);
	if (task)
		put_task_struct(task);
	return key;
}

struct weir_sender *weir_sender_relayed(const struct weir_relay *relay)
{
	struct weir_sender *sender = sender_alloc(WEIR_BATCH_RELAYED);

	if (!sender)
		return ERR_PTR(-ENOMEM);
	if (copy_from_user(sender->prefix.cgroup, u64_to_user_ptr(relay->cgroup),
			   min_t(u32, relay->cgroup_length, WEIR_CGROUP_MAX))) {
		weir_sender_put(sender);
		return ERR_PTR(-EFAULT);
	}
	measure_cgroup(sender);
	sender->prefix.header.pid = cpu_to_le32(relay->pid);
	sender->prefix.header.uid = cpu_to_le32(relay->uid);
	sender->prefix.header.gid = cpu_to_le32(relay->gid);
	memcpy(sender->prefix.origin.comm, relay->comm, strnlen(relay->comm, sizeof(relay->comm)));
	sender->rate = relayed_rate_key(relay, sender->prefix.cgroup);
	return sender;
}

/* The kernel pads a task's name with zeros, so it can be compared a word at a time. */
static __always_inline bool same_comm(const char *kept, const char *comm)
{
	u64 a[2], b[2];

	BUILD_BUG_ON(sizeof(a) != TASK_COMM_LEN);
	memcpy(a, kept, sizeof(a));
	memcpy(b, comm, sizeof(b));
	return a[0] == b[0] && a[1] == b[1];
}

/* Every write() asks this, since nothing tells a module when one of these changes. */
static __always_inline bool matches(const struct weir_sender *sender, struct weir_process process)
{
	return sender->process == process.pid &&
	       sender->prefix.header.uid == sender_uid(process.cred) &&
	       sender->prefix.header.gid == sender_gid(process.cred) &&
	       same_comm(sender->prefix.origin.comm, process.leader->comm) &&
	       sender->cgroup_id == cgroup_of(process.thread, NULL, 0);
}

bool weir_sender_is(const struct weir_sender *sender, const struct weir_process *process)
{
	return matches(sender, *process);
}

bool weir_sender_is_current(const struct weir_sender *sender)
{
	return matches(sender, current_process());
}

void weir_sender_put(struct weir_sender *sender)
{
	if (!sender || !refcount_dec_and_test(&sender->refs))
		return;
	put_pid(sender->process);
	kfree(sender);
}
