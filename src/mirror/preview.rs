//! Looks at a source before a mirror of it exists: whether it answers, and what would not carry over.

use anyhow::{Context as _, ensure};
use kafka_protocol::messages::{
    DescribeDelegationTokenRequest, DescribeUserScramCredentialsRequest, ListTransactionsRequest,
};

use super::Mirrors;
use super::report::merged;
use super::source::Source;
use super::sync::{Findings, list_groups, read_security, read_settings, selected_topics};
use crate::cluster::controller::TopicPlan;
use crate::protocol::mirror::{MirrorSettings, Preview, PreviewedTopic, Remark, SourceSettings};

impl Mirrors {
    /// Logs in to a source, and returns its cluster id. That must be `known_cluster`, if given.
    pub(crate) async fn probe(
        &self,
        settings: &SourceSettings,
        known_cluster: Option<String>,
    ) -> anyhow::Result<String> {
        let _permit = self.inspections.acquire().await;
        let probe = async {
            let source = Source::new(&self.env, settings, known_cluster).await?;
            let layout = source.layout(Some(Vec::new())).await?;
            // The addresses that a source advertises may not lead to it from here.
            let (_, address) = layout.brokers.first_key_value().context("it lists no broker")?;
            source.connect(address).await.with_context(|| format!("its broker {address}"))?;
            self.check_is_other_cluster(layout.cluster)
        };
        probe.await.context("cannot use the source")
    }

    fn check_is_other_cluster(&self, cluster: String) -> anyhow::Result<String> {
        let own = self.image().cluster.map(|id| id.to_string());
        ensure!(own.as_ref() != Some(&cluster), "it has this cluster's id, {cluster}");
        Ok(cluster)
    }

    pub(crate) async fn preview(&self, settings: &MirrorSettings) -> anyhow::Result<Preview> {
        let cluster = self.probe(&settings.source, None).await?;
        let _permit = self.inspections.acquire().await;
        let source = Source::new(&self.env, &settings.source, Some(cluster)).await?;
        let layout = source.layout(None).await?;
        let image = self.image();
        let mut findings = Findings::default();

        let mut topics = selected_topics(settings, &layout)?;
        topics.retain(|topic| {
            // No mirror has the id 0.
            let plan = image.plan_for(0, topic);
            let refusal = plan.as_ref().err().map(|error| Remark::new(&topic.name, error));
            findings.problems.extend(refusal);
            matches!(plan, Ok(TopicPlan::Create | TopicPlan::TakeOver))
        });
        let topics = read_settings(self, &source, topics, &mut findings).await?;
        let topics = topics.into_iter().map(|topic| PreviewedTopic {
            partitions: topic.leader_epochs.len() as u32,
            exists: image.topic(&topic.name).is_some(),
            name: topic.name,
        });
        read_security(self, settings, &source, &layout, &mut findings).await?;

        let mut left_out = findings.problems;
        left_out.extend(findings.warnings);
        left_out.extend(logins_left_out(&source).await);
        for &broker in layout.brokers.keys() {
            left_out
                .extend(state_left_out(&source, broker).await.context("cannot use the source")?);
        }
        Ok(Preview { topics: topics.collect(), left_out: merged(left_out) })
    }
}

/// The source's SCRAM users and delegation tokens, whose secrets cannot be read.
async fn logins_left_out(source: &Source) -> Vec<Remark> {
    let mut left_out = Vec::new();
    let request = DescribeUserScramCredentialsRequest::default().with_users(None);
    match source.admin.call_any(&request).await {
        Ok(reply) if reply.error_code == 0 => {
            let message = "SCRAM passwords cannot be read; add each user with `klamm user set`";
            left_out.extend(reply.results.iter().map(|it| Remark::new(&it.user, message)));
        }
        _ => left_out.push(Remark::new("SCRAM users", "they cannot be listed, and are not copied")),
    }
    // A source without tokens answers with an error.
    let request = DescribeDelegationTokenRequest::default().with_owners(None);
    for token in source.admin.call_any(&request).await.unwrap_or_default().tokens {
        left_out.push(Remark::new(token.principal_name, "delegation tokens must be created again"));
    }
    left_out
}

/// The share groups and transactional ids that one broker of the source coordinates.
async fn state_left_out(source: &Source, broker: i32) -> anyhow::Result<Vec<Remark>> {
    let mut groups = list_groups(source, broker).await?;
    groups.retain(|group| group.group_type.eq_ignore_ascii_case("share"));
    let message = "a share group's progress is not copied; let it finish its records first";
    let groups = groups.iter().map(|group| Remark::new(group.group_id.as_str(), message));
    let transactions = source.admin.call(broker, &ListTransactionsRequest::default()).await?;
    let message = "transactional ids start afresh, and the promotion aborts open transactions";
    let transactions = transactions.transaction_states.iter();
    let transactions = transactions.map(|it| Remark::new(it.transactional_id.as_str(), message));
    Ok(groups.chain(transactions).collect())
}
