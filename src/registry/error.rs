//! The errors of the REST API, with Confluent's codes.

use serde_json::json;

use crate::protocol::registry::RestReply;

/// A code of five digits begins with its HTTP status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ErrorCode {
    BadRequest = 400,
    Unauthenticated = 401,
    Forbidden = 40301,
    NotFound = 404,
    SubjectNotFound = 40401,
    VersionNotFound = 40402,
    SchemaNotFound = 40403,
    SubjectSoftDeleted = 40404,
    SubjectNotSoftDeleted = 40405,
    VersionSoftDeleted = 40406,
    VersionNotSoftDeleted = 40407,
    NoCompatibilityLevel = 40408,
    NoMode = 40409,
    MethodNotAllowed = 405,
    RequestTimeout = 408,
    Incompatible = 40901,
    TooLarge = 413,
    /// Between brokers: the one that was called does not lead the topic, and has written nothing.
    NotLeader = 421,
    InvalidSchema = 42201,
    InvalidVersion = 42202,
    InvalidCompatibilityLevel = 42203,
    InvalidMode = 42204,
    NotPermitted = 42205,
    StillReferenced = 42206,
    InvalidSubject = 42208,
    Internal = 500,
    Store = 50001,
    Unavailable = 50301,
}

impl ErrorCode {
    pub(super) fn status(self) -> u32 {
        let code = self as u32;
        if code < 1000 { code } else { code / 100 }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Refusal {
    pub(super) code: ErrorCode,
    message: String,
}

impl Refusal {
    pub(crate) fn new(code: ErrorCode, message: impl ToString) -> Self {
        Self { code, message: message.to_string() }
    }

    pub(super) fn is_about_a_missing_schema(&self) -> bool {
        use ErrorCode::{SchemaNotFound, SubjectNotFound, VersionNotFound};
        matches!(self.code, SubjectNotFound | VersionNotFound | SchemaNotFound)
    }

    pub(super) fn unavailable() -> Self {
        let message = "no controller or no leader of _schemas answers, or too few replicas are in sync; \
                       a change may still take effect";
        Self::new(ErrorCode::Unavailable, message)
    }

    pub(super) fn invalid_schema(error: anyhow::Error) -> Self {
        let cause = format!("{error:#}");
        Self::new(ErrorCode::InvalidSchema, format_args!("Invalid schema: {cause:.2000}"))
    }
}

impl From<Refusal> for RestReply {
    fn from(Refusal { code, message }: Refusal) -> Self {
        let body = json!({ "error_code": code as u32, "message": message });
        Self { status: code.status(), body: body.to_string().into() }
    }
}
