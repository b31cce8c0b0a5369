//! A row of the API table, and the macro that writes it:
//!
//! ```text
//! OffsetCommit 2..=10 => group::offset_commit::handle [all Read Group; each Read Topic],
//! ```
//!
//! A function named `handle` runs on the broker that the client called, one named `decide` on the
//! active controller, and one named `respond` on whichever broker or controller the client called.
//! A row cannot be written without saying which ACL operations its caller needs:
//!
//! - `[all Read Group]`: the whole request is denied unless each of these is allowed, and the
//!   handler does not run. `denied_replies` builds that reply.
//! - `[each Read Topic]`: the handler checks item by item. It must take an [`Access`], which grants
//!   nothing that is not listed here.
//! - `[all ...; each ...]` does both, and `[anyone]` neither.

use std::ops::RangeInclusive;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use kafka_protocol::messages::ApiKey;

use super::admin_context::AdminContext;
use super::local_context::LocalContext;
use super::reply::Encoded;
use super::request::{HandlerResult, Request};
use crate::cluster::access::{Access, Need};

type Decide =
    for<'a> fn(&'a AdminContext<'a>, Access, Bytes) -> BoxFuture<'a, anyhow::Result<Encoded>>;
pub(super) type Respond = fn(LocalContext<'_>, Access, Bytes) -> HandlerResult;

pub(super) struct Api {
    pub(super) key: ApiKey,
    pub(super) name: &'static str,
    pub(super) versions: RangeInclusive<i16>,
    /// The ACL operations in the brackets, of both kinds.
    pub(super) needs: &'static [Need],
    /// Runs on the broker that the client called.
    pub(super) handle: for<'a> fn(Request<'a>, Access) -> BoxFuture<'a, HandlerResult>,
    /// Runs on the controller, for a request that is forwarded there.
    pub(super) decide: Option<Decide>,
    /// Runs on the broker or the controller that the client called.
    pub(super) respond: Option<Respond>,
}

impl Api {
    /// Whether a controller's listener serves this API.
    pub(super) fn is_on_controllers(&self) -> bool {
        self.decide.is_some() || self.respond.is_some()
    }
}

macro_rules! apis {
    ($($key:ident $versions:expr => $folder:ident::$module:ident::$function:ident $needs:tt,)*) => {
        &[$(apis!(@split ($key, $versions, $folder::$module, $function) $needs)),*]
    };

    // Brings each form of the brackets into two lists: `all` and `each`.
    (@split $row:tt [anyone]) => { apis!(@row $row [] []) };
    (@split $row:tt [all $($op:ident $kind:ident),+]) => { apis!(@row $row [$($op $kind)+] []) };
    (@split $row:tt [each $($op:ident $kind:ident),+]) => { apis!(@row $row [] [$($op $kind)+]) };
    (@split $row:tt [all $($op:ident $kind:ident),+; each $($item_op:ident $item:ident),+]) => {
        apis!(@row $row [$($op $kind)+] [$($item_op $item)+])
    };

    // Builds the row: decode, check the `all` list, call the handler.
    (@row ($key:ident, $versions:expr, $folder:ident::$module:ident, handle) [$($all:ident)*] [$($each:ident)*]) => {
        Api {
            key: ApiKey::$key,
            name: stringify!($key),
            versions: $versions,
            needs: apis!(@needs $($all)* $($each)*),
            handle: |mut request, _access| Box::pin(async move {
                let message = request.decode()?;
                if let Some(denied) = apis!(@authorize _access, message, request.version(), $($all)*) {
                    return request.reply::<Encoded>(denied);
                }
                apis!(@call $folder::$module::handle(request, _access, message) $($each)*).await
            }),
            decide: None,
            respond: None,
        }
    };
    (@row ($key:ident, $versions:expr, $folder:ident::$module:ident, decide) [$($all:ident)*] [$($each:ident)*]) => {
        Api {
            key: ApiKey::$key,
            name: stringify!($key),
            versions: $versions,
            needs: apis!(@needs $($all)* $($each)*),
            handle: |request, access| Box::pin(forward::forward(request, access)),
            decide: Some(|admin, _access, body| Box::pin(async move {
                let message = admin.decode(body)?;
                if let Some(denied) = apis!(@authorize _access, message, admin.version, $($all)*) {
                    return Ok(denied);
                }
                let response = apis!(@call $folder::$module::decide(admin, _access, message) $($each)*).await;
                Encoded::new(&response, admin.version)
            })),
            respond: None,
        }
    };
    (@row ($key:ident, $versions:expr, $folder:ident::$module:ident, respond) [$($all:ident)*] [$($each:ident)*]) => {{
        const RESPOND: Respond = |cx, _access, mut body| {
            let message = wire::decode_message(&mut body, cx.version())?;
            if let Some(denied) = apis!(@authorize _access, message, cx.version(), $($all)*) {
                return cx.reply::<Encoded>(denied);
            }
            apis!(@call $folder::$module::respond(cx, _access, message) $($each)*)
        };
        Api {
            key: ApiKey::$key,
            name: stringify!($key),
            versions: $versions,
            needs: apis!(@needs $($all)* $($each)*),
            handle: |request, access| Box::pin(async move {
                RESPOND(LocalContext::on_broker(&request), access, request.body.clone())
            }),
            decide: None,
            respond: Some(RESPOND),
        }
    }};

    (@needs $($op:ident $kind:ident)*) => { &[$((Operation::$op, ResourceType::$kind)),*] };

    (@authorize $access:ident, $message:ident, $version:expr,) => { None };
    (@authorize $access:ident, $message:ident, $version:expr, $($all:ident)+) => {
        denied_replies::authorize(&$access, apis!(@needs $($all)+), &$message, $version)?
    };

    // Only a handler with an `each` list is given the `Access`.
    (@call $folder:ident::$module:ident::$function:ident($cx:ident, $access:ident, $message:ident)) => {
        super::$folder::$module::$function($cx, $message)
    };
    (@call $folder:ident::$module:ident::$function:ident($cx:ident, $access:ident, $message:ident) $($each:ident)+) => {
        super::$folder::$module::$function($cx, $access, $message)
    };
}
pub(super) use apis;
