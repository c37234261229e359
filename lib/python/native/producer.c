// SPDX-License-Identifier: MIT
/*
 * A producer. The library's never waits for room, so a send keeps the GIL, and the waiting is done
 * here, with the handle free for other threads.
 */
#include "message.h"

#include <poll.h>

/* A longer value is copied while other threads run. */
#define QUICK_MAX (64 << 10)

struct producer {
	struct handle handle;
	PyObject *numbers; /* a dict, from each topic as it was given */
	bool named; /* so each send is a commit, and waits for the disk */
	/* The thread whose transaction or reservation is open, or 0. No other may send meanwhile. */
	unsigned long owner;
	PyObject *inputs; /* in a transaction, a list of the consumers that it has input of */
	bool aborting; /* an abort was interrupted, so the next call must finish it */
	bool replicated;
	struct loan *reserved;
	void *room; /* the library's bytes for @reserved */
};

static struct weir_producer *library(const struct producer *self)
{
	return self->handle.open;
}

static int end_transaction(struct producer *self, int timeout_ms);

static bool enter_to_send(struct producer *self)
{
	if (!handle_enter(&self->handle))
		return false;
	if (self->aborting)
		end_transaction(self, -1);
	if (!self->aborting && (!self->owner || self->owner == self->handle.user))
		return true;
	handle_leave(&self->handle);
	if (!PyErr_Occurred())
		PyErr_SetString(PyExc_RuntimeError,
				"another thread has a transaction or a reservation open");
	return false;
}

/* A thread's tasks take turns, and one must not send into a transaction of another's. */
static bool check_task(struct producer *self)
{
	PyObject *result;

	if (!self->inputs || self->aborting)
		return true;
	result = PyObject_CallMethod(&self->handle.base, "_check_task", NULL);
	Py_XDECREF(result);
	return result;
}

/* None, or else @error or the exception that is set. The handle has been left. */
static PyObject *result_of(struct producer *self, uint32_t topic, int error)
{
	if (error < 0)
		return handle_fail(&self->handle, topic, error);
	return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* Leave the handle after @error, and wait for room if that is what it lacks. True to try again. */
static bool await_room(struct producer *self, int *error, int64_t deadline)
{
	struct pollfd room = { .fd = *error == -EAGAIN ? weir_producer_fd(library(self)) : -1,
			       .events = POLLOUT };

	handle_leave(&self->handle);
	if (!wait_goes_on(error, deadline))
		return false;
	if (room.fd >= 0)
		WITHOUT_GIL(poll(&room, 1, slice_ms(deadline)));
	return true;
}

/* The handle is entered. Returns the topic's number, or -1 with an exception. */
static int join(struct producer *self, PyObject *topic, const struct weir_producer_options *options)
{
	struct weir_producer *producer = library(self);
	PyObject *known_as, *number;
	const char *name;
	int fd, result;

	if (!topic_of(topic, &name, &fd))
		return -1;
	if (producer)
		result = WITHOUT_GIL(name ? weir_producer_join(producer, name) :
					    weir_producer_join_fd(producer, fd));
	else
		result = WITHOUT_GIL(name ? weir_producer_open(&producer, name, options) :
					    weir_producer_open_fd(&producer, fd, options));
	self->handle.open = producer;
	if (result < 0)
		return raise_error(result, name ? topic : NULL, NULL), -1;
	known_as = PyUnicode_FromString(weir_producer_topic(producer, result)->name);
	number = PyLong_FromLong(result);
	if (!known_as || !number || PyList_Append(self->handle.topics, known_as) ||
	    PyDict_SetItem(self->numbers, known_as, number) ||
	    (name && PyDict_SetItem(self->numbers, topic, number)))
		result = -1;
	Py_XDECREF(known_as);
	Py_XDECREF(number);
	return result;
}

static bool choose_topic(struct producer *self, struct arguments *arguments)
{
	PyObject *known;
	int number;

	if (!arguments->topic)
		return true;
	if (!PyUnicode_CheckExact(arguments->topic))
		return PyErr_Format(PyExc_TypeError, "topic must be a str");
	if (!handle_enter(&self->handle))
		return false;
	known = PyDict_GetItem(self->numbers, arguments->topic);
	number = known ? (int)PyLong_AsLong(known) : join(self, arguments->topic, NULL);
	handle_leave(&self->handle);
	arguments->message.topic = number;
	return number >= 0;
}

static PyObject *send_message(struct producer *self, const struct arguments *arguments)
{
	const struct weir_message *message = &arguments->message;
	int64_t deadline;
	int error;

	if (!deadline_of(arguments->timeout, &deadline))
		return NULL;
	do {
		if (!enter_to_send(self))
			return NULL;
		if (message->value_length > QUICK_MAX || self->named)
			error = WITHOUT_GIL(weir_producer_send_message(library(self), message));
		else
			error = weir_producer_send_message(library(self), message);
	} while (await_room(self, &error, deadline));
	return result_of(self, message->topic, error);
}

static __attribute__((noinline)) PyObject *send_any(struct producer *self, PyObject *const *values,
						    Py_ssize_t count, PyObject *keywords)
{
	struct arguments arguments = { 0 };
	struct bytes value = { 0 };
	PyObject *result = NULL;

	if (arguments_take(&arguments, "value", values, count, keywords) &&
	    bytes_take(&value, arguments.first, false, "a value") &&
	    choose_topic(self, &arguments) && check_task(self)) {
		arguments.message.value = value.at;
		arguments.message.value_length = value.length;
		result = send_message(self, &arguments);
	}
	bytes_release(&value);
	arguments_release(&arguments);
	return result;
}

/* Short bytes alone go straight to the library. Nothing else runs meanwhile, so it is not entered. */
static PyObject *send_one(struct producer *self, PyObject *const *values, Py_ssize_t count,
			  PyObject *keywords)
{
	Py_ssize_t length;
	char *bytes;
	int error;

	if (count != 1 || keywords || !PyBytes_CheckExact(*values) || !library(self) ||
	    self->handle.user || self->owner || self->named ||
	    PyBytes_AsStringAndSize(*values, &bytes, &length) || length > QUICK_MAX)
		return send_any(self, values, count, keywords);
	error = weir_producer_send(library(self), bytes, length);
	if (!error)
		return Py_NewRef(Py_None);
	return error == -EAGAIN ? send_any(self, values, count, keywords) :
				  result_of(self, 0, error);
}

/* Call @step in slices, until it is done. */
static PyObject *wait_for(struct producer *self, PyObject *timeout,
			  int (*step)(struct weir_producer *producer, int timeout_ms))
{
	int64_t deadline;
	int error;

	if (!deadline_of(timeout, &deadline))
		return NULL;
	do {
		if (!handle_enter(&self->handle))
			return NULL;
		error = WITHOUT_GIL(step(library(self), slice_ms(deadline)));
		handle_leave(&self->handle);
	} while (wait_goes_on(&error, deadline));
	return result_of(self, PyList_Size(self->handle.topics) > 1 ? UINT32_MAX : 0, error);
}

static PyObject *flush_sent(struct producer *self, PyObject *arguments, PyObject *keywords)
{
	static char *names[2] = { "timeout" };
	PyObject *timeout = NULL;

	if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|O:flush", names, &timeout))
		return NULL;
	return wait_for(self, timeout, weir_producer_flush);
}

/* The handle is entered, and the library has reserved @length bytes. */
static PyObject *lend_room(struct producer *self, size_t length)
{
	PyObject *view;
	void *mapping;

	if (length >= MAPPED_MIN && !loans_are_paused() &&
	    !weir_producer_map(library(self), &mapping))
		self->reserved = loan_of_mapping(&self->handle, mapping, length, true);
	else
		self->reserved = loan_of_copy(NULL, length);
	view = self->reserved ? PyMemoryView_FromObject(&self->reserved->base) : NULL;
	if (view) {
		self->owner = self->handle.user;
	} else {
		Py_CLEAR(self->reserved);
		weir_producer_abort(library(self));
	}
	handle_leave(&self->handle);
	return view;
}

static PyObject *reserve_message(struct producer *self, const struct arguments *arguments)
{
	Py_ssize_t length = PyNumber_AsSsize_t(arguments->first, PyExc_OverflowError);
	int64_t deadline;
	void *room;
	int error;

	if (length < 0 && !PyErr_Occurred())
		PyErr_SetString(PyExc_ValueError, "a size cannot be negative");
	if (length < 0 || !deadline_of(arguments->timeout, &deadline))
		return NULL;
	do {
		if (!enter_to_send(self))
			return NULL;
		error = weir_producer_reserve(library(self), &arguments->message, length, &room);
		if (!error) {
			self->room = room;
			return lend_room(self, length);
		}
	} while (await_room(self, &error, deadline));
	return result_of(self, arguments->message.topic, error);
}

static PyObject *reserve(struct producer *self, PyObject *const *values, Py_ssize_t count,
			 PyObject *keywords)
{
	struct arguments arguments = { 0 };
	PyObject *result = NULL;

	if (arguments_take(&arguments, "size", values, count, keywords) &&
	    choose_topic(self, &arguments) && check_task(self))
		result = reserve_message(self, &arguments);
	arguments_release(&arguments);
	return result;
}

/*
 * Take the reserved bytes from the program, and with @keep put them in the library's room. Whatever
 * view or array it still has can no longer reach that. The handle is entered.
 */
static bool take_reserved(struct producer *self, bool keep)
{
	struct loan *loan = self->reserved;

	if (!loan)
		return true;
	if (keep && !loan->lender)
		memcpy(self->room, loan->bytes, loan->length);
	if (Py_REFCNT(&loan->base) > 1 && !loans_end(&self->handle))
		return false;
	self->reserved = NULL;
	Py_DECREF(loan);
	return true;
}

static void end_reservation(struct producer *self)
{
	weir_producer_abort(library(self));
	self->owner = self->inputs ? self->owner : 0;
}

/* Send the reserved bytes, or with False none. */
static PyObject *finish_reserved(struct producer *self, PyObject *send)
{
	size_t length;
	int error = 0;

	if (!enter_to_send(self))
		return NULL;
	/* A child has the program's copy of the bytes, but not the library's room. */
	if (self->handle.pid != getpid()) {
		handle_leave(&self->handle);
		return result_of(self, 0, -EPERM);
	}
	length = self->reserved ? self->reserved->length : 0;
	if (!self->reserved || !take_reserved(self, send == Py_True)) {
		handle_leave(&self->handle);
		return result_of(self, 0, PyErr_Occurred() ? 0 : -EINVAL);
	}
	while (send == Py_True) {
		error = WITHOUT_GIL(weir_producer_commit(library(self), length));
		if (error != -EAGAIN && error != -ETIMEDOUT && error != -EINTR)
			break;
		/* The handle stays entered, since the library has the only copy of the bytes. */
		WITHOUT_GIL(usleep(1000));
		error = 0;
		if (PyErr_CheckSignals())
			break;
	}
	end_reservation(self);
	handle_leave(&self->handle);
	return result_of(self, 0, error);
}

static PyObject *begin(struct producer *self, PyObject *unused)
{
	PyObject *inputs = PyList_New(0);
	int error;

	if (!inputs || !enter_to_send(self)) {
		Py_XDECREF(inputs);
		return NULL;
	}
	error = weir_transaction_begin(library(self));
	if (!error) {
		self->inputs = Py_NewRef(inputs);
		self->owner = self->handle.user;
	}
	handle_leave(&self->handle);
	Py_DECREF(inputs);
	return result_of(self, 0, error);
}

static bool enter_transaction(struct producer *self)
{
	if (!enter_to_send(self))
		return false;
	if (self->inputs)
		return true;
	handle_leave(&self->handle);
	PyErr_SetString(PyExc_ValueError, "no transaction is open");
	return false;
}

static bool has_input(const struct producer *self, PyObject *consumer)
{
	for (Py_ssize_t i = 0; i < PyList_Size(self->inputs); i++)
		if (PyList_GetItem(self->inputs, i) == consumer)
			return true;
	return false;
}

static PyObject *consume(struct producer *self, PyObject *arguments)
{
	struct weir_consumer *from;
	struct record *record;
	PyObject *consumer;
	int error = 0;

	if (!PyArg_ParseTuple(arguments, "O!O!", types.consumer, &consumer, types.record,
			      &record) ||
	    !enter_transaction(self))
		return NULL;
	if (consumer_commits_itself((struct consumer *)consumer)) {
		PyErr_SetString(PyExc_ValueError,
				"a transaction's input needs a consumer with auto_commit=False");
	} else if (handle_enter((struct handle *)consumer)) {
		from = consumer_of_record((struct consumer *)consumer, record);
		if (from && (has_input(self, consumer) || !PyList_Append(self->inputs, consumer)))
			error = weir_transaction_consume(library(self), from, &record->fields);
		handle_leave((struct handle *)consumer);
	}
	handle_leave(&self->handle);
	return result_of(self, 0, error);
}

static struct consumer *input_at(const struct producer *self, Py_ssize_t index)
{
	return (struct consumer *)PyList_GetItem(self->inputs, index);
}

/*
 * Commit within @timeout_ms, or with -1 abort. The library moves the transaction's consumers, so
 * they are entered too. Returns an errno, or 0 with or without an exception.
 */
static int end_transaction(struct producer *self, int timeout_ms)
{
	Py_ssize_t count = PyList_Size(self->inputs), entered = 0;
	bool ended = false;
	int error = 0;

	while (entered < count && consumer_prepare(input_at(self, entered)))
		entered++;
	if (entered == count && (timeout_ms >= 0 || take_reserved(self, false))) {
		error = WITHOUT_GIL(timeout_ms < 0 ?
					    weir_transaction_abort(library(self)) :
					    weir_transaction_commit(library(self), timeout_ms));
		ended = error != -EAGAIN && error != -ETIMEDOUT && error != -EINTR &&
			error != -ENOBUFS && error != -EPERM &&
			!(error == -EBUSY && self->reserved);
	}
	while (entered--)
		consumer_conclude(input_at(self, entered),
				  ended && (timeout_ms < 0 || (error && error != -ENOLINK)));
	if (ended) {
		self->owner = 0;
		self->aborting = false;
		Py_CLEAR(self->inputs);
	}
	return error;
}

static PyObject *commit(struct producer *self, PyObject *timeout)
{
	int64_t deadline;
	int error;

	if (!deadline_of(timeout, &deadline))
		return NULL;
	do {
		/* The library waits for followers only once, within the same time. */
		int slice = self->replicated ? remaining_ms(deadline) : slice_ms(deadline);

		if (!enter_transaction(self))
			return NULL;
		error = end_transaction(self, slice);
		handle_leave(&self->handle);
	} while (wait_goes_on(&error, deadline));
	return result_of(self, UINT32_MAX, error);
}

static PyObject *abort_transaction(struct producer *self, PyObject *unused)
{
	if (!self->inputs || self->owner != this_thread() || self->handle.pid != getpid())
		return Py_NewRef(Py_None);
	self->aborting = true;
	if (!enter_to_send(self))
		return NULL;
	handle_leave(&self->handle);
	return Py_NewRef(Py_None);
}

static PyObject *describe(struct producer *self, PyObject *unused)
{
	const struct weir_progress *progress;
	const struct weir_topic_info *known;
	struct weir_topic_info info = { 0 };
	unsigned long long sequence;

	if (!handle_enter(&self->handle))
		return NULL;
	known = weir_producer_topic(library(self), 0);
	if (known)
		info = *known;
	progress = weir_producer_progress(library(self));
	sequence = progress ? progress->sequence : 0;
	handle_leave(&self->handle);
	if (!known)
		return result_of(self, 0, self->handle.pid == getpid() ? -ESHUTDOWN : -EPERM);
	return Py_BuildValue("(IIKI)", info.partitions, info.max_record, sequence, info.flags);
}

static PyObject *get_fileno(struct producer *self, PyObject *unused)
{
	int fd;

	if (!handle_enter(&self->handle))
		return NULL;
	fd = weir_producer_fd(library(self));
	handle_leave(&self->handle);
	return fd < 0 ? result_of(self, 0, fd) : PyLong_FromLong(fd);
}

/* It does not wait: the kernel stores what a send has accepted, whatever becomes of the process. */
static int close_library(struct producer *self)
{
	struct weir_producer *producer = library(self);
	bool is_ours = self->handle.pid == getpid();
	int error;

	if (!take_reserved(self, false))
		return 0;
	if (self->inputs && is_ours && (end_transaction(self, -1), self->inputs))
		return 0;
	self->handle.open = NULL;
	self->owner = 0;
	self->aborting = false;
	error = WITHOUT_GIL(weir_producer_close(producer));
	Py_CLEAR(self->inputs);
	return error == -ETIMEDOUT || error == -EINTR || !is_ours ? 0 : error;
}

static PyObject *close_producer(struct producer *self, PyObject *unused)
{
	int error = 0;

	if (handle_enter_to_close(&self->handle)) {
		error = close_library(self);
		handle_leave(&self->handle);
	}
	return result_of(self, 0, error);
}

static PyObject *open_producer(struct producer *self, PyObject *arguments)
{
	struct weir_producer_options options = WEIR_INIT(weir_producer_options);
	struct handle *handle = &self->handle;
	PyObject *topic;

	if (!PyArg_ParseTuple(arguments, "OIIz", &topic, &options.acks, &options.linger_us,
			      &options.name))
		return NULL;
	if (handle->pid)
		return PyErr_Format(PyExc_ValueError, "a producer is opened once");
	self->named = options.name;
	self->replicated = options.acks == WEIR_ACKS_REPLICATED;
	/* A named producer's send is a commit, which must wait. For others this limits the close. */
	options.flags |= self->named ? 0 : WEIR_PRODUCER_NONBLOCK;
	options.timeout_ms = !self->named ? 1 : self->replicated ? -1 : slice_ms(FOREVER);
	handle->pid = getpid();
	handle->user = this_thread();
	handle->topics = PyList_New(0);
	self->numbers = handle->topics ? PyDict_New() : NULL;
	if (self->numbers && join(self, topic, &options) < 0)
		close_library(self);
	handle_leave(handle);
	return result_of(self, 0, 0);
}

static void free_producer(struct producer *self)
{
	PyObject *type, *value, *traceback;
	int error = 0;

	PyErr_Fetch(&type, &value, &traceback);
	if (library(self) && !self->handle.user)
		error = close_library(self);
	/* Nobody is left to raise it to, but a loss must not be silent. */
	if (error)
		handle_fail(&self->handle, 0, error);
	if (PyErr_Occurred())
		PyErr_WriteUnraisable(NULL);
	PyErr_Restore(type, value, traceback);
	Py_XDECREF(self->handle.topics);
	Py_XDECREF(self->numbers);
	free_object(self);
}

static PyMethodDef methods[] = {
	METHOD("send", send_one, METH_FASTCALL | METH_KEYWORDS,
	       "send($self, /, value, *, key=None, headers=None, topic=None, partition=None,\n"
	       "     event_time=None, delay=None, at=None, sequence=None, continued=False,\n"
	       "     timeout=None)\n--\n\n"
	       "Send any buffer, or None to delete a key. It then outlives this process.\n\n"
	       "The key chooses the partition, unless that is given. A queue keeps a job from its\n"
	       "workers for the delay, or until the time at. If there is no room it waits, and after\n"
	       "the timeout raises TimeoutError, or BlockingIOError if that is 0."),
	METHOD("flush", flush_sent, METH_VARARGS | METH_KEYWORDS,
	       "flush($self, /, timeout=None)\n--\n\n"
	       "Wait until all that was sent is as safe as acks says, or raise why some is not."),
	METHOD("fileno", get_fileno, METH_NOARGS,
	       "fileno($self, /)\n--\n\n"
	       "For an event loop: it is writable once a send that raised BlockingIOError would fit."),
	METHOD("_open", open_producer, METH_VARARGS, NULL),
	METHOD("_close", close_producer, METH_NOARGS, NULL),
	METHOD("_describe", describe, METH_NOARGS, NULL),
	METHOD("_reserve", reserve, METH_FASTCALL | METH_KEYWORDS, NULL),
	METHOD("_finish_reserved", finish_reserved, METH_O, NULL),
	METHOD("_begin", begin, METH_NOARGS, NULL),
	METHOD("_consume", consume, METH_VARARGS, NULL),
	METHOD("_commit", commit, METH_O, NULL),
	METHOD("_abort", abort_transaction, METH_NOARGS, NULL),
	{ 0 },
};

static PyType_Slot slots[] = {
	{ Py_tp_doc, "What weir.Producer is made of." },
	{ Py_tp_new, PyType_GenericNew },
	{ Py_tp_dealloc, free_producer },
	{ Py_tp_methods, methods },
	{ Py_tp_getset, handle_getset },
	{ 0 },
};

PyType_Spec producer_spec = { "weir._native.Producer", sizeof(struct producer), 0,
			      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_IMMUTABLETYPE,
			      slots };
