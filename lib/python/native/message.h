/* SPDX-License-Identifier: MIT */
/* The arguments of send() and reserve(), as a message. */
#ifndef WEIR_NATIVE_MESSAGE_H
#define WEIR_NATIVE_MESSAGE_H

#include "native.h"

/* Start with zeros, and release it even if it could not be taken. */
struct arguments {
	struct weir_message message;
	PyObject *first; /* the value or the size; borrowed, as is the next */
	PyObject *topic; /* or NULL */
	PyObject *timeout;
	struct bytes key;
	struct bytes *header_bytes; /* a name and a value for each */
	struct weir_header *headers;
	size_t header_count;
};

/* @first_name is the name of the one argument that is not only a keyword. */
bool arguments_take(struct arguments *arguments, const char *first_name, PyObject *const *values,
		    Py_ssize_t count, PyObject *keywords);
void arguments_release(struct arguments *arguments);

#endif /* WEIR_NATIVE_MESSAGE_H */
