/* SPDX-License-Identifier: MIT */
/* A compiled filter is a tree of nodes. filter.c builds it from tokens, and match.c runs it. */
#ifndef WEIR_FILTER_TREE_H
#define WEIR_FILTER_TREE_H

#include "decimal.h"
#include "pattern.h"
#include "weir-filter.h"

enum weir_type {
	WEIR_TYPE_NULL,
	WEIR_TYPE_TEXT,
	WEIR_TYPE_NUMBER,
	WEIR_TYPE_BOOLEAN,
};

struct weir_value {
	enum weir_type type;
	bool truth;
	bool severity; /* it is the severity header, or text that is compared with that */
	const char *text;
	size_t length;
	struct weir_decimal number;
};

enum weir_field {
	WEIR_FIELD_LITERAL,
	WEIR_FIELD_HEADER,
	WEIR_FIELD_JSON,
	WEIR_FIELD_KEY,
	WEIR_FIELD_VALUE,
	WEIR_FIELD_SIZE,
	WEIR_FIELD_TIME,
	WEIR_FIELD_PARTITION,
	WEIR_FIELD_OFFSET,
	/* The sender's, from here on. */
	WEIR_FIELD_PID,
	WEIR_FIELD_UID,
	WEIR_FIELD_GID,
	WEIR_FIELD_COMM,
	WEIR_FIELD_CGROUP,
	WEIR_FIELD_UNIT,
	WEIR_FIELD_ATTESTED,
	WEIR_FIELD_RELAYED,
};

struct weir_operand {
	enum weir_field field;
	/*
	 * For a literal, its value. For a field, only the type. For a header, the text is its name,
	 * and for a field of JSON its path: see weir_json_find().
	 */
	struct weir_value value;
};

/* A comparison is the set of these that make it true. */
#define WEIR_LESS (1U << 0)
#define WEIR_EQUAL (1U << 1)
#define WEIR_GREATER (1U << 2)

enum weir_test {
	/* These test the node @first and its siblings. */
	WEIR_TEST_ALL,
	WEIR_TEST_ANY,
	/* These test operand @first against the @count operands after it. */
	WEIR_TEST_COMPARE, /* true for any of them, so IN as well */
	WEIR_TEST_BETWEEN,
	WEIR_TEST_IS_NULL,
	WEIR_TEST_CONTAINS,
	WEIR_TEST_STARTS_WITH,
	WEIR_TEST_ENDS_WITH,
	WEIR_TEST_PATTERN, /* with no further operand */
};

#define WEIR_NO_NODE UINT32_MAX

/* A chain of ANDs or ORs is one node's children, so only nesting makes the tree deeper. */
struct weir_node {
	enum weir_test test;
	bool negated;
	unsigned int outcomes;
	uint32_t first;
	uint32_t count;
	uint32_t sibling;
	struct weir_pattern pattern;
};

struct weir_filter {
	uint32_t tags; /* each is a root, or WEIR_NO_NODE to pass all */
	uint32_t sql;
	struct weir_node *nodes;
	struct weir_operand *operands;
	uint32_t node_count;
	uint32_t operand_count;
	/* Both expressions as one text, by which a group knows its filter. */
	char name[224];
	char strings[];
};

#endif /* WEIR_FILTER_TREE_H */
