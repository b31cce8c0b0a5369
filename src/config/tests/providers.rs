//! Config providers. `compat-tests/deployments/test_providers.py` compares them with Kafka's.

use super::{Files, check_refusal_with, load_with};

const PROVIDERS: &str = "config.providers=e,f,d,vault
    config.providers.e.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
    config.providers.e.param.allowlist.pattern=A|B.*
    config.providers.f.class=org.apache.kafka.common.config.provider.FileConfigProvider
    config.providers.f.param.allowed.paths=/open
    config.providers.d.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider
    config.providers.d.param.allowed.paths=/open
    config.providers.vault.class=com.example.Vault\n";
const FILES: Files<'_> =
    &[("/open/file", "key=old\nkey=new"), ("/open/one", "1\n"), ("/opened/file", "key=hush")];

#[test]
fn a_placeholder_is_filled_in_once() {
    let file = format!("{PROVIDERS}broker.rack=${{e:A}}-${{f:/open/file:key}}-${{d:/open:one}}");
    let config = load_with(FILES, file, "A=${e:B}\nB=b").unwrap();
    assert_eq!(config.rack.unwrap(), "${e:B}-new-1");
    assert!(config.remarks.unknown.is_empty() && config.remarks.without_effect.is_empty());
}

#[test]
fn a_placeholder_that_cannot_be_filled_in_stops_the_start() {
    for (placeholder, expected) in [
        ("e:AA", "does not match its provider's allowlist.pattern"),
        ("e:B2", "the variable \"B2\" is not set"),
        ("e:/open:A", "a variable has no path"),
        ("f:/open/file:other", "/open/file has no \"other\""),
        ("f:/opened/file:key", "outside its provider's allowed.paths"),
        ("f:/open/../opened/file:key", "outside its provider's allowed.paths"),
        ("f:key", "needs a path"),
        ("d:/open:../opened/file", "the name of a file in the directory"),
        ("d:/opened:file", "outside its provider's allowed.paths"),
        ("vault:key", "klamm runs no Java classes"),
        ("hush:hush", "no config providers"),
    ] {
        let file = format!("{PROVIDERS}ssl.key.password=hush${{{placeholder}}}");
        check_refusal_with(FILES, &file, "AA=hush", expected);
    }
}

#[test]
fn a_setting_without_effect_needs_no_provider() {
    let config = load_with(FILES, format!("{PROVIDERS}num.io.threads=${{vault:key}}"), "").unwrap();
    assert_eq!(config.remarks.without_effect, ["num.io.threads"]);
}

#[test]
fn the_jvms_options_can_forbid_a_provider() {
    let variables = "A=a\nKAFKA_OPTS=-Dorg.apache.kafka.automatic.config.providers=none";
    let file = format!("{PROVIDERS}broker.rack=${{e:A}}");
    check_refusal_with(FILES, &file, variables, "is not allowed");
}
