# SPDX-License-Identifier: GPL-2.0
# Run with -j3. Two inner makes share three job slots through the outer one's pipe.

jobs := $(addprefix job-,1 2 3 4 5 6)

all: left right
	echo "$$(ls done-* | wc -l) jobs, at most $$(sort -n done-* | tail -n 1) at once"

left right:
	$(MAKE) --file $(MAKEFILE_LIST) side=$@ $(jobs)

# No job ends until three have run at once, which takes a token from the pipe.
$(jobs):
	: >running-$(side)-$@; \
	until set -- running-*; [ $$# -ge 3 ] || [ -e full ]; do sleep 0.05; done; \
	: >full; echo $$# >done-$(side)-$@; rm running-$(side)-$@
