// SPDX-License-Identifier: GPL-2.0
/*
 * librdkafka's mock cluster, on loopback. Prints its address, and then answers each line
 * of input with "ok":
 *
 *	topic NAME PARTITIONS
 *	down, up	all brokers
 *	produce CODE	answer one more request to produce with this error, or 0 to accept it
 *	commit CODE	the same for a request to end a transaction
 *	delay MS	before each answer
 */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#define BROKER 1
#define API_PRODUCE 0
#define API_END_TRANSACTION 26

static int obey(rd_kafka_mock_cluster_t *cluster, const char *line)
{
	char name[256];
	int number;

	if (sscanf(line, "topic %255s %d", name, &number) == 2)
		return rd_kafka_mock_topic_create(cluster, name, number, 1);
	if (sscanf(line, "delay %d", &number) == 1)
		return rd_kafka_mock_broker_set_rtt(cluster, BROKER, number);
	if (!strcmp(line, "down\n"))
		return rd_kafka_mock_broker_set_down(cluster, BROKER);
	if (!strcmp(line, "up\n"))
		return rd_kafka_mock_broker_set_up(cluster, BROKER);
	if (sscanf(line, "produce %d", &number) == 1)
		rd_kafka_mock_push_request_errors(cluster, API_PRODUCE, 1, number);
	else if (sscanf(line, "commit %d", &number) == 1)
		rd_kafka_mock_push_request_errors(cluster, API_END_TRANSACTION, 1, number);
	else
		return -1;
	return 0;
}

int main(void)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	rd_kafka_mock_cluster_t *cluster;
	rd_kafka_t *client;
	char line[512];

	rd_kafka_conf_set(conf, "log_level", "3", NULL, 0);
	client = rd_kafka_new(RD_KAFKA_PRODUCER, conf, line, sizeof(line));
	cluster = client ? rd_kafka_mock_cluster_new(client, 1) : NULL;
	if (!cluster)
		errx(1, "cannot start the cluster");
	setlinebuf(stdout);
	puts(rd_kafka_mock_cluster_bootstraps(cluster));
	while (fgets(line, sizeof(line), stdin))
		puts(obey(cluster, line) ? "failed" : "ok");
	return 0;
}
