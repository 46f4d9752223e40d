// SPDX-License-Identifier: GPL-2.0
/* Hooks. A kernel without ftrace can build the module, and then each of them fails with ENOSYS. */

struct bsdpipe_ftrace_ops {
#ifdef CONFIG_DYNAMIC_FTRACE_WITH_ARGS
	unsigned long words[sizeof(struct ftrace_ops) / sizeof(unsigned long)];
#endif
};

typedef unsigned long (*bsdpipe_ftrace_callback)(const unsigned long (*arguments)[6], unsigned long body);

#ifdef CONFIG_DYNAMIC_FTRACE_WITH_ARGS
static void notrace call_back(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
			      struct ftrace_regs *registers)
{
	bsdpipe_ftrace_callback callback = ops->private;
	const unsigned long arguments[] = {
		ftrace_regs_get_argument(registers, 0), ftrace_regs_get_argument(registers, 1),
		ftrace_regs_get_argument(registers, 2), ftrace_regs_get_argument(registers, 3),
		ftrace_regs_get_argument(registers, 4), ftrace_regs_get_argument(registers, 5),
	};

	ftrace_regs_set_instruction_pointer(registers,
					    callback(&arguments, ftrace_regs_get_instruction_pointer(registers)));
}

#define WITH_FTRACE(call) call
#else
#define WITH_FTRACE(call) (-ENOSYS)
#endif

int bsdpipe_ftrace_init(struct bsdpipe_ftrace_ops *ops, bsdpipe_ftrace_callback callback, unsigned char *name, int len)
{
#ifdef CONFIG_DYNAMIC_FTRACE_WITH_ARGS
	*(struct ftrace_ops *)ops = (struct ftrace_ops){
		.func = call_back, .flags = FTRACE_OPS_FL_IPMODIFY | FTRACE_OPS_FL_PERMANENT, .private = callback,
	};
#endif
	return WITH_FTRACE(ftrace_set_filter((struct ftrace_ops *)ops, name, len, 1));
}

int bsdpipe_ftrace_register(struct bsdpipe_ftrace_ops *ops)
{
	return WITH_FTRACE(register_ftrace_function((struct ftrace_ops *)ops));
}

int bsdpipe_ftrace_unregister(struct bsdpipe_ftrace_ops *ops)
{
	return WITH_FTRACE(unregister_ftrace_function((struct ftrace_ops *)ops));
}

void bsdpipe_ftrace_free(struct bsdpipe_ftrace_ops *ops)
{
	(void)WITH_FTRACE(ftrace_free_filter((struct ftrace_ops *)ops));
}

/* It is only called while it is hooked, and then does not run. */
noinline int bsdpipe_ftrace_resume(unsigned long a, unsigned long b, unsigned long c, unsigned long d, unsigned long e,
				   unsigned long body)
{
	return -ENOSYS;
}

void bsdpipe_syscall_get_arguments(struct pt_regs *registers, unsigned long *arguments)
{
	syscall_get_arguments(current, registers, arguments);
}

int bsdpipe_restart_syscall(void)
{
	return restart_syscall();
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

struct user_struct *bsdpipe_get_current_user(void)
{
	return get_current_user();
}

unsigned long bsdpipe_add_pipe_bufs(struct user_struct *user, unsigned long slots)
{
	return atomic_long_add_return(slots, &user->pipe_bufs);
}
