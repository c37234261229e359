// SPDX-License-Identifier: GPL-2.0
/*
 * Following a producer's process as it changes ids, name or cgroup.
 *
 * A worker may take staged records while their process does something else, so the
 * sender is looked up at that moment, and not only when the producer is opened.
 */

#include <linux/cred.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>

#include "record/sender.h"

/* Find @process's leader and a live thread, with a reference to each. False if it has ended. */
static bool find_tasks(struct pid *process, struct weir_process *found)
{
	struct task_struct *leader, *thread;

	rcu_read_lock();
	leader = pid_task(process, PIDTYPE_TGID);
	if (leader && task_tgid(current) == process) {
		found->thread = current;
	} else if (leader) {
		/* A first thread that has exited keeps the ids that it had then. */
		for_each_thread(leader, thread) {
			if (!READ_ONCE(thread->exit_state)) {
				found->thread = thread;
				break;
			}
		}
	}
	if (found->thread) {
		get_task_struct(found->thread);
		found->leader = get_task_struct(leader);
	}
	rcu_read_unlock();
	return found->thread;
}

static bool may_set_ids(const struct cred *cred)
{
	return cap_raised(cred->cap_permitted, CAP_SETUID);
}

/*
 * A user can leave records staged and then run sudo, which takes root's ids without ever
 * hearing of them. So after an exec, only ids that the earlier program could have had count.
 */
static bool follows_across_exec(const struct weir_owner *owner, const struct cred *cred)
{
	if (uid_eq(cred->uid, owner->cred->uid) && gid_eq(cred->gid, owner->cred->gid))
		return true;
	return may_set_ids(owner->cred) && kuid_has_mapping(owner->cred->user_ns, cred->uid);
}

static int replace_sender(struct weir_owner *owner, struct weir_sender *sender)
{
	if (!sender)
		return -ENOMEM;
	weir_sender_put(owner->sender);
	owner->sender = sender;
	return 0;
}

static int follow(struct weir_owner *owner, const struct weir_process *process, bool calling)
{
	bool same_program;

	/* An exec counts up before it commits its credentials, so read them in the other order. */
	smp_rmb();
	if (calling)
		owner->exec_id = current->self_exec_id;
	same_program = owner->exec_id == READ_ONCE(process->thread->self_exec_id);
	if (!same_program && !follows_across_exec(owner, process->cred))
		return 0;
	/* The earlier program may have given up these privileges, and an exec brought them back. */
	if (!same_program && may_set_ids(process->cred))
		return replace_sender(owner, weir_sender_unattested(owner->sender));
	if (owner->cred != process->cred) {
		put_cred(owner->cred);
		owner->cred = get_cred(process->cred);
	}
	if (owner->sender && weir_sender_is(owner->sender, process))
		return 0;
	return replace_sender(owner, weir_sender_of(process));
}

int weir_owner_refresh(struct weir_owner *owner, struct pid *pid, bool calling)
{
	struct weir_process process = { .pid = pid };
	int err;

	/*
	 * The process has gone but its descriptor lives on, so its last identity cannot be
	 * attested.
	 */
	if (!find_tasks(pid, &process))
		return replace_sender(owner, weir_sender_unattested(owner->sender));
	process.cred = get_task_cred(process.thread);
	err = follow(owner, &process, calling);
	put_cred(process.cred);
	put_task_struct(process.thread);
	put_task_struct(process.leader);
	return err;
}

void weir_owner_free(struct weir_owner *owner)
{
	weir_sender_put(owner->sender);
	put_cred(owner->cred);
}
