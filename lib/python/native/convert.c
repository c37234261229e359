// SPDX-License-Identifier: MIT
/* Between Python's values and the library's. What is not on a fast path is left to weir._convert. */
#include "native.h"

#include <time.h>

PyObject *call_convert(const char *name, const char *format, ...)
{
	static PyObject *module;
	PyObject *function, *arguments, *result = NULL;
	va_list values;

	va_start(values, format);
	arguments = Py_VaBuildValue(format, values);
	va_end(values);
	if (arguments && !module)
		module = PyImport_ImportModule("weir._convert");
	function = arguments && module ? PyObject_GetAttrString(module, name) : NULL;
	if (function)
		result = PyObject_CallObject(function, arguments);
	Py_XDECREF(function);
	Py_XDECREF(arguments);
	return result;
}

PyObject *raise_error(int error, PyObject *topic, const char *text)
{
	PyObject *exception = call_convert("error", "(iyO)", -error, text ?: weir_strerror(error),
					   topic ?: Py_None);

	if (exception)
		PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
	Py_XDECREF(exception);
	return NULL;
}

bool deadline_of(PyObject *timeout, int64_t *deadline)
{
	PyObject *number;
	struct timespec now;
	long long ms;

	*deadline = FOREVER;
	if (!timeout || timeout == Py_None)
		return true;
	number = call_convert("milliseconds", "(O)", timeout);
	ms = number ? PyLong_AsLongLong(number) : -1;
	Py_XDECREF(number);
	if (ms == -1 && PyErr_Occurred())
		return false;
	clock_gettime(CLOCK_MONOTONIC, &now);
	if (ms < FOREVER / 2000000)
		*deadline = ms > 0 ? now.tv_sec * 1000000000LL + now.tv_nsec + ms * 1000000 : 0;
	return true;
}

PyObject *bytes_or_none(const void *bytes, size_t length)
{
	return bytes ? PyBytes_FromStringAndSize(bytes, (Py_ssize_t)length) : Py_NewRef(Py_None);
}

PyObject *text_or_none(const char *text, size_t length)
{
	if (!text)
		return Py_NewRef(Py_None);
	return PyUnicode_DecodeUTF8(text, (Py_ssize_t)length, "surrogateescape");
}

void free_object(void *object)
{
	PyTypeObject *type = Py_TYPE((PyObject *)object);

	((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
	Py_DECREF(type);
}

/* In the format of a struct, a name stands between colons. */
static bool holds_objects(const char *format)
{
	bool in_name = false;

	for (; format && *format; format++) {
		in_name ^= *format == ':';
		if (*format == 'O' && !in_name)
			return true;
	}
	return false;
}

static bool take_buffer(struct bytes *bytes, PyObject *object)
{
	Py_buffer *buffer = &bytes->buffer;

	if (PyObject_GetBuffer(object, buffer, PyBUF_FULL_RO)) {
		buffer->obj = NULL;
		return false;
	}
	if (holds_objects(buffer->format)) {
		PyErr_SetString(PyExc_TypeError, "an array of Python objects has no bytes to send");
		return false;
	}
	bytes->at = buffer->buf ?: "";
	bytes->length = buffer->len;
	if (PyBuffer_IsContiguous(buffer, 'C'))
		return true;
	bytes->at = bytes->copy = PyMem_Malloc(bytes->length);
	if (!bytes->copy)
		PyErr_NoMemory();
	return bytes->copy && !PyBuffer_ToContiguous(bytes->copy, buffer, buffer->len, 'C');
}

bool bytes_take(struct bytes *bytes, PyObject *object, bool takes_text, const char *what)
{
	PyObject *encoded;
	bool taken;

	if (!object || object == Py_None)
		return true;
	if (PyObject_CheckBuffer(object))
		return take_buffer(bytes, object);
	if (!takes_text || !PyUnicode_Check(object)) {
		PyErr_Format(PyExc_TypeError, "%s must be bytes-like%s, not %R", what,
			     takes_text ? " or a str" : "", Py_TYPE(object));
		return false;
	}
	encoded = PyUnicode_AsEncodedString(object, "utf-8", "surrogateescape");
	taken = encoded && take_buffer(bytes, encoded);
	Py_XDECREF(encoded);
	return taken;
}

void bytes_release(struct bytes *bytes)
{
	PyBuffer_Release(&bytes->buffer);
	PyMem_Free(bytes->copy);
}

int append_row(PyObject *list, const char *format, ...)
{
	PyGILState_STATE state = PyGILState_Ensure();
	va_list values;
	PyObject *row;
	int failed;

	va_start(values, format);
	row = Py_VaBuildValue(format, values);
	va_end(values);
	failed = !row || PyList_Append(list, row);
	Py_XDECREF(row);
	PyGILState_Release(state);
	return failed;
}
