//! The payload of PushTelemetry: OpenTelemetry's `MetricsData`, in Protocol Buffers.
//!
//! Kafka's clients send only gauges and sums. The fields for other kinds of metric are skipped.

use prost::{Message, Oneof};

/// OpenTelemetry's `AGGREGATION_TEMPORALITY_CUMULATIVE`.
const CUMULATIVE: i32 = 2;

/// The value of one series.
pub(crate) struct Point<'a> {
    pub(crate) name: &'a str,
    /// Whether the value is a total since the client started, which never falls.
    pub(crate) is_counter: bool,
    pub(crate) value: f64,
    own_attributes: &'a [KeyValue],
    resource_attributes: &'a [KeyValue],
}

#[derive(Message)]
pub(crate) struct MetricsData {
    #[prost(message, repeated, tag = "1")]
    resources: Vec<ResourceMetrics>,
}

#[derive(Message)]
struct ResourceMetrics {
    #[prost(message, required, tag = "1")]
    resource: Resource,
    #[prost(message, repeated, tag = "2")]
    scopes: Vec<ScopeMetrics>,
}

#[derive(Message)]
struct Resource {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<KeyValue>,
}

#[derive(Message)]
struct ScopeMetrics {
    #[prost(message, repeated, tag = "2")]
    metrics: Vec<Metric>,
}

#[derive(Message)]
struct Metric {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(oneof = "Data", tags = "5, 7")]
    data: Option<Data>,
}

#[derive(Oneof)]
enum Data {
    /// A gauge is a sum with only the first field.
    #[prost(message, tag = "5")]
    Gauge(Sum),
    #[prost(message, tag = "7")]
    Sum(Sum),
}

#[derive(Message)]
struct Sum {
    #[prost(message, repeated, tag = "1")]
    points: Vec<NumberDataPoint>,
    #[prost(int32, tag = "2")]
    temporality: i32,
    #[prost(bool, tag = "3")]
    is_monotonic: bool,
}

#[derive(Message)]
struct NumberDataPoint {
    #[prost(double, optional, tag = "4")]
    as_double: Option<f64>,
    #[prost(sfixed64, optional, tag = "6")]
    as_int: Option<i64>,
    #[prost(message, repeated, tag = "7")]
    attributes: Vec<KeyValue>,
}

#[derive(Message)]
struct KeyValue {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, required, tag = "2")]
    value: AnyValue,
}

#[derive(Message)]
struct AnyValue {
    #[prost(string, tag = "1")]
    text: String,
    #[prost(int64, optional, tag = "3")]
    number: Option<i64>,
}

impl MetricsData {
    /// The points that have a finite value. Java sends NaN for an average of nothing.
    pub(crate) fn points(&self) -> impl Iterator<Item = Point<'_>> {
        self.resources.iter().flat_map(|ResourceMetrics { resource, scopes }| {
            let metrics = scopes.iter().flat_map(|scope| &scope.metrics);
            metrics.flat_map(|metric| metric.points(resource))
        })
    }
}

impl Metric {
    fn points<'a>(&'a self, resource: &'a Resource) -> impl Iterator<Item = Point<'a>> {
        self.data.iter().flat_map(move |(Data::Gauge(sum) | Data::Sum(sum))| {
            sum.points.iter().filter_map(move |point| {
                let value = point.as_double.or(point.as_int.map(|whole| whole as f64))?;
                value.is_finite().then_some(Point {
                    name: &self.name,
                    is_counter: sum.is_monotonic && sum.temporality == CUMULATIVE,
                    value,
                    own_attributes: &point.attributes,
                    resource_attributes: &resource.attributes,
                })
            })
        })
    }
}

impl Point<'_> {
    /// Names and values: the point's own, and then those that it shares with others. A value is cut
    /// off after `max_chars`, and is empty if it is neither text nor an integer.
    pub(crate) fn attributes(&self, max_chars: usize) -> impl Iterator<Item = (&str, String)> {
        let all = self.own_attributes.iter().chain(self.resource_attributes);
        all.map(move |KeyValue { key, value }| {
            let text = match value.number {
                Some(number) => number.to_string(),
                None => value.text.chars().take(max_chars).collect(),
            };
            (key.as_str(), text)
        })
    }
}
