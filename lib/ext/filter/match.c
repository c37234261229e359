// SPDX-License-Identifier: MIT
/*
 * Running a filter. A direct producer may change the record's bytes meanwhile, which can make the
 * answer wrong but cannot make the match unsafe.
 */
#include <stdio.h>
#include <stdlib.h>

#include <weir/sender.h>
#include <weir/severity.h>

#include "core/encode.h"
#include "core/cursor.h"
#include "json_field.h"
#include "scan.h"

/* In this order, AND is the least and OR the greatest. */
enum truth {
	NO,
	UNKNOWN,
	YES,
};

/* Bytes that last until a condition has been tested. */
struct scratch {
	struct scratch *next;
	char bytes[];
};

/* What is being matched: a lent record, a message, or a copy, whose headers are in @message. */
struct subject {
	const struct weir_filter *filter;
	const struct weir_record *record;
	const struct weir_message *message;
	const struct weir_sender *sender; /* a record's is parsed when it is first wanted */
	struct weir_sender parsed;
	struct scratch *scratch;
};

static char *add_scratch(struct subject *subject, size_t size)
{
	struct scratch *scratch = malloc(sizeof(*scratch) + size);

	if (!scratch)
		return NULL;
	scratch->next = subject->scratch;
	subject->scratch = scratch;
	return scratch->bytes;
}

static void free_scratch(struct subject *subject)
{
	while (subject->scratch) {
		struct scratch *next = subject->scratch->next;

		free(subject->scratch);
		subject->scratch = next;
	}
}

/* WEIR_TOPIC_*, as far as they are known. */
static uint32_t topic_flags(const struct subject *subject)
{
	if (!subject->message)
		return weir_slot_topic_flags((const struct weir_slot *)subject->record);
	return subject->record && (subject->record->flags & WEIR_LEVEL_PREFIX) ?
		       WEIR_TOPIC_LEVEL_PREFIX :
		       0;
}

/* The length of a "<3>" that gives the value's severity, or 0. */
static size_t prefix_length(const struct subject *subject)
{
	const struct weir_record *record = subject->record;
	size_t length = record ? weir_level_prefix(record->value, record->value_length) : 0;

	return length && (topic_flags(subject) & WEIR_TOPIC_LEVEL_PREFIX) ? length : 0;
}

static void set_text(struct weir_value *value, const void *text, size_t length)
{
	value->type = text ? WEIR_TYPE_TEXT : WEIR_TYPE_NULL;
	value->text = text;
	value->length = length;
}

static void set_number(struct weir_value *value, bool negative, uint64_t magnitude)
{
	value->type = WEIR_TYPE_NUMBER;
	weir_decimal_set(&value->number, negative, magnitude);
}

static bool next_header(const struct subject *subject, size_t *place, struct weir_header *header)
{
	if (!subject->message)
		return weir_record_header(subject->record, place, header) > 0;
	if (*place == subject->message->header_count)
		return false;
	*header = subject->message->headers[(*place)++];
	return true;
}

/* Of several with one name the last counts, as in Kafka. */
static void load_header(const struct subject *subject, const struct weir_value *name,
			struct weir_value *value)
{
	struct weir_header header;
	size_t place = 0;

	while (next_header(subject, &place, &header))
		if (header.name_length == name->length &&
		    (!name->length || !memcmp(header.name, name->text, name->length)))
			set_text(value, header.value, header.value_length);
	if (value->type == WEIR_TYPE_NULL && name->length == strlen(WEIR_HEADER_SEVERITY) &&
	    !memcmp(name->text, WEIR_HEADER_SEVERITY, name->length)) {
		size_t prefix = prefix_length(subject);

		if (prefix)
			set_text(value, (const char *)subject->record->value + prefix - 2, 1);
	}
}

/* A number or a boolean is text too, which is read as what it is compared with. */
static void load_json(struct subject *subject, const struct weir_value *path,
		      struct weir_value *value)
{
	const struct weir_record *record = subject->record;
	const char *text = record ? record->value : subject->message->value;
	size_t length = record ? record->value_length : subject->message->value_length;
	size_t skip = prefix_length(subject);
	struct weir_json_field field;
	char *plain;

	if (!text)
		return;
	field = weir_json_find(text + skip, length - skip, path->text, path->length);
	if (!field.text || !field.escaped) {
		set_text(value, field.text, field.length);
		return;
	}
	plain = add_scratch(subject, field.length);
	set_text(value, plain, plain ? weir_json_unescape(plain, field) : 0);
}

static void load_of_record(const struct weir_record *record, enum weir_field field,
			   struct weir_value *value)
{
	uint64_t time = record->time;

	if (field == WEIR_FIELD_KEY)
		set_text(value, record->key, record->key_length);
	else if (field == WEIR_FIELD_VALUE)
		set_text(value, record->value, record->value_length);
	else if (field == WEIR_FIELD_SIZE)
		set_number(value, false, record->value_length);
	else if (field == WEIR_FIELD_TIME)
		set_number(value, record->time < 0, record->time < 0 ? -time : time);
	else if (field == WEIR_FIELD_PARTITION)
		set_number(value, false, record->partition);
	else
		set_number(value, false, record->offset);
}

static void load_of_message(const struct weir_message *message, enum weir_field field,
			    struct weir_value *value)
{
	if (field == WEIR_FIELD_KEY)
		set_text(value, message->key, message->key_length);
	else if (field == WEIR_FIELD_VALUE)
		set_text(value, message->value, message->value_length);
	else if (field == WEIR_FIELD_SIZE)
		set_number(value, false, message->value ? message->value_length : 0);
	else if (field == WEIR_FIELD_PARTITION && (message->flags & WEIR_TO_PARTITION))
		set_number(value, false, message->partition);
}

/* Parse the sender here, since weir_record_sender() would overwrite the caller's last result. */
static const struct weir_sender *sender_of(struct subject *subject)
{
	const struct weir_slot *slot = (const struct weir_slot *)subject->record;

	if (slot && !subject->sender) {
		weir_slot_sender(slot, &subject->parsed);
		subject->sender = &subject->parsed;
	}
	return subject->sender;
}

static void load_of_sender(const struct weir_sender *sender, enum weir_field field,
			   struct weir_value *value)
{
	if (!sender)
		return;
	if (field == WEIR_FIELD_PID) {
		set_number(value, false, sender->pid);
	} else if (field == WEIR_FIELD_UID) {
		set_number(value, false, sender->uid);
	} else if (field == WEIR_FIELD_GID) {
		set_number(value, false, sender->gid);
	} else if (field == WEIR_FIELD_COMM) {
		set_text(value, sender->comm, sender->comm_length);
	} else if (field == WEIR_FIELD_CGROUP) {
		set_text(value, sender->cgroup, sender->cgroup_length);
	} else if (field == WEIR_FIELD_UNIT) {
		size_t length;
		const char *unit = weir_sender_unit(sender, &length);

		set_text(value, unit, length);
	} else {
		value->type = WEIR_TYPE_BOOLEAN;
		value->truth = field == WEIR_FIELD_RELAYED ? sender->relayed : sender->attested;
	}
}

/* Returns a literal's own value, or else @room. */
static const struct weir_value *load(struct subject *subject, const struct weir_operand *operand,
				     struct weir_value *room)
{
	if (operand->field == WEIR_FIELD_LITERAL)
		return &operand->value;
	room->type = WEIR_TYPE_NULL;
	room->severity = operand->value.severity;
	if (operand->field == WEIR_FIELD_HEADER)
		load_header(subject, &operand->value, room);
	else if (operand->field == WEIR_FIELD_JSON)
		load_json(subject, &operand->value, room);
	else if (operand->field >= WEIR_FIELD_PID)
		load_of_sender(sender_of(subject), operand->field, room);
	else if (subject->record)
		load_of_record(subject->record, operand->field, room);
	else
		load_of_message(subject->message, operand->field, room);
	return room;
}

static bool read_number(const struct weir_value *text, struct weir_decimal *number)
{
	int level;

	if (weir_decimal_parse(number, text->text, text->length))
		return true;
	level = text->severity ? weir_severity_level(text->text, text->length) : -1;
	if (level >= 0)
		weir_decimal_set(number, false, level);
	return level >= 0;
}

/* Read @text as a number or a boolean, into @room. NULL if it is none. */
static const struct weir_value *read_as(const struct weir_value *text, enum weir_type type,
					struct weir_value *room)
{
	room->type = type;
	if (type == WEIR_TYPE_NUMBER)
		return read_number(text, &room->number) ? room : NULL;
	room->truth = weir_is_word(text->text, text->length, "true");
	return room->truth || weir_is_word(text->text, text->length, "false") ? room : NULL;
}

static int order_of(const struct weir_value *a, const struct weir_value *b)
{
	int order;

	if (a->type == WEIR_TYPE_NUMBER)
		return weir_decimal_compare(&a->number, &b->number);
	if (a->type == WEIR_TYPE_BOOLEAN)
		return a->truth - b->truth;
	order = memcmp(a->text, b->text, weir_min(a->length, b->length));
	return order ? order : (a->length > b->length) - (a->length < b->length);
}

static enum truth truth_of(bool fact)
{
	return fact ? YES : NO;
}

/* The parser has seen to it that if the types differ, one is text or NULL. */
static enum truth compare(struct subject *subject, const struct weir_value *left,
			  unsigned int outcomes, const struct weir_operand *operand)
{
	struct weir_value loaded, converted;
	const struct weir_value *right = load(subject, operand, &loaded);
	bool by_name = left->severity && right->severity;
	int order;

	if (left->type == WEIR_TYPE_NULL || right->type == WEIR_TYPE_NULL)
		return UNKNOWN;
	if (left->type != right->type && left->type == WEIR_TYPE_TEXT)
		left = read_as(left, right->type, &converted);
	else if (left->type != right->type)
		right = read_as(right, left->type, &converted);
	/* A severity of a program's own, such as 'high', has no order, but is surely not 'err'. */
	if ((!left || !right) && by_name && !(outcomes & WEIR_LESS) == !(outcomes & WEIR_GREATER))
		return truth_of(outcomes & WEIR_LESS);
	if (!left || !right)
		return UNKNOWN;
	order = order_of(left, right);
	if (!order)
		return truth_of(outcomes & WEIR_EQUAL);
	return truth_of(outcomes & (order < 0 ? WEIR_LESS : WEIR_GREATER));
}

static enum truth search(enum weir_test test, const struct weir_value *text,
			 const struct weir_value *part)
{
	size_t skip;

	if (text->type == WEIR_TYPE_NULL)
		return UNKNOWN;
	if (part->length > text->length)
		return NO;
	if (test == WEIR_TEST_CONTAINS)
		return truth_of(memmem(text->text, text->length, part->text, part->length));
	skip = test == WEIR_TEST_ENDS_WITH ? text->length - part->length : 0;
	return truth_of(!memcmp(text->text + skip, part->text, part->length));
}

static enum truth match_pattern(struct subject *subject, const struct weir_pattern *pattern,
				const struct weir_value *value)
{
	const char *text = value->text;
	int result;

	if (value->type == WEIR_TYPE_NULL)
		return UNKNOWN;
	/* PCRE2 trusts the UTF-8 that it has checked, so that must not change. */
	if (topic_flags(subject) & WEIR_TOPIC_DIRECT) {
		char *copy = add_scratch(subject, value->length);

		if (!copy)
			return UNKNOWN;
		text = memcpy(copy, text, value->length);
	}
	result = pattern->match(pattern, text, value->length);
	return result < 0 ? UNKNOWN : truth_of(result);
}

/* Not inlined, so that its values are on the stack once, and not for each level of nesting. */
static __attribute__((noinline)) enum truth test_condition(struct subject *subject,
							   const struct weir_node *node)
{
	const struct weir_operand *operands = subject->filter->operands + node->first;
	struct weir_value loaded;
	const struct weir_value *left = load(subject, operands, &loaded);
	enum truth truth = NO;

	switch (node->test) {
	case WEIR_TEST_COMPARE:
		for (uint32_t i = 1; i <= node->count && truth != YES; i++)
			truth = weir_max(truth,
					 compare(subject, left, node->outcomes, operands + i));
		return truth;
	case WEIR_TEST_BETWEEN:
		return weir_min(compare(subject, left, WEIR_GREATER | WEIR_EQUAL, operands + 1),
				compare(subject, left, WEIR_LESS | WEIR_EQUAL, operands + 2));
	case WEIR_TEST_IS_NULL:
		return truth_of(left->type == WEIR_TYPE_NULL);
	case WEIR_TEST_PATTERN:
		return match_pattern(subject, &node->pattern, left);
	default:
		return search(node->test, left, &operands[1].value);
	}
}

/* Recurses at most twice for each of WEIR_FILTER_DEPTH_MAX levels. */
static enum truth evaluate(struct subject *subject, uint32_t index)
{
	const struct weir_node *nodes = subject->filter->nodes, *node = nodes + index;
	enum truth truth;

	if (node->test == WEIR_TEST_ALL || node->test == WEIR_TEST_ANY) {
		enum truth decisive = node->test == WEIR_TEST_ALL ? NO : YES;

		truth = YES - decisive;
		for (index = node->first; index != WEIR_NO_NODE && truth != decisive;
		     index = nodes[index].sibling) {
			enum truth part = evaluate(subject, index);

			if (part == decisive || part == UNKNOWN)
				truth = part;
		}
	} else {
		truth = test_condition(subject, node);
		free_scratch(subject);
	}
	return node->negated ? YES - truth : truth;
}

static bool passes(struct subject *subject, uint32_t root)
{
	return root == WEIR_NO_NODE || evaluate(subject, root) == YES;
}

int weir_filter_match(const struct weir_filter *filter, const struct weir_record *record)
{
	struct subject subject = { .filter = filter, .record = record };

	if (!filter || !record)
		return -EINVAL;
	return passes(&subject, filter->tags) && passes(&subject, filter->sql);
}

int weir_filter_match_copy(const struct weir_filter *filter, const struct weir_record *record,
			   const struct weir_header *headers, const struct weir_sender *sender)
{
	struct weir_message message = { .headers = headers };
	struct subject subject = { filter, record, &message, .sender = sender };

	if (!filter || !record || !sender || (record->header_count && !headers))
		return -EINVAL;
	message.header_count = record->header_count;
	return passes(&subject, filter->tags) && passes(&subject, filter->sql);
}

/* Every number of a record is whole. */
static int spell(const struct weir_value *value, char **text, size_t *length)
{
	const struct weir_decimal *number = &value->number;
	FILE *out = open_memstream(text, length);

	if (!out)
		return -ENOMEM;
	if (value->type == WEIR_TYPE_TEXT)
		(void)fwrite(value->text, 1, value->length, out);
	else if (value->type == WEIR_TYPE_BOOLEAN)
		(void)fputs(value->truth ? "true" : "false", out);
	else if (number->sign <= 0)
		(void)fputc(number->sign ? '-' : '0', out);
	for (int i = 0; value->type == WEIR_TYPE_NUMBER && i < number->exponent; i++)
		(void)fputc(i < (int)number->count ? number->digits[i] : '0', out);
	return fclose(out) ? -ENOMEM : 1;
}

int weir_filter_field(const struct weir_filter *filter, const struct weir_record *record,
		      const struct weir_header *headers, const struct weir_sender *sender,
		      char **text, size_t *length)
{
	struct weir_message message = { .headers = headers };
	struct subject subject = { filter, record, &message, .sender = sender };
	struct weir_value value;
	int result;

	if (!filter || !record || !sender || (record->header_count && !headers) || !text ||
	    !length || !filter->operand_count || filter->operands->field == WEIR_FIELD_LITERAL)
		return -EINVAL;
	message.header_count = record->header_count;
	load(&subject, filter->operands, &value);
	*text = NULL;
	result = value.type == WEIR_TYPE_NULL ? 0 : spell(&value, text, length);
	free_scratch(&subject);
	return result;
}

int weir_filter_header(const struct weir_filter *filter, size_t *place, struct weir_header *header)
{
	if (!filter || !place || !header)
		return -EINVAL;
	while (*place < filter->operand_count) {
		const struct weir_operand *operand = &filter->operands[(*place)++];
		const struct weir_value *value = &operand->value;

		if (operand->field == WEIR_FIELD_HEADER)
			*header = (struct weir_header){ value->text, value->length, NULL, 0 };
		else if (value->severity && value->type == WEIR_TYPE_TEXT)
			*header = (struct weir_header){ WEIR_HEADER_SEVERITY,
							strlen(WEIR_HEADER_SEVERITY), value->text,
							value->length };
		else
			continue;
		return 1;
	}
	return 0;
}

int weir_filter_match_message(const struct weir_filter *filter, const struct weir_message *message,
			      const struct weir_sender *sender)
{
	struct subject subject = { .filter = filter, .message = message, .sender = sender };
	int error = filter && message ? weir_message_check(message) : -EINVAL;

	if (error)
		return error;
	if (message->header_count && !message->headers)
		return -EINVAL;
	for (size_t i = 0; i < message->header_count; i++)
		if (!message->headers[i].name && message->headers[i].name_length)
			return -EINVAL;
	return passes(&subject, filter->tags) && passes(&subject, filter->sql);
}
