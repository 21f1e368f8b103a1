//! How to connect and authenticate to a server, and how to keep credentials out of messages.

use std::error::Error;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fmt, fs, iter};

use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::Url;

const LONGEST_MESSAGE: usize = 600;
/// A system's whole CA bundle is about a fiftieth of this size.
const LARGEST_PEM: u64 = 16 << 20;

/// The settings of a remote, besides its URL.
#[derive(Clone, Default)]
pub struct Connection {
    /// The Remote Execution API's instance name.
    pub instance: String,
    /// The properties that select a worker.
    pub platform: Vec<(String, String)>,
    /// A PEM file of authorities to trust besides the system's.
    pub ca_certificate: Option<PathBuf>,
    /// A PEM file with our certificate.
    pub client_certificate: Option<PathBuf>,
    /// A PEM file with that certificate's key.
    pub client_key: Option<PathBuf>,
    /// Sent with every HTTP and gRPC request, but not to S3.
    pub headers: Vec<(String, String)>,
    /// Sent as a bearer token, to the servers that get the headers.
    pub token: Option<String>,
    /// Actions hold their tools and system headers, so that workers need none installed.
    pub sends_toolchain: bool,
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Platform properties may hold the password of a container registry.
        f.debug_struct("Connection").field("instance", &self.instance).finish_non_exhaustive()
    }
}

/// A certificate and its key, in PEM.
pub(crate) type ClientIdentity = (Vec<u8>, Vec<u8>);

impl Connection {
    pub(crate) fn header_map(&self) -> Result<HeaderMap, String> {
        let secret = |text: &str| {
            let mut value = HeaderValue::from_str(text.trim())
                .map_err(|_| "a header or the token holds a character that HTTP does not allow")?;
            value.set_sensitive(true);
            Ok::<_, String>(value)
        };
        let mut map = HeaderMap::new();
        for (name, value) in &self.headers {
            let name = HeaderName::try_from(name.trim()).map_err(|_| "a header's name is not valid")?;
            map.append(name, secret(value)?);
        }
        if let Some(token) = &self.token {
            map.insert(AUTHORIZATION, secret(&format!("Bearer {}", token.trim()))?);
        }
        Ok(map)
    }

    pub(crate) fn authority(&self) -> Result<Option<Vec<u8>>, String> {
        self.ca_certificate.as_deref().map(read_pem).transpose()
    }

    pub(crate) fn identity(&self) -> Result<Option<ClientIdentity>, String> {
        match (&self.client_certificate, &self.client_key) {
            (Some(certificate), Some(key)) => Ok(Some((read_pem(certificate)?, read_pem(key)?))),
            (None, None) => Ok(None),
            _ => Err("a client certificate and its key must be given together".into()),
        }
    }
}

fn read_pem(path: &Path) -> Result<Vec<u8>, String> {
    let mut pem = Vec::new();
    fs::File::open(path)
        .and_then(|file| file.take(LARGEST_PEM).read_to_end(&mut pem))
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    match memchr::memmem::find(&pem, b"-----BEGIN ") {
        Some(_) => Ok(pem),
        None => Err(format!("{} is not a PEM file", path.display())),
    }
}

/// Removes secrets from the errors of one server, which may repeat the headers or the URL that it was sent.
pub(crate) struct Redactor {
    server: String,
    secrets: Vec<String>,
}

impl Redactor {
    pub(crate) fn new(url: &Url, connection: &Connection) -> Self {
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let server = format!("{}://{}{port}", url.scheme(), url.host_str().unwrap_or(url.path()));
        let values = connection.headers.iter().map(|(_, value)| value).chain(&connection.token);
        let mut secrets: Vec<_> = values
            .flat_map(|value| value.split_whitespace())
            .chain([url.username()].into_iter().chain(url.password()).chain(url.query()))
            .filter(|secret| !secret.is_empty())
            .map(String::from)
            .collect();
        // The longest go first, since one secret may contain another.
        secrets.sort_by_key(|secret| usize::MAX - secret.len());
        Self { server, secrets }
    }

    /// One line of bounded length that names the server and holds no secret.
    pub(crate) fn redact(&self, text: String) -> String {
        let text = self.secrets.iter().fold(text, |text, secret| text.replace(secret, "***"));
        let line = text.trim().chars().map(|letter| if letter.is_control() { ' ' } else { letter });
        format!("{}: {}", self.server, line.take(LONGEST_MESSAGE).collect::<String>())
    }
}

/// `error`, then what caused it, and so on.
pub(crate) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

/// The innermost cause says most, and unlike the outer ones it quotes no URL.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_message_holds_a_secret() {
        let headers = vec![("x-key".into(), "Basic hush1".into())];
        let connection = Connection { headers, token: Some("hush2".into()), ..Connection::default() };
        let url = Url::parse("https://hush3:hush4@cache.example:8/a?key=hush5").unwrap();
        let said = Redactor::new(&url, &connection).redact("hush1 hush2\nhush3:hush4 key=hush5".into());
        assert_eq!(said, "https://cache.example:8: *** *** ***:*** ***");
        assert!(!format!("{connection:?}").contains("hush"));
        for url in ["hush", "hush:x@y", "grpc://a:hush@b", "s3://a:hush@b", "http://a:hush@b:c"] {
            let error = crate::store(url, &connection).err().unwrap();
            assert!(!format!("{error:?}").contains("hush"), "{url}");
        }
    }
}
