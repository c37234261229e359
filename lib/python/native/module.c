// SPDX-License-Identifier: MIT
/* The module: its types, its functions, and the numbers that weir's Python files pass to them. */
#include "native.h"

#include <pthread.h>

#define CONSTANT(name)             \
	{                          \
#name, WEIR_##name \
	}

struct types types;

static const struct {
	const char *name;
	long long value;
} constants[] = {
	CONSTANT(ALL_PARTITIONS),      CONSTANT(CONSUMER_CHANGE_GROUP),
	CONSTANT(CONSUMER_MERGE),      CONSTANT(CONSUMER_ONE_PARTITION),
	CONSTANT(CONSUMER_REPLICATED), CONSTANT(CONSUMER_TO_END),
	CONSTANT(JOBS_AT_OFFSET),      CONSTANT(JOBS_IN_PARTITION),
	CONSTANT(PAIR_UNTRUSTED),      CONSTANT(REASON_MAX),
	CONSTANT(SEEK_EARLIEST),       CONSTANT(SEEK_LATEST),
	CONSTANT(SEEK_OFFSET),	       CONSTANT(SEEK_TIME),
	CONSTANT(SHARE_QUEUE),	       CONSTANT(TOPIC_COMPACT),
	CONSTANT(TOPIC_COMPRESS),      CONSTANT(TOPIC_DIRECT),
	CONSTANT(TOPIC_DROP),	       CONSTANT(TOPIC_KEEP),
	CONSTANT(TOPIC_MEMORY),	       CONSTANT(TOPIC_HOLD_READERS),
};

static struct PyModuleDef definition = {
	PyModuleDef_HEAD_INIT,
	.m_name = "weir._native",
	.m_doc = "libweir, for the package weir alone.",
	.m_size = -1,
	.m_methods = topic_functions,
};

static bool make_type(PyTypeObject **type, PyType_Spec *spec)
{
	*type = *type ?: (PyTypeObject *)PyType_FromSpec(spec);
	return *type;
}

static bool fill(PyObject *module)
{
	for (size_t i = 0; i < sizeof(constants) / sizeof(*constants); i++) {
		PyObject *value = PyLong_FromLongLong(constants[i].value);
		int failed = PyModule_AddObjectRef(module, constants[i].name, value);

		Py_XDECREF(value);
		if (failed)
			return false;
	}
	return make_type(&types.loan, &loan_spec) && make_type(&types.iterator, &iterator_spec) &&
	       make_type(&types.record, &record_spec) && !PyModule_AddType(module, types.record) &&
	       make_type(&types.consumer, &consumer_spec) &&
	       !PyModule_AddType(module, types.consumer) &&
	       make_type(&types.producer, &producer_spec) &&
	       !PyModule_AddType(module, types.producer) &&
	       !PyModule_AddFunctions(module, admin_functions) &&
	       !PyModule_AddStringConstant(module, "VERSION", weir_version());
}

PyMODINIT_FUNC PyInit__native(void)
{
	PyObject *module = PyModule_Create(&definition);

	pthread_atfork(NULL, NULL, loans_enter_child);
	if (module && !fill(module))
		Py_CLEAR(module);
	return module;
}
