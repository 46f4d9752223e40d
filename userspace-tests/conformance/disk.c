// SPDX-License-Identifier: GPL-2.0
/* An ext4 file system, for what tmpfs lacks: O_DIRECT's rules of alignment, and freezing. */
#include <linux/fs.h>
#include <sys/mount.h>

#include "case.h"

/* vm/boot gives the disk this serial number, so no other machine's disk is ever formatted. */
#define IS_SCRATCH "grep -qsw bsdpipe-scratch /sys/block/nvme0n1/device/serial"
#define DEVICE_PATH "/dev/nvme0n1"

bool mount_disk(void)
{
	if (access(DISK, F_OK) == 0)
		return true;
	if (system(IS_SCRATCH) != 0)
		return false;
	MUST(system("mkfs.ext4 -qF -b 4096 -O ^has_journal " DEVICE_PATH " >/dev/null") == 0);
	TRY(mkdir(DISK, 0755));
	TRY(mount(DEVICE_PATH, DISK, "ext4", 0, NULL));
	return true;
}

static int ask_disk(unsigned long request)
{
	int root = TRY(open(DISK, O_RDONLY)), result = ioctl(root, request, 0);

	close(root);
	return result;
}

void freeze_disk(void)
{
	TRY(ask_disk(FIFREEZE));
}

void thaw_disk(void)
{
	MUST(ask_disk(FITHAW) == 0 || errno == EINVAL);
}
