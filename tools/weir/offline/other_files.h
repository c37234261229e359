/* SPDX-License-Identifier: GPL-2.0 */
/* Files in a store that these tools do not interpret. */
#ifndef WEIR_OFFLINE_OTHER_FILES_H
#define WEIR_OFFLINE_OTHER_FILES_H

#include "catalog.h"

/*
 * Check those in @from, which is @topic's directory or for NULL the store's. Unless
 * @to is negative, copy the valid ones there. Returns the error of a write.
 */
int copy_other_files(const struct catalog *catalog, const struct stored_topic *topic, int from,
		     int to);

#endif /* WEIR_OFFLINE_OTHER_FILES_H */
