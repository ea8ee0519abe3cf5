//! Making, checking and timing messages, and the figures that come of it.

use std::time::{Duration, Instant};

use bytesize::ByteSize;
use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::plan::Plan;
use crate::failure::{Failure, Result};

/// Real, written memory: untouched pages would all map to one, and flatter the result.
pub fn payload(size: usize) -> Vec<u8> {
    vec![1; size]
}

#[inline]
pub fn stamp(message: &mut [u8], sequence: u64) {
    message[..8].copy_from_slice(&sequence.to_le_bytes());
}

#[inline]
pub fn check(message: &[u8], size: usize, sequence: u64) -> Result {
    #[cold]
    fn wrong(sequence: u64) -> Failure {
        Failure::new(format_args!("message {sequence} is missing, or has the wrong size"))
    }
    if message.len() == size && message.first_chunk() == Some(&sequence.to_le_bytes()) {
        Ok(())
    } else {
        Err(wrong(sequence))
    }
}

/// A receiver's count and clock. The first batch only starts the clock.
#[derive(Default)]
pub struct Meter {
    span: Option<(Instant, Instant)>,
    messages: u64,
}

impl Meter {
    pub fn add(&mut self, messages: usize) {
        let now = Instant::now();
        self.messages += self.span.map_or(0, |_| messages as u64);
        self.span.get_or_insert((now, now)).1 = now;
    }

    pub fn outcome(&self) -> Outcome {
        let seconds = self.span.map_or(0.0, |(first, last)| (last - first).as_secs_f64());
        Outcome { messages: self.messages, seconds, ..Outcome::default() }
    }
}

/// The times that many messages took.
pub struct Times(Histogram<u64>);

impl Times {
    pub fn new() -> Times {
        Times(Histogram::new_with_max(3600 * 1_000_000_000, 3).expect("the bounds are valid"))
    }

    /// For `count` messages that took so long each.
    #[inline]
    pub fn add(&mut self, nanoseconds: u64, count: u64) {
        self.0.saturating_record_n(nanoseconds, count);
    }

    /// The median, and the 99th and 99.9th percentiles, in microseconds.
    pub fn percentiles(&self) -> [f64; 3] {
        [0.5, 0.99, 0.999].map(|share| self.0.value_at_quantile(share) as f64 / 1e3)
    }
}

/// Round trips, one after another.
pub struct Trips {
    times: Times,
    total: Duration,
}

impl Trips {
    pub fn new() -> Trips {
        Trips { times: Times::new(), total: Duration::ZERO }
    }

    pub fn add(&mut self, trip: Duration) {
        self.times.add(trip.as_nanos() as u64, 1);
        self.total += trip;
    }

    pub fn outcome(&self) -> Outcome {
        Outcome {
            messages: self.times.0.len(),
            seconds: self.total.as_secs_f64(),
            rtt_us: Some(self.times.percentiles()),
            ..Outcome::default()
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub messages: u64,
    pub seconds: f64,
    /// The median, and the 99th and 99.9th percentiles.
    pub rtt_us: Option<[f64; 3]>,
    /// The same for the time from when a message was due until it was handled.
    #[serde(default)]
    pub latency_us: Option<[f64; 3]>,
    pub cpu_seconds: f64,
    pub server_cpu_seconds: f64,
}

impl Outcome {
    /// Keeps the figures of whichever side measured.
    pub fn with_server(self, server: Outcome) -> Outcome {
        let measured = if server.messages > 0 { server } else { self };
        Outcome {
            cpu_seconds: self.cpu_seconds,
            server_cpu_seconds: server.cpu_seconds,
            ..measured
        }
    }

    pub fn rate(&self) -> f64 {
        self.messages as f64 / self.seconds
    }

    pub fn describe(&self, plan: &Plan) -> String {
        let (messages, rate) = (self.messages, self.rate());
        let most = plan.max_size.map(|most| format!(" to {}", ByteSize(most as u64)));
        let size = format!("{}{}", ByteSize(plan.size as u64), most.unwrap_or_default());
        let times = |[p50, p99, p999]: [f64; 3]| {
            format!("p50 {p50:.2} us, p99 {p99:.2} us, p99.9 {p999:.2} us")
        };
        if let Some(trips) = self.rtt_us {
            return format!("{messages} round trips of {size}: {}", times(trips));
        }
        let latency = self.latency_us.map(|it| format!(", latency {}", times(it)));
        format!(
            "{messages} messages of {size}: {rate:.0} messages/s, {:.2} Gb/s{}",
            rate * plan.sizes().mean() * 8e-9,
            latency.unwrap_or_default()
        )
    }

    pub fn to_json(self, plan: &Plan, scheme: &str) -> Map<String, Value> {
        let each = |seconds: f64| seconds * 1e9 / self.messages as f64;
        let mut object = json!({
            "job": plan.job,
            "provider": scheme,
            "size": plan.size,
            "messages": self.messages,
            "seconds": self.seconds,
            "messages_per_s": self.rate(),
            "bytes_per_s": self.rate() * plan.sizes().mean(),
            "cpu_ns_per_message": {"driver": each(self.cpu_seconds), "server": each(self.server_cpu_seconds)},
            "settings": {
                "page_size": plan.page_size,
                "window": plan.window,
                "flush_interval_us": plan.flush_interval.as_secs_f64() * 1e6,
                "wait": plan.wait,
                "zero_copy": plan.zero_copy,
                "links": plan.links,
                "tags": plan.tags,
                "worker": plan.worker,
            },
        });
        for (key, times) in [("rtt_us", self.rtt_us), ("latency_us", self.latency_us)] {
            if let Some([p50, p99, p999]) = times {
                object[key] = json!({"p50": p50, "p99": p99, "p999": p999});
            }
        }
        if let Some(most) = plan.max_size {
            object["max_size"] = most.into();
        }
        object.as_object().cloned().unwrap_or_default()
    }
}
