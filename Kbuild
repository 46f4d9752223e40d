# SPDX-License-Identifier: GPL-2.0

obj-m := bsdpipe.o
bsdpipe-y := src/bsdpipe.o
