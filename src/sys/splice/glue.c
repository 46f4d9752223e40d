// SPDX-License-Identifier: GPL-2.0
/* The other side of a splice: a file, or a struct pipe_inode_info, which bindgen cannot lay out. */

bool bsdpipe_is_message_socket(struct file *file)
{
	struct socket *socket = IS_ENABLED(CONFIG_NET) ? sock_from_file(file) : NULL;

	return socket && socket->type != SOCK_STREAM;
}

bool bsdpipe_is_dax(const struct file *file)
{
	return IS_DAX(file->f_mapping->host);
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

struct bsdpipe_linux_pipe_state {
	unsigned int head, tail, max_usage, readers, writers, files;
};

struct bsdpipe_linux_pipe_storage {
	unsigned long words[sizeof(struct pipe_inode_info) / sizeof(unsigned long)];
};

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
