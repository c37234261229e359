// SPDX-License-Identifier: MIT
/* A record. All of it is copied as it is made, but for a value that zero_copy leaves lent. */
#include "native.h"

#include <weir/sender.h>

/* A plain tuple, since no Python code may run while the handle is entered. */
static PyObject *new_sender(const struct weir_sender *sender)
{
	size_t unit_length;
	const char *unit = weir_sender_unit(sender, &unit_length);

	return Py_BuildValue("(IIINNNNN)", sender->pid, sender->uid, sender->gid,
			     text_or_none(sender->comm, sender->comm_length),
			     text_or_none(sender->cgroup, sender->cgroup_length),
			     text_or_none(unit, unit_length), PyBool_FromLong(sender->attested),
			     PyBool_FromLong(sender->relayed));
}

/* Records come in runs from one sender, which then share one object. */
static PyObject *sender_of(struct lender *lender, const struct weir_record *record)
{
	const struct weir_sender *sender = weir_record_sender(record);
	struct weir_sender *kept;

	if (!lender || sender->comm_length + sender->cgroup_length > sizeof(lender->sender_text))
		return new_sender(sender);
	kept = &lender->sender;
	if (!lender->last_sender || !weir_sender_equal(sender, kept)) {
		*kept = *sender;
		if (sender->comm)
			kept->comm = memcpy(lender->sender_text, sender->comm, sender->comm_length);
		if (sender->cgroup)
			kept->cgroup = memcpy(lender->sender_text + sender->comm_length,
					      sender->cgroup, sender->cgroup_length);
		Py_CLEAR(lender->last_sender);
		lender->last_sender = new_sender(kept);
	}
	return Py_XNewRef(lender->last_sender);
}

static PyObject *headers_of(const struct weir_record *record)
{
	PyObject *list = PyList_New(0), *tuple;
	struct weir_header header;
	size_t place = 0;

	while (list && weir_record_header(record, &place, &header) > 0) {
		PyObject *pair = Py_BuildValue("(NN)",
					       text_or_none(header.name, header.name_length),
					       bytes_or_none(header.value, header.value_length));

		if (!pair || PyList_Append(list, pair))
			Py_CLEAR(list);
		Py_XDECREF(pair);
	}
	tuple = list ? PyList_AsTuple(list) : NULL;
	Py_XDECREF(list);
	return tuple;
}

static void lend(struct record *self, struct lender *lender, const struct weir_record *record)
{
	self->lender = lender;
	self->lent = record;
	self->link = &lender->records;
	self->next = lender->records;
	if (self->next)
		self->next->link = &self->next;
	lender->records = self;
}

static void give_back(struct record *self)
{
	if (!self->lender)
		return;
	*self->link = self->next;
	if (self->next)
		self->next->link = self->link;
	self->lender = NULL;
}

PyObject *record_new(struct lender *lender, const struct weir_record *record, PyObject *topic)
{
	struct record *self = PyObject_Malloc(sizeof(*self));
	bool lends = lender && lender->zero_copy && record->value_length >= MAPPED_MIN;

	if (!self)
		return PyErr_NoMemory();
	PyObject_Init(&self->base, types.record);
	self->fields = *record;
	self->topic = Py_NewRef(topic);
	self->consumer = lender ? lender->serial : 0;
	self->lender = NULL;
	self->value = lends ? NULL : bytes_or_none(record->value, record->value_length);
	self->key = lends || self->value ? bytes_or_none(record->key, record->key_length) : NULL;
	self->headers = self->key && record->header_count ? headers_of(record) : NULL;
	self->sender = self->key && (self->headers || !record->header_count) ?
			       sender_of(lender, record) :
			       NULL;
	if (!self->sender) {
		Py_DECREF(self);
		return NULL;
	}
	if (lends)
		lend(self, lender, record);
	return &self->base;
}

bool lender_take_back(struct lender *lender)
{
	if (!loans_end(&lender->handle))
		return false;
	while (lender->records)
		give_back(lender->records);
	return true;
}

static void free_record(struct record *self)
{
	give_back(self);
	Py_DECREF(self->topic);
	Py_XDECREF(self->value);
	Py_XDECREF(self->key);
	Py_XDECREF(self->headers);
	Py_XDECREF(self->sender);
	PyObject_Free(self);
	Py_DECREF(types.record);
}

/* Nothing that these two do before they have the bytes lets other code run. */
static bool is_lent(const struct record *self)
{
	if (!self->lender)
		PyErr_SetString(
			PyExc_ValueError,
			"with zero_copy, take a large value or its view before the next record, commit or close");
	else if (self->lender->handle.pid != getpid())
		handle_fail(&self->lender->handle, self->fields.topic, -EPERM);
	else if (self->lender->handle.user)
		PyErr_SetString(PyExc_RuntimeError, "the record's consumer is in another call");
	else
		return true;
	return false;
}

static PyObject *get_value(struct record *self, void *unused)
{
	if (!self->value && is_lent(self))
		self->value = bytes_or_none(self->lent->value, self->lent->value_length);
	return Py_XNewRef(self->value);
}

static PyObject *view(struct record *self, PyObject *unused)
{
	size_t length = self->fields.value_length;
	struct loan *loan;
	PyObject *result;
	void *mapping;

	if (self->value == Py_None)
		return PyErr_Format(PyExc_ValueError, "the record has no value");
	if (self->value)
		return PyMemoryView_FromObject(self->value);
	if (!is_lent(self))
		return NULL;
	/* A record of a compressed segment, for one, is in the library's own buffer. */
	if (loans_are_paused() || weir_record_map(self->lent, &mapping))
		loan = loan_of_copy(self->lent->value, length);
	else
		loan = loan_of_mapping(&self->lender->handle, mapping, length, false);
	result = loan ? PyMemoryView_FromObject(&loan->base) : NULL;
	Py_XDECREF((PyObject *)loan);
	return result;
}

static PyObject *get_header_items(struct record *self, void *unused)
{
	return self->headers ? Py_NewRef(self->headers) : PyTuple_New(0);
}

static PyObject *get_headers(struct record *self, void *unused)
{
	PyObject *headers = PyDict_New();

	if (headers && self->headers && PyDict_MergeFromSeq2(headers, self->headers, true))
		Py_CLEAR(headers);
	return headers;
}

static PyObject *get_sender(struct record *self, void *unused)
{
	return call_convert("Sender", "O", self->sender);
}

static PyObject *get_time(struct record *self, void *unused)
{
	return call_convert("moment", "(L)", (long long)self->fields.time);
}

static PyObject *get_event_time(struct record *self, void *unused)
{
	if (!(self->fields.flags & WEIR_HAS_EVENT_TIME))
		return Py_NewRef(Py_None);
	return call_convert("moment", "(L)", (long long)self->fields.event_time);
}

static PyObject *get_continued(struct record *self, void *unused)
{
	return PyBool_FromLong(self->fields.flags & WEIR_CONTINUED);
}

static PyObject *represent(struct record *self)
{
	return PyUnicode_FromFormat("<weir.Record of %R, partition %u, offset %llu, %zu bytes>",
				    self->topic, self->fields.partition,
				    (unsigned long long)self->fields.offset,
				    self->fields.value_length);
}

#define MEMBER(name, type, field, doc)                                    \
	{                                                                 \
		name, type, offsetof(struct record, field), READONLY, doc \
	}
#define GETTER(name, doc)                                  \
	{                                                  \
#name, (getter)get_##name, NULL, doc, NULL \
	}

static PyMemberDef members[] = {
	MEMBER("topic", T_OBJECT, topic, "Its topic's name."),
	MEMBER("partition", T_UINT, fields.partition, "Its partition's number."),
	MEMBER("offset", T_ULONGLONG, fields.offset, "Its number in the partition."),
	MEMBER("key", T_OBJECT, key, "Bytes, or None."),
	MEMBER("time_ns", T_LONGLONG, fields.time, "Of its append, in nanoseconds since 1970."),
	MEMBER("deliveries", T_UINT, fields.deliveries,
	       "How often a worker has taken it, this time included."),
	{ 0 },
};

static PyGetSetDef getset[] = {
	GETTER(value, "Bytes, or None for a tombstone."),
	GETTER(headers, "A new dict. Of several headers with one name, it has the last."),
	GETTER(header_items, "Every header, as pairs in their order."),
	GETTER(sender, "The process that sent it."),
	GETTER(time, "Of its append, in UTC."),
	GETTER(event_time, "What its sender gave, in UTC, or None."),
	GETTER(continued,
	       "It is a piece of a long line, which its sender's next record goes on with."),
	{ 0 },
};

static PyMethodDef methods[] = {
	METHOD("view", view, METH_NOARGS,
	       "view($self, /)\n--\n\n"
	       "A read-only memoryview of the value. With zero_copy it shows the topic's own pages.\n\n"
	       "It never changes. If it, or an array made from it, is still alive when the consumer\n"
	       "goes on, commits or closes, or at a fork, it becomes a private copy."),
	{ 0 },
};

static PyType_Slot slots[] = {
	{ Py_tp_doc, "A record that was read from a topic." },
	{ Py_tp_dealloc, free_record },
	{ Py_tp_repr, represent },
	{ Py_tp_members, members },
	{ Py_tp_getset, getset },
	{ Py_tp_methods, methods },
	{ 0 },
};

PyType_Spec record_spec = { "weir.Record", sizeof(struct record), 0, SEALED, slots };
