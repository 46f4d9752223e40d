// SPDX-License-Identifier: GPL-2.0
/* Open files, inodes and mounting. */

int bsdpipe_label_inode(struct inode *inode, struct inode *parent, struct dentry *dentry)
{
	return security_inode_init_security(inode, parent, &dentry->d_name, NULL, NULL);
}

void bsdpipe_allow_inotify(struct file *file)
{
	file_set_fsnotify_mode(file, FMODE_NONOTIFY_PERM);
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

enum { BSDPIPE_OPTION_MODE, BSDPIPE_OPTION_UID, BSDPIPE_OPTION_GID };

/* Gives one of those options, or an error. */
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
