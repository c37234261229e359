// SPDX-License-Identifier: GPL-2.0

// The steps that the script "run" describes, with kafka-go.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/segmentio/kafka-go"
)

var (
	server = os.Args[1]
	name   = os.Args[2]
	names  = []string{name}
	client = &kafka.Client{Addr: kafka.TCP(server)}
	ctx    = context.Background()
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// The client answers from a cache of the metadata, so this asks on a connection of its own.
func countPartitions() (count int) {
	connection := must(kafka.Dial("tcp", server))
	for _, partition := range must(connection.ReadPartitions()) {
		if partition.Topic == name {
			count++
		}
	}
	check(connection.Close())
	return count
}

func showTopic(step string) {
	described := must(client.DescribeConfigs(ctx, &kafka.DescribeConfigsRequest{
		Resources: []kafka.DescribeConfigRequestResource{
			{ResourceType: kafka.ResourceTypeTopic, ResourceName: name, ConfigNames: []string{"retention.ms"}},
		},
	}))
	fmt.Println(step, countPartitions(), described.Resources[0].ConfigEntries[0].ConfigValue)
}

// The writer's default is to take the partitions in turn.
func produce(from, to int) {
	writer := kafka.Writer{Addr: kafka.TCP(server), Topic: name}
	var messages []kafka.Message
	for n := from; n < to; n++ {
		messages = append(messages, kafka.Message{
			Key:     fmt.Append(nil, "k", n),
			Value:   fmt.Append(nil, "v", n),
			Headers: []kafka.Header{{Key: "h", Value: fmt.Append(nil, "h", n%3)}},
		})
	}
	check(writer.WriteMessages(ctx, messages...))
	check(writer.Close())
}

func consume(step string, records int) {
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: []string{server}, GroupID: name, Topic: name})
	for range records {
		m := must(reader.ReadMessage(ctx))
		fmt.Printf("%s %d %d %s %s %s\n", step, m.Partition, m.Offset, m.Key, m.Value, m.Headers[0].Value)
	}
	group := must(client.DescribeGroups(ctx, &kafka.DescribeGroupsRequest{GroupIDs: names})).Groups[0]
	fmt.Println(step+"-group", group.GroupState, len(group.Members))
	check(reader.Close())
}

func countGroups() (count int) {
	for _, group := range must(client.ListGroups(ctx, &kafka.ListGroupsRequest{})).Groups {
		if group.GroupID == name {
			count++
		}
	}
	return count
}

func main() {
	check(must(client.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{{
		Topic: name, NumPartitions: 3, ReplicationFactor: 1,
		ConfigEntries: []kafka.ConfigEntry{{ConfigName: "retention.ms", ConfigValue: "86400000"}},
	}}})).Errors[name])
	showTopic("created")
	produce(0, 300)
	consume("first", 300)
	produce(300, 330)
	consume("second", 30)
	for _, commit := range must(client.OffsetFetch(ctx, &kafka.OffsetFetchRequest{GroupID: name})).Topics[name] {
		fmt.Println("committed", commit.Partition, commit.CommittedOffset)
	}
	fmt.Println("listed", countGroups())
	check(must(client.CreatePartitions(ctx, &kafka.CreatePartitionsRequest{
		Topics: []kafka.TopicPartitionsConfig{{Name: name, Count: 4}},
	})).Errors[name])
	must(client.AlterConfigs(ctx, &kafka.AlterConfigsRequest{Resources: []kafka.AlterConfigRequestResource{{
		ResourceType: kafka.ResourceTypeTopic, ResourceName: name,
		Configs: []kafka.AlterConfigRequestConfig{{Name: "retention.ms", Value: "3600000"}},
	}}}))
	fmt.Println("lacks trimmed")
	check(must(client.DeleteGroups(ctx, &kafka.DeleteGroupsRequest{GroupIDs: names})).Errors[name])
	fmt.Println("group-deleted", countGroups())
	showTopic("altered")
	check(must(client.DeleteTopics(ctx, &kafka.DeleteTopicsRequest{Topics: names})).Errors[name])
	fmt.Println("topic-deleted", countPartitions())
}
