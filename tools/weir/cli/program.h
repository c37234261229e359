/* SPDX-License-Identifier: GPL-2.0 */
/* A command that is a program of its own, so that weir needs none of its libraries. */
#ifndef WEIR_CLI_PROGRAM_H
#define WEIR_CLI_PROGRAM_H

/*
 * Become @program, from beside weir or else from PATH. Returns an exit status if that fails.
 * @needs names the libraries that it is built with.
 */
int exec_program(char *program, char **argv, const char *needs);

#endif /* WEIR_CLI_PROGRAM_H */
