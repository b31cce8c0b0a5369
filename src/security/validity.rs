//! The validity period of a node's certificates, and the warnings before they expire.

use anyhow::ensure;
use chrono::DateTime;
use rustls::pki_types::CertificateDer;
use x509_parser::certificate::X509Certificate;

use super::trust::{Trust, is_self_issued, parse};

const DAY_SECONDS: i64 = 86_400;
const LONGEST_NOTICE_SECONDS: i64 = 30 * DAY_SECONDS;

/// In seconds since 1970. Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Validity {
    pub(super) not_before: i64,
    pub(super) not_after: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    NotYetValid,
    Valid,
    ExpiresSoon,
    Expired,
}

impl Validity {
    pub(super) fn of(certificate: &X509Certificate<'_>) -> Self {
        let validity = certificate.validity();
        Self {
            not_before: validity.not_before.timestamp(),
            not_after: validity.not_after.timestamp(),
        }
    }

    /// The period in which every certificate of `chain` is valid. That includes its root, if
    /// `trust` has it.
    pub(super) fn of_chain(chain: &[CertificateDer<'_>], trust: &Trust) -> anyhow::Result<Self> {
        let mut common = Self { not_before: i64::MIN, not_after: i64::MAX };
        let mut last_issuer = Vec::new();
        for (index, certificate) in chain.iter().enumerate() {
            let certificate = parse(certificate)?;
            // Skip a root in the chain. Peers use their own copy of it, which may have been
            // renewed.
            if index == 0 || !is_self_issued(&certificate) {
                let own = Self::of(&certificate);
                common.not_before = common.not_before.max(own.not_before);
                common.not_after = common.not_after.min(own.not_after);
                last_issuer = certificate.issuer().as_raw().to_vec();
            }
        }
        let entries = trust.entries.iter().filter_map(|entry| parse(entry).ok());
        let roots = entries.filter(|entry| entry.subject().as_raw() == last_issuer);
        if let Some(root_end) = roots.map(|root| Self::of(&root).not_after).max() {
            common.not_after = common.not_after.min(root_end);
        }
        Ok(common)
    }

    pub(super) fn check(self, now: i64) -> anyhow::Result<()> {
        let (start, end) = (self.not_before, self.not_after);
        ensure!(now >= start, "a certificate of the chain is not valid before {}", date(start));
        ensure!(now <= end, "a certificate of the chain expired at {}", date(end));
        Ok(())
    }

    fn stage(self, now: i64) -> Stage {
        // Warn in the last fifth of the certificate's life. Tools renew it when a third is left, so
        // automatic renewal causes no warning.
        let notice = ((self.not_after - self.not_before) / 5).min(LONGEST_NOTICE_SECONDS);
        if now > self.not_after {
            Stage::Expired
        } else if now < self.not_before {
            Stage::NotYetValid
        } else if now > self.not_after - notice {
            Stage::ExpiresSoon
        } else {
            Stage::Valid
        }
    }
}

fn date(seconds: i64) -> String {
    DateTime::from_timestamp(seconds, 0).unwrap_or_default().to_string()
}

/// Logs that a listener's certificates expire soon or are not valid: at each change, and daily.
#[derive(Default)]
pub(super) struct ExpiryReminder {
    last: Option<(Validity, Stage)>,
    next_at: i64,
}

impl ExpiryReminder {
    pub(super) fn remind(&mut self, listener: &str, validity: Validity, now: i64) {
        if !self.is_due(validity, now) {
            return;
        }
        match validity.check(now) {
            Ok(()) => {
                let expires = date(validity.not_after);
                tracing::warn!(listener, expires, "a certificate expires soon; renew it");
            }
            Err(reason) => {
                tracing::error!(listener, %reason, "clients and nodes will refuse this certificate");
            }
        }
    }

    fn is_due(&mut self, validity: Validity, now: i64) -> bool {
        let stage = validity.stage(now);
        let has_changed = self.last.replace((validity, stage)) != Some((validity, stage));
        if stage == Stage::Valid || (!has_changed && now < self.next_at) {
            return false;
        }
        self.next_at = now + DAY_SECONDS;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hours of a certificate's life, and of two more days, at which a line is logged.
    fn reminded_at(life_hours: i64) -> Vec<i64> {
        let validity = Validity { not_before: 0, not_after: life_hours * 3600 };
        let mut reminder = ExpiryReminder::default();
        (0..life_hours + 48).filter(|hour| reminder.is_due(validity, hour * 3600)).collect()
    }

    #[test]
    fn reminders_come_daily_near_the_end_and_at_once_after_it() {
        assert_eq!(reminded_at(200), [161, 185, 201, 225]);
        assert_eq!(reminded_at(365 * 24)[0], 335 * 24 + 1);
    }
}
