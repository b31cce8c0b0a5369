//! DescribeClientQuotas (KIP-546), from this broker's image.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use kafka_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};

use crate::api::convert::wire;
use crate::api::errors::{KafkaError, Refusal};
use crate::api::request::{Outcome, Request};
use crate::cluster::metadata::{Entity, Rates, Who};

const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const ANY_NAME: i8 = 2;

/// What one part of an entity must be.
enum Wanted {
    Unstated,
    Present,
    Is(Who),
}

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    request: DescribeClientQuotasRequest,
) -> Outcome {
    let response = DescribeClientQuotasResponse::default();
    let wanted = match filter(&request) {
        Ok(wanted) => wanted,
        Err(error) => {
            let response = response.with_error_code(error.code()).with_entries(None);
            return cx.reply(response.with_error_message(error.message()));
        }
    };
    let matches = |(entity, _): &(&Entity, _)| {
        wanted.iter().zip(entity.parts()).all(|(wanted, part)| match wanted {
            Wanted::Unstated => part.is_none() || !request.strict,
            Wanted::Present => part.is_some(),
            Wanted::Is(who) => part.as_ref() == Some(who),
        })
    };
    let image = cx.services.controller_client.image();
    let entries = image.security.quotas.iter().filter(matches).map(describe).collect();
    cx.reply(response.with_entries(Some(entries)))
}

/// In the order of [`Entity::TYPES`].
fn filter(request: &DescribeClientQuotasRequest) -> Result<[Wanted; 3], Refusal> {
    let invalid = |reason| Refusal(Code::InvalidRequest, reason);
    let mut wanted = [const { Wanted::Unstated }; 3];
    for component in &request.components {
        let kind = component.entity_type.as_str();
        let place = Entity::TYPES.iter().position(|&known| known == kind).ok_or(match kind {
            "" => invalid("An entity type is empty."),
            _ => Refusal(Code::UnsupportedVersion, "The entity types are user, client-id and ip."),
        })?;
        if !matches!(wanted[place], Wanted::Unstated) {
            return Err(invalid("The filter names an entity type more than once."));
        }
        wanted[place] = match (component.match_type, &component._match) {
            (EXACT, Some(name)) => Wanted::Is(Who::Named(name.to_string())),
            (DEFAULT, None) => Wanted::Is(Who::Default),
            (ANY_NAME, None) => Wanted::Present,
            _ => return Err(invalid("An exact match needs a name, and the other two take none.")),
        };
    }
    match wanted {
        [Wanted::Unstated, Wanted::Unstated, _] | [_, _, Wanted::Unstated] => Ok(wanted),
        _ => Err(invalid("An ip cannot be combined with a user or a client id.")),
    }
}

fn describe((entity, rates): (&Entity, &Rates)) -> EntryData {
    let parts = entity.named_parts().map(|(kind, name)| {
        EntityData::default().with_entity_type(kind.into()).with_entity_name(name.map(wire))
    });
    let values = rates
        .iter()
        .map(|(rate, &value)| ValueData::default().with_key(rate.name().into()).with_value(value));
    EntryData::default().with_entity(parts.collect()).with_values(values.collect())
}
