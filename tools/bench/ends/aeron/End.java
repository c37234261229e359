// SPDX-License-Identifier: GPL-2.0
import io.aeron.Aeron;
import io.aeron.ExclusivePublication;
import io.aeron.Image;
import io.aeron.Publication;
import io.aeron.Subscription;
import io.aeron.logbuffer.BufferClaim;
import io.aeron.logbuffer.FragmentHandler;
import io.aeron.logbuffer.Header;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.Arrays;
import org.agrona.BufferUtil;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

/*
 * Aeron IPC as an end: see ../end.c and ../workload.h. An address is the media driver's
 * directory. System.nanoTime() is CLOCK_MONOTONIC.
 *
 *	-Dsize=N	of a record, a multiple of 8; a constant, so that the compiler unrolls for it
 *	backoff=N	idle turns after a poll that found less than it could take
 */
public final class End implements FragmentHandler
{
	private static final int SIZE = Integer.getInteger("size");
	private static final int THERE = 1;
	private static final int BACK = 2;
	private static final int FRAGMENTS = 256;
	private static final long SEQUENCE_DIGITS = 0x0f0f0f0f0f0f0f0fL;
	private static final long SEQUENCE_ZERO = 0x4040404040404040L;
	private static final String[] PERCENTILES = { "50", "75", "90", "99", "99.9", "100" };

	private final UnsafeBuffer template =
		new UnsafeBuffer(BufferUtil.allocateDirectAligned(SIZE, 64));
	private final BufferClaim claim = new BufferClaim();
	private long sequence = SEQUENCE_ZERO;
	private long[] arrivals;
	private int taken;

	private End()
	{
		for (int i = 0; i < SIZE; i++)
			template.putByte(i, (byte)('a' + i % 26));
		template.putByte(8, (byte)'0');
	}

	private long advance()
	{
		long passed = sequence;

		sequence = (((sequence | ~SEQUENCE_DIGITS) + 1) & SEQUENCE_DIGITS) | SEQUENCE_ZERO;
		return passed;
	}

	private void send(ExclusivePublication publication, long count, long start, long interval)
	{
		for (long i = 0; i < count; i++) {
			long result;

			while (interval != 0 && System.nanoTime() < start + i * interval)
				continue;
			template.putLong(0, advance());
			while ((result = publication.tryClaim(SIZE, claim)) < 0) {
				if (result == Publication.CLOSED)
					throw new IllegalStateException(
						"the publication was closed");
				Thread.onSpinWait();
			}
			claim.buffer().putBytes(claim.offset(), template, 0, SIZE);
			claim.commit();
		}
	}

	public void onFragment(DirectBuffer buffer, int offset, int length, Header header)
	{
		long difference = (length ^ SIZE) | (buffer.getLong(offset) ^ advance());

		for (int i = 8; i < SIZE; i += 8)
			difference |= buffer.getLong(offset + i) ^ template.getLong(i);
		/* Aeron would catch an exception, and carry on. */
		if (difference != 0) {
			System.err.println("a wrong record");
			Runtime.getRuntime().halt(1);
		}
		if (arrivals != null)
			arrivals[taken] = System.nanoTime();
		taken++;
	}

	private void receive(Image image, int count, int backoff)
	{
		for (taken = 0; taken < count;)
			if (image.poll(this, FRAGMENTS) < FRAGMENTS)
				for (int i = 0; i < backoff; i++)
					Thread.onSpinWait();
	}

	/* Each direction counts its own sequence, so @out is another End. */
	private void roundTrips(Image image, End out, ExclusivePublication publication, long count,
				boolean echo)
	{
		for (long i = 0; i < count; i++) {
			if (!echo)
				out.send(publication, 1, 0, 0);
			while (image.poll(this, 1) == 0)
				Thread.onSpinWait();
			if (echo)
				out.send(publication, 1, 0, 0);
		}
	}

	private void printDelays(long start, long interval)
	{
		for (int i = 0; i < arrivals.length; i++)
			arrivals[i] -= start + i * interval;
		Arrays.sort(arrivals);
		for (String name : PERCENTILES) {
			double place = (arrivals.length - 1) * Double.parseDouble(name) / 100;

			System.out.print("\"p" + name + "\": " + arrivals[(int)place] + ", ");
		}
	}

	private static String option(String[] words, String name, String otherwise)
	{
		for (String word : words)
			if (word.startsWith(name + "="))
				return word.substring(name.length() + 1);
		return otherwise;
	}

	public static void main(String[] words) throws IOException
	{
		String to = option(words, "to", null);
		String from = option(words, "from", null);
		boolean echo = option(words, "echo", null) != null;
		Aeron.Context context = new Aeron.Context();
		Aeron aeron = Aeron.connect(context.aeronDirectoryName(to != null ? to : from));
		BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
		int backoff = Integer.parseInt(option(words, "backoff", "0"));
		ExclusivePublication publication = null;
		Subscription subscription = null;
		End end = new End();
		End out = new End();

		if (to != null)
			publication = aeron.addExclusivePublication("aeron:ipc",
								    echo ? BACK : THERE);
		if (from != null)
			subscription = aeron.addSubscription("aeron:ipc",
							     to != null && !echo ? BACK : THERE);
		System.out.println("{}");
		for (String line; (line = input.readLine()) != null;) {
			long[] lap =
				Arrays.stream(line.split(" ")).mapToLong(Long::parseLong).toArray();

			while (subscription != null && subscription.hasNoImages())
				Thread.yield();
			long began = System.nanoTime();

			if (subscription == null) {
				out.send(publication, lap[0], lap[1], lap[2]);
			} else if (publication == null) {
				end.arrivals = lap[2] == 0 ? null : new long[(int)lap[0]];
				end.receive(subscription.imageAtIndex(0), (int)lap[0], backoff);
			} else {
				end.roundTrips(subscription.imageAtIndex(0), out, publication,
					       lap[0], echo);
			}
			long ended = System.nanoTime();

			System.out.print("{");
			if (end.arrivals != null)
				end.printDelays(lap[1], lap[2]);
			System.out.println("\"began\": " + began + ", \"ended\": " + ended + "}");
		}
		aeron.close();
	}
}
