/* SPDX-License-Identifier: MIT */
/* A producer's or a consumer's own copy of the caller's interceptors. */
#ifndef WEIR_INTERCEPTOR_H
#define WEIR_INTERCEPTOR_H

#include "base.h"

struct weir_chain {
	struct weir_interceptor *links;
	size_t count;
};

/* Each of @given says the same size, which is their stride. On failure @chain is empty. */
int weir_chain_copy(struct weir_chain *chain, const struct weir_interceptor *given, size_t count);
/* Call each on_close. */
void weir_chain_close(struct weir_chain *chain);
void weir_chain_free(struct weir_chain *chain);

#endif /* WEIR_INTERCEPTOR_H */
