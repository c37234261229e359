/* SPDX-License-Identifier: MIT */
/* The server's side of TLS. */
#ifndef WEIR_SERVE_TLS_H
#define WEIR_SERVE_TLS_H

#include <openssl/ssl.h>

#include "auth.h"

/* NULL, after a message, on failure. */
SSL_CTX *tls_load(const struct auth_settings *settings);
/* The common name in the client's verified certificate, or NULL. OPENSSL_free() it. */
char *tls_client_name(const SSL *ssl);
/* After a call that gave @result: EV_READ or EV_WRITE to wait for, or 0 if the stream has ended. */
short tls_waits_for(const SSL *ssl, int result);
/* Why the handshake failed. Call it before tls_waits_for(), which forgets the reason. */
const char *tls_failure(const SSL *ssl);
/* Say goodbye if that needs no waiting, free @ssl, and close its socket. */
void tls_close(SSL *ssl);

#endif /* WEIR_SERVE_TLS_H */
