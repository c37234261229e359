// SPDX-License-Identifier: MIT
/* A call with keywords is made for each record too, so they are matched here with no dict. */
#include "message.h"

static bool take_pairs(struct arguments *arguments, PyObject *pairs)
{
	size_t count = PyTuple_Size(pairs);

	arguments->header_bytes = PyMem_Calloc(2 * count + 1, sizeof(struct bytes));
	arguments->headers = PyMem_Calloc(count + 1, sizeof(struct weir_header));
	if (!arguments->header_bytes || !arguments->headers)
		return PyErr_NoMemory();
	arguments->header_count = count;
	for (size_t i = 0; i < count; i++) {
		struct bytes *name = &arguments->header_bytes[2 * i], *value = name + 1;
		PyObject *pair = PyTuple_GetItem(pairs, (Py_ssize_t)i);

		if (!PyTuple_Check(pair) || PyTuple_Size(pair) != 2 ||
		    PyTuple_GetItem(pair, 0) == Py_None) {
			PyErr_SetString(
				PyExc_TypeError,
				"headers must be a mapping, or pairs of a name and a value");
			return false;
		}
		if (!bytes_take(name, PyTuple_GetItem(pair, 0), true, "a header's name") ||
		    !bytes_take(value, PyTuple_GetItem(pair, 1), true, "a header's value"))
			return false;
		arguments->headers[i] = (struct weir_header){ name->at, name->length, value->at,
							      value->length };
	}
	arguments->message.headers = arguments->headers;
	arguments->message.header_count = count;
	return true;
}

/* A tuple, since the code that a conversion runs could change a list. */
static bool take_headers(struct arguments *arguments, PyObject *headers)
{
	bool is_mapping = PyDict_Check(headers) || PyObject_HasAttrString(headers, "items");
	PyObject *items = is_mapping ? PyMapping_Items(headers) : Py_NewRef(headers);
	PyObject *pairs = items ? PySequence_Tuple(items) : NULL;
	bool taken = pairs && take_pairs(arguments, pairs);

	Py_XDECREF(pairs);
	Py_XDECREF(items);
	return taken;
}

/* Convert @value by the function @how of weir._convert, and add @flag to the message. */
static bool take_number(struct weir_message *message, const char *how, PyObject *value,
			uint32_t flag, int64_t *number)
{
	PyObject *converted = call_convert(how, "(O)", value);

	*number = converted ? PyLong_AsLongLong(converted) : -1;
	Py_XDECREF(converted);
	message->flags |= flag;
	return *number != -1 || !PyErr_Occurred();
}

static bool take_partition(struct weir_message *message, PyObject *value)
{
	long partition = PyLong_AsLong(value);

	if (partition == -1 && PyErr_Occurred())
		return false;
	message->flags |= WEIR_TO_PARTITION;
	message->partition = partition < 0 || partition > INT32_MAX ? INT32_MAX : partition;
	return true;
}

static bool is(PyObject *keyword, const char *name)
{
	return !PyUnicode_CompareWithASCIIString(keyword, name);
}

static bool take_keyword(struct arguments *arguments, PyObject *keyword, PyObject *value)
{
	struct weir_message *message = &arguments->message;
	bool none = value == Py_None;

	if (is(keyword, "key") && !arguments->key.at)
		return bytes_take(&arguments->key, value, true, "a key");
	if (is(keyword, "headers") && !arguments->headers)
		return none || take_headers(arguments, value);
	if (is(keyword, "partition"))
		return none || take_partition(message, value);
	if (is(keyword, "event_time"))
		return none || take_number(message, "nanoseconds", value, WEIR_HAS_EVENT_TIME,
					   &message->event_time);
	if (is(keyword, "at"))
		return none ||
		       take_number(message, "nanoseconds", value, WEIR_AT_TIME, &message->due_time);
	if (is(keyword, "delay"))
		return none || take_number(message, "milliseconds", value, WEIR_AFTER_DELAY,
					   (int64_t *)&message->delay_ms);
	if (is(keyword, "sequence"))
		return none ||
		       take_number(message, "count", value, 0, (int64_t *)&message->sequence);
	if (is(keyword, "continued"))
		message->flags |= value == Py_True ? WEIR_CONTINUED : 0;
	else if (is(keyword, "topic"))
		arguments->topic = none ? NULL : value;
	else if (is(keyword, "timeout"))
		arguments->timeout = value;
	else
		return PyErr_Format(PyExc_TypeError, "unexpected keyword argument %R", keyword);
	return true;
}

bool arguments_take(struct arguments *arguments, const char *first_name, PyObject *const *values,
		    Py_ssize_t count, PyObject *keywords)
{
	arguments->message.size = sizeof(arguments->message);
	arguments->first = count == 1 ? values[0] : NULL;
	for (Py_ssize_t i = 0; keywords && i < PyTuple_Size(keywords); i++) {
		PyObject *keyword = PyTuple_GetItem(keywords, i);

		if (!count && is(keyword, first_name))
			arguments->first = values[i];
		else if (!take_keyword(arguments, keyword, values[count + i]))
			return false;
	}
	if (!arguments->first)
		return PyErr_Format(PyExc_TypeError, "expected one %s, and the rest as keywords",
				    first_name);
	arguments->message.key = arguments->key.at;
	arguments->message.key_length = arguments->key.length;
	return true;
}

void arguments_release(struct arguments *arguments)
{
	bytes_release(&arguments->key);
	for (size_t i = 0; i < 2 * arguments->header_count; i++)
		bytes_release(&arguments->header_bytes[i]);
	PyMem_Free(arguments->header_bytes);
	PyMem_Free(arguments->headers);
}
