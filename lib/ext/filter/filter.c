// SPDX-License-Identifier: MIT
/* Compiling a filter. A parse_*() that makes a node returns its index, or a negative errno. */
#include <stdlib.h>

#include <weir/pieces.h>
#include <weir/severity.h>

#include "scan.h"

#define QUOTE(text) #text
#define SPELL(macro) QUOTE(macro)
#define TAG_HEADER "tag"

struct parser {
	struct weir_scanner scanner;
	struct weir_filter *filter;
	unsigned int depth;
	const char *expression;
	struct weir_filter_error error;
};

static int refuse_at(struct parser *parser, const char *at, const char *message)
{
	size_t column = 1;

	for (const char *byte = parser->expression; byte < at; byte++)
		column += (*byte & 0xc0) != 0x80;
	parser->error = (struct weir_filter_error){
		.message = message,
		.expression = parser->expression,
		.offset = at - parser->expression,
		.column = column,
	};
	return -EINVAL;
}

static int refuse(struct parser *parser, const char *message)
{
	const struct weir_scanner *scanner = &parser->scanner;

	return refuse_at(parser, scanner->start,
			 scanner->token == WEIR_TOKEN_BAD ? scanner->problem : message);
}

static bool take(struct parser *parser, enum weir_token token)
{
	if (parser->scanner.token != token)
		return false;
	weir_scan(&parser->scanner);
	return true;
}

static int add_node(struct parser *parser, struct weir_node node)
{
	if (weir_array_extend(&parser->filter->nodes, parser->filter->node_count, sizeof(node))) {
		weir_pattern_free(&node.pattern);
		return -ENOMEM;
	}
	node.sibling = WEIR_NO_NODE;
	parser->filter->nodes[parser->filter->node_count] = node;
	return (int)parser->filter->node_count++;
}

static int add_operand(struct parser *parser, const struct weir_operand *operand)
{
	struct weir_filter *filter = parser->filter;

	if (weir_array_extend(&filter->operands, filter->operand_count, sizeof(*operand)))
		return -ENOMEM;
	filter->operands[filter->operand_count++] = *operand;
	return 0;
}

static int take_operand(struct parser *parser, const char *problem)
{
	int error;

	if (parser->scanner.token != WEIR_TOKEN_OPERAND)
		return refuse(parser, problem);
	error = add_operand(parser, &parser->scanner.operand);
	weir_scan(&parser->scanner);
	return error;
}

static bool is_at_literal(const struct parser *parser, enum weir_type type)
{
	const struct weir_scanner *scanner = &parser->scanner;

	return scanner->token == WEIR_TOKEN_OPERAND &&
	       scanner->operand.field == WEIR_FIELD_LITERAL && scanner->operand.value.type == type;
}

/* Can @operand be compared with any type? NULL can, and a field's text is converted to suit. */
static bool adapts(const struct weir_operand *operand)
{
	return operand->value.type == WEIR_TYPE_NULL ||
	       (operand->value.type == WEIR_TYPE_TEXT && operand->field != WEIR_FIELD_LITERAL);
}

static bool is_severity(const struct weir_operand *operand)
{
	return operand->field == WEIR_FIELD_HEADER &&
	       operand->value.length == strlen(WEIR_HEADER_SEVERITY) &&
	       !memcmp(operand->value.text, WEIR_HEADER_SEVERITY, operand->value.length);
}

/* Turn 'err', err or '3' beside the severity into its level. False if @other is text with none. */
static bool compare_as_level(struct weir_operand *severity, struct weir_operand *other)
{
	struct weir_value *value = &other->value;
	bool literal = other->field == WEIR_FIELD_LITERAL;
	int level;

	if (!is_severity(severity))
		return true;
	severity->value.severity = true;
	if (value->type != WEIR_TYPE_TEXT || (!literal && other->field != WEIR_FIELD_HEADER))
		return true;
	value->severity |= literal;
	level = weir_severity_level(value->text, value->length);
	if (level >= 0)
		weir_decimal_set(&value->number, false, level);
	else if (!literal || !weir_decimal_parse(&value->number, value->text, value->length))
		return !literal;
	other->field = WEIR_FIELD_LITERAL;
	value->type = WEIR_TYPE_NUMBER;
	value->severity = true;
	return true;
}

/* Take one more operand for @node to compare its first with. */
static int take_comparand(struct parser *parser, struct weir_node *node, bool ordered)
{
	static const char *const expected[] = {
		[WEIR_TYPE_TEXT] = "expected text, as on the left",
		[WEIR_TYPE_NUMBER] = "expected a number, as on the left",
		[WEIR_TYPE_BOOLEAN] = "expected TRUE or FALSE, as on the left",
	};
	struct weir_operand *left = &parser->filter->operands[node->first];
	struct weir_operand *right = &parser->scanner.operand;

	if (parser->scanner.token == WEIR_TOKEN_OPERAND) {
		/* Convert the left only for the first comparand: later ones rely on its type. */
		bool known = compare_as_level(left, right) &&
			     (node->count || compare_as_level(right, left));

		if (!known && ordered)
			return refuse(parser, "a severity is 0 to 7, or emerg, alert, crit, err, "
					      "warning, notice, info or debug");
		if (left->value.type != right->value.type && !adapts(left) && !adapts(right))
			return refuse(parser, expected[left->value.type]);
		if (ordered && (left->value.type == WEIR_TYPE_BOOLEAN ||
				right->value.type == WEIR_TYPE_BOOLEAN))
			return refuse(parser, "TRUE and FALSE have no order");
	}
	node->count++;
	return take_operand(parser, "expected a value or a field");
}

static int take_comparison(struct parser *parser, struct weir_node *node)
{
	unsigned int outcomes = parser->scanner.outcomes;

	node->outcomes = outcomes;
	weir_scan(&parser->scanner);
	return take_comparand(parser, node, !(outcomes & WEIR_LESS) != !(outcomes & WEIR_GREATER));
}

static int take_range(struct parser *parser, struct weir_node *node)
{
	int error = take_comparand(parser, node, true);

	node->test = WEIR_TEST_BETWEEN;
	if (error)
		return error;
	if (!take(parser, WEIR_TOKEN_AND))
		return refuse(parser, "expected the AND of BETWEEN");
	return take_comparand(parser, node, true);
}

static int take_list(struct parser *parser, struct weir_node *node)
{
	if (!take(parser, WEIR_TOKEN_OPEN))
		return refuse(parser, "expected '(' and a list");
	do {
		int error = take_comparand(parser, node, false);

		if (error)
			return error;
	} while (take(parser, WEIR_TOKEN_COMMA));
	return take(parser, WEIR_TOKEN_CLOSE) ? 0 : refuse(parser, "expected ',' or ')'");
}

static int take_null_test(struct parser *parser, struct weir_node *node)
{
	node->test = WEIR_TEST_IS_NULL;
	node->negated = take(parser, WEIR_TOKEN_NOT);
	if (!is_at_literal(parser, WEIR_TYPE_NULL))
		return refuse(parser, "expected NULL or NOT NULL");
	weir_scan(&parser->scanner);
	return 0;
}

/*
 * Only a literal may be searched for: memmem() is not safe if another process changes the needle.
 */
static int take_search(struct parser *parser, struct weir_node *node, enum weir_test test)
{
	if (parser->filter->operands[node->first].value.type != WEIR_TYPE_TEXT)
		return refuse(parser, "only text can be searched");
	weir_scan(&parser->scanner);
	if (!is_at_literal(parser, WEIR_TYPE_TEXT))
		return refuse(parser, "expected text in single quotes");
	node->test = test;
	node->count = 1;
	return take_operand(parser, NULL);
}

/* These are keywords only where an operator belongs, so that a header may have such a name. */
static bool take_word(struct parser *parser, const char *word)
{
	const struct weir_scanner *scanner = &parser->scanner;

	return weir_is_word(scanner->start, scanner->rest - scanner->start, word) &&
	       take(parser, WEIR_TOKEN_OPERAND);
}

/* Where byte @index of the text that is quoted at @quote was written. */
static const char *place_in_quotes(const char *quote, size_t index)
{
	for (quote++; index--; quote++)
		quote += *quote == '\'';
	return quote;
}

static int take_pattern(struct parser *parser, struct weir_node *node, bool like)
{
	const struct weir_value *escape = &parser->scanner.operand.value;
	const struct weir_value text = parser->scanner.operand.value;
	const char *quote = parser->scanner.start, *problem;
	int error, escape_byte = -1;
	size_t at;

	if (parser->filter->operands[node->first].value.type != WEIR_TYPE_TEXT)
		return refuse(parser, "only text can be searched");
	if (!is_at_literal(parser, WEIR_TYPE_TEXT))
		return refuse(parser, "expected a pattern in single quotes");
	weir_scan(&parser->scanner);
	if (like && take_word(parser, "escape")) {
		if (!is_at_literal(parser, WEIR_TYPE_TEXT) || escape->length != 1)
			return refuse(parser, "expected one ASCII character in single quotes");
		escape_byte = (uint8_t)*escape->text;
		weir_scan(&parser->scanner);
	}
	node->test = WEIR_TEST_PATTERN;
	if (like)
		error = weir_pattern_like(&node->pattern, text.text, text.length, escape_byte,
					  &problem, &at);
	else
		error = weir_pattern_regexp(&node->pattern, text.text, text.length, &problem, &at);
	return error == -EINVAL ? refuse_at(parser, place_in_quotes(quote, at), problem) : error;
}

/* What follows a condition's first operand. */
static int take_test(struct parser *parser, struct weir_node *node)
{
	static const struct weir_operand yes = { .value = { WEIR_TYPE_BOOLEAN, .truth = true } };
	const struct weir_scanner *scanner = &parser->scanner;

	if (scanner->token == WEIR_TOKEN_COMPARISON)
		return take_comparison(parser, node);
	if (take(parser, WEIR_TOKEN_IS))
		return take_null_test(parser, node);
	node->negated = take(parser, WEIR_TOKEN_NOT);
	if (take(parser, WEIR_TOKEN_BETWEEN))
		return take_range(parser, node);
	if (take(parser, WEIR_TOKEN_IN))
		return take_list(parser, node);
	if (scanner->token == WEIR_TOKEN_CONTAINS)
		return take_search(parser, node, WEIR_TEST_CONTAINS);
	if (scanner->token == WEIR_TOKEN_STARTSWITH)
		return take_search(parser, node, WEIR_TEST_STARTS_WITH);
	if (scanner->token == WEIR_TOKEN_ENDSWITH)
		return take_search(parser, node, WEIR_TEST_ENDS_WITH);
	if (take_word(parser, "like"))
		return take_pattern(parser, node, true);
	if (take_word(parser, "regexp"))
		return take_pattern(parser, node, false);
	if (node->negated)
		return refuse(
			parser,
			"expected BETWEEN, IN, LIKE, REGEXP, CONTAINS, STARTSWITH or ENDSWITH");
	if (parser->filter->operands[node->first].value.type != WEIR_TYPE_BOOLEAN)
		return refuse(parser, "expected an operator, such as =, <, IN, IS or CONTAINS");
	node->count = 1;
	return add_operand(parser, &yes);
}

static struct weir_node new_condition(const struct parser *parser)
{
	return (struct weir_node){
		.test = WEIR_TEST_COMPARE,
		.outcomes = WEIR_EQUAL,
		.first = parser->filter->operand_count,
	};
}

static int parse_condition(struct parser *parser)
{
	struct weir_node node = new_condition(parser);
	int error = take_operand(parser, "expected a condition");

	if (!error)
		error = take_test(parser, &node);
	return error ? error : add_node(parser, node);
}

static int parse_chain(struct parser *parser, enum weir_test test);

/* All recursion passes through here. */
static int parse_factor(struct parser *parser)
{
	enum weir_token token = parser->scanner.token;
	int node;

	if (token != WEIR_TOKEN_NOT && token != WEIR_TOKEN_OPEN)
		return parse_condition(parser);
	if (parser->depth == WEIR_FILTER_DEPTH_MAX)
		return refuse(parser, "nested more than " SPELL(WEIR_FILTER_DEPTH_MAX) " deep");
	weir_scan(&parser->scanner);
	parser->depth++;
	node = token == WEIR_TOKEN_NOT ? parse_factor(parser) : parse_chain(parser, WEIR_TEST_ANY);
	parser->depth--;
	if (node < 0)
		return node;
	if (token == WEIR_TOKEN_NOT)
		parser->filter->nodes[node].negated ^= true;
	else if (!take(parser, WEIR_TOKEN_CLOSE))
		return refuse(parser, "expected AND, OR or ')'");
	return node;
}

static int parse_link(struct parser *parser, enum weir_test test)
{
	return test == WEIR_TEST_ANY ? parse_chain(parser, WEIR_TEST_ALL) : parse_factor(parser);
}

static int parse_chain(struct parser *parser, enum weir_test test)
{
	enum weir_token joint = test == WEIR_TEST_ANY ? WEIR_TOKEN_OR : WEIR_TOKEN_AND;
	int first = parse_link(parser, test), last = first;

	while (last >= 0 && take(parser, joint)) {
		int next = parse_link(parser, test);

		parser->filter->nodes[last].sibling = next;
		last = next;
	}
	if (last < 0 || last == first)
		return last;
	return add_node(parser, (struct weir_node){ .test = test, .first = first });
}

static int parse_sql(struct parser *parser)
{
	int root;

	parser->scanner.rest = parser->expression;
	weir_scan(&parser->scanner);
	root = parse_chain(parser, WEIR_TEST_ANY);
	if (root >= 0 && parser->scanner.token != WEIR_TOKEN_END)
		return refuse(parser, "expected AND, OR or the end");
	return root;
}

/* Take the tag at *@rest, up to the next bar, without the spaces around it. */
static int take_tag(struct parser *parser, const char **rest)
{
	struct weir_operand tag = { .field = WEIR_FIELD_LITERAL };
	const char *start = *rest, *end;

	while (weir_is_space(*start))
		start++;
	*rest = strchrnul(start, '|');
	end = *rest;
	while (end > start && weir_is_space(end[-1]))
		end--;
	if (start == end)
		return refuse_at(parser, start, "expected a tag");
	if (*start == '*' && end == start + 1) {
		if (**rest || memchr(parser->expression, '|', start - parser->expression))
			return refuse_at(parser, start, "* must stand alone");
		return 0;
	}
	tag.value = weir_scan_keep(&parser->scanner, start, end - start);
	return add_operand(parser, &tag);
}

/* The same as: tag IN (...). */
static int parse_tags(struct parser *parser)
{
	static const struct weir_operand header = {
		.field = WEIR_FIELD_HEADER,
		.value = { WEIR_TYPE_TEXT, .text = TAG_HEADER, .length = sizeof(TAG_HEADER) - 1 },
	};
	struct weir_node node = new_condition(parser);
	int error = add_operand(parser, &header);

	for (const char *rest = parser->expression; !error; rest += 2) {
		error = take_tag(parser, &rest);
		if (error || !*rest)
			break;
		if (rest[1] != '|')
			return refuse_at(parser, rest, "tags are parted by ||");
	}
	if (error)
		return error;
	node.count = parser->filter->operand_count - node.first - 1;
	/* The expression is *, which becomes an AND of no conditions: always true. */
	if (!node.count)
		node = (struct weir_node){ .test = WEIR_TEST_ALL, .first = WEIR_NO_NODE };
	return add_node(parser, node);
}

static size_t length_of(const char *expression)
{
	return expression ? strnlen(expression, WEIR_FILTER_LENGTH_MAX + 1) : 0;
}

static int compile(struct parser *parser, const char *expression, int (*parse)(struct parser *),
		   uint32_t *root)
{
	int node;

	*root = WEIR_NO_NODE;
	if (!expression)
		return 0;
	parser->expression = expression;
	if (length_of(expression) > WEIR_FILTER_LENGTH_MAX)
		return refuse_at(parser, expression + WEIR_FILTER_LENGTH_MAX,
				 "longer than " SPELL(WEIR_FILTER_LENGTH_MAX) " bytes");
	node = parse(parser);
	if (node < 0)
		return node;
	*root = node;
	return 0;
}

/* A name that is too long ends in a checksum of the whole. */
static int give_name(struct weir_filter *filter, const char *tags, const char *sql)
{
	const int kept = sizeof(filter->name) - sizeof("...#12345678");
	char *whole;
	int length = asprintf(&whole, "%s%s%s%s%s", tags ? "tag " : "", tags ?: "",
			      tags && sql ? " " : "", sql ? "where " : "", sql ?: "");

	if (length < 0)
		return -ENOMEM;
	if ((size_t)length < sizeof(filter->name))
		memcpy(filter->name, whole, length);
	else
		snprintf(filter->name, sizeof(filter->name), "%.*s...#%08x",
			 kept - (int)weir_utf8_unfinished((const __u8 *)whole, kept), whole,
			 ~weir_crc32c(~0U, whole, length));
	free(whole);
	return 0;
}

static int build(struct parser *parser, const char *tags, const char *sql)
{
	struct weir_filter *filter = calloc(1, sizeof(*filter) + length_of(tags) + length_of(sql));
	int error;

	if (!filter)
		return -ENOMEM;
	parser->filter = filter;
	parser->scanner.strings = filter->strings;
	error = compile(parser, tags, parse_tags, &filter->tags);
	if (!error)
		error = compile(parser, sql, parse_sql, &filter->sql);
	return error ? error : give_name(filter, tags, sql);
}

int weir_filter_compile(struct weir_filter **filter, const char *tags, const char *sql,
			struct weir_filter_error *error)
{
	struct parser parser = { 0 };
	int result = filter ? build(&parser, tags, sql) : -EINVAL;

	if (filter)
		*filter = result ? NULL : parser.filter;
	if (!result)
		return 0;
	weir_filter_free(parser.filter);
	if (!parser.error.message)
		parser.error.message = weir_strerror(result);
	if (error)
		*error = parser.error;
	return result;
}

void weir_filter_free(struct weir_filter *filter)
{
	if (!filter)
		return;
	for (uint32_t i = 0; i < filter->node_count; i++)
		weir_pattern_free(&filter->nodes[i].pattern);
	free(filter->nodes);
	free(filter->operands);
	free(filter);
}
