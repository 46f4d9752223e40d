# SPDX-License-Identifier: GPL-2.0

obj-m := bsdpipe.o
bsdpipe-y := src/bsdpipe.o src/sys/glue.o src/sys/tracepoints.o version.o

ccflags-y := -I$(src)/include
CFLAGS_src/sys/glue.o := -Wno-missing-prototypes -Wno-missing-declarations
# For IS_TESTED in src/sys/ftrace/pipe_calls.rs alone. All else asks what the kernel has, so that a new series may build.
rustflags-y := --cfg=linux_$(VERSION)_$(PATCHLEVEL)

# Rust has no #ifdef, so its probes are here. A wrong answer to this one cannot pass, as rustc checks the type.
create_with_bool := [(][*]create[)][^;]*bool
rustflags-y += $(shell grep -qz '$(create_with_bool)' $(srctree)/include/linux/fs.h && echo --cfg=create_takes_exclusive)
# A macro of the kernel crate includes this file, which packaged headers such as Arch's leave out.
rustflags-y += $(if $(wildcard $(objtree)/rust/kernel/generated_arch_static_branch_asm.rs),--cfg=has_static_branch_asm)

# modpost makes srcversion of each object's main source alone, so this one has a checksum of them all.
define filechk_version
	echo '#include <linux/module.h>'; sed -n 's/^version = \(.*\)/MODULE_VERSION(\1);/p' $(src)/Cargo.toml; \
	sum=$$(find $(src)/src $(src)/include -name '*.rs' -o -name '*.[ch]' | LC_ALL=C sort | xargs cat | cksum); \
	echo "MODULE_INFO(sources, \"$$sum\");"
endef

clean-files := version.c
$(obj)/version.c: FORCE
	$(call filechk,version)

# The Rust side of src/sys/glue.c, and through it of the ABI. Other kernel types come from the kernel crate.
glue_items := bsdpipe_.* BSDPIPE_.* __this_module __tracepoint_bsdpipe_.* rust_do_trace_bsdpipe_.* \
	add_to_pipe close_fd fs_context_operations get_tree_nodev init_pseudo \
	nosteal_pipe_buf_ops pipe_buffer pipe_lock pipe_unlock proc_create_single_data proc_remove \
	pseudo_fs_context single_task_running
glue_opaque := fs_parameter pipe_buf_operations proc_dir_entry

quiet_cmd_glue = BINDGEN $@
      cmd_glue = $(BINDGEN) $< --output $@ --rust-target 1.82 --use-core --ctypes-prefix kernel::ffi \
	--no-layout-tests --no-derive-debug --no-doc-comments --no-prepend-enum-name --no-recursive-allowlist \
	$(foreach item,$(glue_items) $(glue_opaque),--allowlist-item '$(item)') \
	--with-derive-custom-struct 'bsdpipe_(process|record)=Clone,Copy,Default' $(addprefix --opaque-type ,$(glue_opaque)) \
	-- -Wp,-MMD,$(depfile) $(NOSTDINC_FLAGS) $(LINUXINCLUDE) $(ccflags-y) \
	-include $(srctree)/include/linux/compiler_types.h $(filter -D% -std=%,$(KBUILD_CPPFLAGS) $(KBUILD_CFLAGS)) \
	--target=$(shell $(CC) $(CLANG_FLAGS) -dumpmachine) -DMODULE -D__BINDGEN__ -fms-extensions -fno-builtin -w

targets += glue.rs
$(obj)/glue.rs: $(src)/src/sys/glue.c FORCE
	$(call if_changed_dep,glue)

$(obj)/src/bsdpipe.o $(obj)/doc: $(obj)/glue.rs
$(obj)/src/bsdpipe.o $(obj)/doc: export BSDPIPE_GLUE := $(abspath $(obj)/glue.rs)

# The kernel has no rule that documents a module. With BSDPIPE_DOC=y this one does, into doc/.
quiet_cmd_doc = RUSTDOC $@
      cmd_doc = OBJTREE=$(abspath $(objtree)) RUST_MODFILE=bsdpipe $(RUSTDOC) $< --output $@ --document-private-items \
	$(filter-out --remap-path-%,$(rust_flags)) -Dwarnings -Arustdoc::private_intra_doc_links \
	--cfg MODULE -Zunstable-options --sysroot=/dev/null -L $(objtree)/rust \
	-Zcrate-attr=no_std -Zcrate-attr='feature($(rust_allowed_features))' --extern kernel --extern pin_init

always-$(BSDPIPE_DOC) += doc
$(obj)/doc: $(src)/src/bsdpipe.rs FORCE
	$(call cmd,doc)
