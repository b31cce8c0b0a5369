//! SASL, ACLs, client quotas and SCRAM credentials.

mod acls;
pub(super) mod alter_client_quotas;
pub(super) mod alter_user_scram_credentials;
pub(super) mod create_acls;
pub(super) mod create_delegation_token;
mod delegation_tokens;
pub(super) mod delete_acls;
pub(super) mod describe_acls;
pub(super) mod describe_client_quotas;
pub(super) mod describe_delegation_token;
pub(super) mod describe_user_scram_credentials;
pub(super) mod expire_delegation_token;
pub(super) mod renew_delegation_token;
pub(super) mod sasl_authenticate;
pub(super) mod sasl_handshake;
