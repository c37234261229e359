// SPDX-License-Identifier: GPL-2.0
// The steps that the script "run" describes, with Kafka's own client.
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

public final class WithJava
{
	private static String server;
	private static String name;
	private static ConfigResource resource;
	private static Admin admin;

	private static void showTopic(String step) throws Exception
	{
		var topic = admin.describeTopics(List.of(name)).allTopicNames().get().get(name);
		var configs = admin.describeConfigs(List.of(resource)).all().get().get(resource);

		System.out.printf("%s %d %s%n", step, topic.partitions().size(),
				  configs.get("retention.ms").value());
	}

	private static void produce(int from, int to) throws Exception
	{
		Map<String, Object> settings = Map.of("bootstrap.servers", server);
		var text = new StringSerializer();
		var sent = new ArrayList<Future<?>>();

		try (var producer = new KafkaProducer<>(settings, text, text)) {
			for (int n = from; n < to; n++) {
				var record = new ProducerRecord<>(name, n % 3, "k" + n, "v" + n);

				record.headers().add(
					"h", ("h" + n % 3).getBytes(StandardCharsets.UTF_8));
				sent.add(producer.send(record));
			}
		}
		for (var future : sent)
			future.get();
	}

	private static void consume(String step, int count) throws Exception
	{
		Map<String, Object> settings = Map.of("bootstrap.servers", server, "group.id", name,
						      "auto.offset.reset", "earliest");
		var text = new StringDeserializer();

		try (var consumer = new KafkaConsumer<>(settings, text, text)) {
			consumer.subscribe(List.of(name));
			for (int seen = 0; seen < count;) {
				for (var record : consumer.poll(Duration.ofSeconds(1))) {
					byte[] header = record.headers().lastHeader("h").value();

					System.out.printf(
						"%s %d %d %s %s %s%n", step, record.partition(),
						record.offset(), record.key(), record.value(),
						new String(header, StandardCharsets.UTF_8));
					seen++;
				}
			}
			var group =
				admin.describeConsumerGroups(List.of(name)).all().get().get(name);

			System.out.printf("%s-group %s %d%n", step, group.groupState(),
					  group.members().size());
		}
	}

	private static long countGroups() throws Exception
	{
		var groups = admin.listGroups().all().get();

		return groups.stream().filter(group -> group.groupId().equals(name)).count();
	}

	private static void alter() throws Exception
	{
		var entry = new ConfigEntry("retention.ms", "3600000");
		var change = new AlterConfigOp(entry, AlterConfigOp.OpType.SET);
		var first = new TopicPartition(name, 0);

		admin.createPartitions(Map.of(name, NewPartitions.increaseTo(4))).all().get();
		admin.incrementalAlterConfigs(Map.of(resource, List.of(change))).all().get();
		var trimmed = admin.deleteRecords(Map.of(first, RecordsToDelete.beforeOffset(5)));

		System.out.println("trimmed " +
				   trimmed.lowWatermarks().get(first).get().lowWatermark());
	}

	public static void main(String[] arguments) throws Exception
	{
		server = arguments[0];
		name = arguments[1];
		resource = new ConfigResource(ConfigResource.Type.TOPIC, name);
		admin = Admin.create(Map.of("bootstrap.servers", server));
		var topic =
			new NewTopic(name, 3, (short)1).configs(Map.of("retention.ms", "86400000"));

		admin.createTopics(List.of(topic)).all().get();
		showTopic("created");
		produce(0, 300);
		consume("first", 300);
		produce(300, 330);
		consume("second", 30);
		var commits = admin.listConsumerGroupOffsets(name).partitionsToOffsetAndMetadata();

		for (var commit : commits.get().entrySet())
			System.out.printf("committed %d %d%n", commit.getKey().partition(),
					  commit.getValue().offset());
		System.out.println("listed " + countGroups());
		alter();
		admin.deleteConsumerGroups(List.of(name)).all().get();
		System.out.println("group-deleted " + countGroups());
		showTopic("altered");
		admin.deleteTopics(List.of(name)).all().get();
		boolean exists = admin.listTopics().names().get().contains(name);

		System.out.println("topic-deleted " + (exists ? 1 : 0));
		admin.close();
	}
}
