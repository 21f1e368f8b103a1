//! Finds AWS credentials in the places where AWS's SDKs look. reqsign reads each place.
//!
//! The first place that is configured decides. reqsign's own chain goes on after a failure, which hides the mistake
//! and may sign in as somebody else.

use std::fmt;
use std::sync::Arc;

use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use reqsign_aws_core::{
    AssumeRoleWithWebIdentityCredentialProvider as WebIdentity, Credential, DefaultCredentialProvider,
    ECSCredentialProvider, EnvCredentialProvider, IMDSv2CredentialProvider, ProcessCredentialProvider,
    Profile, SharedConfig,
};
use reqsign_core::{Context, ErrorKind, ProvideCredential, SigningCredential};
use tokio::sync::Mutex;

use crate::connection::root_cause;
use crate::retry::{Activity, AttemptError};

const NONE_FOUND: &str =
    "there are no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE";

/// Why there are no credentials, in words that hold no secret.
#[derive(Clone, Debug)]
pub(super) struct NoCredentials(String);

impl fmt::Display for NoCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NoCredentials {}

#[derive(Debug)]
pub(super) struct Credentials {
    context: Context,
    /// Requests that run side by side share one search, whose result is kept until shortly before it expires.
    found: Mutex<Option<Credential>>,
}

impl Credentials {
    pub(super) fn new(context: Context) -> Self {
        Self { context, found: Mutex::default() }
    }

    async fn current(&self) -> Result<Credential, String> {
        let mut found = self.found.lock().await;
        if let Some(credential) = found.as_ref().filter(|credential| credential.is_valid()) {
            return Ok(credential.clone());
        }
        let credential = self.search().await?;
        // object_store panics when it signs with a value that cannot stand in a header.
        let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_graphic());
        if !is_plain(&credential.access_key_id) || !credential.session_token.as_deref().is_none_or(is_plain) {
            return Err(
                "the AWS access key or session token holds a character that HTTP does not allow".into()
            );
        }
        Ok(found.insert(credential).clone())
    }

    async fn search(&self) -> Result<Credential, String> {
        let variable = |name| self.context.env_var(name);
        match (variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY")) {
            (Some(_), Some(_)) => return self.require("the variables", EnvCredentialProvider::new()).await,
            (None, None) => {}
            _ => {
                return Err("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set; set both".into());
            }
        }
        let profile = SharedConfig::new().load(&self.context).await;
        let profile = profile.map_err(|_| "the AWS config or credentials file cannot be parsed")?;
        if let Some(provider) = self.web_identity(&profile) {
            return self.require("the web identity", provider).await;
        }
        if let Some(credential) = self.search_profile(&profile).await? {
            return Ok(credential);
        }
        if let Some(provider) = self.container() {
            return self.require("the container's endpoint", provider).await;
        }
        self.require("the instance metadata service", self.instance(&profile)).await
    }

    fn web_identity(&self, profile: &Profile) -> Option<WebIdentity> {
        let variable = |name| self.context.env_var(name);
        let key = |name| profile.get(name).map(String::from);
        let (role, token_file) = (variable("AWS_ROLE_ARN").zip(variable("AWS_WEB_IDENTITY_TOKEN_FILE")))
            .or_else(|| key("role_arn").zip(key("web_identity_token_file")))?;
        let region = profile.region().unwrap_or("us-east-1").into();
        Some(
            WebIdentity::with_config(role, token_file.into())
                .with_region(region)
                .with_regional_sts_endpoint(),
        )
    }

    /// A profile has keys, a role to assume, single sign-on or a program that prints credentials.
    async fn search_profile(&self, profile: &Profile) -> Result<Option<Credential>, String> {
        let place = format!("the profile `{}`", profile.name());
        // A profile that has only a region leaves the credentials to the container or the instance.
        let keys =
            ["region", "aws_access_key_id", "role_arn", "credential_process", "sso_session", "sso_start_url"];
        if profile.name() != "default" && keys.iter().all(|key| profile.get(key).is_none()) {
            return Err(format!("{place} has no credentials or does not exist; check AWS_PROFILE"));
        }
        let files = DefaultCredentialProvider::builder().no_env().no_web_identity().no_process();
        match (self.ask(&place, files.no_ecs().no_imds().build()).await?, profile.get("credential_process")) {
            (None, Some(command)) => {
                self.ask(&place, ProcessCredentialProvider::new().with_command(command)).await
            }
            (found, _) => Ok(found),
        }
    }

    /// In the SDKs, the relative URI overrides the full one, and the token file overrides the token.
    /// reqsign has both reversed.
    fn container(&self) -> Option<ECSCredentialProvider> {
        let variable = |name| self.context.env_var(name);
        let provider = match variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") {
            Some(uri) => ECSCredentialProvider::new().with_relative_uri(uri),
            None => {
                ECSCredentialProvider::new().with_endpoint(variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")?)
            }
        };
        let token_file = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
        Some(token_file.into_iter().fold(provider, ECSCredentialProvider::with_auth_token_file))
    }

    /// The provider itself obeys `AWS_EC2_METADATA_DISABLED`.
    fn instance(&self, profile: &Profile) -> IMDSv2CredentialProvider {
        let variable = |name| self.context.env_var(name);
        let endpoint = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT")
            .or_else(|| variable("AWS_METADATA_ENDPOINT"))
            .or_else(|| profile.get("ec2_metadata_service_endpoint").map(Into::into));
        let mut provider = IMDSv2CredentialProvider::new();
        if !variable("AWS_EC2_METADATA_V1_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            provider = provider.with_imdsv1_fallback();
        }
        endpoint.iter().fold(provider, |provider, url| provider.with_endpoint(url.trim_end_matches('/')))
    }

    async fn require(
        &self,
        place: &str,
        provider: impl ProvideCredential<Credential = Credential>,
    ) -> Result<Credential, String> {
        self.ask(place, provider).await?.ok_or_else(|| NONE_FOUND.into())
    }

    async fn ask(
        &self,
        place: &str,
        provider: impl ProvideCredential<Credential = Credential>,
    ) -> Result<Option<Credential>, String> {
        let attempt = || async {
            provider.provide_credential(&self.context).await.map_err(|error| {
                // Other errors quote the server's answer, which can quote the token that it was sent.
                let why = match (error.kind(), std::error::Error::source(&error)) {
                    (ErrorKind::ConfigInvalid, _) => error.to_string(),
                    (_, Some(_)) if error.is_retryable() => root_cause(&error),
                    (kind, _) => kind.to_string(),
                };
                if error.is_retryable() { AttemptError::Transient(why) } else { AttemptError::Permanent(why) }
            })
        };
        let found = Activity::default().retry(attempt).await;
        found.map_err(|why| format!("cannot get AWS credentials from {place}: {why}"))
    }
}

#[tonic::async_trait]
impl CredentialProvider for Credentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let failed = |why| object_store::Error::Generic { store: "S3", source: Box::new(NoCredentials(why)) };
        let Credential { access_key_id, secret_access_key, session_token, .. } =
            self.current().await.map_err(failed)?;
        Ok(Arc::new(AwsCredential {
            key_id: access_key_id,
            secret_key: secret_access_key,
            token: session_token,
        }))
    }
}
