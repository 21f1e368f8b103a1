//! A store in an S3 bucket. object_store signs and retries.

mod context;
mod credentials;

use std::sync::Arc;

use futures_util::{FutureExt, StreamExt};
use http::{HeaderMap, Method, Uri};
use http_body_util::BodyExt;
use kernelfan_engine::{Address, BoxFuture, Store};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody,
    HttpService,
};
use object_store::path::Path;
use object_store::{BackoffConfig, ClientOptions, Error, ObjectStoreExt, RetryConfig};
use reqsign_aws_core::SharedConfig;
use reqsign_core::Context;
use reqwest::{Body, Client, Url};
use tokio::sync::Semaphore;

use self::credentials::{Credentials, NoCredentials};
use crate::connection::{Connection, Redactor, causes, root_cause};
use crate::retry::{Activity, BACK_OFF, TrackedBody, into_bytes};
use crate::web::{self, DOWNLOADS, UPLOADS};
use crate::{MAX_DOWNLOAD, TOO_LARGE, stored_path};

pub(crate) struct S3Store {
    s3: AmazonS3,
    prefix: Path,
    redactor: Redactor,
    activity: Activity,
    downloads: Semaphore,
    uploads: Semaphore,
}

impl S3Store {
    pub(crate) fn new(url: &Url, connection: &Connection) -> Result<Self, String> {
        let is_plain = url.username().is_empty() && url.password().is_none() && url.query().is_none();
        let name = url
            .host_str()
            .filter(|_| is_plain)
            .ok_or("an S3 URL is s3://BUCKET/PREFIX, with no user, password or query")?;
        let prefix = Path::from_url_path(url.path()).map_err(|error| error.to_string())?;
        let client = web::client(connection, &HeaderMap::new())?;
        let context = context::new(client.clone());
        let builder = configured(&context);
        check(&builder)?;
        let (redactor, activity) = (Redactor::new(url, connection), Activity::default());
        let transport = Transport { client, activity: activity.clone() };
        let backoff = BackoffConfig { init_backoff: BACK_OFF[0], max_backoff: BACK_OFF[2], base: 3.0 };
        let s3 = builder
            .with_bucket_name(name)
            .with_credentials(Arc::new(Credentials::new(context)))
            .with_allow_http(true)
            .with_http_connector(transport)
            .with_retry(RetryConfig { backoff, max_retries: BACK_OFF.len(), ..RetryConfig::default() })
            .build()
            .map_err(|error| redactor.redact(error.to_string()))?;
        let (downloads, uploads) = (Semaphore::new(DOWNLOADS), Semaphore::new(UPLOADS));
        Ok(Self { s3, prefix, redactor, activity, downloads, uploads })
    }

    fn path(&self, address: Address) -> Path {
        self.prefix.parts().chain(Path::from(stored_path(address)).parts()).collect()
    }

    async fn download(&self, address: Address) -> Result<Option<Vec<u8>>, String> {
        let _socket = self.downloads.acquire().await;
        let object = match self.s3.get(&self.path(address)).await {
            Err(Error::NotFound { .. }) => return Ok(None),
            result => result.map_err(describe)?,
        };
        let (announced, mut pieces, mut bytes) = (object.meta.size, object.into_stream(), Vec::new());
        while let Some(piece) = pieces.next().await.transpose().map_err(describe)? {
            if announced.max((bytes.len() + piece.len()) as u64) > MAX_DOWNLOAD {
                return Err(TOO_LARGE.into());
            }
            bytes.extend_from_slice(&piece);
        }
        Ok(Some(bytes))
    }

    async fn upload(&self, address: Address, bytes: Arc<Vec<u8>>) -> Result<(), String> {
        let _socket = self.uploads.acquire().await;
        self.s3.put(&self.path(address), into_bytes(bytes).into()).await.map(drop).map_err(describe)
    }
}

impl Store for S3Store {
    fn get(&self, address: Address) -> BoxFuture<'_, Result<Option<Vec<u8>>, String>> {
        Box::pin(async move {
            self.activity
                .unless_silent(self.download(address))
                .await
                .map_err(|text| self.redactor.redact(text))
        })
    }

    fn put(&self, address: Address, bytes: Arc<Vec<u8>>) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async move {
            self.activity
                .unless_silent(self.upload(address, bytes))
                .await
                .map_err(|text| self.redactor.redact(text))
        })
    }
}

/// The settings in the `AWS_` variables, and the profile's region and endpoint where those name none.
fn configured(context: &Context) -> AmazonS3Builder {
    let mut builder = AmazonS3Builder::new();
    for (name, value) in context.env_vars() {
        if let Ok(key) = name.to_ascii_lowercase().parse() {
            builder = builder.with_config(key, value);
        }
    }
    // The context reads files without waiting. A broken file is reported only if the credentials depend on it.
    let profile = SharedConfig::new().load(context).now_or_never().and_then(Result::ok);
    let region = context.env_var("AWS_REGION").or_else(|| profile.as_ref()?.region().map(Into::into));
    builder = region.into_iter().fold(builder, AmazonS3Builder::with_region);
    let has_endpoint = builder.get_config_value(&AmazonS3ConfigKey::Endpoint).is_some();
    let endpoint = profile.as_ref().filter(|_| !has_endpoint).and_then(|profile| profile.get("endpoint_url"));
    endpoint.into_iter().fold(builder, AmazonS3Builder::with_endpoint)
}

/// object_store panics when it signs with a value that cannot stand in a URL or a header.
fn check(builder: &AmazonS3Builder) -> Result<(), String> {
    use AmazonS3ConfigKey::{Endpoint, Region, S3Endpoint};
    for key in [Endpoint, Region, S3Endpoint] {
        let Some(value) = builder.get_config_value(&key) else { continue };
        let is_url =
            || value.starts_with("http") && Url::parse(&value).is_ok() && value.parse::<Uri>().is_ok();
        let is_name = || value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        let is_valid = if key == Region { is_name() } else { is_url() };
        if !is_valid {
            return Err(format!("{} is not valid", key.as_ref().to_uppercase()));
        }
    }
    Ok(())
}

/// Describes an error from its status and code alone. Its own text quotes the server's answer, which can quote the
/// signed request and its token.
fn describe(error: Error) -> String {
    if causes(&error).any(|cause| cause.is::<HttpError>() || cause.is::<NoCredentials>()) {
        return root_cause(&error);
    }
    let text = error.to_string();
    let word_after = |mark| text.split_once(mark)?.1.split(|letter: char| !letter.is_alphanumeric()).next();
    match (word_after("status code: "), word_after("<Code>")) {
        (Some(status), code) => format!("a request was answered with {status} {}", code.unwrap_or_default()),
        _ => "a request failed; check the region, the endpoint and the credentials".into(),
    }
}

/// Our own client in place of object_store's, which shows no progress and takes no client certificate.
#[derive(Clone, Debug)]
struct Transport {
    client: Client,
    activity: Activity,
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[tonic::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // Every request here is safe to repeat, and object_store always retries an error of the kind `Request`.
        let transport_error =
            |error: reqwest::Error| HttpError::new(HttpErrorKind::Request, error.without_url());
        let (head, body) = request.into_parts();
        let mut request =
            self.client.request(head.method.clone(), head.uri.to_string()).headers(head.headers);
        if head.method != Method::GET {
            request = request.body(Body::wrap(TrackedBody::request(body, &self.activity)));
        }
        let response = http::Response::from(request.send().await.map_err(transport_error)?);
        // A response that only asks for a retry does not count as activity, or an overloaded
        // server would never time out.
        let activity =
            if web::is_transient(response.status()) { &Activity::default() } else { &self.activity };
        Ok(response.map(|body| {
            HttpResponseBody::new(TrackedBody::response(body, activity).map_err(transport_error))
        }))
    }
}
