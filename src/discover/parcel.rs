//! Files as they are told to a worker: by name and version, and with no credentials.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::listing::Address;
use super::{DataFile, Inventory, Reach, Root, local_path};
use crate::error::{Error, Result};
use crate::footer::{Content, SchemaId};
use crate::storage::{Object, Stamp, Stores, is_web, split_url};
use crate::wire::garbled;

/// What a worker reads files with.
#[derive(Debug, Clone, Default)]
pub(crate) struct Reader {
    pub stores: Stores,
    pub reach: Reach,
}

#[derive(Serialize, Deserialize)]
enum Place {
    Local,
    OddlyNamed(OsString),
    Object { etag: Option<String>, stamp: Stamp },
}

/// Some files of one table, each with a `T`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Parcel<T> {
    root: Root,
    anonymous: bool,
    files: Vec<(String, Place, T)>,
}

impl Address {
    /// A web server's URL may be a credential itself, so such a file is read where it was named.
    pub(super) fn can_be_sent(&self, root: &Root, path: &str) -> bool {
        match self {
            Self::Local | Self::OddlyNamed(_) => true,
            Self::BrokenLink => false,
            Self::Object(_) => !is_web(&root.absolute) && !is_web(path),
        }
    }
}

impl<T> Parcel<T> {
    pub(super) fn pack<'a>(
        root: &Root,
        anonymous: bool,
        files: impl Iterator<Item = (&'a str, &'a Address, T)>,
    ) -> Self {
        let place = |address: &Address| match address {
            Address::Local | Address::BrokenLink => Place::Local,
            Address::OddlyNamed(real) => Place::OddlyNamed(real.as_os_str().to_owned()),
            Address::Object(object) => Place::Object { etag: object.etag(), stamp: object.stamp },
        };
        let files = files.map(|(path, address, more)| (path.to_owned(), place(address), more));
        Self { root: root.without_targets(), anonymous, files: files.collect() }
    }

    /// The files as this worker reaches them, unless one is out of its reach.
    pub(super) async fn unpack(self, reader: &Reader) -> Result<(Root, Vec<(String, Address, T)>)> {
        let Self { root, anonymous, files } = self;
        let (mut remotes, mut unpacked) = (HashMap::default(), Vec::with_capacity(files.len()));
        for (path, place, more) in files {
            let whole = [&*root.absolute, &path].concat();
            let address = match place {
                Place::Local => Address::Local,
                Place::OddlyNamed(real) => Address::OddlyNamed(PathBuf::from(real).into()),
                Place::Object { .. } if !reader.reach.has_url(&whole) => {
                    return Err(not_allowed(&root, &path));
                }
                Place::Object { etag, stamp } => {
                    let (origin, key) = split_url(&whole);
                    if !remotes.contains_key(&origin) {
                        let found = reader.stores.bucket(&origin, anonymous).await;
                        let (remote, _) = found.map_err(|fault| fault.of(root.name.clone()))?;
                        remotes.insert(origin.clone(), remote);
                    }
                    let key = object_store::path::Path::parse(key).map_err(garbled)?;
                    Address::Object(Arc::new(Object::known(&remotes[&origin], key, etag, stamp)))
                }
            };
            let is_local = !matches!(address, Address::Object(_));
            if is_local && !reader.reach.has_path(&local_path(&root, &path, &address)) {
                return Err(not_allowed(&root, &path));
            }
            unpacked.push((path, address, more));
        }
        let folder = Path::new(&root.absolute);
        if folder.is_absolute() && reader.reach.has_path(folder) && !folder.exists() {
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
pub(crate) type DataParcel = Parcel<(Stamp, Content)>;

impl Inventory {
    pub fn can_be_sent(&self) -> bool {
        let sound = self.files.iter().filter(|file| file.summary().is_ok());
        sound.into_iter().all(|file| file.address.can_be_sent(&self.root, &file.path))
    }

    /// Sound `files`, with the ids that `renumber` gives their schemas.
    pub fn parcel(
        &self,
        files: impl Iterator<Item = u32>,
        anonymous: bool,
        mut renumber: impl FnMut(SchemaId) -> SchemaId,
    ) -> DataParcel {
        let files = files.map(|file| &self.files[file as usize]).filter_map(|file| {
            let content = file.content.clone().ok()?.renumbered(&mut renumber);
            Some((&*file.path, &file.address, (file.stamp, content)))
        });
        Parcel::pack(&self.root, anonymous, files)
    }

    /// A worker's view of a table: its own files, and none of their schemas.
    pub async fn of_parcel(parcel: DataParcel, reader: &Reader) -> Result<Self> {
        let (root, files) = parcel.unpack(reader).await?;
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
