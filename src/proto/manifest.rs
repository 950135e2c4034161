//! Files as they are sent to a worker: by name and version, and with no credentials.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::AllowList;
use crate::discover::{Address, DataFile, Inventory, Root, local_path};
use crate::error::{Error, Result};
use crate::footer::{Content, SchemaId};
use crate::proto::wire::garbled;
use crate::storage::{Object, Stamp, Stores, is_web, split_url};

/// The stores that a worker reads from, and what it may read.
#[derive(Debug, Clone, Default)]
pub(crate) struct FileAccess {
    pub stores: Stores,
    pub allow_list: AllowList,
}

#[derive(Serialize, Deserialize)]
enum SentAddress {
    Local,
    OddlyNamed(OsString),
    Object { etag: Option<String>, stamp: Stamp },
}

/// Some files of one table, each with a `T`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest<T> {
    root: Root,
    anonymous: bool,
    files: Vec<(String, SentAddress, T)>,
}

impl Address {
    /// Whether a worker may read the file. A web URL may be a credential, so is never sent.
    pub fn can_be_sent(&self, root: &Root, path: &str) -> bool {
        match self {
            Self::Local | Self::OddlyNamed(_) => true,
            Self::Beneath(_) | Self::BrokenLink => false,
            Self::Object(_) => !is_web(&root.absolute) && !is_web(path),
        }
    }
}

impl<T> Manifest<T> {
    pub fn pack<'a>(
        root: &Root,
        anonymous: bool,
        files: impl Iterator<Item = (&'a str, &'a Address, T)>,
    ) -> Self {
        let sent = |address: &Address| match address {
            Address::Local | Address::Beneath(_) | Address::BrokenLink => SentAddress::Local,
            Address::OddlyNamed(real) => SentAddress::OddlyNamed(real.as_os_str().to_owned()),
            Address::Object(object) => {
                SentAddress::Object { etag: object.etag(), stamp: object.stamp }
            }
        };
        let files = files.map(|(path, address, more)| (path.to_owned(), sent(address), more));
        Self { root: root.without_targets(), anonymous, files: files.collect() }
    }

    /// Resolves the files' addresses on this worker. Fails if any is outside its allow list.
    pub async fn unpack(
        self,
        file_access: &FileAccess,
    ) -> Result<(Root, Vec<(String, Address, T)>)> {
        let Self { root, anonymous, files } = self;
        let (mut remotes, mut unpacked) = (HashMap::default(), Vec::with_capacity(files.len()));
        for (path, sent, more) in files {
            let whole = [&*root.absolute, &path].concat();
            let mut address = match sent {
                SentAddress::Local => Address::Local,
                SentAddress::OddlyNamed(real) => Address::OddlyNamed(PathBuf::from(real).into()),
                SentAddress::Object { .. } if !file_access.allow_list.has_url(&whole) => {
                    return Err(not_allowed(&root, &path));
                }
                SentAddress::Object { etag, stamp } => {
                    let (origin, key) = split_url(&whole);
                    if !remotes.contains_key(&origin) {
                        let found = file_access.stores.bucket(&origin, anonymous).await;
                        let (remote, _) = found.map_err(|fault| fault.of(root.name.clone()))?;
                        remotes.insert(origin.clone(), remote);
                    }
                    let key = object_store::path::Path::parse(key).map_err(garbled)?;
                    Address::Object(Arc::new(Object::known(&remotes[&origin], key, etag, stamp)))
                }
            };
            let is_local = !matches!(address, Address::Object(_));
            if is_local && !file_access.allow_list.is_open() {
                let confined = file_access.allow_list.confine(&local_path(&root, &path, &address));
                address =
                    Address::Beneath(Arc::new(confined.ok_or_else(|| not_allowed(&root, &path))?));
            }
            unpacked.push((path, address, more));
        }
        let folder = Path::new(&root.absolute);
        let may_look =
            file_access.allow_list.is_open() || file_access.allow_list.confine(folder).is_some();
        if folder.is_absolute() && may_look && !folder.exists() {
            let problem = "a worker does not have it\n  hint: mount it there under the same path";
            return Err(Error::location(&root.name, problem));
        }
        Ok((root, unpacked))
    }
}

fn not_allowed(root: &Root, path: &str) -> Error {
    let problem = "it is outside what the workers may read\n  hint: start them with --allow for it";
    Error::location(root.show(path), problem)
}

/// The files of one task of a scan.
pub(crate) type DataManifest = Manifest<(Stamp, Content)>;

impl Inventory {
    pub fn can_be_sent(&self) -> bool {
        let sound = self.files.iter().filter(|file| file.summary().is_ok());
        sound.into_iter().all(|file| file.address.can_be_sent(&self.root, &file.path))
    }

    /// A manifest of the readable `files`, with the ids that `renumber` gives their schemas.
    pub fn manifest(
        &self,
        files: impl Iterator<Item = u32>,
        anonymous: bool,
        mut renumber: impl FnMut(SchemaId) -> SchemaId,
    ) -> DataManifest {
        let files = files.map(|file| &self.files[file as usize]).filter_map(|file| {
            let content = file.content.clone().ok()?.renumbered(&mut renumber);
            Some((&*file.path, &file.address, (file.stamp, content)))
        });
        Manifest::pack(&self.root, anonymous, files)
    }

    /// A worker's view of a table: its own files, and none of their schemas.
    pub async fn of_manifest(manifest: DataManifest, file_access: &FileAccess) -> Result<Self> {
        let (root, files) = manifest.unpack(file_access).await?;
        let file = |(path, address, (stamp, content)): (String, _, _)| DataFile {
            path: path.into(),
            stamp,
            address,
            content: Ok(content),
        };
        let files = files.into_iter().map(file).collect();
        Ok(Self { root, set: Arc::default(), files, skipped: Vec::new(), footers_read: 0 })
    }
}
