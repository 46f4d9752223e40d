// SPDX-License-Identifier: GPL-2.0
/* Pages, copies, allocations and pipe buffers. */

void bsdpipe_pagefault_disable(void)
{
	pagefault_disable();
}

void bsdpipe_pagefault_enable(void)
{
	pagefault_enable();
}

/* Without its KASAN tag, since a copy may go on into the next page. */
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

/* The folio that a page is part of. */
struct bsdpipe_folio {
	size_t size;
	size_t offset; /* Of that page. */
	int references;
	bool is_mapped;
	bool is_device_memory;
};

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
