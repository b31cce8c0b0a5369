//! `sasl.kerberos.principal.to.local.rules`: how a Kerberos principal becomes a user's name. The
//! rules mean what they do in Kafka's `KerberosShortNamer`.

use std::sync::LazyLock;

use anyhow::{Context, bail, ensure};
use regex::{Captures, Regex};

use super::name::Name;
use crate::base::java_regex::{self, expand};

const SETTING: &str = "sasl.kerberos.principal.to.local.rules";
const FORM: &str = "RULE:[COUNT:FORMAT](PATTERN)s/FROM/TO/";

static RULE: LazyLock<Regex> = LazyLock::new(|| {
    let rule = r"(?x) ^ RULE: \[ (?<count> [0-9]+ ) : (?<format> [^\]]* ) \]
                 (?: \( (?<filter> [^)]* ) \) )?
                 (?: s/ (?<from> [^/]* ) / (?<to> [^/]* ) / (?<all> g )? )?
                 /? (?<case> [LU] )? $";
    Regex::new(rule).expect("the pattern is valid")
});
static PARAMETER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$([0-9]*)").expect("the pattern is valid"));

pub(super) struct Rules {
    rules: Vec<Rule>,
    default_realm: String,
}

enum Rule {
    /// Gives the first component of a principal of the default realm.
    Default,
    Custom(Box<CustomRule>),
}

struct CustomRule {
    /// The rule applies only to principals with this many components.
    components: usize,
    /// `$0` stands for the realm, and `$1` and `$2` for the components.
    format: String,
    filter: Option<Regex>,
    substitution: Option<(Regex, String)>,
    replaces_all: bool,
    case: Option<char>,
}

impl Rules {
    pub(super) fn parse(rules: &[String], default_realm: &str) -> anyhow::Result<Self> {
        let parse = |text: &String| match text.as_str() {
            "DEFAULT" => Ok(Rule::Default),
            _ => CustomRule::parse(text)
                .map(|rule| Rule::Custom(Box::new(rule)))
                .with_context(|| format!("bad setting {SETTING}: cannot use the rule {text}")),
        };
        let rules = rules.iter().map(parse).collect::<Result<_, _>>()?;
        Ok(Self { rules, default_realm: default_realm.to_owned() })
    }

    /// The first rule that applies decides.
    pub(super) fn short_name(&self, principal: &Name) -> anyhow::Result<String> {
        let Name { components, realm } = principal;
        // Inside a component, a separator could make one principal pass for another in a rule.
        let has_separator = |text: &String| text.contains(['/', '@']);
        ensure!(
            (1..=2).contains(&components.len())
                && !components.iter().chain([realm]).any(has_separator),
            "the principal {principal} is neither NAME@REALM nor NAME/HOST@REALM"
        );
        let name = self.rules.iter().find_map(|rule| match rule {
            Rule::Default => (*realm == self.default_realm).then(|| components[0].clone()),
            Rule::Custom(rule) => rule.apply(principal),
        });
        let Some(name) = name else { bail!("no rule in {SETTING} applies to {principal}") };
        ensure!(
            !name.is_empty() && !has_separator(&name),
            "{SETTING} turns {principal} into {name:?}, which is empty or still has a / or an @"
        );
        Ok(name)
    }
}

impl CustomRule {
    fn parse(text: &str) -> anyhow::Result<Self> {
        let parts = RULE.captures(text).with_context(|| format!("expected DEFAULT or {FORM}"))?;
        let part = |name| parts.name(name).map(|found| found.as_str());
        let components = parts["count"].parse()?;
        for parameter in PARAMETER.captures_iter(&parts["format"]) {
            ensure!(
                parameter[1].parse().is_ok_and(|index: usize| index <= components),
                "its format may use only $0 to ${components}"
            );
        }
        let from = part("from").map(java_regex::anywhere).transpose()?;
        Ok(Self {
            components,
            format: parts["format"].to_owned(),
            filter: part("filter").map(java_regex::whole).transpose()?,
            substitution: from.zip(part("to").map(str::to_owned)),
            replaces_all: part("all").is_some(),
            case: part("case").and_then(|letter| letter.chars().next()),
        })
    }

    fn apply(&self, principal: &Name) -> Option<String> {
        if principal.components.len() != self.components {
            return None;
        }
        let mut name = PARAMETER
            .replace_all(&self.format, |parameter: &Captures<'_>| match parameter[1].parse() {
                Ok(index @ 1usize..) => &principal.components[index - 1],
                _ => &principal.realm,
            })
            .into_owned();
        if self.filter.as_ref().is_some_and(|filter| !filter.is_match(&name)) {
            return None;
        }
        if let Some((from, to)) = &self.substitution {
            let limit = if self.replaces_all { 0 } else { 1 };
            name = from.replacen(&name, limit, |groups: &Captures<'_>| expand(to, groups)).into();
        }
        Some(java_regex::change_case(name, self.case))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn short_name(rules: &str, principal: &str) -> Result<String, String> {
        let rules = Vec::from_iter(rules.split(',').map(str::to_owned));
        let name = Rules::parse(&rules, "HOME.COM")
            .and_then(|rules| rules.short_name(&Name::parse(principal, None)?));
        name.map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn the_first_rule_that_applies_decides() {
        for (rules, principal, name) in [
            ("DEFAULT", "alice@HOME.COM", "alice"),
            ("DEFAULT", "kafka/host@HOME.COM", "kafka"),
            ("RULE:[1:$1@$0](.*@AWAY.COM)s/@.*//,DEFAULT", "Bob@AWAY.COM", "Bob"),
            (r"RULE:[1:$1@$0](.*@\QAWAY.COM\E$)s/@\QAWAY.COM\E$///L", "Bob@AWAY.COM", "bob"),
            ("RULE:[1:x],RULE:[2:$2-$1]/U", "app/host@AWAY.COM", "HOST-APP"),
            ("RULE:[1:$1](an)s/a/o/,RULE:[1:$1]s/a/e/", "banana@AWAY.COM", "benana"),
            ("RULE:[1:$1]s/(a)(n)/$2$1/gU", "banana@AWAY.COM", "BNANAA"),
        ] {
            assert_eq!(short_name(rules, principal).as_deref(), Ok(name), "{rules}");
        }
    }

    #[test]
    fn a_broken_rule_or_an_odd_principal_is_explained() {
        for (rules, principal, reason) in [
            ("DEFAULT", "alice@AWAY.COM", "no rule"),
            (r"RULE:[1:$1@$0](.*@\QAWAY.COM\E)s/@.*//", "bob@AWAYxCOM", "no rule"),
            ("RULE:[1:$1@$0],DEFAULT", "alice@HOME.COM", "still has"),
            ("DEFAULT", "a/b/c@HOME.COM", "neither"),
            ("RULE:[1:$1@$0](admin@HOME.*)s/@.*//", "admin@HOME.COM@AWAY.COM", "neither"),
            ("default", "a@B", "expected DEFAULT or"),
            ("RULE:[1:$1]/X", "a@B", "expected DEFAULT or"),
            ("RULE:[1:$2]", "a@B", "only $0 to $1"),
            ("RULE:[1:$1]([)", "a@B", "cannot use the pattern"),
        ] {
            let error = short_name(rules, principal).unwrap_err();
            assert!(error.contains(reason) && !error.contains('\n'), "{rules}: {error}");
        }
    }
}
