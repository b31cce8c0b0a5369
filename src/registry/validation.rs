//! Checks the records of a topic that validates schemas, before they are appended.
//!
//! Invariant: a record is refused for an unknown schema only by a catalog that was brought up to date
//! after the record arrived. So a producer can use an id as soon as any broker has given it out.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::Registry;
use super::catalog::{Catalog, context_of};
use super::parsed::Parser;
use crate::config::{SchemaRules, SubjectStrategy};
use crate::partition::Partition;
use crate::protocol::batch::{Batch, BatchError, Record, RecordFault};
use crate::schema::{Framed, Part, Schema, SchemaId};

/// The connection's next request waits too, and the producer retries by itself.
const SYNC_TIMEOUT: Duration = Duration::from_secs(1);

/// Checks the records of one batch.
struct Validator<'a> {
    catalog: &'a Catalog,
    parser: &'a Parser,
    topic: &'a str,
    rules: SchemaRules,
    /// For keys and for values, the schema that the last one had. A batch seldom has a second one.
    accepted: [Option<Accepted>; 2],
    /// Whether a newer catalog might accept a record that this one has not.
    has_missed: bool,
}

struct Accepted {
    id: SchemaId,
    /// The name of the record's type, if the subject depends on it.
    record_name: Option<String>,
    /// `None` if the id is all that is checked.
    schema: Option<Arc<Schema>>,
}

impl Registry {
    /// [`Partition::admit`], with the topic's `rules`. `None` if the outcome depends on the leader of
    /// `_schemas` or on the controller, and that does not answer.
    pub(crate) async fn admit(
        self: &Arc<Self>,
        topic: &str,
        partition: &Partition,
        rules: SchemaRules,
        batch: Batch,
    ) -> Option<Result<Batch, BatchError>> {
        let attempt = |catalog: &Catalog| {
            let parser = &self.parser;
            let mut validator = Validator {
                catalog,
                parser,
                topic,
                rules,
                accepted: [None, None],
                has_missed: false,
            };
            let (batch_rules, now) = (&partition.config().batch_rules, self.env.wall_clock());
            let outcome =
                batch_rules.admit_checking(batch.clone(), now, |record| validator.check(record));
            (outcome, validator.has_missed)
        };
        let catalog = match self.catalog_without_waiting() {
            Some(catalog) => catalog,
            None => timeout(SYNC_TIMEOUT, self.sync()).await.ok()?,
        };
        let (mut outcome, has_missed) = attempt(&catalog);
        if has_missed {
            (outcome, _) = attempt(&*timeout(SYNC_TIMEOUT, self.sync_for_certain()).await.ok()?);
        }
        if let Err(BatchError::Records(faults)) = &outcome
            && faults.iter().any(|(_, fault)| matches!(fault, RecordFault::Schema(_)))
        {
            self.invalid_records.increment(1);
        }
        Some(outcome)
    }

    /// The latest catalog. If it is old, it is brought up to date in the background, so that producers
    /// with known schemas never wait for the registry.
    fn catalog_without_waiting(self: &Arc<Self>) -> Option<Arc<Catalog>> {
        if let Some(catalog) = self.tail.recent() {
            return Some(catalog);
        }
        if self.tail.claim_refresh() {
            let registry = self.clone();
            self.tasks.spawn("a refresh of the schemas", async move {
                let _ = timeout(SYNC_TIMEOUT, registry.sync()).await;
                Ok(())
            });
        }
        self.tail.latest()
    }
}

impl Validator<'_> {
    fn check(&mut self, record: &Record<'_>) -> Option<RecordFault> {
        for (part, strategy) in [(Part::Key, self.rules.key), (Part::Value, self.rules.value)] {
            // A null has no schema. It is a tombstone, or a record without a key.
            if let Some(strategy) = strategy.filter(|_| part.of(record).is_some())
                && let Err(problem) = self.check_part(record, part, strategy)
            {
                return Some(RecordFault::Schema(
                    format!("has a {} {problem:.300}", part.name()).into(),
                ));
            }
        }
        None
    }

    /// The error goes on from "has a value".
    fn check_part(
        &mut self,
        record: &Record<'_>,
        part: Part,
        strategy: SubjectStrategy,
    ) -> Result<(), String> {
        let framed = Framed::of(record, part).ok_or("that names no schema")?;
        let is_same = |accepted: &Accepted| {
            accepted.id == framed.id
                && (strategy == SubjectStrategy::Topic
                    || accepted.record_name
                        == accepted.schema.as_ref().and_then(|it| it.record_name(framed)))
        };
        if !self.accepted[part as usize].as_ref().is_some_and(is_same) {
            let found = self.find(framed, part, strategy);
            self.has_missed |= found.is_err();
            self.accepted[part as usize] = Some(found?);
        }
        match &self.accepted[part as usize] {
            Some(Accepted { id, schema: Some(schema), .. }) if self.rules.decodes => schema
                .check(framed)
                .map_err(|error| format!("that does not match schema {id}: {error:#}")),
            _ => Ok(()),
        }
    }

    fn find(
        &self,
        framed: Framed<'_>,
        part: Part,
        strategy: SubjectStrategy,
    ) -> Result<Accepted, String> {
        let Self { catalog, topic, .. } = *self;
        let id = framed.id;
        let version = catalog.with_id(id).find(|version| context_of(&version.subject).is_empty());
        let version =
            version.ok_or_else(|| format!("with the schema {id}, which is not registered"))?;
        let needs_schema = self.rules.decodes || strategy != SubjectStrategy::Topic;
        let schema = needs_schema.then(|| self.parser.parse(catalog, version)).transpose();
        let schema =
            schema.map_err(|error| format!("with the schema {id}, which is invalid: {error:#}"))?;
        let record_name = schema.as_ref().and_then(|schema| schema.record_name(framed));
        let subject = match (strategy, &record_name) {
            (SubjectStrategy::Topic, _) => part.subject_for(topic),
            (SubjectStrategy::Record, Some(name)) => name.clone(),
            (SubjectStrategy::TopicAndRecord, Some(name)) => format!("{topic}-{name}"),
            (_, None) => return Err(format!("whose type in schema {id} has no name")),
        };
        if catalog.with_id_in(id, &subject).all(|version| version.is_deleted) {
            return Err(format!("with the schema {id}, which the subject {subject} does not have"));
        }
        Ok(Accepted { id, record_name, schema })
    }
}
