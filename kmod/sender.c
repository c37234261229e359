// SPDX-License-Identifier: GPL-2.0
/* Who sent a record, in terms that outlive the process and the boot. */

#include <linux/cgroup.h>
#include <linux/cred.h>
#include <linux/slab.h>
#include <weir/format.h>

#include "sender.h"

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
static u64 current_cgroup(char *path, size_t size)
{
	u64 id = 0;
#ifdef CONFIG_CGROUPS
	struct cgroup *cgroup;

	rcu_read_lock();
	cgroup = task_dfl_cgroup(current);
	id = cgroup_id(cgroup);
	if (path)
		cgroup_path(cgroup, path, size);
	rcu_read_unlock();
#endif
	return id;
}

/* Real ids: what a set-user-id program is tricked into printing is not root's word. */
static __le32 sender_uid(void)
{
	return cpu_to_le32(from_kuid(&init_user_ns, current_uid()));
}

static __le32 sender_gid(void)
{
	return cpu_to_le32(from_kgid(&init_user_ns, current_gid()));
}

struct weir_sender *weir_sender_capture(void)
{
	struct weir_sender *sender = kzalloc(sizeof(*sender), GFP_KERNEL_ACCOUNT);
	size_t length;

	BUILD_BUG_ON(sizeof(sender->prefix) + sizeof(struct weir_batch_transaction) +
			     2 * sizeof(struct weir_record_header) >
		     WEIR_BATCH_OVERHEAD);
	if (!sender)
		return NULL;
	refcount_set(&sender->refs, 1);
	sender->process = get_pid(task_tgid(current));
	sender->cgroup_id = current_cgroup(sender->prefix.cgroup, WEIR_CGROUP_MAX + 1);
	length = strnlen(sender->prefix.cgroup, WEIR_CGROUP_MAX);
	sender->length = offsetof(typeof(sender->prefix), cgroup) + weir_pad(length);
	sender->prefix.header.flags = cpu_to_le16(WEIR_BATCH_ATTESTED | WEIR_BATCH_ORIGIN);
	sender->prefix.header.pid = cpu_to_le32(task_tgid_nr(current));
	sender->prefix.header.uid = sender_uid();
	sender->prefix.header.gid = sender_gid();
	export_uuid(sender->prefix.origin.boot_id, &weir_boot_id);
	get_task_comm(sender->prefix.origin.comm, current->group_leader);
	sender->prefix.origin.cgroup_length = cpu_to_le32(length);
	return sender;
}

bool weir_sender_is_current(const struct weir_sender *sender)
{
	return sender->process == task_tgid(current) && sender->prefix.header.uid == sender_uid() &&
	       sender->prefix.header.gid == sender_gid() &&
	       sender->cgroup_id == current_cgroup(NULL, 0) &&
	       !strncmp(sender->prefix.origin.comm, current->group_leader->comm,
			sizeof(sender->prefix.origin.comm));
}

void weir_sender_put(struct weir_sender *sender)
{
	if (!sender || !refcount_dec_and_test(&sender->refs))
		return;
	put_pid(sender->process);
	kfree(sender);
}
