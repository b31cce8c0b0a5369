//! What ConsumerGroupDescribe, ShareGroupDescribe and StreamsGroupDescribe have in common.

use kafka_protocol::messages::GroupId;

use crate::api::api_error::ApiError;
use crate::api::convert::{limit_repeats, name};
use crate::api::request::Request;
use crate::cluster::access::{Access, Denied, Resource};
use crate::cluster::metadata::Image;
use crate::cluster::metadata::Operation::Describe;
use crate::coordinator::group::{GroupError, Groups};

/// Queues `describe` for each group that the caller may see. The returned future gives each id with
/// its description, which has passed through `to_wire`.
pub(in crate::api) async fn describe_each<D: Send + 'static, W: Send + 'static>(
    cx: &Request<'_>,
    access: &Access,
    ids: &[GroupId],
    describe: fn(&Groups, &str) -> Result<D, GroupError>,
    to_wire: fn(&Access, &Image, D) -> Result<W, Denied>,
) -> anyhow::Result<impl Future<Output = Vec<(String, Result<W, ApiError>)>> + Send + use<D, W>> {
    limit_repeats(ids)?;
    let groups = &cx.services.groups;
    let mut answers = Vec::new();
    for id in ids {
        let id = name(id)?;
        let requested = id.clone();
        let answer = match access.check(Describe, Resource::group(&id)) {
            Err(denied) => Err(ApiError::from(denied)),
            Ok(()) if id.is_empty() => Err(GroupError::InvalidGroupId.into()),
            Ok(()) => {
                let answer = groups.ask(groups.partition_of(&id), move |groups, step| {
                    describe(groups, &requested).map(|group| (group, step.image.clone()))
                });
                Ok(answer.await)
            }
        };
        answers.push((id, answer));
    }
    let access = access.clone();
    Ok(async move {
        let mut results = Vec::new();
        for (id, answer) in answers {
            let result = async {
                let (description, image) = answer?.result().await?;
                Ok(to_wire(&access, &image, description)?)
            };
            results.push((id, result.await));
        }
        results
    })
}
