//! Azure settings and credentials, found as the Azure command line finds them.

use std::path::PathBuf;

use object_store::ClientConfigKey;
use object_store::azure::{AzureConfigKey as Key, MicrosoftAzureBuilder};

use super::variable;

pub(super) fn builder(url: &str, anonymous: bool) -> MicrosoftAzureBuilder {
    let mut builder = MicrosoftAzureBuilder::from_env().with_url(url);
    // The client knows these two under longer names only.
    for (name, key) in
        [("AZURE_STORAGE_ACCOUNT", Key::AccountName), ("AZURE_STORAGE_KEY", Key::AccessKey)]
    {
        builder = variable(name)
            .into_iter()
            .fold(builder, |builder, value| builder.with_config(key, value));
    }
    let connection = variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    for (name, value) in connection.split(';').filter_map(|setting| setting.trim().split_once('='))
    {
        let key = match &*name.to_ascii_lowercase() {
            "accountname" => Key::AccountName,
            "accountkey" => Key::AccessKey,
            "sharedaccesssignature" => Key::SasKey,
            "blobendpoint" => Key::Endpoint,
            "usedevelopmentstorage" => Key::UseEmulator,
            _ => continue,
        };
        builder = builder.with_config(key, value);
    }
    if builder
        .get_config_value(&Key::Endpoint)
        .is_some_and(|endpoint| endpoint.starts_with("http://"))
    {
        builder = builder.with_config(Key::Client(ClientConfigKey::AllowHttp), "true");
    }
    // The client turns to `az login` after keys and tokens, and before a managed identity.
    let settings = variable("AZURE_CONFIG_DIR")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".azure")));
    if variable("AZURE_USE_AZURE_CLI").is_none()
        && settings.is_some_and(|folder| folder.join("azureProfile.json").exists())
    {
        builder = builder.with_use_azure_cli(true);
    }
    if anonymous { builder.with_skip_signature(true) } else { builder }
}
