//! Reads a `sasl.jaas.config`: `MODULE required name="value" ... ;`.
//!
//! Invariant: an error quotes nothing of the text, any part of which may be a password.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};

use super::Secret;

#[derive(Debug)]
pub(super) struct Jaas {
    /// The class of the login module, without its package.
    pub(super) module: String,
    pub(super) options: BTreeMap<String, Secret>,
}

#[derive(PartialEq)]
enum Token {
    Text(String),
    Equals,
    End,
}

impl Jaas {
    pub(super) fn parse(text: &str) -> anyhow::Result<Self> {
        let tokens = tokens(text)?;
        let [Token::Text(class), Token::Text(flag), options @ ..] = &tokens[..] else {
            bail!("it must begin with a login module and `required`");
        };
        let flags = ["required", "requisite", "sufficient", "optional"];
        ensure!(
            flags.iter().any(|known| flag.eq_ignore_ascii_case(known)),
            "`required` must follow the login module"
        );
        let options = options.strip_suffix(&[Token::End]).context("it must end in a semicolon")?;
        ensure!(!options.contains(&Token::End), "it may have only one login module");
        let option = |tokens: &[Token]| match tokens {
            [Token::Text(name), Token::Equals, Token::Text(value)] => {
                Ok((name.clone(), Secret::new(value)))
            }
            _ => bail!("each option must be NAME=\"VALUE\""),
        };
        Ok(Self {
            module: class.rsplit('.').next().unwrap_or_default().to_owned(),
            options: options.chunks(3).map(option).collect::<Result<_, _>>()?,
        })
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(Secret::reveal)
    }
}

fn tokens(text: &str) -> anyhow::Result<Vec<Token>> {
    let mut tokens = Vec::new();
    let mut chars = text.chars().peekable();
    while let Some(first) = chars.next() {
        let mut word = String::new();
        match first {
            _ if first.is_whitespace() => {}
            '=' => tokens.push(Token::Equals),
            ';' => tokens.push(Token::End),
            '/' if chars.next_if_eq(&'/').is_some() => {
                // Skip a line comment.
                while chars.next_if(|&c| c != '\n').is_some() {}
            }
            '/' if chars.next_if_eq(&'*').is_some() => {
                // Skip a block comment.
                while chars.next().context("a comment is not closed")? != '*'
                    || chars.next_if_eq(&'/').is_none()
                {}
            }
            '"' | '\'' => {
                let mut next = || chars.next().context("a quote is not closed");
                loop {
                    word.push(match next()? {
                        c if c == first => break,
                        '\\' => match next()? {
                            'n' => '\n',
                            'r' => '\r',
                            't' => '\t',
                            other => other,
                        },
                        c => c,
                    });
                }
                tokens.push(Token::Text(word));
            }
            _ => {
                word.push(first);
                let is_inside = |c: &char| !c.is_whitespace() && !"=;\"'".contains(*c);
                word.extend(std::iter::from_fn(|| chars.next_if(is_inside)));
                tokens.push(Token::Text(word));
            }
        }
    }
    Ok(tokens)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_may_be_quoted_in_either_way_or_not_at_all() {
        let text = r#"a.b.PlainLoginModule required /* x=y; */ username = admin
                      password='it"s' user_a-b="semi;colon \"q\" \\" ;"#;
        let jaas = Jaas::parse(text).unwrap();
        assert_eq!(jaas.module, "PlainLoginModule");
        let values = ["username", "password", "user_a-b", "x"].map(|name| jaas.get(name));
        assert_eq!(values, [Some("admin"), Some("it\"s"), Some("semi;colon \"q\" \\"), None]);
    }

    #[test]
    fn a_mistake_is_named_without_the_text() {
        for (text, expected) in [
            ("secret", "must begin"),
            ("M secret=1;", "must follow"),
            ("M required a=secret", "semicolon"),
            ("M required a=\"secret;", "not closed"),
            ("M required secret;", "NAME="),
            ("M required; N required a=secret;", "only one"),
        ] {
            let error = Jaas::parse(text).unwrap_err().to_string();
            assert!(error.contains(expected) && !error.contains("secret"), "{text}: {error}");
        }
    }
}
