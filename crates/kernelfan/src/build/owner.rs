//! Names the manifest that wrote an output, so that projects which share an out-dir leave each other's outputs alone.
//!
//! A name is a digest of the manifest's file name, a colon, and the relative path from the out-dir to the project. That
//! path has no link in it, so all spellings of one out-dir give one name, and a checkout that moves keeps it.

use std::path::{Path, PathBuf};

use kernelfan_engine::path::RealPath;
use kernelfan_engine::{Key, path};
use kernelfan_model::from_root;

use crate::Manifest;
use crate::report::Folders;

/// A name is one word of a line in the ledger.
const ESCAPES: [(&str, &str); 4] = [("%", "%25"), (" ", "%20"), ("\n", "%0A"), ("\r", "%0D")];

pub(super) struct Owner {
    pub(super) name: String,
    /// The name that older ledgers have for this manifest.
    former_name: String,
    /// Both paths have their links resolved.
    root: PathBuf,
    out_dir: PathBuf,
}

impl Owner {
    /// The out-dir must exist.
    pub(super) fn new(manifest: &Manifest, Folders { root, out_dir }: &Folders) -> std::io::Result<Self> {
        let file = manifest.path.as_ref().and_then(|path| path.file_name()).unwrap_or_default();
        let key = || Key::new("owner").part(file.as_encoded_bytes());
        let short = |key: Key| key.finish().to_string()[..8].to_owned();
        let spelling =
            if path::is_absolute(out_dir) { from_root(out_dir.as_ref(), root) } else { out_dir.clone() };
        let out_dir = root.join(out_dir).real_path()?;
        let shared = out_dir.iter().zip(root).take_while(|(one, other)| one == other).count();
        let way: PathBuf =
            out_dir.iter().skip(shared).map(|_| "..".as_ref()).chain(root.iter().skip(shared)).collect();
        let way = ESCAPES
            .iter()
            .fold(way.to_string_lossy().into_owned(), |way, (plain, escape)| way.replace(plain, escape));
        Ok(Self {
            name: format!("{}:{way}", short(key())),
            former_name: short(key().part(spelling)),
            root: root.clone(),
            out_dir,
        })
    }

    pub(super) fn is_called(&self, name: &str) -> bool {
        name == self.name || name == self.former_name
    }

    /// The folder of the project called `name`, if that is another folder and is still there.
    pub(super) fn neighbour(&self, name: &str) -> Option<PathBuf> {
        let (_, way) = name.split_once(':').filter(|_| name != self.name && !self.is_in_cargo_out_dir())?;
        let way = ESCAPES.iter().rfold(way.to_owned(), |way, (plain, escape)| way.replace(escape, plain));
        self.out_dir.join(Path::new(&way)).real_path().ok().filter(|folder| *folder != self.root)
    }

    /// Checkouts of one crate that share a target folder get one `OUT_DIR`, which belongs to the one being built.
    fn is_in_cargo_out_dir(&self) -> bool {
        let folder = std::env::var_os("CARGO_MANIFEST_DIR").and(std::env::var_os("OUT_DIR"));
        folder.is_some_and(|folder| {
            Path::new(&folder).real_path().is_ok_and(|real| self.out_dir.starts_with(real))
        })
    }
}
