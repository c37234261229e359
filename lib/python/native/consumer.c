// SPDX-License-Identifier: MIT
/*
 * A consumer or a worker. It gives the library's batch one record at a time.
 *
 * The library never commits by itself here. A record counts as finished only once the program asks
 * for the next, so an exception or a break leaves it to be read again.
 */
#include "native.h"

#include <weir/format.h>

struct consumer {
	struct lender lender;
	struct weir_filter *filter;
	bool is_member;
	bool auto_commit;
	unsigned int next; /* the batch's records before this have been given */
	unsigned int count;
	Py_ssize_t ended; /* how many of its pairs have */
	bool polling; /* a thread is in next_record(), perhaps between two slices */
	/* With @auto_commit: the thread that has an unfinished record, or 0. */
	unsigned long holder;
	/* Without @auto_commit: the last record given of each partition, up to index @noted. */
	struct weir_record *given;
	size_t given_count;
	unsigned int noted;
};

struct iterator {
	PyObject base;
	struct consumer *consumer;
};

static struct handle *handle_of(struct consumer *self)
{
	return &self->lender.handle;
}

static struct weir_consumer *library(const struct consumer *self)
{
	return self->lender.handle.open;
}

/* Leave the handle, and give None or raise @error. */
static PyObject *conclude(struct consumer *self, int error)
{
	handle_leave(handle_of(self));
	if (error >= 0)
		return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
	return handle_fail(handle_of(self),
			   PyList_Size(handle_of(self)->topics) > 1 ? UINT32_MAX : 0, error);
}

static void end_batch(struct consumer *self)
{
	self->next = 0;
	self->count = 0;
	self->noted = 0;
	self->holder = 0;
}

static bool same_partition(const struct weir_record *a, const struct weir_record *b)
{
	return a->topic == b->topic && a->partition == b->partition;
}

/* Returns an errno. */
static int note_given(struct consumer *self)
{
	size_t at = 0;

	for (; self->noted < self->next; self->noted++) {
		const struct weir_record *record = weir_consumer_record(library(self), self->noted);
		struct weir_record *given;

		if (!record)
			return -EPERM;
		if (at == self->given_count || !same_partition(&self->given[at], record))
			for (at = 0;
			     at < self->given_count && !same_partition(&self->given[at], record);)
				at++;
		if (at == self->given_count) {
			given = realloc(self->given, (at + 1) * sizeof(*given));
			if (!given)
				return -ENOMEM;
			self->given = given;
			self->given_count++;
		}
		self->given[at] = *record;
	}
	return 0;
}

/* A commit fails if the partition has gone to another member, who then repeats the record. */
static void finish_held(struct consumer *self)
{
	const struct weir_record *record = weir_consumer_record(library(self), self->next - 1);

	if (record)
		weir_consumer_commit_record(library(self), record);
	self->holder = 0;
}

/* One slice of a wait for the next batch. Returns its count, or an errno. */
static int poll_slice(struct consumer *self, int64_t deadline)
{
	int result = self->is_member && !self->auto_commit ? note_given(self) : 0;

	if (result)
		return result;
	end_batch(self);
	/* This covers what a filter left out, and losses that have been raised. */
	if (self->auto_commit)
		weir_consumer_commit(library(self));
	result = WITHOUT_GIL(weir_consumer_poll(library(self), 1, slice_ms(deadline)));
	if (result > 0)
		self->count = result;
	else if (result == -ENODATA && self->auto_commit)
		weir_consumer_commit(library(self));
	else if (result == -ENOTCONN && ++self->ended < PyList_Size(handle_of(self)->topics))
		return poll_slice(self, deadline);
	return result;
}

static void raise_loss(struct consumer *self, int error, struct weir_loss loss)
{
	PyObject *exception = call_convert("loss", "(iOIKKI)", -error,
					   PyList_GetItem(handle_of(self)->topics, loss.topic),
					   loss.partition, (unsigned long long)loss.first,
					   (unsigned long long)loss.count, loss.cause);

	if (exception)
		PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
	Py_XDECREF(exception);
}

/* A signal's handler, or another thread, may close it to end a loop. *@why is then -ENODATA. */
static bool enter_unless_closed(struct handle *handle, int *why)
{
	*why = 0;
	if ((handle->user || handle->waiters) && !handle_await(handle))
		return false;
	if (!handle->open)
		*why = -ENODATA;
	handle->user = handle->open ? this_thread() : 0;
	return handle->open;
}

/*
 * The handle has been entered, and still is after a result above 0. Otherwise it gives -ENODATA at
 * an end or a close, the error of a time-out, or 0 with an exception.
 */
static int await_batch(struct consumer *self, int64_t deadline)
{
	struct handle *handle = handle_of(self);
	struct weir_loss loss = { 0 };
	int result;

	do {
		result = lender_take_back(&self->lender) ? poll_slice(self, deadline) : 0;
		if (result > 0)
			return result;
		if (weir_consumer_loss(library(self)))
			loss = *weir_consumer_loss(library(self));
		handle_leave(handle);
	} while (wait_goes_on(&result, deadline) && enter_unless_closed(handle, &result));
	if (result == -ENOTCONN || result == -ENODATA)
		return -ENODATA;
	if (result == -EPIPE || result == -EBADMSG || result == -ESTALE)
		raise_loss(self, result, loss);
	else if (result && result != -EAGAIN && result != -ETIMEDOUT)
		handle_fail(handle, PyList_Size(handle->topics) > 1 ? UINT32_MAX : 0, result);
	else
		return result;
	return 0;
}

static bool may_go_on(struct consumer *self)
{
	if (!self->polling && (!self->holder || self->holder == this_thread()))
		return true;
	if (handle_of(self)->pid != getpid())
		return handle_fail(handle_of(self), 0, -EPERM);
	PyErr_SetString(
		PyExc_RuntimeError,
		self->polling ?
			"the consumer is waiting already; give each thread its own" :
			"another thread has not finished its record; give each its own consumer");
	return false;
}

/* NULL with no exception if there is none, and *@why is then as from await_batch(). */
static PyObject *next_record(struct consumer *self, int64_t deadline, int *why)
{
	struct handle *handle = handle_of(self);
	const struct weir_record *record;
	PyObject *made;

	*why = 0;
	if (!may_go_on(self) ||
	    !(handle->open ? enter_unless_closed(handle, why) : handle_enter(handle)))
		return NULL;
	/* Entering may have waited for another thread. */
	if (!may_go_on(self))
		return conclude(self, 0);
	if (self->holder)
		finish_held(self);
	if (self->next == self->count) {
		self->polling = true;
		*why = await_batch(self, deadline);
		self->polling = false;
		if (*why <= 0)
			return NULL;
	}
	record = weir_consumer_record(library(self), self->next);
	if (!record)
		return conclude(self, -EPERM);
	made = record_new(&self->lender, record, PyList_GetItem(handle->topics, record->topic));
	if (made) {
		self->next++;
		self->holder = self->auto_commit ? handle->user : 0;
	}
	handle_leave(handle);
	return made;
}

static PyObject *poll_one(struct consumer *self, PyObject *timeout)
{
	PyObject *record;
	int64_t deadline;
	int why;

	if (!deadline_of(timeout, &deadline))
		return NULL;
	record = next_record(self, deadline, &why);
	if (record || PyErr_Occurred())
		return record;
	if (why == -ENODATA)
		return PyErr_Format(PyExc_EOFError, "there will be no more records");
	return Py_NewRef(Py_None);
}

/* A loop that was left has not finished its last record, so the next loop starts with that. */
static PyObject *begin_loop(struct consumer *self, PyObject *unused)
{
	if (!may_go_on(self) || !handle_enter(handle_of(self)))
		return NULL;
	if (self->holder == handle_of(self)->user) {
		self->next--;
		self->holder = 0;
	}
	return conclude(self, 0);
}

static PyObject *iterate(struct consumer *self)
{
	PyObject *begun = begin_loop(self, NULL);
	struct iterator *iterator;

	if (!begun)
		return NULL;
	Py_DECREF(begun);
	iterator = (struct iterator *)PyType_GenericAlloc(types.iterator, 0);
	if (iterator)
		iterator->consumer = (struct consumer *)Py_NewRef((PyObject *)self);
	return (PyObject *)iterator;
}

static PyObject *iterator_next(struct iterator *iterator)
{
	int why;

	if (!handle_of(iterator->consumer)->open)
		return NULL;
	return next_record(iterator->consumer, FOREVER, &why);
}

bool consumer_commits_itself(const struct consumer *self)
{
	return self->auto_commit;
}

struct weir_consumer *consumer_of_record(struct consumer *self, const struct record *record)
{
	if (record->consumer == self->lender.serial)
		return library(self);
	PyErr_SetString(PyExc_ValueError, "the record is not from this consumer");
	return NULL;
}

/* Returns an errno. */
static int commit_given(struct consumer *self)
{
	int error;

	self->holder = 0;
	if (self->next == self->count) {
		self->given_count = 0;
		self->noted = self->next;
		return weir_consumer_commit(library(self));
	}
	error = note_given(self);
	for (; self->given_count && error != -ENOMEM; self->given_count--)
		error = weir_consumer_commit_record(library(self), &self->given[self->given_count - 1]) ?:
				error;
	return error;
}

static PyObject *commit_records(struct consumer *self, PyObject *given)
{
	struct record *record;

	if (given != Py_None && Py_TYPE(given) != types.record)
		return PyErr_Format(PyExc_TypeError, "commit() takes a Record or None");
	if (!handle_enter(handle_of(self)))
		return NULL;
	record = (struct record *)given;
	if (!self->is_member)
		PyErr_SetString(PyExc_ValueError, "only a consumer with a group commits");
	if (!self->is_member || !loans_end(handle_of(self)) ||
	    (given != Py_None && !consumer_of_record(self, record)))
		return conclude(self, 0);
	if (given == Py_None)
		return conclude(self, commit_given(self));
	if (self->holder) {
		const struct weir_record *held = weir_consumer_record(library(self),
								      self->next - 1);

		if (held && same_partition(held, &record->fields) &&
		    held->offset == record->fields.offset)
			self->holder = 0;
	}
	return conclude(self, weir_consumer_commit_record(library(self), &record->fields));
}

static PyObject *sync_commits(struct consumer *self, PyObject *timeout)
{
	int64_t deadline;
	int error;

	if (!deadline_of(timeout, &deadline))
		return NULL;
	do {
		if (!handle_enter(handle_of(self)))
			return NULL;
		error = WITHOUT_GIL(weir_consumer_sync(library(self), slice_ms(deadline)));
		handle_leave(handle_of(self));
	} while (wait_goes_on(&error, deadline));
	if (error)
		return handle_fail(handle_of(self), 0, error);
	return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* Any seek ends the batch, so first go back to the records of it that the program has not had. */
static int unread_rest(struct consumer *self)
{
	unsigned int first = self->next - !!self->holder, count = self->count - first;
	struct weir_record *rest = calloc(count + 1, sizeof(*rest));
	int error = !rest ? -ENOMEM : self->is_member && !self->auto_commit ? note_given(self) : 0;
	size_t kept = 0;

	for (unsigned int i = 0; i < count && !error; i++) {
		const struct weir_record *record = weir_consumer_record(library(self), first + i);
		size_t at = 0;

		while (record && at < kept && !same_partition(&rest[at], record))
			at++;
		if (!record)
			error = -EPERM;
		else if (at == kept)
			rest[kept++] = *record;
	}
	if (!error)
		end_batch(self);
	for (size_t i = 0; i < kept && !error; i++)
		error = weir_consumer_seek(library(self), rest[i].topic, rest[i].partition,
					   WEIR_SEEK_OFFSET, rest[i].offset);
	free(rest);
	return error;
}

static PyObject *seek(struct consumer *self, PyObject *arguments)
{
	unsigned int topic, partition, whence;
	unsigned long long value;
	size_t kept = 0;
	int error;

	if (!PyArg_ParseTuple(arguments, "IIIK", &topic, &partition, &whence, &value) ||
	    !may_go_on(self) || !handle_enter(handle_of(self)))
		return NULL;
	if (!lender_take_back(&self->lender))
		return conclude(self, 0);
	error = unread_rest(self) ?:
				    WITHOUT_GIL(
					    weir_consumer_seek(library(self), topic, partition, whence, value));
	for (size_t i = 0; !error && i < self->given_count; i++)
		if (self->given[i].topic != topic ||
		    (partition != WEIR_ALL_PARTITIONS && self->given[i].partition != partition))
			self->given[kept++] = self->given[i];
	self->given_count = error ? self->given_count : kept;
	return conclude(self, error);
}

enum verdict {
	ACK,
	RETRY,
	RELEASE,
	REJECT,
	RETURN,
	EXTEND
};

static int settle_as(struct weir_consumer *worker, const struct weir_record *job, int verdict,
		     int ms, const char *reason)
{
	switch (verdict) {
	case ACK:
		return weir_consumer_ack(worker, job);
	case RETRY:
		return weir_consumer_retry(worker, job, reason);
	case RELEASE:
		return weir_consumer_release(worker, job, ms);
	case REJECT:
		return weir_consumer_reject_because(worker, job, reason);
	case RETURN:
		return weir_consumer_return(worker, job);
	default:
		return weir_consumer_extend(worker, job, ms);
	}
}

static PyObject *settle(struct consumer *self, PyObject *arguments)
{
	const struct weir_record *job;
	struct record *record;
	const char *reason;
	int verdict, ms;

	if (!PyArg_ParseTuple(arguments, "O!iiy", types.record, &record, &verdict, &ms, &reason) ||
	    !handle_enter(handle_of(self)))
		return NULL;
	if (!consumer_of_record(self, record) || (verdict != EXTEND && !loans_end(handle_of(self))))
		return conclude(self, 0);
	job = &record->fields;
	return conclude(self, WITHOUT_GIL(settle_as(library(self), job, verdict, ms, reason)));
}

static PyObject *get_fileno(struct consumer *self, PyObject *unused)
{
	int fd;

	if (!handle_enter(handle_of(self)))
		return NULL;
	fd = weir_consumer_fd(library(self));
	handle_leave(handle_of(self));
	return fd < 0 ? handle_fail(handle_of(self), 0, fd) : PyLong_FromLong(fd);
}

bool consumer_prepare(struct consumer *self)
{
	int closed;

	/* One that is being closed is still in the library's hands. */
	if (!enter_unless_closed(handle_of(self), &closed))
		return closed;
	if (lender_take_back(&self->lender))
		return true;
	handle_leave(handle_of(self));
	return false;
}

void consumer_conclude(struct consumer *self, bool undone)
{
	if (!library(self))
		return;
	/* An abort rewinds a member's whole batch, and leaves a worker's as it is. */
	if (undone && self->is_member) {
		if (weir_consumer_record(library(self), 0))
			unread_rest(self);
		end_batch(self);
		self->given_count = 0;
	}
	handle_leave(handle_of(self));
}

/* Returns an errno. A child's copy of the handle is only freed. */
static int close_library(struct consumer *self)
{
	struct weir_consumer *consumer = library(self);
	int error;

	handle_of(self)->open = NULL;
	end_batch(self);
	error = WITHOUT_GIL(weir_consumer_close(consumer));
	weir_filter_free(self->filter);
	self->filter = NULL;
	return error == -ENODEV || error == -ESHUTDOWN || error == -ESTALE ? 0 : error;
}

static PyObject *close_consumer(struct consumer *self, PyObject *unused)
{
	if (!handle_enter_to_close(handle_of(self)))
		return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
	return conclude(self, lender_take_back(&self->lender) ? close_library(self) : 0);
}

static int join(struct consumer *self, PyObject *topic, const struct weir_consumer_options *options)
{
	struct weir_consumer *consumer = library(self);
	PyObject *known_as;
	const char *name;
	int fd, result;

	if (!topic_of(topic, &name, &fd))
		return 0;
	if (consumer)
		result = WITHOUT_GIL(name ? weir_consumer_join(consumer, name) :
					    weir_consumer_join_fd(consumer, fd));
	else
		result = WITHOUT_GIL(name ? weir_consumer_open(&consumer, name, options) :
					    weir_consumer_open_fd(&consumer, fd, options));
	handle_of(self)->open = consumer;
	if (result < 0)
		return raise_error(result, name ? topic : NULL, NULL), 0;
	known_as = PyUnicode_FromString(weir_consumer_topic(consumer, result)->name);
	result = known_as && !PyList_Append(handle_of(self)->topics, known_as);
	Py_XDECREF(known_as);
	return result;
}

static bool compile_filter(struct consumer *self, const char *tags, const char *where)
{
	struct weir_filter_error error;

	if ((!tags && !where) || !weir_filter_compile(&self->filter, tags, where, &error))
		return true;
	PyErr_Format(PyExc_ValueError, "%s, column %zu: %s",
		     error.expression == tags ? "tags" : "where", error.column, error.message);
	return false;
}

static PyObject *open_consumer(struct consumer *self, PyObject *arguments)
{
	struct weir_consumer_options options = WEIR_INIT(weir_consumer_options);
	struct handle *handle = handle_of(self);
	int auto_commit, zero_copy, opened;
	const char *tags, *where;
	static uint64_t serials;
	PyObject *topics;

	if (!PyArg_ParseTuple(arguments, "O!pp(zII)(IIIK)(zzK)(IIIz)", &PyTuple_Type, &topics,
			      &auto_commit, &zero_copy, &options.group, &options.sharing,
			      &options.poll_interval_ms, &options.flags, &options.partition,
			      &options.whence, &options.from, &tags, &where,
			      &options.records_per_second, &options.lease_ms, &options.attempts,
			      &options.backoff_ms, &options.dead_letter))
		return NULL;
	if (handle->pid || !PyTuple_Size(topics) || (options.flags & WEIR_CONSUMER_CURSORS))
		return PyErr_Format(PyExc_ValueError, "a consumer is opened once, with a topic");
	if (options.group && !weir_name_valid(options.group, WEIR_NAME_MAX + 1))
		return PyErr_Format(PyExc_ValueError,
				    "a group's name is 1 to %d of A-Z a-z 0-9 . _ -, not '%s'",
				    WEIR_NAME_MAX, options.group);
	handle->pid = getpid();
	handle->user = this_thread();
	self->lender.serial = ++serials;
	self->lender.zero_copy = zero_copy;
	self->is_member = options.group && options.sharing != WEIR_SHARE_QUEUE;
	self->auto_commit = self->is_member && auto_commit;
	options.flags |= self->is_member ? WEIR_CONSUMER_MANUAL_COMMIT : 0;
	handle->topics = PyList_New(0);
	opened = handle->topics && compile_filter(self, tags, where);
	options.filter = self->filter;
	for (Py_ssize_t i = 0; opened && i < PyTuple_Size(topics); i++)
		opened = join(self, PyTuple_GetItem(topics, i), &options);
	if (!opened)
		close_library(self);
	return conclude(self, 0);
}

static void free_consumer(struct consumer *self)
{
	PyObject *type, *value, *traceback;

	/* Without memory for the copies, the views keep their pages, and the library its lease. */
	PyErr_Fetch(&type, &value, &traceback);
	if (lender_take_back(&self->lender) && !handle_of(self)->user)
		close_library(self);
	while (self->lender.records) {
		self->lender.records->lender = NULL;
		self->lender.records = self->lender.records->next;
	}
	PyErr_Restore(type, value, traceback);
	Py_XDECREF(handle_of(self)->topics);
	Py_XDECREF(self->lender.last_sender);
	free(self->given);
	free_object(self);
}

static PyMethodDef methods[] = {
	METHOD("_open", open_consumer, METH_VARARGS, NULL),
	METHOD("_begin_loop", begin_loop, METH_NOARGS, NULL),
	METHOD("_poll", poll_one, METH_O, NULL),
	METHOD("_commit", commit_records, METH_O, NULL),
	METHOD("_sync", sync_commits, METH_O, NULL),
	METHOD("_seek", seek, METH_VARARGS, NULL),
	METHOD("_settle", settle, METH_VARARGS, NULL),
	METHOD("fileno", get_fileno, METH_NOARGS,
	       "fileno($self, /)\n--\n\n"
	       "For an event loop: once poll(0) has given None, this is readable when it may not."),
	METHOD("close", close_consumer, METH_NOARGS,
	       "close($self, /)\n--\n\n"
	       "Leave any group, and commit nothing more. It ends a loop in another thread too."),
	{ 0 },
};

static PyType_Slot slots[] = {
	{ Py_tp_doc, "What weir.Consumer and weir.Worker are made of." },
	{ Py_tp_new, PyType_GenericNew },
	{ Py_tp_dealloc, free_consumer },
	{ Py_tp_iter, iterate },
	{ Py_tp_methods, methods },
	{ Py_tp_getset, handle_getset },
	{ 0 },
};

PyType_Spec consumer_spec = { "weir._native.Consumer", sizeof(struct consumer), 0,
			      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_IMMUTABLETYPE,
			      slots };

static int visit_iterator(struct iterator *iterator, visitproc visit, void *arg)
{
	Py_VISIT(iterator->consumer);
	Py_VISIT(types.iterator);
	return 0;
}

static void free_iterator(struct iterator *iterator)
{
	PyObject_GC_UnTrack(iterator);
	Py_XDECREF((PyObject *)iterator->consumer);
	free_object(iterator);
}

static PyType_Slot iterator_slots[] = {
	{ Py_tp_dealloc, free_iterator },
	{ Py_tp_traverse, visit_iterator },
	{ Py_tp_iter, PyObject_SelfIter },
	{ Py_tp_iternext, iterator_next },
	{ 0 },
};

PyType_Spec iterator_spec = { "weir._native.Iterator", sizeof(struct iterator), 0,
			      SEALED | Py_TPFLAGS_HAVE_GC, iterator_slots };
