//! DescribeClientQuotas (KIP-546), from this broker's image.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use kafka_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};

use crate::api::convert::wire;
use crate::api::errors::{HandlerError, KafkaError};
use crate::api::request::{HandlerResult, Request};
use crate::cluster::metadata::{QuotaEntity, Rates, Who};

const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const ANY_NAME: i8 = 2;

/// The filter for one part of a quota entity: its user, its client id or its IP address.
enum PartFilter {
    Unspecified,
    Present,
    Is(Who),
}

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    request: DescribeClientQuotasRequest,
) -> HandlerResult {
    let response = DescribeClientQuotasResponse::default();
    let filters = match filter(&request) {
        Ok(filters) => filters,
        Err(error) => {
            let response = response.with_error_code(error.code()).with_entries(None);
            return cx.reply(response.with_error_message(error.message()));
        }
    };
    let matches = |(entity, _): &(&QuotaEntity, _)| {
        filters.iter().zip(entity.parts()).all(|(filter, part)| match filter {
            PartFilter::Unspecified => part.is_none() || !request.strict,
            PartFilter::Present => part.is_some(),
            PartFilter::Is(who) => part.as_ref() == Some(who),
        })
    };
    let image = cx.services.controller_client.image();
    let entries = image.security.quotas.iter().filter(matches).map(describe).collect();
    cx.reply(response.with_entries(Some(entries)))
}

/// In the order of [`QuotaEntity::TYPES`].
fn filter(request: &DescribeClientQuotasRequest) -> Result<[PartFilter; 3], HandlerError> {
    let invalid = |reason| HandlerError(Code::InvalidRequest, reason);
    let mut filters = [const { PartFilter::Unspecified }; 3];
    for component in &request.components {
        let kind = component.entity_type.as_str();
        let position =
            QuotaEntity::TYPES.iter().position(|&known| known == kind).ok_or(match kind {
                "" => invalid("An entity type is empty."),
                _ => HandlerError(
                    Code::UnsupportedVersion,
                    "The entity types are user, client-id and ip.",
                ),
            })?;
        if !matches!(filters[position], PartFilter::Unspecified) {
            return Err(invalid("The filter names an entity type more than once."));
        }
        filters[position] = match (component.match_type, &component._match) {
            (EXACT, Some(name)) => PartFilter::Is(Who::Named(name.to_string())),
            (DEFAULT, None) => PartFilter::Is(Who::Default),
            (ANY_NAME, None) => PartFilter::Present,
            _ => return Err(invalid("An exact match needs a name, and the other two take none.")),
        };
    }
    match filters {
        [PartFilter::Unspecified, PartFilter::Unspecified, _] | [_, _, PartFilter::Unspecified] => {
            Ok(filters)
        }
        _ => Err(invalid("An ip cannot be combined with a user or a client id.")),
    }
}

fn describe((entity, rates): (&QuotaEntity, &Rates)) -> EntryData {
    let parts = entity.named_parts().map(|(kind, name)| {
        EntityData::default().with_entity_type(kind.into()).with_entity_name(name.map(wire))
    });
    let values = rates
        .iter()
        .map(|(rate, &value)| ValueData::default().with_key(rate.name().into()).with_value(value));
    EntryData::default().with_entity(parts.collect()).with_values(values.collect())
}
