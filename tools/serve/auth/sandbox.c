// SPDX-License-Identifier: MIT
/*
 * A seccomp filter. Any user can open the topics that are open to all, and a gateway that root did
 * not start has no other user to become. So the authenticator gives up opening files, making
 * sockets that could reach anything, starting programs, and touching other processes.
 */
#include <link.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/net.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "../../common/report.h"
#include "sandbox.h"

#define IS_LITTLE_ENDIAN (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)

#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
#define LOAD_FIELD(name) LOAD(offsetof(struct seccomp_data, name))
#define LOAD_ARGUMENT(n) LOAD(offsetof(struct seccomp_data, args[n]) + (IS_LITTLE_ENDIAN ? 0 : 4))
#define SKIP_IF(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, count, 0)
#define SKIP_UNLESS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define PERMIT BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
/* The C library has a way round most calls that are missing, and few that are forbidden. */
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS)
#define PERMIT_CALL(name) SKIP_UNLESS(__NR_##name, 1), PERMIT

/* The linker's name for this program's ELF header. */
extern const ElfW(Ehdr) __ehdr_start;

static uint32_t own_architecture(void)
{
	return __ehdr_start.e_machine | (sizeof(long) == 8 ? __AUDIT_ARCH_64BIT : 0) |
	       (IS_LITTLE_ENDIAN ? __AUDIT_ARCH_LE : 0);
}

bool sandbox_enter(void)
{
	struct sock_filter filter[] = {
		LOAD_FIELD(arch),
		SKIP_IF(own_architecture(), 1),
		REFUSE,
		LOAD_FIELD(nr),
		PERMIT_CALL(read),
		PERMIT_CALL(write),
		PERMIT_CALL(epoll_pwait),
		PERMIT_CALL(epoll_ctl),
		PERMIT_CALL(ppoll),
		PERMIT_CALL(recvfrom),
		PERMIT_CALL(recvmsg),
		PERMIT_CALL(sendmsg),
		PERMIT_CALL(getpeername),
		PERMIT_CALL(setsockopt),
		PERMIT_CALL(shutdown),
		PERMIT_CALL(close),
		PERMIT_CALL(brk),
		PERMIT_CALL(munmap),
		PERMIT_CALL(mremap),
		PERMIT_CALL(madvise),
		PERMIT_CALL(futex),
		PERMIT_CALL(getpid),
		PERMIT_CALL(getrandom),
		PERMIT_CALL(clock_gettime),
		PERMIT_CALL(gettimeofday),
		PERMIT_CALL(rt_sigreturn),
		PERMIT_CALL(restart_syscall),
		PERMIT_CALL(exit_group),
#ifdef __NR_epoll_wait
		PERMIT_CALL(epoll_wait),
#endif
#ifdef __NR_recv
		PERMIT_CALL(recv),
#endif
#ifdef __NR_mmap2
		PERMIT_CALL(mmap2),
		PERMIT_CALL(clock_gettime64),
#else
		PERMIT_CALL(mmap),
#endif
		/* Unlike a stream, one of a pair of datagram sockets can send to any address. */
		SKIP_UNLESS(__NR_socketpair, 4),
		LOAD_ARGUMENT(1),
		SKIP_UNLESS(SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 1),
		PERMIT,
		REFUSE,
#ifdef __NR_socketcall
		/* Those below SYS_GETPEERNAME make, bind and connect sockets. */
		SKIP_UNLESS(__NR_socketcall, 3),
		LOAD_ARGUMENT(0),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, SYS_GETPEERNAME, 0, 1),
		PERMIT,
#endif
		REFUSE,
	};
	struct sock_fprog program = { ARRAY_SIZE(filter), filter };

	if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	    !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		return true;
	note("cannot confine the authenticator with seccomp: %s", strerror(errno));
	return false;
}
