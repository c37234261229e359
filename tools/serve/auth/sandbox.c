// SPDX-License-Identifier: MIT
/*
 * A seccomp filter. Any user can open the topics that are open to all, and a gateway that root did
 * not start has no other user to become. So the authenticator gives up opening files, making
 * sockets that could reach anything, starting programs, and touching other processes.
 */
#include <dlfcn.h>
#include <elf.h>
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

static const uint32_t permitted[] = {
	__NR_read,	   __NR_write,		 __NR_epoll_pwait,     __NR_epoll_ctl,
	__NR_ppoll,	   __NR_recvfrom,	 __NR_recvmsg,	       __NR_sendmsg,
	__NR_getpeername,  __NR_setsockopt,	 __NR_shutdown,	       __NR_close,
	__NR_brk,	   __NR_munmap,		 __NR_mremap,	       __NR_madvise,
	__NR_futex,	   __NR_getpid,		 __NR_getrandom,       __NR_clock_gettime,
	__NR_gettimeofday, __NR_rt_sigreturn,	 __NR_restart_syscall, __NR_exit_group,
#ifdef __NR_epoll_wait
	__NR_epoll_wait,
#endif
#ifdef __NR_recv
	__NR_recv,
#endif
#ifdef __NR_mmap2
	__NR_mmap2,	   __NR_clock_gettime64,
#else
	__NR_mmap,
#endif
};

static uint32_t own_architecture(void)
{
	Dl_info program;

	/* The program's ELF header lies where it was loaded. */
	dladdr(permitted, &program);
	return ((const Elf32_Ehdr *)program.dli_fbase)->e_machine |
	       (sizeof(long) == 8 ? __AUDIT_ARCH_64BIT : 0) |
	       (IS_LITTLE_ENDIAN ? __AUDIT_ARCH_LE : 0);
}

bool sandbox_enter(void)
{
	const struct sock_filter start[] = {
		LOAD_FIELD(arch),
		SKIP_IF(own_architecture(), 1),
		REFUSE,
		LOAD_FIELD(nr),
	};
	const struct sock_filter end[] = {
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
	struct sock_filter filter[ARRAY_SIZE(start) + 2 * ARRAY_SIZE(permitted) + ARRAY_SIZE(end)];
	struct sock_filter *next = mempcpy(filter, start, sizeof(start));
	struct sock_fprog program = { ARRAY_SIZE(filter), filter };

	for (size_t i = 0; i < ARRAY_SIZE(permitted); i++) {
		*next++ = (struct sock_filter)SKIP_UNLESS(permitted[i], 1);
		*next++ = (struct sock_filter)PERMIT;
	}
	memcpy(next, end, sizeof(end));
	if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	    !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		return true;
	note("cannot confine the authenticator with seccomp: %s", strerror(errno));
	return false;
}
