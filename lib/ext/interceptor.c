// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "interceptor.h"

int weir_chain_copy(struct weir_chain *chain, const struct weir_interceptor *given, size_t count)
{
	struct weir_interceptor *links;

	*chain = (struct weir_chain){ 0 };
	if (!count)
		return 0;
	if (!given || given->size % __alignof__(*given))
		return -EINVAL;
	links = calloc(count, sizeof(*links));
	if (!links)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		const struct weir_interceptor *link = (const void *)given + i * given->size;
		int error = -EINVAL;

		if (link->size == given->size)
			error = weir_check_size(link, sizeof(*link));
		if (error) {
			free(links);
			return error;
		}
		links[i] = *link;
	}
	*chain = (struct weir_chain){ links, count };
	return 0;
}

void weir_chain_close(struct weir_chain *chain)
{
	for (size_t i = 0; i < chain->count; i++)
		if (chain->links[i].on_close)
			chain->links[i].on_close(chain->links[i].context);
}

void weir_chain_free(struct weir_chain *chain)
{
	free(chain->links);
	*chain = (struct weir_chain){ 0 };
}
