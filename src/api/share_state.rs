//! The five APIs with which brokers call a share coordinator: InitializeShareGroupState,
//! ReadShareGroupState, WriteShareGroupState, DeleteShareGroupState and ReadShareGroupStateSummary.
//! v1 of Write and of the summary counts the finished records (KIP-1226).

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::ensure;

use crate::api::api_error::ApiError;
use crate::api::convert::name;
use crate::api::errors::KafkaError;
use crate::api::reply::Reply;
use crate::api::request::{HandlerResult, Request};
use crate::cluster::access::Access;
use crate::coordinator::share::wire::{OnWire, ResponseTo};
use crate::coordinator::share::{Delete, Initialize, Read, ShareKey, StateError, Summarize, Write};

/// The API table names one module for each API.
macro_rules! handlers {
    ($($module:ident: $call:ty,)*) => {$(
        pub(in crate::api) mod $module {
            use super::*;

            pub(in crate::api) async fn handle(
                cx: Request<'_>,
                _: Access,
                request: <$call as OnWire>::Request,
            ) -> HandlerResult {
                serve::<$call>(cx, request).await
            }
        }
    )*};
}

handlers! {
    initialize: Initialize,
    read: Read,
    write: Write,
    delete: Delete,
    read_summary: Summarize,
}

async fn serve<C: OnWire>(cx: Request<'_>, request: C::Request) -> HandlerResult
where
    ResponseTo<C>: Reply,
{
    let (group, mut calls) = C::calls(request);
    let group: Arc<str> = name(&group)?.into();
    let partition_count = BTreeSet::from_iter(calls.iter().map(|(id, _)| id)).len();
    ensure!(partition_count == calls.len(), "it names a partition twice");
    let allowed = cx.check_node();
    if allowed.is_ok() && group.is_empty() {
        calls.clear();
    }
    let coordinator = &cx.services.shares.states.coordinator;
    let mut answers = Vec::new();
    for (partition, call) in calls {
        let answer = match (allowed, call) {
            (Err(denied), _) => Err(ApiError::from(denied)),
            (_, None) => Err(StateError::Invalid.into()),
            (_, Some(call)) => {
                Ok(coordinator.run(ShareKey { group: group.clone(), partition }, call).await)
            }
        };
        answers.push((partition, answer));
    }
    cx.reply_later(async move {
        let mut results = Vec::new();
        for (partition, answer) in answers {
            let result = async { Ok::<_, ApiError>(answer?.result().await?) }.await;
            results.push((partition, result.map_err(|error| (error.code(), error.message()))));
        }
        C::response(results)
    })
}
