// SPDX-License-Identifier: GPL-2.0
//! iceoryx2's publish-subscribe as an end: see ../end.c and ../workload.h. 128-byte records only.
//!
//!     buffer=N    samples that may wait for the subscriber
//!     prefix=TEXT of what it makes in /dev/shm
//!     backoff=N  idle turns after finding nothing

#![deny(warnings)]

use std::error::Error;
use std::hint::{black_box, spin_loop};

use iceoryx2::port::{publisher::Publisher, subscriber::Subscriber};
use iceoryx2::prelude::*;

const SIZE: usize = 128;
const SEQUENCE_DIGITS: u64 = 0x0f0f_0f0f_0f0f_0f0f;
const SEQUENCE_ZERO: u64 = 0x4040_4040_4040_4040;
const PERCENTILES: [f64; 6] = [50.0, 75.0, 90.0, 99.0, 99.9, 100.0];

type Record = [u8; SIZE];
type Outcome = Result<(), Box<dyn Error>>;

struct Progress {
    template: Record,
    sequence: u64,
}

struct Lap {
    count: i64,
    start: i64,
    interval: i64,
}

impl Progress {
    fn new() -> Self {
        let mut template: Record = std::array::from_fn(|i| b'a' + (i % 26) as u8);

        template[8] = b'0';
        Progress {
            template: black_box(template),
            sequence: SEQUENCE_ZERO,
        }
    }

    fn advance(&mut self) -> [u8; 8] {
        let bytes = self.sequence.to_ne_bytes();

        self.sequence =
            ((self.sequence | !SEQUENCE_DIGITS).wrapping_add(1) & SEQUENCE_DIGITS) | SEQUENCE_ZERO;
        bytes
    }
}

fn now() -> i64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };

    // SAFETY: it writes only to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

fn option(name: &str) -> Option<String> {
    std::env::args().find_map(|word| Some(word.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
}

fn number(name: &str) -> usize {
    option(name).and_then(|text| text.parse().ok()).unwrap_or(0)
}

fn send(port: &Publisher<ipc::Service, Record, ()>, at: &mut Progress, lap: &Lap) -> Outcome {
    for i in 0..lap.count {
        while lap.interval != 0 && now() < lap.start + i * lap.interval {}
        let sequence = at.advance();
        at.template[..8].copy_from_slice(&sequence);
        port.loan_uninit()?.write_payload(at.template).send()?;
    }
    Ok(())
}

fn receive(port: &Subscriber<ipc::Service, Record, ()>, at: &mut Progress, lap: &Lap) -> Outcome {
    let mut delays = vec![
        -1;
        if lap.interval == 0 {
            0
        } else {
            lap.count as usize
        }
    ];
    let backoff = number("backoff");
    let mut taken = 0;

    while taken < lap.count {
        let Some(sample) = port.receive()? else {
            (0..backoff).for_each(|_| spin_loop());
            continue;
        };
        if sample[..8] != at.advance() || sample[8..] != at.template[8..] {
            return Err("a wrong record".into());
        }
        if lap.interval != 0 {
            delays[taken as usize] = now() - (lap.start + taken * lap.interval);
        }
        taken += 1;
    }
    delays.sort_unstable();
    for percentile in PERCENTILES.iter().filter(|_| lap.interval != 0) {
        let place = (delays.len() - 1) as f64 * percentile / 100.0;
        print!("\"p{percentile}\": {}, ", delays[place as usize]);
    }
    Ok(())
}

fn main() -> Outcome {
    set_log_level(LogLevel::Error);
    let address = option("to").or(option("from")).ok_or("give to= or from=")?;
    let mut config = Config::default();
    config.global.set_root_path(&Path::new(address.as_bytes())?);
    let prefix = option("prefix").ok_or("give prefix=")?;
    config.global.prefix = FileName::new(prefix.as_bytes())?;
    let node = NodeBuilder::new()
        .config(&config)
        .signal_handling_mode(SignalHandlingMode::Disabled)
        .create::<ipc::Service>()?;
    let service = node
        .service_builder(&"bench".try_into()?)
        .publish_subscribe::<Record>()
        .payload_alignment(Alignment::new(64).ok_or("no such alignment")?)
        .max_publishers(1)
        .max_subscribers(1)
        .history_size(0)
        .enable_safe_overflow(false)
        .subscriber_max_buffer_size(number("buffer"))
        .open_or_create()?;
    let (publisher, subscriber) = if option("to").is_some() {
        let lossless = BackpressureStrategy::RetryUntilDelivered;
        let builder = service.publisher_builder().backpressure_strategy(lossless);
        (Some(builder.create()?), None)
    } else {
        (None, Some(service.subscriber_builder().create()?))
    };
    let mut at = Progress::new();

    println!("{{}}");
    for line in std::io::stdin().lines() {
        let numbers: Result<Vec<i64>, _> = line?.split_whitespace().map(str::parse).collect();
        let [count, start, interval] = numbers?[..] else {
            return Err("a lap is three numbers".into());
        };
        let lap = Lap {
            count,
            start,
            interval,
        };
        let began = now();

        print!("{{");
        if let Some(port) = &publisher {
            send(port, &mut at, &lap)?;
        }
        if let Some(port) = &subscriber {
            receive(port, &mut at, &lap)?;
        }
        println!("\"began\": {began}, \"ended\": {}}}", now());
    }
    Ok(())
}
