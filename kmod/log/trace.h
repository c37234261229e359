/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM weir

#if !defined(WEIR_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define WEIR_TRACE_H

#include <linux/tracepoint.h>

#include "log/partition.h"

/* Not __string(), whose assignment differs between kernels. */
#define __name(item, text) __dynamic_array(char, item, strlen(text) + 1)
#define __assign_name(item, text) strscpy(__get_str(item), text, __get_dynamic_array_len(item))

/* The kernel has appended a batch. It does not see those of direct producers. */
TRACE_EVENT(weir_append,
	    TP_PROTO(const struct weir_partition *part, const struct weir_chunk *chunk),
	    TP_ARGS(part, chunk),
	    TP_STRUCT__entry(__name(topic, part->topic->name)
			     __field(u32, partition)
			     __field(u64, offset)
			     __field(u32, count)
			     __field(u32, bytes)
			     __field(u32, sender)),
	    TP_fast_assign(__assign_name(topic, part->topic->name);
			   __entry->partition = part->index;
			   __entry->offset = chunk->offset;
			   __entry->count = chunk->count;
			   __entry->bytes = chunk->length;
			   __entry->sender =
				le32_to_cpu(((struct weir_batch_header *)chunk->data)->pid);),
	    TP_printk("topic=%s partition=%u offset=%llu count=%u bytes=%u sender=%u",
		      __get_str(topic), __entry->partition, __entry->offset, __entry->count,
		      __entry->bytes, __entry->sender));

TRACE_EVENT(weir_roll,
	    TP_PROTO(const struct weir_partition *part, const struct weir_segment *segment),
	    TP_ARGS(part, segment),
	    TP_STRUCT__entry(__name(topic, part->topic->name)
			     __field(u32, partition)
			     __field(u64, offset)
			     __field(u32, size)
			     __field(u32, segments)),
	    TP_fast_assign(__assign_name(topic, part->topic->name);
			   __entry->partition = part->index;
			   __entry->offset = segment->base;
			   __entry->size = segment->size;
			   __entry->segments = part->ring.nr;),
	    TP_printk("topic=%s partition=%u offset=%llu size=%u segments=%u", __get_str(topic),
		      __entry->partition, __entry->offset, __entry->size, __entry->segments));

TRACE_EVENT(weir_flush,
	    TP_PROTO(const struct weir_partition *part, u64 end, ktime_t took),
	    TP_ARGS(part, end, took),
	    TP_STRUCT__entry(__name(topic, part->topic->name)
			     __field(u32, partition)
			     __field(u64, offset)
			     __field(u64, count)
			     __field(s64, us)
			     __field(bool, failed)),
	    TP_fast_assign(__assign_name(topic, part->topic->name);
			   __entry->partition = part->index;
			   __entry->offset = part->flusher.flushed;
			   __entry->count = end - part->flusher.flushed;
			   __entry->us = ktime_to_us(took);
			   __entry->failed = part->flusher.bad_end > part->flusher.flushed;),
	    TP_printk("topic=%s partition=%u offset=%llu count=%llu us=%lld failed=%d",
		      __get_str(topic), __entry->partition, __entry->offset, __entry->count,
		      __entry->us, __entry->failed));

TRACE_EVENT(weir_rebalance,
	    TP_PROTO(const char *group, kuid_t uid, u32 members),
	    TP_ARGS(group, uid, members),
	    TP_STRUCT__entry(__name(name, group)
			     __field(u32, uid)
			     __field(u32, members)),
	    TP_fast_assign(__assign_name(name, group);
			   __entry->uid = from_kuid(&init_user_ns, uid);
			   __entry->members = members;),
	    TP_printk("group=%s uid=%u members=%u", __get_str(name), __entry->uid,
		      __entry->members));

#endif /* WEIR_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH log
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
