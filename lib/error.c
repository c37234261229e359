// SPDX-License-Identifier: MIT
#include "base.h"

static const char *const texts[] = {
	[E2BIG] = "a struct uses fields that this version of weir does not know",
	[EACCES] = "permission denied by the topic's owner and mode",
	[EAGAIN] = "not possible without waiting",
	[EBADF] = "no such topic in this handle, or its node is not open for this",
	[EBADMSG] = "damaged records were skipped",
	[EBUSY] = "a reservation is open, or a callback is running",
	[EDQUOT] = "a limit per user was reached; see /sys/module/weir/parameters",
	[EEXIST] = "the topic has joined already",
	[EINVAL] = "invalid argument, option or topic name",
	[EMSGSIZE] = "the record is over the topic's size limit",
	[ENOBUFS] = "the topic is full",
	[ENODATA] = "the end was reached",
	[ENODEV] = "the topic was deleted",
	[ENOENT] = "no such topic",
	[ENOPKG] = "the weir module is not loaded",
	[ENOSPC] = "the store's disk is full",
	[ENOTTY] = "not a topic, but a stray file or another device",
	[ENXIO] = "no such partition",
	[EOPNOTSUPP] = "not supported by this kind of topic",
	[EPERM] = "not permitted; a handle serves only the process that opened it",
	[EPIPE] = "records were overwritten before they were read",
	[EPROTO] = "the staging ring was corrupted",
	[EPROTONOSUPPORT] = "the module's ABI version differs from the library's",
	[ERANGE] = "the offset is past the partition's end",
	[ESHUTDOWN] = "the topic's store was stopped",
	[ETIMEDOUT] = "timed out",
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
