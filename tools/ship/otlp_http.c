// SPDX-License-Identifier: GPL-2.0
/* OTLP over HTTP as a sink: the request, and what each answer to it means. */
#include <ctype.h>
#include <curl/curl.h>
#include <sys/param.h>
#include <zlib.h>

#include "../common/signals.h"
#include "../common/usage.h"
#include "otlp_logs.h"

#define LOGS_PATH "/v1/logs"
/* The specification's limits, before compression. */
#define REQUEST_MAX (64 << 20)
#define RESPONSE_MAX (4 << 20)
#define HEADER_FILE_MAX (64 << 10)
#define RETRY_AFTER_MAX_S 3600
#define CONNECT_TIMEOUT_MS 10000L
#define REASON_SHOWN 300

struct otlp_sink {
	struct sink sink;
	CURL *curl;
	CURLU *url;
	struct curl_slist *headers;
	bool gzip;
	struct protobuf request;
	char *response;
	size_t response_length;
	char error[CURL_ERROR_SIZE];
};

static size_t take_response(char *bytes, size_t size, size_t count, void *context)
{
	struct otlp_sink *otlp = context;
	size_t length = size * count;

	if (length > RESPONSE_MAX - otlp->response_length)
		return 0;
	otlp->response = must(realloc(otlp->response, otlp->response_length + length + 1));
	memcpy(otlp->response + otlp->response_length, bytes, length);
	otlp->response_length += length;
	return length;
}

/* The first signal lets the request finish, so that it need not be sent again. */
static int should_abandon(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
	(void)context, (void)a, (void)b, (void)c, (void)d;
	return stop_requests() > 1;
}

/* The caller frees it. */
static uint8_t *gzip(const struct protobuf *plain, size_t *length)
{
	z_stream stream = { .next_in = plain->bytes, .avail_in = plain->length };
	uint8_t *bytes;

	/* 16 more window bits ask for gzip's header and trailer. */
	if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY))
		must(NULL);
	stream.avail_out = deflateBound(&stream, plain->length);
	stream.next_out = bytes = must(malloc(stream.avail_out));
	deflate(&stream, Z_FINISH);
	*length = stream.total_out;
	deflateEnd(&stream);
	return bytes;
}

/* Returns the HTTP status, or 0 once @answer says why there is none. */
static long post(struct otlp_sink *otlp, struct answer *answer)
{
	size_t length = otlp->request.length;
	uint8_t *compressed = otlp->gzip ? gzip(&otlp->request, &length) : NULL;
	long status = 0;
	CURLcode code;

	otlp->response_length = 0;
	*otlp->error = '\0';
	curl_easy_setopt(otlp->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)length);
	curl_easy_setopt(otlp->curl, CURLOPT_POSTFIELDS,
			 compressed		     ?:
				 otlp->request.bytes ?:
						       (uint8_t *)"");
	code = curl_easy_perform(otlp->curl);
	free(compressed);
	curl_easy_getinfo(otlp->curl, CURLINFO_RESPONSE_CODE, &status);
	/* A receiver may refuse a large request by closing the connection in the middle of it. */
	if (!code || status >= 300)
		return status;
	if (code == CURLE_WRITE_ERROR)
		set_answer(answer, FAILED, "the receiver's answer is over 4 MiB");
	else
		set_answer(answer,
			   code == CURLE_PEER_FAILED_VERIFICATION ||
					   code == CURLE_SSL_CACERT_BADFILE ||
					   code == CURLE_SSL_CERTPROBLEM ?
				   FAILED :
				   UNAVAILABLE,
			   "%s", *otlp->error ? otlp->error : curl_easy_strerror(code));
	return 0;
}

static bool response_is(const struct otlp_sink *otlp, const char *type)
{
	const char *stated = NULL;

	curl_easy_getinfo(otlp->curl, CURLINFO_CONTENT_TYPE, &stated);
	return stated && !strncasecmp(stated, type, strlen(type));
}

static void read_success(struct otlp_sink *otlp, size_t count, struct answer *answer)
{
	struct text message;
	uint64_t rejected = otlp_rejected((struct text){ otlp->response, otlp->response_length },
					  &message);

	/* A proxy's sign-in page has the status 200 too, and the records would be lost. */
	if (otlp->response_length && response_is(otlp, "text/html")) {
		set_answer(answer, FAILED, "the answer is a web page, so this is no OTLP receiver");
		return;
	}
	answer->rejected = MIN(rejected, count);
	set_answer(answer, ACCEPTED, "%.*s", (int)MIN(message.length, REASON_SHOWN),
		   message.bytes ?: "");
}

static void read_failure(struct otlp_sink *otlp, long status, struct answer *answer)
{
	struct text body = { otlp->response ?: "", otlp->response_length };
	struct text message = response_is(otlp, "application/x-protobuf") ?
				      otlp_status_message(body) :
				      body;
	enum verdict verdict = FAILED;
	curl_off_t seconds = 0;

	if (status == 429 || status == 502 || status == 503 || status == 504)
		verdict = UNAVAILABLE;
	else if (status == 400 || status == 413 || status == 422 || status == 500)
		verdict = REFUSED;
	curl_easy_getinfo(otlp->curl, CURLINFO_RETRY_AFTER, &seconds);
	answer->retry_after_ms = 1000 * MIN(MAX(seconds, 0), RETRY_AFTER_MAX_S);
	set_answer(answer, verdict, "HTTP status %ld%s%.*s", status, message.length ? ": " : "",
		   (int)MIN(message.length, REASON_SHOWN), message.bytes ?: "");
}

/* Is it the receiver that is at fault, or the address? Then an empty request fares no better. */
static void blame_receiver(struct otlp_sink *otlp, long refusal, struct answer *answer)
{
	long status;

	otlp->request.length = 0;
	status = post(otlp, answer);
	if (status == refusal)
		answer->verdict = FAILED;
}

static void send_otlp(struct sink *sink, const struct item *items, size_t count,
		      struct answer *answer)
{
	struct otlp_sink *otlp = (struct otlp_sink *)sink;
	long status;

	otlp_encode(&otlp->request, items, count);
	if (otlp->request.length > REQUEST_MAX) {
		set_answer(answer, REFUSED, "it is over OTLP's limit of 64 MiB");
		return;
	}
	status = post(otlp, answer);
	if (status / 100 == 2)
		read_success(otlp, count, answer);
	else if (status)
		read_failure(otlp, status, answer);
	if (answer->verdict == REFUSED && count == 1)
		blame_receiver(otlp, status, answer);
}

static void add_header(struct otlp_sink *otlp, const char *header)
{
	otlp->headers = must(curl_slist_append(otlp->headers, header));
}

/* A mistake is never quoted, since the file has secrets. */
static void add_header_line(struct otlp_sink *otlp, char *line, const char *path, size_t number)
{
	char *end = line + strlen(line);
	size_t name;

	line += strspn(line, " \t");
	while (end > line && strchr(" \t\r", end[-1]))
		*--end = '\0';
	if (!*line || *line == '#')
		return;
	for (name = 0; isalnum((unsigned char)line[name]) ||
		       (line[name] && strchr("!#$%&'*+-.^_`|~", line[name]));
	     name++)
		continue;
	if (!name || line[name] != ':' || !line[name + 1] || strchr(line, '\r'))
		usage_error("%s, line %zu: expected a header, as in 'Name: value'", path, number);
	add_header(otlp, line);
}

static void read_header_file(struct otlp_sink *otlp, const char *path)
{
	static char text[HEADER_FILE_MAX + 1];
	FILE *file = fopen(path, "re");
	size_t length = file ? fread(text, 1, sizeof(text), file) : 0, number = 0;
	char *rest = text + (strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3), *line;

	if (!file || ferror(file))
		usage_error("cannot read %s: %s", path, strerror(errno));
	fclose(file);
	if (length > HEADER_FILE_MAX)
		usage_error("%s is over 64 KiB", path);
	if (strlen(text) != length)
		usage_error("%s has a NUL byte; save it as UTF-8", path);
	while ((line = strsep(&rest, "\n")))
		add_header_line(otlp, line, path, ++number);
}

/* As in OpenTelemetry's own exporters, a bare address gets the usual path. */
static void set_url(struct otlp_sink *otlp, const char *text)
{
	char *scheme = NULL, *path = NULL;

	otlp->url = must(curl_url());
	if (curl_url_set(otlp->url, CURLUPART_URL, text, 0) ||
	    curl_url_get(otlp->url, CURLUPART_SCHEME, &scheme, 0) ||
	    (strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0))
		usage_error("--otlp takes a URL such as https://collector.example:4318");
	if (!curl_url_get(otlp->url, CURLUPART_PATH, &path, 0) && !strcmp(path, "/"))
		curl_url_set(otlp->url, CURLUPART_PATH, LOGS_PATH, 0);
	curl_easy_setopt(otlp->curl, CURLOPT_CURLU, otlp->url);
	curl_free(scheme);
	curl_free(path);
}

static void set_file(struct otlp_sink *otlp, CURLoption option, const char *path)
{
	if (!path)
		return;
	if (access(path, R_OK))
		usage_error("cannot read %s: %s", path, strerror(errno));
	curl_easy_setopt(otlp->curl, option, path);
}

static void close_otlp(struct sink *sink)
{
	struct otlp_sink *otlp = (struct otlp_sink *)sink;

	curl_easy_cleanup(otlp->curl);
	curl_url_cleanup(otlp->url);
	curl_slist_free_all(otlp->headers);
	free(otlp->request.bytes);
	free(otlp->response);
	free(otlp);
}

struct sink *otlp_sink_open(const struct otlp_options *options, int64_t timeout_ms)
{
	struct otlp_sink *otlp = must(calloc(1, sizeof(*otlp)));
	CURL *curl = must(curl_easy_init());

	otlp->sink = (struct sink){ send_otlp, close_otlp, timeout_ms };
	otlp->curl = curl;
	otlp->gzip = !options->plain;
	set_url(otlp, options->url);
	add_header(otlp, "Content-Type: application/x-protobuf");
	add_header(otlp, "Expect:");
	if (otlp->gzip)
		add_header(otlp, "Content-Encoding: gzip");
	if (options->header_file)
		read_header_file(otlp, options->header_file);
	set_file(otlp, CURLOPT_CAINFO, options->ca_file);
	if (options->ca_file)
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	set_file(otlp, CURLOPT_SSLCERT, options->certificate_file);
	set_file(otlp, CURLOPT_SSLKEY, options->key_file);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, otlp->headers);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "weir/" WEIR_VERSION);
	curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "gzip");
	curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)timeout_ms);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, otlp->error);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_response);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, otlp);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, should_abandon);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	return &otlp->sink;
}
