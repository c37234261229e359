// SPDX-License-Identifier: MIT
#include "base.h"

static const char *const texts[] = {
	[E2BIG] = "a struct uses fields that this version of weir does not know",
	[EACCES] = "permission denied by the topic's owner and mode",
	[EAGAIN] = "not possible without waiting",
	[EALREADY] = "the producer's name or id has stored that sequence number already",
	[EBADF] = "no such topic in this handle, or its node is not open for this",
	[EBADMSG] = "damaged records were skipped",
	[EBUSY] =
		"a reservation or transaction is open, a callback is running, or the group is in use",
	[ECANCELED] = "the transaction was aborted",
	[ECONNREFUSED] = "the topic is held for its owner's groups; it must declare another user's",
	[EDOM] = "a job's delay must be milliseconds, up to ten years, and its time before 2100",
	[EDQUOT] = "a limit per user was reached; see /sys/module/weir/parameters",
	[EEXIST] = "the topic has joined already",
	[EFBIG] =
		"a transaction is over 128 MiB, an append over 64 MiB, or either over half a partition",
	[EHOSTDOWN] = "too few of the topic's followers are in sync; nothing was stored",
	[EIDRM] = "the partition does not know the producer id, and its sequence is not 0",
	[EILSEQ] = "the sequence number is not the producer id's next",
	[EINVAL] = "invalid argument, option or topic name",
	[EKEYREVOKED] = "a later producer has taken this one's name, or its id with a later epoch",
	[EMEDIUMTYPE] = "a direct topic takes no producer ids, since any producer could forge them",
	[EMSGSIZE] = "the record is over the topic's size limit",
	[ENOBUFS] = "the topic is full",
	[ENODATA] = "the end was reached",
	[ENODEV] = "the topic was deleted",
	[ENOENT] = "no such topic",
	[ENOKEY] = "the topic is compacted, so each record needs a key",
	[ENOLINK] = "stored on this host, but too few followers have confirmed it",
	[ENOMSG] = "the group has another filter",
	[ENOPKG] = "the weir module is not loaded",
	[ENOPROTOOPT] = "the topic takes no open transactions: see its --open-transactions",
	[ENOSPC] = "the store's disk is full",
	[ENOSR] = "the sender is over the topic's rate limit",
	[ENOTCONN] = "the writing end has gone, and all is read",
	[ENOTTY] = "not a topic, but a stray file or another device",
	[ENXIO] = "no such partition",
	[EOPNOTSUPP] = "not supported by this kind of topic",
	[EPERM] = "not permitted; a handle serves only the process that opened it",
	[EPIPE] =
		"for a producer, the reading end has gone; for a consumer, records were overwritten or trimmed",
	[EPROTO] = "the staging ring was corrupted",
	[EPROTONOSUPPORT] = "the module is too old for this library",
	[EPROTOTYPE] = "the group shares the topic in another way",
	[ERANGE] = "the offset is past the partition's end, or the group has no valid one",
	[ESHUTDOWN] = "the topic's store was stopped",
	[ESRCH] = "the topic has no such queue group",
	[ESTALE] = "another has the partition or record now, or a power cut took records",
	[ETIME] = "the topic's age limit would remove the job before it is due",
	[ETIMEDOUT] = "timed out",
	[EUNATCH] = "/dev/weir-control is missing, as in a container that was not given it",
	[EUSERS] =
		"too many producer ids for the partition, or for the user: see user_producer_ids",
	[EXDEV] = "a transaction cannot mix topics in memory and on disk",
};

const char *weir_strerror(int error)
{
	unsigned int number = -(unsigned int)error;
	const char *text;

	if (error >= 0)
		return "no error";
	if (number < sizeof(texts) / sizeof(texts[0]) && texts[number])
		return texts[number];
	text = strerrordesc_np((int)number);
	return text ? text : "unknown error";
}

const char *weir_version(void)
{
	return WEIR_VERSION;
}
