//! Works out a build's servers from the manifest and the environment. Nothing is connected yet.

use std::num::NonZero;

use kernelfan_engine::Remote;

use crate::{Build, Error, Result};

const DEFAULT_JOBS: usize = 64;

impl Build {
    /// Also gives a warning, if a server cannot be used or the library was built without remote support.
    pub(crate) fn remote(&self) -> Result<(Remote, Option<String>)> {
        let (cache, executor) =
            (self.remote_setting("cache").filter(|_| !self.no_cache), self.remote_setting("executor"));
        let may_upload = switch("upload", self.manifest.remote.upload)?;
        let jobs = self.remote_jobs.map_or(DEFAULT_JOBS, NonZero::get);
        let remote = Remote { may_upload, jobs, is_only: self.remote_only, ..Remote::default() };
        let (remote, warning) = if cache.is_some() || executor.is_some() {
            self.connect(remote, cache, executor)?
        } else {
            (remote, None)
        };
        if remote.is_only && remote.executor.is_none() {
            let hint =
                warning.unwrap_or("set `executor` under [remote], or KERNELFAN_REMOTE_EXECUTOR".into());
            return Err(Error::new("--remote-only needs an executor").with_hint(hint));
        }
        Ok((remote, warning))
    }

    /// An empty variable turns the manifest's value off.
    fn remote_setting(&self, key: &str) -> Option<String> {
        variable(key)
            .or_else(|| self.manifest.remote.text(key).map(Into::into))
            .filter(|value| !value.is_empty())
    }

    #[cfg(not(feature = "remote"))]
    fn connect(
        &self,
        remote: Remote,
        _: Option<String>,
        _: Option<String>,
    ) -> Result<(Remote, Option<String>)> {
        Ok((
            remote,
            Some(
                "[remote] is not used, since the kernelfan library was built without its `remote` feature"
                    .into(),
            ),
        ))
    }

    /// No error shows the manifest's line, which may hold a password.
    #[cfg(feature = "remote")]
    fn connect(
        &self,
        remote: Remote,
        cache: Option<String>,
        executor: Option<String>,
    ) -> Result<(Remote, Option<String>)> {
        let path = |key| {
            let folder = if variable(key).is_some() { "".as_ref() } else { self.manifest.folder() };
            self.remote_setting(key).map(|path| folder.join(path))
        };
        let (headers, platform) = match (pairs("headers"), pairs("platform")) {
            (Ok(headers), Ok(platform)) => (headers.unwrap_or_default(), platform),
            (Err(why), _) | (_, Err(why)) => {
                return Ok((remote, Some(format!("[remote] is not used: {why}"))));
            }
        };
        let connection = kernelfan_remote::Connection {
            instance: self.remote_setting("instance").unwrap_or_default(),
            platform: platform.unwrap_or_else(|| self.manifest.remote.platform.clone()),
            ca_certificate: path("ca-certificate"),
            client_certificate: path("client-certificate"),
            client_key: path("client-key"),
            headers,
            token: self.remote_setting("token"),
            sends_toolchain: switch("send-toolchain", self.manifest.remote.send_toolchain)?,
        };
        let mut warnings = Vec::new();
        let store =
            usable("cache", cache.map(|url| kernelfan_remote::store(&url, &connection)), &mut warnings)?;
        let executor = executor.map(|url| kernelfan_remote::executor(&url, &connection));
        let executor = usable("executor", executor, &mut warnings)?;
        Ok((Remote { store, executor, ..remote }, (!warnings.is_empty()).then(|| warnings.join("; "))))
    }
}

/// A build does without a server that cannot be set up, as it does without one that is down.
#[cfg(feature = "remote")]
fn usable<T>(
    key: &str,
    server: Option<Result<T, kernelfan_remote::SetupError>>,
    warnings: &mut Vec<String>,
) -> Result<Option<T>> {
    use kernelfan_remote::SetupError;
    let message = |why| format!("the remote `{key}` cannot be used: {why}");
    server.transpose().or_else(|error| match error {
        SetupError::Url(why) => Err(Error::new(message(why))),
        SetupError::Settings(why) => {
            warnings.push(message(why));
            Ok(None)
        }
    })
}

/// The names and values in the variable for `key`, if that is set.
#[cfg(feature = "remote")]
fn pairs(key: &str) -> Result<Option<Vec<(String, String)>>, String> {
    let wrong = || format!("{} must be NAME=VALUE, with commas between several", variable_name(key));
    let pair = |text: &str| {
        text.split_once('=').map(|(name, value)| (name.trim().into(), value.trim().into())).ok_or_else(wrong)
    };
    let all =
        |list: String| list.split([',', '\n']).filter(|text| !text.trim().is_empty()).map(pair).collect();
    variable(key).map(all).transpose()
}

/// The setting `key`. Its variable overrides the manifest.
fn switch(key: &str, in_manifest: bool) -> Result<bool> {
    match variable(key).map(|value| value.to_lowercase()).as_deref() {
        None | Some("") => Ok(in_manifest),
        Some("1" | "true" | "yes" | "on") => Ok(true),
        Some("0" | "false" | "no" | "off") => Ok(false),
        Some(_) => Err(Error::new(format!("{} must be true or false", variable_name(key)))),
    }
}

fn variable(key: &str) -> Option<String> {
    std::env::var(variable_name(key)).ok()
}

fn variable_name(key: &str) -> String {
    format!("KERNELFAN_REMOTE_{}", key.to_uppercase().replace('-', "_"))
}
