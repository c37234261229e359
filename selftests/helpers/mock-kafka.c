// SPDX-License-Identifier: GPL-2.0
/*
 * librdkafka's mock cluster, on loopback. Prints its address, and then answers each line
 * of input with "ok":
 *
 *	topic NAME PARTITIONS
 *	anew		delete every topic
 *	down, up	all brokers
 *	produce CODE	answer one more request to produce with this error, or 0 to accept it
 *	commit CODE	the same for a request to end a transaction
 *	stall produce, stall commit	carry out one more such request, but never answer
 *	delay MS	before each answer
 */
#include <err.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#define BROKER 1
#define API_PRODUCE 0
#define API_END_TRANSACTION 26
#define NEVER_MS 3600000
#define CLUSTER_ID "mockCluster"

static rd_kafka_t *client;
static rd_kafka_mock_cluster_t *cluster;
static in_port_t port;

/* This replaces libc's for the mock, which cannot be told what port to listen on. */
__attribute__((visibility("default"))) int bind(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len)
{
	struct sockaddr_in chosen;

	if (len != sizeof(chosen))
		errx(1, "the mock listens on something other than IPv4");
	memcpy(&chosen, addr.__sockaddr__, sizeof(chosen));
	chosen.sin_port = port;
	return syscall(SYS_bind, fd, &chosen, len);
}

/* The mock cannot delete a topic, so another with the same address and id takes its place. */
static int start_cluster(void)
{
	if (cluster)
		rd_kafka_mock_cluster_destroy(cluster);
	cluster = rd_kafka_mock_cluster_new(client, 1);
	if (!cluster)
		errx(1, "cannot start the cluster");
	port = htons(atoi(strrchr(rd_kafka_mock_cluster_bootstraps(cluster), ':') + 1));
	/*
	 * The cluster's struct starts with its id, which ends in a memory address. Make it
	 * constant.
	 */
	if (strncmp((char *)cluster, CLUSTER_ID, strlen(CLUSTER_ID)) != 0)
		errx(1, "cannot find the cluster's id");
	strcpy((char *)cluster, CLUSTER_ID);
	return 0;
}

/* Errors for the broker come before the cluster's, so all are queued for the broker. */
static int queue_answer(int api, int error, int delay_ms)
{
	return rd_kafka_mock_broker_push_request_error_rtts(cluster, BROKER, api, 1, error,
							    delay_ms);
}

static int obey(const char *line)
{
	char name[256];
	int number;

	if (sscanf(line, "topic %255s %d", name, &number) == 2)
		return rd_kafka_mock_topic_create(cluster, name, number, 1);
	if (sscanf(line, "delay %d", &number) == 1)
		return rd_kafka_mock_broker_set_rtt(cluster, BROKER, number);
	if (!strcmp(line, "anew\n"))
		return start_cluster();
	if (!strcmp(line, "down\n"))
		return rd_kafka_mock_broker_set_down(cluster, BROKER);
	if (!strcmp(line, "up\n"))
		return rd_kafka_mock_broker_set_up(cluster, BROKER);
	if (!strcmp(line, "stall produce\n"))
		return queue_answer(API_PRODUCE, 0, NEVER_MS);
	if (!strcmp(line, "stall commit\n"))
		return queue_answer(API_END_TRANSACTION, 0, NEVER_MS);
	if (sscanf(line, "produce %d", &number) == 1)
		return queue_answer(API_PRODUCE, number, 0);
	if (sscanf(line, "commit %d", &number) == 1)
		return queue_answer(API_END_TRANSACTION, number, 0);
	return -1;
}

int main(void)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	char line[512];

	rd_kafka_conf_set(conf, "log_level", "3", NULL, 0);
	client = rd_kafka_new(RD_KAFKA_PRODUCER, conf, line, sizeof(line));
	if (!client)
		errx(1, "%s", line);
	start_cluster();
	setlinebuf(stdout);
	puts(rd_kafka_mock_cluster_bootstraps(cluster));
	while (fgets(line, sizeof(line), stdin))
		puts(obey(line) ? "failed" : "ok");
	return 0;
}
