// SPDX-License-Identifier: GPL-2.0
/*
 * Symbols for the macros and inline functions that Rust cannot call, and the headers that the kernel crate's
 * bindings lack. As with rust/helpers/helpers.c, bindgen reads this file itself, so there are no prototypes.
 */

#include <asm/ioctls.h>
#include <asm/syscall.h>
#include <linux/cgroup.h>
#include <linux/fdtable.h>
#include <linux/fs.h>
#include <linux/fs_context.h>
#include <linux/fs_parser.h>
#include <linux/fsnotify.h>
#include <linux/ftrace.h>
#include <linux/kasan.h>
#include <linux/magic.h>
#include <linux/major.h>
#include <linux/memcontrol.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/net.h>
#include <linux/pid_namespace.h>
#include <linux/pipe_fs_i.h>
#include <linux/poll.h>
#include <linux/proc_fs.h>
#include <linux/pseudo_fs.h>
#include <linux/sched/clock.h>
#include <linux/sched/signal.h>
#include <linux/sched/stat.h>
#include <linux/sched/user.h>
#include <linux/seccomp.h>
#include <linux/security.h>
#include <linux/shrinker.h>
#include <linux/splice.h>
#include <linux/uaccess.h>
#include <linux/uio.h>

#include <trace/events/bsdpipe.h>
#include <uapi/bsdpipe.h>

#if !defined(CONFIG_64BIT) || !defined(CONFIG_MODULE_UNLOAD) || !defined(CONFIG_PROC_FS) || \
	!(defined(CONFIG_SPARSEMEM_VMEMMAP) || defined(CONFIG_FLATMEM))
#error "bsdpipe needs a 64-bit kernel with CONFIG_MODULE_UNLOAD, CONFIG_PROC_FS, and CONFIG_SPARSEMEM_VMEMMAP or CONFIG_FLATMEM"
#endif

#if defined(CONFIG_PREEMPTION) && !defined(CONFIG_TASKS_RCU)
#error "to unload safely from a preemptible kernel, bsdpipe needs CONFIG_TASKS_RCU, which tracing or BPF selects"
#endif

#define BSDPIPE_CONSTANT(name) static const unsigned int BSDPIPE_##name __maybe_unused = (__force unsigned int)name

BSDPIPE_CONSTANT(EPOLLERR);
BSDPIPE_CONSTANT(EPOLLET);
BSDPIPE_CONSTANT(EPOLLEXCLUSIVE);
BSDPIPE_CONSTANT(EPOLLHUP);
BSDPIPE_CONSTANT(EPOLLIN);
BSDPIPE_CONSTANT(EPOLLOUT);
BSDPIPE_CONSTANT(EPOLLRDNORM);
BSDPIPE_CONSTANT(EPOLLWRNORM);
BSDPIPE_CONSTANT(FIONREAD);
BSDPIPE_CONSTANT(FMODE_CAN_ODIRECT);
BSDPIPE_CONSTANT(FMODE_NOWAIT);
BSDPIPE_CONSTANT(FMODE_PREAD);
BSDPIPE_CONSTANT(FMODE_PWRITE);
BSDPIPE_CONSTANT(FMODE_READ);
BSDPIPE_CONSTANT(FMODE_WRITE);
BSDPIPE_CONSTANT(FOLL_NOFAULT);
BSDPIPE_CONSTANT(F_GETPIPE_SZ);
BSDPIPE_CONSTANT(F_SETPIPE_SZ);
BSDPIPE_CONSTANT(HZ);
BSDPIPE_CONSTANT(IOCB_NOSIGNAL);
BSDPIPE_CONSTANT(IOCB_NOWAIT);
BSDPIPE_CONSTANT(MAX_RW_COUNT);
BSDPIPE_CONSTANT(MISC_MAJOR);
BSDPIPE_CONSTANT(FUSE_MINOR);
BSDPIPE_CONSTANT(MINORBITS);
BSDPIPE_CONSTANT(PIPEFS_MAGIC);
BSDPIPE_CONSTANT(PIPE_BUF_FLAG_CAN_MERGE);
BSDPIPE_CONSTANT(PIPE_BUF_FLAG_PACKET);
BSDPIPE_CONSTANT(SHRINKER_MEMCG_AWARE);
BSDPIPE_CONSTANT(SHRINKER_NUMA_AWARE);
BSDPIPE_CONSTANT(SPLICE_F_ALL);
BSDPIPE_CONSTANT(SPLICE_F_NONBLOCK);
BSDPIPE_CONSTANT(S_ANON_INODE);
BSDPIPE_CONSTANT(S_IALLUGO);
BSDPIPE_CONSTANT(S_PRIVATE);
/* In Linux 7.2 the kernel crate gives this one the value of VM_MAYEXEC. */
BSDPIPE_CONSTANT(__GFP_ACCOUNT);
BSDPIPE_CONSTANT(__GFP_COMP);
enum { BSDPIPE_SHRINK_EMPTY = (long)SHRINK_EMPTY };

int bsdpipe_seccomp_mode(void)
{
	return seccomp_mode(&current->seccomp);
}

bool bsdpipe_fatal_signal_pending(void)
{
	return fatal_signal_pending(current);
}

bool bsdpipe_need_resched(void)
{
	return need_resched();
}

u64 bsdpipe_local_clock(void)
{
	return local_clock();
}

/* ktime_get_coarse_real_ts64_mg() is not exported, but is what an inode without multigrain times gets. */
struct timespec64 bsdpipe_coarse_time(void)
{
	static struct super_block sb = { .s_time_gran = 1, .s_time_min = TIME64_MIN, .s_time_max = TIME64_MAX };
	static struct inode inode = { .i_sb = &sb };

	return current_time(&inode);
}

struct bsdpipe_task {
	int pid; /* 0 if there is none. */
	bool is_current;
	bool is_in_lookup; /* Of a path, which lasts through the open. */
	bool is_interruptible;
	bool is_reclaiming;
};

/* The task with the lowest process id from a given one up. */
struct bsdpipe_task bsdpipe_find_task(int from)
{
	guard(rcu)();
	struct pid *pid = find_ge_pid(from, &init_pid_ns);
	struct task_struct *task = pid_task(pid, PIDTYPE_PID) ?: current;

	return (struct bsdpipe_task){
		pid_nr(pid), task == current, smp_load_acquire(&task->nameidata),
		smp_load_acquire(&task->__state) & TASK_INTERRUPTIBLE, READ_ONCE(task->flags) & PF_MEMALLOC,
	};
}

struct bsdpipe_process bsdpipe_current_process(struct pid_namespace *namespace)
{
	struct bsdpipe_process process = { task_tgid_nr_ns(current, namespace) };

	guard(rcu)();
	strscpy_pad((char *)process.comm, (pid_alive(current) ? current->group_leader : current)->comm, sizeof(process.comm));
	return process;
}

#ifdef CONFIG_CGROUPS
struct cgroup *bsdpipe_current_cgroup(void)
{
	return task_dfl_cgroup(current);
}

/* The name of its ancestor at a depth, or NULL past its own. */
const char *bsdpipe_cgroup_name(struct cgroup *cgroup, int level)
{
	return level <= cgroup->level ? rcu_dereference(cgroup->ancestors[level]->kn->name) : NULL;
}
#endif

#include "sync/glue.c"
#include "mm/glue.c"
#include "splice/glue.c"
#include "fs/glue.c"
#include "ftrace/glue.c"
