/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the kernel crate's bindings lack: macros, inline functions, and a few headers.
 * Kbuild runs bindgen on this file.
 */
#ifndef BSDPIPE_GLUE_H
#define BSDPIPE_GLUE_H

#include <asm/ioctls.h>
#include <linux/fdtable.h>
#include <linux/fs.h>
#include <linux/fs_context.h>
#include <linux/ftrace.h>
#include <linux/magic.h>
#include <linux/major.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/pipe_fs_i.h>
#include <linux/poll.h>
#include <linux/pseudo_fs.h>
#include <linux/sched/clock.h>
#include <linux/sched/stat.h>
#include <linux/shrinker.h>
#include <linux/splice.h>

#include <trace/events/bsdpipe.h>
#include <uapi/bsdpipe.h>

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

/* Tasks, locks and timers. */
int bsdpipe_seccomp_mode(void);
bool bsdpipe_need_resched(void);
u64 bsdpipe_local_clock(void);
int bsdpipe_mutex_lock_killable(struct mutex *lock, unsigned int subclass);
struct timespec64 bsdpipe_coarse_time(void);
void bsdpipe_wait_for_zero(u32 *word);
void bsdpipe_store_zero_and_wake(u32 *word);
void bsdpipe_init_delayed_work(struct delayed_work *work, work_func_t function);

/* Each is schedule_timeout(), under the name that /proc/PID/wchan then shows. */
void bsdpipe_read(long timeout);
void bsdpipe_write(long timeout);
void bsdpipe_wait_for_partner(long timeout);

/* The task with the lowest process id from a given one up. */
struct bsdpipe_task {
	int pid; /* 0 if there is none. */
	bool is_current;
	bool is_in_lookup; /* Of a path, which lasts through the open. */
	bool is_interruptible;
	bool is_reclaiming;
};

struct bsdpipe_task bsdpipe_find_task(int from);
struct user_struct *bsdpipe_get_current_user(void);
unsigned long bsdpipe_add_pipe_bufs(struct user_struct *user, unsigned long slots);

/* Hooks. Without CONFIG_DYNAMIC_FTRACE_WITH_ARGS, the first fails. */
struct bsdpipe_ftrace_ops {
#ifdef CONFIG_DYNAMIC_FTRACE_WITH_ARGS
	unsigned long words[sizeof(struct ftrace_ops) / sizeof(unsigned long)];
#endif
};

typedef unsigned long (*bsdpipe_ftrace_callback)(const unsigned long (*arguments)[6], unsigned long body);

int bsdpipe_ftrace_init(struct bsdpipe_ftrace_ops *ops, bsdpipe_ftrace_callback callback, unsigned char *name, int len);
int bsdpipe_ftrace_register(struct bsdpipe_ftrace_ops *ops);
int bsdpipe_ftrace_unregister(struct bsdpipe_ftrace_ops *ops);
void bsdpipe_ftrace_free(struct bsdpipe_ftrace_ops *ops);
int bsdpipe_ftrace_resume(unsigned long a, unsigned long b, unsigned long c, unsigned long d, unsigned long e,
			  unsigned long body);
void bsdpipe_synchronize_rcu_tasks(void);
void bsdpipe_syscall_get_arguments(struct pt_regs *registers, unsigned long *arguments);
int bsdpipe_restart_syscall(void);

/* Memory. */
void bsdpipe_pagefault_disable(void);
void bsdpipe_pagefault_enable(void);
void *bsdpipe_page_address(struct page *page);
struct page *bsdpipe_virt_to_page(const void *address);
unsigned long bsdpipe_untagged_addr(unsigned long address);
bool bsdpipe_page_has_mapping(struct page *page);
int bsdpipe_page_count_acquire(struct page *page);
void bsdpipe_page_ref_inc(struct page *page);
void bsdpipe_put_page(struct page *page);
void bsdpipe_put_page_refs(struct page *page, int count);
bool bsdpipe_user_backed_iter(const struct iov_iter *iter);
struct iovec bsdpipe_iter_iov(const struct iov_iter *iter);
size_t bsdpipe_copy_mc_to_iter(const void *from, size_t len, struct iov_iter *to);
unsigned long bsdpipe_totalram_pages(void);
void *bsdpipe_kvmalloc_array(size_t count, size_t size);
struct kmem_cache *bsdpipe_kmem_cache_create(const char *name, unsigned int size, unsigned int align);
void *bsdpipe_kmem_cache_alloc_lru(struct kmem_cache *cache, struct list_lru *lru);

/* The folio that a page is part of. */
struct bsdpipe_folio {
	size_t size;
	size_t offset; /* Of that page. */
	int references;
	bool is_mapped;
	bool is_device_memory;
};

struct bsdpipe_folio bsdpipe_folio_of(struct page *page);

/* Memory cgroups. */
struct mem_cgroup *bsdpipe_get_memcg(struct mm_struct *mm);
void bsdpipe_put_memcg(struct mem_cgroup *memcg);

/* Files. */
int bsdpipe_label_inode(struct inode *inode, struct inode *parent, struct dentry *dentry);
bool bsdpipe_is_message_socket(struct file *file);
void bsdpipe_allow_inotify(struct file *file);
const struct cred *bsdpipe_override_with_kernel_creds(void);
void bsdpipe_revert_creds(const struct cred *old);
struct file *bsdpipe_open_for_reading(struct vfsmount *mount, const char *name);
bool bsdpipe_is_dax(const struct file *file);
void bsdpipe_file_accessed(struct file *file);
bool bsdpipe_sb_start_write_trylock(struct file *file);
void bsdpipe_sb_end_write(struct file *file);
struct inode *bsdpipe_real_inode(struct file *file);
void bsdpipe_wait_until_thawed(struct inode *inode);
bool bsdpipe_file_start_write_trylock(struct file *file);
void bsdpipe_file_end_write(struct file *file);
void bsdpipe_clear_mode(struct file *file, unsigned int mode);
void bsdpipe_fsnotify_access(struct file *file);
void bsdpipe_fsnotify_modify(struct file *file);

/* Mounting. bsdpipe_fs_parse() gives one of these options, or an error. */
enum { BSDPIPE_OPTION_MODE, BSDPIPE_OPTION_UID, BSDPIPE_OPTION_GID };

void bsdpipe_set_context_operations(struct fs_context *context, const struct fs_context_operations *operations);
void **bsdpipe_context_private(struct fs_context *context);
struct dentry *bsdpipe_context_root(struct fs_context *context);
int bsdpipe_fs_parse(struct fs_context *context, struct fs_parameter *parameter, u32 *value);
int bsdpipe_invalfc(struct fs_context *context, const char *message);

/* Linux's own pipe, whose structure bindgen cannot lay out. */
struct bsdpipe_linux_pipe_state {
	unsigned int head, tail, max_usage, readers, writers, files;
};

struct bsdpipe_linux_pipe_storage {
	unsigned long words[sizeof(struct pipe_inode_info) / sizeof(unsigned long)];
};

void bsdpipe_linux_pipe_init(struct pipe_inode_info *pipe, struct pipe_buffer *slots,
			     const struct bsdpipe_linux_pipe_state *state);
struct bsdpipe_linux_pipe_state bsdpipe_linux_pipe_state(struct pipe_inode_info *pipe);
bool bsdpipe_linux_pipe_has_watch_queue(struct pipe_inode_info *pipe);
struct pipe_buffer *bsdpipe_linux_pipe_buffer(struct pipe_inode_info *pipe, unsigned int slot);
int bsdpipe_pipe_buf_confirm(struct pipe_buffer *buffer);
bool bsdpipe_pipe_buf_get(struct pipe_buffer *buffer);
void bsdpipe_pipe_buf_release(struct pipe_buffer *buffer);
void bsdpipe_linux_pipe_pop(struct pipe_inode_info *pipe);
int bsdpipe_linux_pipe_wait_readable(struct pipe_inode_info *pipe);
int bsdpipe_linux_pipe_wait_writable(struct pipe_inode_info *pipe);
void bsdpipe_linux_pipe_wake_readers(struct pipe_inode_info *pipe);
void bsdpipe_linux_pipe_wake_writers(struct pipe_inode_info *pipe);

#endif /* BSDPIPE_GLUE_H */
