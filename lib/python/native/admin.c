// SPDX-License-Identifier: MIT
/* libweir-admin. Each call has a connection of its own, so that threads and forks share nothing. */
#include "native.h"

struct number {
	const char *name;
	uint32_t bit;
	size_t offset;
	size_t size;
};

#define NUMBER(field, bit)                                          \
	{                                                           \
#field, bit, offsetof(struct weir_settings, field), \
			sizeof(((struct weir_settings *)0)->field)  \
	}

static const struct number numbers[] = {
	NUMBER(partitions, WEIR_SET_PARTITIONS),
	NUMBER(budget, WEIR_SET_BUDGET),
	NUMBER(retain_ms, WEIR_SET_RETAIN),
	NUMBER(when_full, WEIR_SET_WHEN_FULL),
	NUMBER(max_record, WEIR_SET_MAX_RECORD),
	NUMBER(flush_ms, WEIR_SET_FLUSH),
	NUMBER(uid, WEIR_SET_UID),
	NUMBER(gid, WEIR_SET_GID),
	NUMBER(mode, WEIR_SET_MODE),
	NUMBER(rate, WEIR_SET_RATE),
	NUMBER(burst, WEIR_SET_BURST),
	NUMBER(tombstone_ms, WEIR_SET_TOMBSTONES),
	{ 0 },
};

static struct weir_admin *open_admin(void)
{
	struct weir_admin *admin;
	int error = WITHOUT_GIL(weir_admin_open(&admin));

	return error ? (void *)raise_error(error, NULL, NULL) : admin;
}

/* Close @admin, and give @result, which is NULL for None, or else raise @error. */
static PyObject *conclude(struct weir_admin *admin, int error, const char *topic, PyObject *result)
{
	PyObject *name = error < 0 && topic ? PyUnicode_FromString(topic) : NULL;

	if (error < 0 && !PyErr_Occurred())
		raise_error(error, name, weir_admin_error(admin));
	Py_XDECREF(name);
	weir_admin_close(admin);
	if (!PyErr_Occurred())
		return result ?: Py_NewRef(Py_None);
	Py_XDECREF(result);
	return NULL;
}

static bool take_numbers(struct weir_settings *settings, PyObject *given)
{
	for (const struct number *number = numbers; number->name; number++) {
		PyObject *item = PyDict_GetItemString(given, number->name);
		void *field = (char *)settings + number->offset;
		uint64_t value;

		if (!item)
			continue;
		value = PyLong_AsUnsignedLongLong(item);
		if (number->size == sizeof(uint32_t) && value > UINT32_MAX && !PyErr_Occurred())
			PyErr_Format(PyExc_OverflowError, "%s is too large", number->name);
		if (PyErr_Occurred())
			return false;
		if (number->size == sizeof(uint64_t))
			*(uint64_t *)field = value;
		else
			*(uint32_t *)field = value;
		settings->set |= number->bit;
	}
	return true;
}

static bool take_holds(struct weir_settings *settings, struct weir_hold *holds, PyObject *groups)
{
	if (groups == Py_None)
		return true;
	if (!PyTuple_Check(groups) || PyTuple_Size(groups) > WEIR_HOLDS_MAX)
		return PyErr_Format(PyExc_ValueError, "a topic is held for at most %d groups",
				    WEIR_HOLDS_MAX);
	settings->set |= WEIR_SET_HOLDS;
	settings->holds = holds;
	for (; settings->hold_count < PyTuple_Size(groups); settings->hold_count++, holds++) {
		holds->uid = WEIR_TOPIC_OWNER;
		if (!PyArg_Parse(PyTuple_GetItem(groups, settings->hold_count), "s", &holds->group))
			return false;
	}
	return true;
}

static PyObject *configure(PyObject *arguments, typeof(weir_admin_create) *change)
{
	struct weir_settings settings = WEIR_INIT(weir_settings);
	unsigned int flags, clear_flags;
	struct weir_hold holds[WEIR_HOLDS_MAX];
	const char *topic, *preset;
	struct weir_admin *admin;
	PyObject *given, *groups;
	int discard;

	/* The preset's size follows from the numbers, and they then override the rest of it. */
	if (!PyArg_ParseTuple(arguments, "szO!IIOp", &topic, &preset, &PyDict_Type, &given, &flags,
			      &clear_flags, &groups, &discard) ||
	    !take_numbers(&settings, given))
		return NULL;
	if (preset && weir_settings_preset(&settings, preset))
		return PyErr_Format(PyExc_ValueError, "preset must be 'log', 'ipc' or 'queue'");
	if (!take_numbers(&settings, given) || !take_holds(&settings, holds, groups))
		return NULL;
	settings.flags = (settings.flags | flags) & ~clear_flags;
	settings.clear_flags = clear_flags;
	settings.set |= discard ? WEIR_SET_DISCARD : 0;
	admin = open_admin();
	return admin ? conclude(admin, WITHOUT_GIL(change(admin, topic, &settings)), topic, NULL) :
		       NULL;
}

static PyObject *create(PyObject *module, PyObject *arguments)
{
	return configure(arguments, weir_admin_create);
}

static PyObject *alter(PyObject *module, PyObject *arguments)
{
	return configure(arguments, weir_admin_alter);
}

static PyObject *delete_topic(PyObject *module, PyObject *arguments)
{
	const char *topic;
	struct weir_admin *admin = PyArg_ParseTuple(arguments, "s", &topic) ? open_admin() : NULL;

	return admin ? conclude(admin, WITHOUT_GIL(weir_admin_delete(admin, topic)), topic, NULL) :
		       NULL;
}

static PyObject *trim(PyObject *module, PyObject *arguments)
{
	unsigned int partition, whence;
	unsigned long long value;
	struct weir_admin *admin;
	const char *topic;

	if (!PyArg_ParseTuple(arguments, "sIIK", &topic, &partition, &whence, &value))
		return NULL;
	admin = open_admin();
	if (!admin)
		return NULL;
	return conclude(admin, WITHOUT_GIL(weir_admin_trim(admin, topic, partition, whence, value)),
			topic, NULL);
}

static PyObject *set_quota(PyObject *module, PyObject *arguments)
{
	struct weir_quota_settings quota = WEIR_INIT(weir_quota_settings,
						     .set = WEIR_QUOTA_SET_BUDGET);
	struct weir_admin *admin;
	unsigned int uid;

	if (!PyArg_ParseTuple(arguments, "IKzI", &uid, &quota.budget, &quota.prefix, &quota.topics))
		return NULL;
	quota.set |= (quota.prefix ? WEIR_QUOTA_SET_PREFIX : 0) |
		     (quota.topics ? WEIR_QUOTA_SET_TOPICS : 0);
	admin = open_admin();
	if (!admin)
		return NULL;
	return conclude(admin,
			WITHOUT_GIL(quota.budget ? weir_admin_set_quota(admin, uid, &quota) :
						   weir_admin_remove_quota(admin, uid)),
			NULL, NULL);
}

#define WIDE(number) ((unsigned long long)(number))

static int add_topic(const struct weir_topic_status *status, void *list)
{
	const struct weir_settings *settings = status->settings;

	return append_row(list, "(sIKKIIIIIIKKK)", status->name, settings->partitions,
			  WIDE(settings->budget), WIDE(settings->retain_ms), settings->when_full,
			  settings->max_record, settings->flags, settings->uid, settings->gid,
			  settings->mode, WIDE(status->records), WIDE(status->bytes),
			  WIDE(status->dropped));
}

static int add_partition(const struct weir_partition_status *status, void *list)
{
	return append_row(list, "(IKKKK)", status->index, WIDE(status->start), WIDE(status->end),
			  WIDE(status->records), WIDE(status->bytes));
}

static int add_group(const struct weir_group_status *status, void *list)
{
	return append_row(list, "(ssIIKKKK)", status->name, status->topic, status->uid,
			  status->partition, WIDE(status->offset), WIDE(status->lag),
			  WIDE(status->lost), WIDE(status->failed));
}

enum report {
	TOPICS,
	PARTITIONS,
	GROUPS
};

static int walk(struct weir_admin *admin, enum report what, const char *topic, PyObject *list)
{
	if (what == TOPICS)
		return weir_admin_topics(admin, topic, add_topic, list);
	if (what == PARTITIONS)
		return weir_admin_partitions(admin, topic ?: "", add_partition, list);
	return weir_admin_groups(admin, add_group, list);
}

static PyObject *report(PyObject *module, PyObject *arguments)
{
	struct weir_admin *admin;
	const char *topic;
	PyObject *list;
	int what;

	if (!PyArg_ParseTuple(arguments, "iz", &what, &topic))
		return NULL;
	admin = open_admin();
	if (!admin)
		return NULL;
	list = PyList_New(0);
	return conclude(admin, list ? WITHOUT_GIL(walk(admin, what, topic, list)) : 0, topic, list);
}

PyMethodDef admin_functions[] = {
	METHOD("create", create, METH_VARARGS, NULL),
	METHOD("alter", alter, METH_VARARGS, NULL),
	METHOD("delete", delete_topic, METH_VARARGS, NULL),
	METHOD("trim", trim, METH_VARARGS, NULL),
	METHOD("set_quota", set_quota, METH_VARARGS, NULL),
	METHOD("report", report, METH_VARARGS, NULL),
	{ 0 },
};
