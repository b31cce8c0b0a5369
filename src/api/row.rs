//! What a row of the API table is, and how it is written.
//!
//! A row cannot be written without saying what its caller needs:
//!
//! - `[all Read Group]`: the table refuses the whole request unless each of these is allowed. The
//!   request's type says in `denied_replies` how that reply looks.
//! - `[each Read Topic]`: the handler checks item by item. It must take an [`Access`], which grants
//!   nothing that is not listed here.
//! - `[all ...; each ...]` does both, and `[anyone]` neither.

use std::ops::RangeInclusive;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use kafka_protocol::messages::ApiKey;

use super::admin_context::AdminContext;
use super::reply::Encoded;
use super::request::{HandlerResult, Request};
use crate::cluster::access::{Access, Need};

type Decide =
    for<'a> fn(&'a AdminContext<'a>, Access, Bytes) -> BoxFuture<'a, anyhow::Result<Encoded>>;

pub(super) struct Api {
    pub(super) key: ApiKey,
    pub(super) name: &'static str,
    pub(super) versions: RangeInclusive<i16>,
    pub(super) needs: &'static [Need],
    /// Runs on the broker that the client called.
    pub(super) handle: for<'a> fn(Request<'a>, Access) -> BoxFuture<'a, HandlerResult>,
    /// Runs on the controller, for a request that is forwarded there.
    pub(super) decide: Option<Decide>,
}

macro_rules! apis {
    ($($key:ident $versions:expr => $folder:ident::$module:ident::$function:ident $needs:tt,)*) => {
        &[$(apis!(@sort ($key, $versions, $folder::$module, $function) $needs)),*]
    };

    (@sort $row:tt [anyone]) => { apis!(@row $row [] []) };
    (@sort $row:tt [all $($op:ident $kind:ident),+]) => { apis!(@row $row [$($op $kind)+] []) };
    (@sort $row:tt [each $($op:ident $kind:ident),+]) => { apis!(@row $row [] [$($op $kind)+]) };
    (@sort $row:tt [all $($op:ident $kind:ident),+; each $($item_op:ident $item:ident),+]) => {
        apis!(@row $row [$($op $kind)+] [$($item_op $item)+])
    };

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
        }
    };
    (@row ($key:ident, $versions:expr, $folder:ident::$module:ident, decide) [$($all:ident)*] [$($each:ident)*]) => {
        Api {
            key: ApiKey::$key,
            name: stringify!($key),
            versions: $versions,
            needs: apis!(@needs $($all)* $($each)*),
            handle: |request, _| Box::pin(forward::forward(request)),
            decide: Some(|admin, access, body| Box::pin(async move {
                let message = admin.decode(body)?;
                if let Some(denied) = apis!(@authorize access, message, admin.version, $($all)*) {
                    return Ok(denied);
                }
                let response = apis!(@call $folder::$module::decide(admin, access, message) $($each)*).await;
                Encoded::new(&response, admin.version)
            })),
        }
    };

    (@needs $($op:ident $kind:ident)*) => { &[$((Operation::$op, ResourceKind::$kind)),*] };

    (@authorize $access:ident, $message:ident, $version:expr,) => { None };
    (@authorize $access:ident, $message:ident, $version:expr, $($all:ident)+) => {
        denied_replies::authorize(&$access, apis!(@needs $($all)+), &$message, $version)?
    };

    (@call $folder:ident::$module:ident::$function:ident($cx:ident, $access:ident, $message:ident)) => {
        super::$folder::$module::$function($cx, $message)
    };
    (@call $folder:ident::$module:ident::$function:ident($cx:ident, $access:ident, $message:ident) $($each:ident)+) => {
        super::$folder::$module::$function($cx, $access, $message)
    };
}
pub(super) use apis;
