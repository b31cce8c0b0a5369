//! The schema registry, through the Kafka connection: so it takes no further address or login.

use std::fmt::Display;

use kafka_protocol::ResponseError as Code;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use similar::TextDiff;

use super::{Admin, Error, Result};
use crate::protocol::extensions::PrivateApi;
use crate::protocol::registry::{Call, Request, RestReply, RestRequest};
use crate::registry::{Definition, VersionRecord};
use crate::schema::{Dependency, Format, Schema, SchemaId};

/// Finding the shortest difference takes quadratic time. After this long, a longer one is shown.
const DIFF_TIME: std::time::Duration = std::time::Duration::from_secs(1);

#[derive(Deserialize)]
struct Failure {
    message: String,
}

/// A subject's name as one part of a path.
pub(crate) fn in_path(subject: &str) -> impl Display {
    utf8_percent_encode(subject, NON_ALPHANUMERIC)
}

impl Admin {
    /// One request of the REST API. `target` is its path and query.
    pub(crate) async fn registry<T: DeserializeOwned>(
        &self,
        method: &str,
        target: impl Display,
        body: impl Into<bytes::Bytes>,
    ) -> Result<T> {
        let request =
            RestRequest { method: method.into(), target: target.to_string(), body: body.into() };
        let call = Call { request: Some(Request::Rest(request)), sender: None };
        if !self.retry(|| self.has_private_apis()).await? {
            let message = "the cluster has no klamm broker with a schema registry".to_owned();
            return Err(Error::Refused { code: Code::UnsupportedVersion, message });
        }
        // The broker that has just answered comes first.
        let address = self.addresses.lock()[0].clone();
        let reply: RestReply =
            self.pool.call_private(&address, (PrivateApi::Registry, &call), self.timeout).await?;
        let unreadable =
            |error| Error::Invalid(format!("the registry's reply is not understood: {error}"));
        if reply.status == 200 {
            return serde_json::from_slice(&reply.body).map_err(unreadable);
        }
        let Failure { message } = serde_json::from_slice(&reply.body).map_err(unreadable)?;
        Err(match reply.status {
            403 => Error::Refused { code: Code::TopicAuthorizationFailed, message },
            404 => Error::NotFound(message),
            503 => Error::Unreachable(message),
            _ => Error::Invalid(message),
        })
    }

    /// `version` is a number, or `latest`.
    pub(crate) async fn schema_version(
        &self,
        subject: &str,
        version: &str,
    ) -> Result<VersionRecord> {
        let target = format!("/subjects/{}/versions/{}", in_path(subject), in_path(version));
        self.registry("GET", target, "").await
    }

    /// Fetches a schema with all that it refers to, and parses it. Also returns the size of that text.
    /// `subject` chooses the context.
    pub(crate) async fn parsed_schema(
        &self,
        id: SchemaId,
        subject: &str,
    ) -> Result<(Schema, usize)> {
        let kind = if matches!(id, SchemaId::Guid(_)) { "guids" } else { "ids" };
        let target = |rest| format!("/schemas/{kind}/{id}{rest}?subject={}", in_path(subject));
        let Definition { format, references, schema: text, .. } =
            self.registry("GET", target(""), "").await?;
        let mut dependencies = Vec::<Dependency>::new();
        if !references.is_empty() {
            dependencies = self.registry("GET", target("/dependencies"), "").await?;
        }
        let bytes = text.len() + dependencies.iter().map(|it| it.text.len()).sum::<usize>();
        let parsed =
            self.pool.env.side_job(move || Schema::parse(format, &text, &dependencies)).await;
        Ok((
            parsed.map_err(|error| Error::Invalid(format!("schema {id} is invalid: {error:#}")))?,
            bytes,
        ))
    }

    /// What has changed from one version to another, as a unified diff.
    pub(crate) async fn compare_versions(
        &self,
        subject: &str,
        old: &str,
        new: &str,
    ) -> Result<String> {
        let (old, new) =
            (self.schema_version(subject, old).await?, self.schema_version(subject, new).await?);
        let compare = move || {
            let [old_text, new_text] = [&old, &new].map(|it| readable(&it.definition));
            let [old_name, new_name] = [&old, &new].map(|it| format!("version {}", it.version));
            let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(&old_text, &new_text);
            diff.unified_diff().header(&old_name, &new_name).to_string()
        };
        Ok(self.pool.env.side_job(compare).await)
    }
}

/// A schema's text with a line for each thing.
pub(crate) fn readable(Definition { format, schema, .. }: &Definition) -> String {
    let mut parser = serde_json::Deserializer::from_str(schema);
    let mut printer = serde_json::Serializer::pretty(Vec::new());
    if *format == Format::Protobuf || serde_transcode::transcode(&mut parser, &mut printer).is_err()
    {
        return schema.clone();
    }
    String::from_utf8_lossy(&printer.into_inner()).into_owned() + "\n"
}
