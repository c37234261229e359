// SPDX-License-Identifier: MIT
/*
 * The object behind a zero-copy view. It has a mapping of its own, of the topic's pages. When the
 * topic is to have them back, a private copy takes their place at the same address.
 *
 * The address stays valid for as long as the object lives, and not just while it has exports:
 * numpy.ndarray(buffer=view) releases its export at once, and keeps the pointer and the object.
 */
#include "native.h"

#include <sys/mman.h>

static struct loan *lent;
static unsigned int forks; /* that are under way */

static size_t page_offset(const struct loan *loan)
{
	return (uintptr_t)loan->bytes % sysconf(_SC_PAGESIZE);
}

static size_t mapped_size(const struct loan *loan)
{
	return page_offset(loan) + loan->length;
}

static void drop_copy_for_child(struct loan *loan)
{
	if (loan->for_child)
		munmap(loan->for_child, mapped_size(loan));
	loan->for_child = NULL;
}

static void unlink_loan(struct loan *loan)
{
	drop_copy_for_child(loan);
	if (!loan->lender)
		return;
	*loan->link = loan->next;
	if (loan->next)
		loan->next->link = loan->link;
	loan->lender = NULL;
}

struct loan *loan_of_mapping(const struct handle *lender, void *mapping, size_t length,
			     bool writable)
{
	struct loan *loan = (struct loan *)PyType_GenericAlloc(types.loan, 0);
	size_t before = (uintptr_t)mapping % sysconf(_SC_PAGESIZE);

	if (!loan) {
		munmap((char *)mapping - before, before + length);
		return NULL;
	}
	loan->bytes = mapping;
	loan->length = length;
	loan->writable = writable;
	loan->mapped = true;
	loan->lender = lender;
	loan->link = &lent;
	loan->next = lent;
	if (lent)
		lent->link = &loan->next;
	lent = loan;
	return loan;
}

struct loan *loan_of_copy(const void *bytes, size_t length)
{
	struct loan *loan = (struct loan *)PyType_GenericAlloc(types.loan, 0);

	if (!loan)
		return NULL;
	loan->bytes = bytes ? malloc(length + 1) : calloc(1, length + 1);
	if (!loan->bytes) {
		Py_DECREF(loan);
		return (struct loan *)PyErr_NoMemory();
	}
	if (bytes)
		memcpy(loan->bytes, bytes, length);
	loan->length = length;
	loan->writable = !bytes;
	return loan;
}

/* NULL without memory. */
static char *copy_pages(const struct loan *loan)
{
	char *copy = mmap(NULL, mapped_size(loan), PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	if (copy == MAP_FAILED)
		return NULL;
	memcpy(copy + page_offset(loan), loan->bytes, loan->length);
	return copy;
}

/* One mremap() swaps all the pages, so a thread that is reading them meanwhile sees no gap. */
static bool replace_pages(struct loan *loan, char *copy)
{
	size_t size = mapped_size(loan);

	if (!copy)
		return false;
	if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
		   loan->bytes - page_offset(loan)) == MAP_FAILED) {
		munmap(copy, size);
		return false;
	}
	unlink_loan(loan);
	return true;
}

static PyObject *raise_no_memory(void)
{
	return PyErr_Format(PyExc_MemoryError, "no memory to copy a view that is still alive");
}

bool loans_end(const struct handle *lender)
{
	for (struct loan *loan = lent, *next; loan; loan = next) {
		next = loan->next;
		if (loan->lender == lender && !replace_pages(loan, copy_pages(loan)))
			return raise_no_memory();
	}
	return true;
}

bool loans_are_paused(void)
{
	return forks;
}

/* Another thread may be filling a writable one, so there only the child gets a copy. */
PyObject *loans_before_fork(PyObject *module, PyObject *unused)
{
	bool copied = true;

	forks++;
	for (struct loan *loan = lent, *next; loan; loan = next) {
		next = loan->next;
		if (loan->writable)
			loan->for_child = loan->for_child ?: copy_pages(loan);
		copied &= loan->writable ? !!loan->for_child :
					   replace_pages(loan, copy_pages(loan));
	}
	return copied ? Py_NewRef(Py_None) : raise_no_memory();
}

PyObject *loans_after_fork(PyObject *module, PyObject *unused)
{
	forks -= !!forks;
	for (struct loan *loan = lent; loan && !forks; loan = loan->next)
		drop_copy_for_child(loan);
	return Py_NewRef(Py_None);
}

/* A child inherits no writable mapping of a topic, and nothing else may take that address first. */
void loans_enter_child(void)
{
	for (struct loan *loan = forks ? lent : NULL, *next; loan; loan = next) {
		char *copy = loan->for_child;

		next = loan->next;
		loan->for_child = NULL;
		replace_pages(loan, copy);
	}
	forks = 0;
}

static int get_buffer(struct loan *loan, Py_buffer *buffer, int flags)
{
	return PyBuffer_FillInfo(buffer, &loan->base, loan->bytes, (Py_ssize_t)loan->length,
				 !loan->writable, flags);
}

static void free_loan(struct loan *loan)
{
	unlink_loan(loan);
	if (loan->mapped)
		munmap(loan->bytes - page_offset(loan), mapped_size(loan));
	else
		free(loan->bytes);
	free_object(loan);
}

static PyType_Slot slots[] = {
	{ Py_tp_doc, "The bytes behind a view." },
	{ Py_tp_dealloc, free_loan },
	{ Py_bf_getbuffer, get_buffer },
	{ 0 },
};

PyType_Spec loan_spec = { "weir._native.Loan", sizeof(struct loan), 0, SEALED, slots };
