/* SPDX-License-Identifier: MIT */
/*
 * weir._native. Each file calls only those listed before it here.
 *
 * Any call into Python may run other code, which may close the very handle that is in use, or let
 * another thread do so. So arguments are converted first, and a handle is then used only between
 * handle_enter() and handle_leave().
 */
#ifndef WEIR_NATIVE_H
#define WEIR_NATIVE_H

#define Py_LIMITED_API 0x030b0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
/* In the headers of 3.12 and 3.13.0 this takes no reference, whatever the ABI, and 3.11 needs one. */
#undef Py_RETURN_NONE
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <structmember.h>
#include <unistd.h>

#include <weir-admin.h>
#include <weir-filter.h>

#define METHOD(name, function, flags, doc)                                \
	{                                                                 \
		name, (PyCFunction)(void (*)(void))(function), flags, doc \
	}
#define SEALED (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION)
#define FOREVER INT64_MAX

/* Evaluates to the result of @call, which runs while other threads may. */
#define WITHOUT_GIL(call)                                    \
	({                                                   \
		PyThreadState *state_ = PyEval_SaveThread(); \
		int result_ = (call);                        \
		PyEval_RestoreThread(state_);                \
		result_;                                     \
	})

/* module.c fills these in. */
extern struct types {
	PyTypeObject *loan, *record, *producer, *consumer, *iterator;
} types;

/* convert.c. A result of NULL or false comes with an exception. */

/* Call the function @name of weir._convert. */
PyObject *call_convert(const char *name, const char *format, ...);
/* The OSError for a negative errno. @topic and @text may be NULL. Returns NULL. */
PyObject *raise_error(int error, PyObject *topic, const char *text);
/* The CLOCK_MONOTONIC nanosecond at which a time-out ends, or FOREVER for None; 0 for no wait. */
bool deadline_of(PyObject *timeout, int64_t *deadline);
/* NULL gives None. */
PyObject *bytes_or_none(const void *bytes, size_t length);
PyObject *text_or_none(const char *text, size_t length);
/* For the library's callbacks, which run without the GIL: add a tuple. Not 0 after a failure. */
int append_row(PyObject *list, const char *format, ...);
/* Free an object of one of these types, once its own fields are released. */
void free_object(void *object);

/* Bytes of a Python object, which keep their place until bytes_release(). Start with zeros. */
struct bytes {
	const void *at; /* NULL for None */
	size_t length;
	Py_buffer buffer;
	void *copy;
};

/* Any buffer, or None, or with @takes_text a str. @what names it in an error. */
bool bytes_take(struct bytes *bytes, PyObject *object, bool takes_text, const char *what);
void bytes_release(struct bytes *bytes);

/* handle.c */

struct handle {
	PyObject base;
	void *open; /* the library's producer or consumer; NULL once it is closed */
	PyObject *topics; /* a list of names, by their numbers */
	pid_t pid;
	unsigned long user; /* the thread that is between handle_enter() and handle_leave(), or 0 */
	unsigned int waiters;
};

/* A number that no other thread of this process has had, as an ended one's pthread_t may be. */
unsigned long this_thread(void);
/* Wait until no other thread uses it, whether it is closed or not. */
bool handle_await(struct handle *handle);
bool handle_enter_slowly(struct handle *handle);
/* False with no exception if it is closed already, perhaps by another thread just now. */
bool handle_enter_to_close(struct handle *handle);

/* Wait until no other thread uses it. False if it is closed, or this thread is using it already. */
static inline bool handle_enter(struct handle *handle)
{
	if (handle->user || handle->waiters || !handle->open)
		return handle_enter_slowly(handle);
	handle->user = this_thread();
	return true;
}

static inline void handle_leave(struct handle *handle)
{
	handle->user = 0;
}

int remaining_ms(int64_t deadline);
/* A wait is made in slices, so that signals and other threads get their turn. This is the next. */
int slice_ms(int64_t deadline);
/*
 * After a slice gave @error, with the handle left. True if it should be tried again. Otherwise
 * *@error is the result, or 0 if a signal's handler has raised an exception.
 */
bool wait_goes_on(int *error, int64_t deadline);
PyObject *handle_fail(struct handle *handle, uint32_t topic, int error);
/* Take the name or path @topic, or the descriptor of an end, as *@name or *@fd. */
bool topic_of(PyObject *topic, const char **name, int *fd);
extern PyGetSetDef handle_getset[];

/* loan.c */

/* Bytes that a view shows, at an address that stays valid and theirs for as long as this lives. */
struct loan {
	PyObject base;
	char *bytes;
	size_t length;
	bool writable;
	bool mapped; /* or else @bytes is from malloc() */
	/* While the pages are the topic's own, the handle that lends them; otherwise NULL. */
	const struct handle *lender;
	char *for_child; /* during a fork, a copy of the pages if they are writable */
	struct loan *next, **link; /* among all that have a lender */
};

/* Below this, a copy costs less than a mapping. */
#define MAPPED_MIN (16 << 10)

extern PyType_Spec loan_spec;

/* Takes over @mapping, from weir_record_map() or weir_producer_map(). */
struct loan *loan_of_mapping(const struct handle *lender, void *mapping, size_t length,
			     bool writable);
/* Of a copy of @bytes, or with NULL of zeros that may be written. */
struct loan *loan_of_copy(const void *bytes, size_t length);
/* Make the pages that @lender lends private copies. False without memory. */
bool loans_end(const struct handle *lender);
/* A fork is under way, so no more of a topic's pages may be lent. */
bool loans_are_paused(void);
/* The first is for pthread_atfork(), and the others for os.register_at_fork(). */
void loans_enter_child(void);
PyObject *loans_before_fork(PyObject *module, PyObject *unused);
PyObject *loans_after_fork(PyObject *module, PyObject *unused);

/* record.c */

struct record {
	PyObject base;
	struct weir_record fields; /* its pointers must not be used */
	PyObject *topic;
	PyObject *value; /* NULL while it is only lent, and after that */
	PyObject *key;
	PyObject *headers; /* a tuple of pairs, or NULL */
	PyObject *sender;
	uint64_t consumer; /* the serial number of the one that gave it, or 0 */
	/* With zero_copy: where the value is. NULL once that has been given back. */
	struct lender *lender;
	const struct weir_record *lent;
	struct record *next, **link;
};

/* The part of a consumer that its records know. */
struct lender {
	struct handle handle;
	uint64_t serial;
	bool zero_copy;
	struct record *records; /* those that are lent */
	PyObject *last_sender; /* and what it was made from */
	struct weir_sender sender;
	char sender_text[16 + 768];
};

extern PyType_Spec record_spec;

/* @lender, which may be NULL, must have been entered. */
PyObject *record_new(struct lender *lender, const struct weir_record *record, PyObject *topic);
/* Call this before the library takes its records back. False without memory. */
bool lender_take_back(struct lender *lender);

/* consumer.c */

struct consumer;

extern PyType_Spec consumer_spec, iterator_spec;

bool consumer_commits_itself(const struct consumer *self);
/* For a transaction: the library's consumer, once it has given @record. It must be entered. */
struct weir_consumer *consumer_of_record(struct consumer *self, const struct record *record);
/* Enter it for the end of a transaction, and end its loans. It may be closed. */
bool consumer_prepare(struct consumer *self);
/* Leave it again. If the transaction was @undone, it will read its input again. */
void consumer_conclude(struct consumer *self, bool undone);

/* producer.c */

extern PyType_Spec producer_spec;

/* admin.c and topics.c: the module's functions. */

extern PyMethodDef admin_functions[], topic_functions[];

#endif /* WEIR_NATIVE_H */
