// SPDX-License-Identifier: GPL-2.0
// Revenue SERVER DIRECTORY: join orders to their customers' regions, and sum each region's by the
// minute. An order's key is its customer, and its value is its time in seconds and its amount.
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.processor.StateRestoreListener;

public final class Revenue implements StateRestoreListener
{
	private static long field(Object value, int index)
	{
		return Long.parseLong(value.toString().split(" ")[index]);
	}

	private static String add(String region, String order, String sum)
	{
		return Long.toString(field(order, 1) + (sum.isEmpty() ? 0 : field(sum, 0)));
	}

	private static String name(Windowed<String> region, String sum)
	{
		return region.key() + "@" + region.window().start() / 1000;
	}

	private static StreamsBuilder describe()
	{
		StreamsBuilder builder = new StreamsBuilder();
		// A customer is older than any order, so it is always there for the join.
		KTable<String, String> customers =
			builder.table("customers", Consumed.with((record, latest) -> 0));
		KStream<String, String> orders = builder.stream(
			"orders",
			Consumed.with((record, latest) -> 1000 * field(record.value(), 0)));
		KStream<String, String> joined =
			orders.join(customers, (order, region) -> order + " " + region);

		joined.to("regional-orders");
		joined.groupBy((customer, order) -> order.split(" ")[2])
			.windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofMinutes(1),
							       Duration.ofDays(1)))
			.aggregate(String::new, Revenue::add, Materialized.as("sums"))
			.toStream()
			.selectKey(Revenue::name)
			.to("revenue");
		return builder;
	}

	public static void main(String[] arguments)
	{
		Properties settings = new Properties();

		settings.put("bootstrap.servers", arguments[0]);
		settings.put("state.dir", arguments[1]);
		settings.put("application.id", "revenue");
		settings.put("processing.guarantee", "exactly_once_v2");
		settings.put("session.timeout.ms", 10000);
		settings.put("default.key.serde", Serdes.StringSerde.class);
		settings.put("default.value.serde", Serdes.StringSerde.class);
		KafkaStreams streams = new KafkaStreams(describe().build(), settings);

		streams.setGlobalStateRestoreListener(new Revenue());
		Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
		streams.start();
	}

	public void onRestoreStart(TopicPartition partition, String store, long first, long end)
	{
	}

	public void onBatchRestored(TopicPartition partition, String store, long last, long count)
	{
	}

	public void onRestoreEnd(TopicPartition partition, String store, long count)
	{
		System.out.println("restored " + count + " records of " + store);
	}
}
