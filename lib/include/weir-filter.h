/* SPDX-License-Identifier: MIT */
/*
 * libweir's filters: tag expressions such as "A || B", and a subset of SQL-92.
 * weir_filter_compile(3) describes both. A filter never changes once compiled, so
 * threads and consumers may share it. Only LIKE, REGEXP and JSON strings with escapes allocate.
 */
#ifndef WEIR_FILTER_H
#define WEIR_FILTER_H

#include "weir.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Bytes in each expression. */
#define WEIR_FILTER_LENGTH_MAX 16384
/* Parentheses and NOTs around any one condition. */
#define WEIR_FILTER_DEPTH_MAX 64

struct weir_filter_error {
	const char *message; /* static, and quotes nothing of the expression */
	const char *expression; /* the one at fault, as it was passed; NULL if neither is */
	size_t offset; /* in bytes, from 0 */
	size_t column; /* in UTF-8 characters, from 1 */
};

/*
 * A record must pass both @tags and @sql; one that is NULL passes all. -EINVAL: an
 * expression is wrong or past a limit. A failure fills @error, which may be NULL.
 */
int weir_filter_compile(struct weir_filter **filter, const char *tags, const char *sql,
			struct weir_filter_error *error);
/* NULL is fine. */
void weir_filter_free(struct weir_filter *filter);

/* 1 if it passes, 0 if not. @record is one that a consumer has lent, not a copy. */
int weir_filter_match(const struct weir_filter *filter, const struct weir_record *record);
/* For the flags of such a copy: its topic has WEIR_TOPIC_LEVEL_PREFIX. */
#define WEIR_LEVEL_PREFIX (1U << 24)
/* The same for a record that the caller has kept or assembled, with its header_count @headers. */
int weir_filter_match_copy(const struct weir_filter *filter, const struct weir_record *record,
			   const struct weir_header *headers, const struct weir_sender *sender);
/*
 * The same for what has not been produced. Its time and offset are NULL; so is its
 * partition without WEIR_TO_PARTITION, and so are the sender's fields if @sender is.
 */
int weir_filter_match_message(const struct weir_filter *filter, const struct weir_message *message,
			      const struct weir_sender *sender);

/*
 * Read the first field that @filter names, as in "json.user.id IS NULL", from a copy as above.
 * Returns 1 and its text in *@text, which the caller frees; or 0 if it is NULL.
 */
int weir_filter_field(const struct weir_filter *filter, const struct weir_record *record,
		      const struct weir_header *headers, const struct weir_sender *sender,
		      char **text, size_t *length);

/*
 * Step through the headers that @filter reads, from *@place = 0: 1 for each, and then 0. A
 * value is set only for text that is compared with the severity and is no severity's name.
 */
int weir_filter_header(const struct weir_filter *filter, size_t *place, struct weir_header *header);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif /* WEIR_FILTER_H */
