// SPDX-License-Identifier: MIT
/* The server's side of TLS. */
#include <event2/event.h>
#include <openssl/err.h>

#include "../../common/report.h"
#include "tls.h"
#include "trusted_file.h"

/*
 * With a finite-field group, one ClientHello could cost a tenth of a second. In TLS 1.2 these are
 * also the curves that a client's certificate may use.
 */
#define GROUPS "X25519:P-256:P-384:P-521"
#define TLS_1_2_CIPHERS "ECDHE+AESGCM:ECDHE+CHACHA20"
#define CLIENT_CHAIN_BYTES_MAX (32 << 10)
#define CLIENT_CHAIN_DEPTH_MAX 8

static bool refuse_file(const char *path, const char *as)
{
	note("cannot use %s as %s: %s", path, as,
	     ERR_reason_error_string(ERR_peek_error()) ?: "it has none");
	return false;
}

/* OpenSSL would otherwise ask at the terminal. */
static int no_passphrase(char *buffer, int size, int writing, void *asked)
{
	*(bool *)asked = true;
	return -1;
}

static bool load_key(SSL_CTX *context, const char *path)
{
	FILE *file = open_secret(path);
	bool encrypted = false, usable;
	EVP_PKEY *key;

	if (!file)
		return false;
	key = PEM_read_PrivateKey(file, NULL, no_passphrase, &encrypted);
	usable = key && X509_check_private_key(SSL_CTX_get0_certificate(context), key) &&
		 SSL_CTX_use_PrivateKey(context, key);
	if (encrypted)
		note("%s needs a passphrase; remove that with: openssl pkey", path);
	else if (!usable)
		refuse_file(path, "the certificate's key");
	EVP_PKEY_free(key);
	fclose(file);
	return usable;
}

static bool load_client_ca(SSL_CTX *context, const char *path)
{
	FILE *file = open_trusted(path);
	size_t count = 0;
	X509 *issuer;

	if (!file)
		return false;
	while ((issuer = PEM_read_X509(file, NULL, NULL, NULL))) {
		count += X509_STORE_add_cert(SSL_CTX_get_cert_store(context), issuer) &&
			 SSL_CTX_add_client_CA(context, issuer);
		X509_free(issuer);
	}
	fclose(file);
	if (!count || ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
		return refuse_file(path, "the issuers of clients' certificates");
	ERR_clear_error();
	/* The operator may trust one intermediate issuer without all that its root has signed. */
	X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
	return true;
}

static bool set_policy(SSL_CTX *context, const struct auth_settings *settings)
{
	bool optional = settings->passwords || settings->anonymous;

	/* Kafka's connections last, so resumption would save little for the state that it keeps. */
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_num_tickets(context, 0);
	/* Requests carry their own lengths, so a stream that is cut short deceives nobody. */
	SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION |
					     SSL_OP_IGNORE_UNEXPECTED_EOF);
	SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS |
					  SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
					  SSL_MODE_NO_AUTO_CHAIN);
	/* A stream of key updates would otherwise keep one SSL_read() going for ever. */
	SSL_CTX_clear_mode(context, SSL_MODE_AUTO_RETRY);
	SSL_CTX_set_max_cert_list(context, CLIENT_CHAIN_BYTES_MAX);
	SSL_CTX_set_verify_depth(context, CLIENT_CHAIN_DEPTH_MAX);
	if (settings->client_ca)
		SSL_CTX_set_verify(context,
				   SSL_VERIFY_PEER |
					   (optional ? 0 : SSL_VERIFY_FAIL_IF_NO_PEER_CERT),
				   NULL);
	/* The system's own settings may ask for a later version already. */
	if ((SSL_CTX_get_min_proto_version(context) >= TLS1_2_VERSION ||
	     SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION)) &&
	    SSL_CTX_set1_groups_list(context, GROUPS) &&
	    SSL_CTX_set_cipher_list(context, TLS_1_2_CIPHERS))
		return true;
	note("cannot set up TLS: %s", ERR_error_string(ERR_get_error(), NULL));
	return false;
}

static bool load_certificate(SSL_CTX *context, const char *path)
{
	FILE *file = open_trusted(path);

	if (!file)
		return false;
	fclose(file);
	return SSL_CTX_use_certificate_chain_file(context, path) ||
	       refuse_file(path, "a certificate");
}

SSL_CTX *tls_load(const struct auth_settings *settings)
{
	SSL_CTX *context = must(SSL_CTX_new(TLS_server_method()));

	if (set_policy(context, settings) && load_certificate(context, settings->certificate) &&
	    load_key(context, settings->key) &&
	    (!settings->client_ca || load_client_ca(context, settings->client_ca)))
		return context;
	SSL_CTX_free(context);
	return NULL;
}

char *tls_client_name(const SSL *ssl)
{
	const X509 *certificate = SSL_get0_peer_certificate(ssl);
	const X509_NAME *subject;
	unsigned char *name;
	int at, length;

	if (!certificate || SSL_get_verify_result(ssl) != X509_V_OK)
		return NULL;
	subject = X509_get_subject_name(certificate);
	at = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
	/* With two names, or a NUL in one, the issuer may have vouched for another than we read. */
	if (at < 0 || X509_NAME_get_index_by_NID(subject, NID_commonName, at) >= 0)
		return NULL;
	length = ASN1_STRING_to_UTF8(&name,
				     X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, at)));
	ERR_clear_error();
	if (length <= 0)
		return NULL;
	if (!memchr(name, '\0', length))
		return (char *)name;
	OPENSSL_free(name);
	return NULL;
}

short tls_waits_for(const SSL *ssl, int result)
{
	int error = SSL_get_error(ssl, result);

	if (error == SSL_ERROR_WANT_READ)
		return EV_READ;
	if (error == SSL_ERROR_WANT_WRITE)
		return EV_WRITE;
	/* The queue is the thread's, so what stayed in it would end the next client's stream. */
	ERR_clear_error();
	return 0;
}

const char *tls_failure(const SSL *ssl)
{
	long verdict = SSL_get_verify_result(ssl);

	if (verdict != X509_V_OK)
		return X509_verify_cert_error_string(verdict);
	return ERR_reason_error_string(ERR_peek_error()) ?: "it hung up";
}

void tls_close(SSL *ssl)
{
	int fd = SSL_get_fd(ssl);

	/* This is false after a fatal error too. */
	if (SSL_is_init_finished(ssl))
		SSL_shutdown(ssl);
	ERR_clear_error();
	SSL_free(ssl);
	close(fd);
}
