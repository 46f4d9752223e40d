/* SPDX-License-Identifier: GPL-2.0 */
/* The trace events, which only C's macros can define. src/platform/linux.rs fires them. */

#undef TRACE_SYSTEM
#define TRACE_SYSTEM bsdpipe

#if !defined(_TRACE_BSDPIPE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _TRACE_BSDPIPE_H

#include <linux/tracepoint.h>

TRACE_EVENT(bsdpipe_ring,
	TP_PROTO(size_t pipe, size_t bytes, const char *why),
	TP_ARGS(pipe, bytes, why),
	TP_STRUCT__entry(
		__field(size_t, pipe)
		__field(size_t, bytes)
		__string(why, why)
	),
	TP_fast_assign(
		__entry->pipe = pipe;
		__entry->bytes = bytes;
		__assign_str(why);
	),
	TP_printk("pipe=%zu bytes=%zu why=%s", __entry->pipe, __entry->bytes, __get_str(why))
);

TRACE_EVENT(bsdpipe_direct,
	TP_PROTO(size_t pipe, size_t bytes),
	TP_ARGS(pipe, bytes),
	TP_STRUCT__entry(
		__field(size_t, pipe)
		__field(size_t, bytes)
	),
	TP_fast_assign(
		__entry->pipe = pipe;
		__entry->bytes = bytes;
	),
	TP_printk("pipe=%zu bytes=%zu", __entry->pipe, __entry->bytes)
);

TRACE_EVENT(bsdpipe_pages,
	TP_PROTO(size_t pipe, size_t bytes, const char *how),
	TP_ARGS(pipe, bytes, how),
	TP_STRUCT__entry(
		__field(size_t, pipe)
		__field(size_t, bytes)
		__string(how, how)
	),
	TP_fast_assign(
		__entry->pipe = pipe;
		__entry->bytes = bytes;
		__assign_str(how);
	),
	TP_printk("pipe=%zu bytes=%zu how=%s", __entry->pipe, __entry->bytes, __get_str(how))
);

TRACE_EVENT(bsdpipe_recall,
	TP_PROTO(size_t pipe, size_t left, size_t kept, const char *why),
	TP_ARGS(pipe, left, kept, why),
	TP_STRUCT__entry(
		__field(size_t, pipe)
		__field(size_t, left)
		__field(size_t, kept)
		__string(why, why)
	),
	TP_fast_assign(
		__entry->pipe = pipe;
		__entry->left = left;
		__entry->kept = kept;
		__assign_str(why);
	),
	TP_printk("pipe=%zu left=%zu kept=%zu why=%s", __entry->pipe, __entry->left, __entry->kept, __get_str(why))
);

TRACE_EVENT(bsdpipe_spin,
	TP_PROTO(size_t pipe, const char *awaits, size_t ns, bool came),
	TP_ARGS(pipe, awaits, ns, came),
	TP_STRUCT__entry(
		__field(size_t, pipe)
		__string(awaits, awaits)
		__field(size_t, ns)
		__field(bool, came)
	),
	TP_fast_assign(
		__entry->pipe = pipe;
		__assign_str(awaits);
		__entry->ns = ns;
		__entry->came = came;
	),
	TP_printk("pipe=%zu awaits=%s ns=%zu came=%d", __entry->pipe, __get_str(awaits), __entry->ns, __entry->came)
);

TRACE_EVENT(bsdpipe_sleep,
	TP_PROTO(size_t pipe, const char *awaits),
	TP_ARGS(pipe, awaits),
	TP_STRUCT__entry(
		__field(size_t, pipe)
		__string(awaits, awaits)
	),
	TP_fast_assign(
		__entry->pipe = pipe;
		__assign_str(awaits);
	),
	TP_printk("pipe=%zu awaits=%s", __entry->pipe, __get_str(awaits))
);

#endif /* _TRACE_BSDPIPE_H */

#include <trace/define_trace.h>
