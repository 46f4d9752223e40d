// SPDX-License-Identifier: GPL-2.0
/* Locks, sleeps and work items. */

int bsdpipe_mutex_lock_killable(struct mutex *lock, unsigned int subclass)
{
	return mutex_lock_killable_nested(lock, subclass);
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

/*
 * schedule_timeout(), under the name that /proc/PID/wchan then shows.
 * The assembly keeps the compiler from making a tail call, and from merging the three functions.
 */
#define WAIT_CHANNEL(name)                       \
	noinline void name(long timeout)         \
	{                                        \
		schedule_timeout(timeout);       \
		asm volatile("/* " #name " */"); \
	}

WAIT_CHANNEL(bsdpipe_read)
WAIT_CHANNEL(bsdpipe_write)
WAIT_CHANNEL(bsdpipe_wait_for_partner)

void bsdpipe_synchronize_rcu_tasks(void)
{
	synchronize_rcu_tasks();
}
