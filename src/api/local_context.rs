//! What a `respond` handler is given. It answers from the metadata of the node that the client
//! called, which may be a broker or a controller.

use std::sync::Arc;

use super::endpoint::ControllerServices;
use super::reply::Reply;
use super::request::{HandlerResult, ReplyTo, Request};
use super::{Peer, Services};
use crate::cluster::access::Identity;
use crate::cluster::metadata::Image;
use crate::config::Config;

/// The kind of listener that a request came in on.
#[derive(Clone, Copy)]
pub(super) enum Listener<'a> {
    Broker(&'a Services, &'a Peer),
    Controller(&'a ControllerServices),
}

pub(super) struct LocalContext<'a> {
    pub(super) listener: Listener<'a>,
    pub(super) identity: &'a Identity,
    pub(super) reply_to: ReplyTo,
}

impl<'a> LocalContext<'a> {
    pub(super) fn on_broker(request: &Request<'a>) -> Self {
        Self {
            listener: Listener::Broker(request.services, request.peer),
            identity: &request.peer.identity,
            reply_to: request.reply_to,
        }
    }

    pub(super) fn version(&self) -> i16 {
        self.reply_to.version
    }

    /// The latest metadata that this node has, by which it authenticates and authorizes.
    pub(super) fn image(&self) -> Arc<Image> {
        match self.listener {
            Listener::Broker(services, _) => services.controller_client.image(),
            Listener::Controller(services) => services.quorum.image(),
        }
    }

    /// On a broker, the metadata that its partitions have acted on, which can lag [`Self::image`].
    pub(super) fn applied_image(&self) -> Arc<Image> {
        match self.listener {
            Listener::Broker(services, _) => services.partitions.view().image.clone(),
            Listener::Controller(_) => self.image(),
        }
    }

    pub(super) fn config(&self) -> &'a Config {
        match self.listener {
            Listener::Broker(services, _) => &services.config,
            Listener::Controller(services) => &services.config,
        }
    }

    pub(super) fn reply<R: Reply>(self, response: R) -> HandlerResult {
        self.reply_to.reply_later(async { response })
    }
}
