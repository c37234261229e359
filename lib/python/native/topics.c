// SPDX-License-Identifier: MIT
/* The calls that need a topic's node and no handle. weir's own functions check their arguments. */
#include "native.h"

static PyObject *result_for(int error, const char *topic)
{
	PyObject *name;

	if (error >= 0)
		return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
	name = PyUnicode_FromString(topic);
	if (name)
		raise_error(error, name, NULL);
	Py_XDECREF(name);
	return NULL;
}

/* After -EINTR: false, with *@error 0, if a signal's handler has raised an exception. */
static bool is_retried(int *error)
{
	if (*error != -EINTR)
		return false;
	*error = 0;
	return !PyErr_CheckSignals();
}

static PyObject *make_pair(PyObject *module, PyObject *arguments)
{
	struct weir_pair_options options = WEIR_INIT(weir_pair_options);
	int fds[2], error;

	if (!PyArg_ParseTuple(arguments, "IIKI", &options.flags, &options.partitions,
			      &options.budget, &options.max_record))
		return NULL;
	error = WITHOUT_GIL(weir_pair(fds, &options));
	return error ? raise_error(error, NULL, NULL) : Py_BuildValue("(ii)", fds[0], fds[1]);
}

static PyObject *get(PyObject *module, PyObject *arguments)
{
	struct weir_record *record = NULL;
	PyObject *topic, *given, *result;
	struct bytes key = { 0 };
	unsigned int partition;
	const char *name;
	int found = 0;

	if (!PyArg_ParseTuple(arguments, "UOI", &topic, &given, &partition) ||
	    !PyArg_Parse(topic, "s", &name))
		return NULL;
	if (bytes_take(&key, given, true, "a key")) {
		do
			found = WITHOUT_GIL(weir_get(name, partition, key.at, key.length, &record));
		while (is_retried(&found));
	}
	bytes_release(&key);
	if (found <= 0)
		return result_for(found, name);
	result = record_new(NULL, record, topic);
	weir_record_free(record);
	return result;
}

static PyObject *compact(PyObject *module, PyObject *arguments)
{
	const char *topic;
	int error;

	if (!PyArg_ParseTuple(arguments, "s", &topic))
		return NULL;
	do
		error = WITHOUT_GIL(weir_compact(topic, -1));
	while (is_retried(&error));
	return result_for(error, topic);
}

static PyObject *reset_group(PyObject *module, PyObject *arguments)
{
	unsigned int partition, whence;
	const char *topic, *group;
	unsigned long long value;

	if (!PyArg_ParseTuple(arguments, "ssIIK", &topic, &group, &partition, &whence, &value))
		return NULL;
	return result_for(
		WITHOUT_GIL(weir_group_reset(topic, group, ~0U, partition, whence, value)), topic);
}

static PyObject *delete_group(PyObject *module, PyObject *arguments)
{
	const char *topic, *group;

	if (!PyArg_ParseTuple(arguments, "ss", &topic, &group))
		return NULL;
	return result_for(WITHOUT_GIL(weir_group_delete(topic, group, ~0U)), topic);
}

static bool take_selection(PyObject *arguments, const char **topic,
			   struct weir_job_selection *selection)
{
	*selection = WEIR_INIT(weir_job_selection);
	return PyArg_ParseTuple(arguments, "ssIIIK", topic, &selection->group, &selection->states,
				&selection->flags, &selection->partition, &selection->offset);
}

static int add_job(const struct weir_job *job, void *list)
{
	return append_row(list, "(IKIILy)", job->partition, (unsigned long long)job->offset,
			  job->state, job->attempts, (long long)job->due, job->reason);
}

static PyObject *list_jobs(PyObject *module, PyObject *arguments)
{
	struct weir_job_selection selection;
	const char *topic;
	PyObject *list;
	int error;

	if (!take_selection(arguments, &topic, &selection))
		return NULL;
	list = PyList_New(0);
	error = list ? WITHOUT_GIL(weir_jobs_list(topic, &selection, add_job, list)) : 0;
	if (!error)
		return list;
	Py_DECREF(list);
	return result_for(error, topic);
}

static PyObject *change_jobs(PyObject *arguments, typeof(weir_jobs_retry) *change)
{
	struct weir_job_selection selection;
	const char *topic;
	uint64_t count;
	int error;

	if (!take_selection(arguments, &topic, &selection))
		return NULL;
	error = WITHOUT_GIL(change(topic, &selection, &count));
	return error ? result_for(error, topic) : PyLong_FromUnsignedLongLong(count);
}

static PyObject *retry_jobs(PyObject *module, PyObject *arguments)
{
	return change_jobs(arguments, weir_jobs_retry);
}

static PyObject *discard_jobs(PyObject *module, PyObject *arguments)
{
	return change_jobs(arguments, weir_jobs_discard);
}

PyMethodDef topic_functions[] = {
	METHOD("pair", make_pair, METH_VARARGS, NULL),
	METHOD("get", get, METH_VARARGS, NULL),
	METHOD("compact", compact, METH_VARARGS, NULL),
	METHOD("reset_group", reset_group, METH_VARARGS, NULL),
	METHOD("delete_group", delete_group, METH_VARARGS, NULL),
	METHOD("jobs", list_jobs, METH_VARARGS, NULL),
	METHOD("retry_jobs", retry_jobs, METH_VARARGS, NULL),
	METHOD("discard_jobs", discard_jobs, METH_VARARGS, NULL),
	METHOD("before_fork", loans_before_fork, METH_NOARGS, NULL),
	METHOD("after_fork", loans_after_fork, METH_NOARGS, NULL),
	{ 0 },
};
