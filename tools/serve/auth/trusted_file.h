/* SPDX-License-Identifier: MIT */
/* Opening the files that decide who may log in. */
#ifndef WEIR_SERVE_TRUSTED_FILE_H
#define WEIR_SERVE_TRUSTED_FILE_H

#include <stdio.h>

/* Each gives NULL, after a message, if another user could change the file. */
FILE *open_trusted(const char *path);
/* This one also refuses a file that another user could read. */
FILE *open_secret(const char *path);

#endif /* WEIR_SERVE_TRUSTED_FILE_H */
