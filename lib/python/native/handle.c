// SPDX-License-Identifier: MIT
/* What producers and consumers share: one thread at a time, and waits that signals can end. */
#include "native.h"

#include <time.h>

/* A signal that goes to another thread, or comes just before a sleep, is noticed after this. */
#define SLICE_MS 100
#define NAP_US 200

unsigned long this_thread(void)
{
	static _Thread_local unsigned long own;
	static unsigned long last;

	own = own ?: ++last;
	return own;
}

bool handle_await(struct handle *handle)
{
	/* The thread that was using it at a fork does not exist in the child. */
	if (handle->pid != getpid())
		return !handle->open || handle_fail(handle, 0, -EPERM);
	if (handle->user == this_thread()) {
		PyErr_SetString(PyExc_RuntimeError, "the handle is in the middle of another call");
		return false;
	}
	/* A busy thread may give up the GIL only while it has the handle, so let the others in. */
	if (handle->waiters && !handle->user)
		WITHOUT_GIL(usleep(5 * NAP_US));
	while (handle->user) {
		handle->waiters++;
		WITHOUT_GIL(usleep(NAP_US));
		handle->waiters--;
		if (PyErr_CheckSignals())
			return false;
	}
	return true;
}

bool handle_enter_slowly(struct handle *handle)
{
	if (!handle_await(handle))
		return false;
	if (!handle->open) {
		PyErr_SetString(PyExc_ValueError, "the handle is closed");
		return false;
	}
	handle->user = this_thread();
	return true;
}

bool handle_enter_to_close(struct handle *handle)
{
	if (handle->open && handle->user && handle->pid != getpid()) {
		/* A thread of the parent's was in the library at the fork, so it cannot be freed. */
		handle->open = NULL;
		handle->user = 0;
	}
	if (!handle->open || ((handle->user || handle->waiters) && !handle_await(handle)) ||
	    !handle->open)
		return false;
	handle->user = this_thread();
	return true;
}

int remaining_ms(int64_t deadline)
{
	struct timespec now;
	int64_t left;

	if (!deadline || deadline == FOREVER)
		return deadline ? INT_MAX : 0;
	clock_gettime(CLOCK_MONOTONIC, &now);
	left = (deadline - now.tv_sec * 1000000000LL - now.tv_nsec + 999999) / 1000000;
	return left < 0 ? 0 : left > INT_MAX ? INT_MAX : (int)left;
}

int slice_ms(int64_t deadline)
{
	int left = remaining_ms(deadline);

	return left < SLICE_MS ? left : SLICE_MS;
}

bool wait_goes_on(int *error, int64_t deadline)
{
	if (*error != -EAGAIN && *error != -ETIMEDOUT && *error != -EINTR)
		return false;
	if (PyErr_CheckSignals()) {
		*error = 0;
		return false;
	}
	if (!slice_ms(deadline)) {
		*error = deadline ? -ETIMEDOUT : -EAGAIN;
		return false;
	}
	return true;
}

PyObject *handle_fail(struct handle *handle, uint32_t topic, int error)
{
	bool known = handle->topics && (Py_ssize_t)topic < PyList_Size(handle->topics);

	return raise_error(error, known ? PyList_GetItem(handle->topics, topic) : NULL, NULL);
}

bool topic_of(PyObject *topic, const char **name, int *fd)
{
	*name = NULL;
	return PyUnicode_Check(topic) ? PyArg_Parse(topic, "s", name) : PyArg_Parse(topic, "i", fd);
}

static PyObject *get_closed(PyObject *self, void *unused)
{
	return PyBool_FromLong(!((struct handle *)self)->open);
}

static PyObject *get_topics(PyObject *self, void *unused)
{
	PyObject *topics = ((struct handle *)self)->topics;

	return topics ? PyList_AsTuple(topics) : PyTuple_New(0);
}

PyGetSetDef handle_getset[] = {
	{ "closed", get_closed, NULL, "Whether it has been closed.", NULL },
	{ "topics", get_topics, NULL, "The names of its topics. An anonymous one's is empty.",
	  NULL },
	{ 0 },
};
