//! The settings for S3, from the environment and the files in `~/.aws`.
//!
//! **Invariant:** no service is asked for credentials unless the environment names one. Without any, requests
//! are unsigned, which public buckets accept.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

type Pairs = BTreeMap<String, String>;

/// The ways of a profile to get keys that only AWS's own tools have.
const INDIRECT: [&str; 4] = ["sso_session", "sso_start_url", "role_arn", "credential_process"];
const KEYS: [&str; 3] = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];

pub(super) fn settings(mut variables: Pairs) -> io::Result<AmazonS3Builder> {
    variables.retain(|_, value| !value.is_empty());
    let has = |name: &str| variables.contains_key(name);
    let has_keys = has("AWS_ACCESS_KEY_ID") || has("AWS_SECRET_ACCESS_KEY");
    let metadata_endpoint = variables.get("AWS_EC2_METADATA_SERVICE_ENDPOINT");
    let names_a_service = has("AWS_WEB_IDENTITY_TOKEN_FILE") && has("AWS_ROLE_ARN")
        || has("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
        || has("AWS_CONTAINER_CREDENTIALS_FULL_URI") && has("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")
        || match variables.get("AWS_EC2_METADATA_DISABLED") {
            Some(disabled) => disabled.eq_ignore_ascii_case("false"),
            None => metadata_endpoint.is_some(),
        };

    let mut profile = profile(&variables)?;
    if has_keys || names_a_service && !has("AWS_PROFILE") {
        profile.retain(|name, _| !KEYS.contains(&name.as_str()));
    } else if let Some(way) = INDIRECT.iter().find(|way| profile.contains_key(**way)) {
        return Err(io::Error::other(format!(
            "the AWS profile uses {way}, which is not supported: run \
             eval \"$(aws configure export-credentials --format env)\" first"
        )));
    }
    if has("AWS_DEFAULT_REGION") {
        profile.remove("region");
    }

    let is_ours =
        |name: &&String| KEYS.contains(&name.as_str()) || *name == "region" || *name == "endpoint_url";
    let of_profile = profile.iter().filter(|pair| is_ours(&pair.0));
    let mut builder = AmazonS3Builder::new();
    for (name, value) in of_profile.chain(variables.iter().filter(|pair| pair.0.starts_with("AWS_"))) {
        if let Ok(key) = name.to_lowercase().parse() {
            builder = builder.with_config(key, value);
        }
    }
    if let Some(endpoint) = metadata_endpoint {
        builder = builder.with_metadata_endpoint(endpoint.trim_end_matches('/'));
    }
    let endpoint = builder.get_config_value(&Key::S3Endpoint).or(builder.get_config_value(&Key::Endpoint));
    match endpoint {
        Some(endpoint) if endpoint.starts_with("http://") => builder = builder.with_allow_http(true),
        Some(endpoint) if !endpoint.starts_with("https://") => {
            return Err(io::Error::other(format!(
                "the S3 endpoint {endpoint} must start with https:// or http://"
            )));
        }
        _ => {}
    }
    if !has_keys && !names_a_service && !profile.contains_key(KEYS[0]) {
        // With keys, even empty ones, the library sets up no client for the instance metadata service.
        builder = builder.with_skip_signature(true).with_access_key_id("").with_secret_access_key("");
    }
    Ok(builder)
}

/// The chosen profile's settings in both files.
fn profile(variables: &Pairs) -> io::Result<Pairs> {
    let chosen = variables.get("AWS_PROFILE");
    let name = chosen.map_or("default", String::as_str);
    let mut found = None::<Pairs>;
    for (variable, file) in [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")] {
        let usual = || Some(Path::new(variables.get("HOME")?).join(".aws").join(file));
        let Some(path) = variables.get(variable).map(PathBuf::from).or_else(usual) else { continue };
        let text = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            text => text.map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?,
        };
        if let Some(pairs) = section(&text, name) {
            found.get_or_insert_default().extend(pairs);
        }
    }
    if found.is_none() && chosen.is_some() {
        return Err(io::Error::other(format!(
            "AWS_PROFILE is {name}, but there is no such profile in ~/.aws"
        )));
    }
    Ok(found.unwrap_or_default())
}

/// The settings under `[name]` or `[profile name]`. Those nested under `s3 =` count with them.
fn section(text: &str, name: &str) -> Option<Pairs> {
    let (mut pairs, mut is_inside) = (None::<Pairs>, false);
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])) {
        if let Some((title, _)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
            is_inside = title.trim().trim_start_matches("profile ").trim() == name;
            pairs = pairs.or(is_inside.then(Pairs::new));
        } else if let (true, Some(pairs), Some((key, value))) = (is_inside, &mut pairs, line.split_once('='))
        {
            pairs.insert(key.trim().to_lowercase(), value.trim().to_owned());
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The key, token, region and whether requests go unsigned. Nothing is built, so nothing is contacted.
    fn chosen(variables: &[(&str, &str)], config: &str) -> io::Result<String> {
        let home = tempfile::TempDir::new()?;
        std::fs::create_dir(home.path().join(".aws"))?;
        std::fs::write(home.path().join(".aws/config"), config)?;
        let variables = variables.iter().copied().chain([("HOME", home.path().to_str().unwrap())]);
        let builder = settings(variables.map(|(name, value)| (name.into(), value.into())).collect())?;
        let keys = [Key::AccessKeyId, Key::Token, Key::Region, Key::SkipSignature];
        Ok(keys.map(|key| builder.get_config_value(&key).unwrap_or("-".into())).join("|"))
    }

    #[test]
    fn the_environment_comes_before_a_profile() {
        let config = "[default]\nregion = a\naws_access_key_id=k\naws_secret_access_key=s\naws_session_token=t\n\
                      [profile work]\n# region = c\nregion=b\n[profile sso]\nsso_session=x\n";
        let keys = [("AWS_ACCESS_KEY_ID", "e"), ("AWS_SECRET_ACCESS_KEY", "f"), ("AWS_DEFAULT_REGION", "d")];
        assert_eq!(chosen(&[], config).unwrap(), "k|t|a|false");
        assert_eq!(chosen(&keys, config).unwrap(), "e|-|d|false");
        assert_eq!(chosen(&[("AWS_PROFILE", "work")], config).unwrap(), "|-|b|true");
        assert!(chosen(&[("AWS_PROFILE", "sso")], config).unwrap_err().to_string().contains("sso_session"));
        assert!(chosen(&[("AWS_PROFILE", "other")], config).is_err());
    }

    /// The library asks the instance metadata service if it does not know one of these.
    #[test]
    fn a_named_service_reaches_the_library() {
        for (name, key) in [
            ("AWS_WEB_IDENTITY_TOKEN_FILE", Key::WebIdentityTokenFile),
            ("AWS_ROLE_ARN", Key::RoleArn),
            ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", Key::ContainerCredentialsRelativeUri),
            ("AWS_CONTAINER_CREDENTIALS_FULL_URI", Key::ContainerCredentialsFullUri),
            ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", Key::ContainerAuthorizationTokenFile),
        ] {
            let builder = settings([(name.into(), "given".into())].into()).unwrap();
            assert_eq!(builder.get_config_value(&key).as_deref(), Some("given"), "{name}");
        }
    }

    #[test]
    fn without_credentials_requests_are_unsigned() {
        assert_eq!(chosen(&[], "").unwrap(), "|-|-|true");
        assert_eq!(chosen(&[("AWS_ROLE_ARN", "half a service")], "").unwrap(), "|-|-|true");
    }
}
