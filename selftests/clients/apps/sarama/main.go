// SPDX-License-Identifier: GPL-2.0

// The steps that the script "run" describes, with Sarama.
package main

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/IBM/sarama"
)

var (
	servers = os.Args[1:2]
	name    = os.Args[2]
	admin   sarama.ClusterAdmin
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

func count[T any](items map[string]T) int {
	if _, found := items[name]; found {
		return 1
	}
	return 0
}

func retention(value string) map[string]*string {
	return map[string]*string{"retention.ms": &value}
}

func showTopic(step string) {
	topic := must(admin.ListTopics())[name]
	fmt.Println(step, topic.NumPartitions, *topic.ConfigEntries["retention.ms"])
}

func produce(from, to int) {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	producer := must(sarama.NewSyncProducer(servers, config))
	var messages []*sarama.ProducerMessage
	for n := from; n < to; n++ {
		messages = append(messages, &sarama.ProducerMessage{
			Topic:     name,
			Partition: int32(n % 3),
			Key:       sarama.StringEncoder(fmt.Sprint("k", n)),
			Value:     sarama.StringEncoder(fmt.Sprint("v", n)),
			Headers:   []sarama.RecordHeader{{Key: []byte("h"), Value: fmt.Append(nil, "h", n%3)}},
		})
	}
	check(producer.SendMessages(messages))
	check(producer.Close())
}

type handler struct {
	step string
	left atomic.Int32
	stop context.CancelFunc
}

func (*handler) Setup(sarama.ConsumerGroupSession) error { return nil }

func (h *handler) Cleanup(sarama.ConsumerGroupSession) error {
	group := must(admin.DescribeConsumerGroups([]string{name}))[0]
	fmt.Println(h.step+"-group", group.State, len(group.Members))
	return nil
}

func (h *handler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		fmt.Printf("%s %d %d %s %s %s\n", h.step, m.Partition, m.Offset, m.Key, m.Value, m.Headers[0].Value)
		session.MarkMessage(m, "")
		if h.left.Add(-1) == 0 {
			h.stop()
		}
	}
	return nil
}

func consume(step string, records int32) {
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	group := must(sarama.NewConsumerGroup(servers, name, config))
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	h := &handler{step: step, stop: stop}
	h.left.Store(records)
	check(group.Consume(ctx, []string{name}, h))
	check(group.Close())
}

func main() {
	client := must(sarama.NewClient(servers, nil))
	admin = must(sarama.NewClusterAdminFromClient(client))
	detail := sarama.TopicDetail{NumPartitions: 3, ReplicationFactor: 1, ConfigEntries: retention("86400000")}
	check(admin.CreateTopic(name, &detail, false))
	showTopic("created")
	produce(0, 300)
	consume("first", 300)
	produce(300, 330)
	consume("second", 30)
	for partition, commit := range must(admin.ListConsumerGroupOffsets(name, nil)).Blocks[name] {
		fmt.Println("committed", partition, commit.Offset)
	}
	fmt.Println("listed", count(must(admin.ListConsumerGroups())))
	check(admin.CreatePartitions(name, 4, nil, false))
	check(admin.AlterConfig(sarama.TopicResource, name, retention("3600000"), false))
	check(admin.DeleteRecords(name, map[int32]int64{0: 5}))
	fmt.Println("trimmed", must(client.GetOffset(name, 0, sarama.OffsetOldest)))
	check(admin.DeleteConsumerGroup(name))
	fmt.Println("group-deleted", count(must(admin.ListConsumerGroups())))
	showTopic("altered")
	check(admin.DeleteTopic(name))
	fmt.Println("topic-deleted", count(must(admin.ListTopics())))
	check(admin.Close())
}
