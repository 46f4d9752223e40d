// SPDX-License-Identifier: GPL-2.0
/* Symbols for the macros and inline functions that Rust cannot call. */

#include <linux/fs_parser.h>
#include <linux/fsnotify.h>
#include <linux/kasan.h>
#include <linux/memcontrol.h>
#include <linux/mm.h>
#include <linux/net.h>
#include <linux/pid_namespace.h>
#include <linux/sched/signal.h>
#include <linux/sched/user.h>
#include <linux/seccomp.h>
#include <linux/security.h>
#include <linux/uaccess.h>
#include <linux/uio.h>

#include "glue.h"

#if !defined(CONFIG_64BIT) || !defined(CONFIG_MODULE_UNLOAD) || \
	!(defined(CONFIG_SPARSEMEM_VMEMMAP) || defined(CONFIG_FLATMEM))
#error "bsdpipe needs a 64-bit kernel with CONFIG_MODULE_UNLOAD, and CONFIG_SPARSEMEM_VMEMMAP or CONFIG_FLATMEM"
#endif

int bsdpipe_seccomp_mode(void)
{
	return seccomp_mode(&current->seccomp);
}

bool bsdpipe_need_resched(void)
{
	return need_resched();
}

u64 bsdpipe_local_clock(void)
{
	return local_clock();
}

int bsdpipe_mutex_lock_killable(struct mutex *lock, unsigned int subclass)
{
	return mutex_lock_killable_nested(lock, subclass);
}

/* ktime_get_coarse_real_ts64_mg() is not exported, but is what an inode without multigrain times gets. */
struct timespec64 bsdpipe_coarse_time(void)
{
	static struct super_block sb = { .s_time_gran = 1, .s_time_min = TIME64_MIN, .s_time_max = TIME64_MAX };
	static struct inode inode = { .i_sb = &sb };

	return current_time(&inode);
}

void bsdpipe_wait_for_zero(u32 *word)
{
	wait_var_event(word, !READ_ONCE(*word));
}

void bsdpipe_store_zero_and_wake(u32 *word)
{
	store_release_wake_up(word, 0);
}

void bsdpipe_init_delayed_work(struct delayed_work *work, work_func_t function)
{
	INIT_DELAYED_WORK(work, function);
}

/* The assembly keeps the compiler from making a tail call, and from merging the three. */
#define WAIT_CHANNEL(name)                       \
	noinline void name(long timeout)         \
	{                                        \
		schedule_timeout(timeout);       \
		asm volatile("/* " #name " */"); \
	}

WAIT_CHANNEL(bsdpipe_read)
WAIT_CHANNEL(bsdpipe_write)
WAIT_CHANNEL(bsdpipe_wait_for_partner)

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

struct user_struct *bsdpipe_get_current_user(void)
{
	return get_current_user();
}

unsigned long bsdpipe_add_pipe_bufs(struct user_struct *user, unsigned long slots)
{
	return atomic_long_add_return(slots, &user->pipe_bufs);
}

void bsdpipe_pagefault_disable(void)
{
	pagefault_disable();
}

void bsdpipe_pagefault_enable(void)
{
	pagefault_enable();
}

/* Without its tag, since a copy may go on into the next page. */
void *bsdpipe_page_address(struct page *page)
{
	return kasan_reset_tag(page_address(page));
}

struct page *bsdpipe_virt_to_page(const void *address)
{
	return virt_to_page(address);
}

unsigned long bsdpipe_untagged_addr(unsigned long address)
{
	return untagged_addr(address);
}

bool bsdpipe_page_has_mapping(struct page *page)
{
	return READ_ONCE(page_folio(page)->mapping);
}

int bsdpipe_page_count_acquire(struct page *page)
{
	return atomic_read_acquire(&page->_refcount);
}

void bsdpipe_page_ref_inc(struct page *page)
{
	page_ref_inc(page);
}

/* For the first page of a folio. */
void bsdpipe_put_page(struct page *page)
{
	folio_put((struct folio *)page);
}

void bsdpipe_put_page_refs(struct page *page, int count)
{
	folio_put_refs(page_folio(page), count);
}

struct bsdpipe_folio bsdpipe_folio_of(struct page *page)
{
	struct folio *folio = page_folio(page);

	return (struct bsdpipe_folio){
		folio_size(folio), folio_page_idx(folio, page) * PAGE_SIZE, folio_ref_count(folio), folio_mapped(folio),
		folio_is_zone_device(folio),
	};
}

bool bsdpipe_user_backed_iter(const struct iov_iter *iter)
{
	return user_backed_iter(iter);
}

struct iovec bsdpipe_iter_iov(const struct iov_iter *iter)
{
	return (struct iovec){ iter_iov_addr(iter), iter_iov_len(iter) };
}

size_t bsdpipe_copy_mc_to_iter(const void *from, size_t len, struct iov_iter *to)
{
	return _copy_mc_to_iter(from, len, to);
}

unsigned long bsdpipe_totalram_pages(void)
{
	return totalram_pages();
}

void *bsdpipe_kvmalloc_array(size_t count, size_t size)
{
	return kvmalloc_array(count, size, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
}

struct kmem_cache *bsdpipe_kmem_cache_create(const char *name, unsigned int size, unsigned int align)
{
	return kmem_cache_create(name, size, align, SLAB_ACCOUNT, NULL);
}

void *bsdpipe_kmem_cache_alloc_lru(struct kmem_cache *cache, struct list_lru *lru)
{
	return kmem_cache_alloc_lru(cache, lru, GFP_KERNEL_ACCOUNT);
}

struct mem_cgroup *bsdpipe_get_memcg(struct mm_struct *mm)
{
	return get_mem_cgroup_from_mm(mm);
}

void bsdpipe_put_memcg(struct mem_cgroup *memcg)
{
	mem_cgroup_put(memcg);
}

int bsdpipe_label_inode(struct inode *inode, struct inode *parent, struct dentry *dentry)
{
	return security_inode_init_security(inode, parent, &dentry->d_name, NULL, NULL);
}

bool bsdpipe_is_message_socket(struct file *file)
{
	struct socket *socket = IS_ENABLED(CONFIG_NET) ? sock_from_file(file) : NULL;

	return socket && socket->type != SOCK_STREAM;
}

void bsdpipe_allow_inotify(struct file *file)
{
	file_set_fsnotify_mode(file, FMODE_NONOTIFY_PERM);
}

const struct cred *bsdpipe_override_with_kernel_creds(void)
{
	return override_creds(kernel_cred());
}

void bsdpipe_revert_creds(const struct cred *old)
{
	revert_creds(old);
}

struct file *bsdpipe_open_for_reading(struct vfsmount *mount, const char *name)
{
	return file_open_root_mnt(mount, name, O_RDONLY, 0);
}

bool bsdpipe_is_dax(const struct file *file)
{
	return IS_DAX(file->f_mapping->host);
}

void bsdpipe_file_accessed(struct file *file)
{
	file_accessed(file);
}

bool bsdpipe_sb_start_write_trylock(struct file *file)
{
	return sb_start_write_trylock(file_inode(file)->i_sb);
}

void bsdpipe_sb_end_write(struct file *file)
{
	sb_end_write(file_inode(file)->i_sb);
}

struct inode *bsdpipe_real_inode(struct file *file)
{
	return d_real_inode(file->f_path.dentry);
}

void bsdpipe_wait_until_thawed(struct inode *inode)
{
	sb_start_write(inode->i_sb);
	sb_end_write(inode->i_sb);
}

bool bsdpipe_file_start_write_trylock(struct file *file)
{
	return file_start_write_trylock(file);
}

void bsdpipe_file_end_write(struct file *file)
{
	file_end_write(file);
}

void bsdpipe_clear_mode(struct file *file, unsigned int mode)
{
	set_mask_bits(&file->f_mode, (__force fmode_t)mode, 0);
}

void bsdpipe_fsnotify_access(struct file *file)
{
	fsnotify_access(file);
}

void bsdpipe_fsnotify_modify(struct file *file)
{
	fsnotify_modify(file);
}

void bsdpipe_set_context_operations(struct fs_context *context, const struct fs_context_operations *operations)
{
	context->ops = operations;
}

void **bsdpipe_context_private(struct fs_context *context)
{
	return &context->fs_private;
}

struct dentry *bsdpipe_context_root(struct fs_context *context)
{
	return context->root;
}

int bsdpipe_fs_parse(struct fs_context *context, struct fs_parameter *parameter, u32 *value)
{
	static const struct fs_parameter_spec options[] = {
		fsparam_u32oct("mode", BSDPIPE_OPTION_MODE),
		fsparam_uid("uid", BSDPIPE_OPTION_UID),
		fsparam_gid("gid", BSDPIPE_OPTION_GID),
		{}
	};
	struct fs_parse_result result = {};
	int option = fs_parse(context, options, parameter, &result);

	/* In the union, a kuid_t and a kgid_t are this number too. */
	*value = result.uint_32;
	return option;
}

int bsdpipe_invalfc(struct fs_context *context, const char *message)
{
	return invalfc(context, "%s", message);
}

/*
 * Releasing a buffer that Linux's write() made may leave its page in the pipe, as a spare.
 * A pipe whose places for spares look taken is never changed by that, and needs no cleaning up.
 */
#ifdef PIPE_PREALLOC_MAX
#define NO_SPARES .prealloc.count = PIPE_PREALLOC_MAX
#else
#define NO_SPARES .tmp_page = { LIST_POISON1, LIST_POISON1 }
static_assert(sizeof_field(struct pipe_inode_info, tmp_page) == 2 * sizeof(struct page *));
#endif

/* For the operations of a buffer that is in no pipe of Linux's. */
static struct pipe_inode_info no_pipe = { NO_SPARES };

void bsdpipe_linux_pipe_init(struct pipe_inode_info *pipe, struct pipe_buffer *slots,
			     const struct bsdpipe_linux_pipe_state *state)
{
	*pipe = (struct pipe_inode_info){
		.head = state->head, .tail = state->tail, .max_usage = state->max_usage, .ring_size = state->max_usage,
		.readers = state->readers, .writers = state->writers, .files = state->files, .bufs = slots, NO_SPARES,
	};
	mutex_init(&pipe->mutex);
	init_waitqueue_head(&pipe->rd_wait);
	init_waitqueue_head(&pipe->wr_wait);
}

struct bsdpipe_linux_pipe_state bsdpipe_linux_pipe_state(struct pipe_inode_info *pipe)
{
	return (struct bsdpipe_linux_pipe_state){
		pipe->head, pipe->tail, pipe->max_usage, pipe->readers, pipe->writers, READ_ONCE(pipe->files),
	};
}

bool bsdpipe_linux_pipe_has_watch_queue(struct pipe_inode_info *pipe)
{
	return pipe_has_watch_queue(pipe);
}

struct pipe_buffer *bsdpipe_linux_pipe_buffer(struct pipe_inode_info *pipe, unsigned int slot)
{
	return pipe_buf(pipe, slot);
}

int bsdpipe_pipe_buf_confirm(struct pipe_buffer *buffer)
{
	return pipe_buf_confirm(&no_pipe, buffer);
}

bool bsdpipe_pipe_buf_get(struct pipe_buffer *buffer)
{
	return pipe_buf_get(&no_pipe, buffer);
}

void bsdpipe_pipe_buf_release(struct pipe_buffer *buffer)
{
	pipe_buf_release(&no_pipe, buffer);
}

void bsdpipe_linux_pipe_pop(struct pipe_inode_info *pipe)
{
	pipe_buf_release(pipe, pipe_buf(pipe, pipe->tail));
	pipe->tail++;
}

int bsdpipe_linux_pipe_wait_readable(struct pipe_inode_info *pipe)
{
	return wait_event_interruptible(pipe->rd_wait, !pipe_is_empty(pipe) || !READ_ONCE(pipe->writers));
}

int bsdpipe_linux_pipe_wait_writable(struct pipe_inode_info *pipe)
{
	return wait_event_interruptible(pipe->wr_wait, !pipe_is_full(pipe) || !READ_ONCE(pipe->readers));
}

void bsdpipe_linux_pipe_wake_readers(struct pipe_inode_info *pipe)
{
	wake_up_interruptible(&pipe->rd_wait);
	kill_fasync(&pipe->fasync_readers, SIGIO, POLL_IN);
}

void bsdpipe_linux_pipe_wake_writers(struct pipe_inode_info *pipe)
{
	wake_up_interruptible(&pipe->wr_wait);
	kill_fasync(&pipe->fasync_writers, SIGIO, POLL_OUT);
}
