//! The repository's history, less what the view hides, for the real `git` to read.
//!
//! Every commit is kept as it is, so its id is the real one. Its tree is written again without the
//! hidden files, and a `refs/replace` entry makes git read that tree in place of the real one. The
//! real tree and the hidden files are not in the pack, so no option of git's can show them.

mod cache;
mod filter;
mod install;
mod refs;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use git2::ObjectType;
use lockgate_record::sha256_of;
use lockgate_sandbox::fs::{LowerListing, Overlay};

use super::Repository;
use super::index::Index;
use cache::{CacheEntry, CleanBlobs};
use filter::{Filtered, TreeFilter};
use install::Setup;
use refs::Refs;

const MAX_ALTERNATES: usize = 16;

/// A history that is packed, and ready to be put into any number of copies.
pub struct GitHistory {
    setup: Setup,
    pack: CacheEntry,
}

/// The work of packing a history, which only `git` itself is quick at. The caller runs it, confined.
pub struct PackJob<'a> {
    /// A new bare repository. It is the command's working directory, and all that it writes to.
    pub folder: &'a Path,
    /// The folders of the real repository's objects, which it reads.
    pub objects: &'a [PathBuf],
    pub arguments: &'a [&'a str],
    pub stdin: Vec<u8>,
}

impl GitHistory {
    /// The folder of its objects, which commands must be able to read.
    pub fn objects(&self) -> PathBuf {
        self.pack.path.join("objects")
    }
}

impl Repository {
    /// The workspace's path from the top of the working tree.
    pub fn within(&self) -> &Path {
        &self.within
    }

    pub fn top(&self) -> &Path {
        &self.checkout.top
    }

    /// A hash of `HEAD`, the branches, the tags and the index. The branches that runs make are left out.
    pub fn refs_sha256(&self) -> anyhow::Result<String> {
        let git = self.checkout.open(&self.environment)?;
        let mut text = Refs::read(&git)?.sha256()?.into_bytes();
        for (path, staged) in Index::read(&git)?.entries().collect::<BTreeMap<_, _>>() {
            text.extend(
                [path.as_os_str().as_encoded_bytes(), b"\0", staged.id.as_bytes()].concat(),
            );
        }
        Ok(sha256_of(text.as_slice())?)
    }

    /// Filters and packs the history for `view`, whose lower directory has `listing`. What can be used
    /// again is kept in the folder `cache`. `keys` stands for the providers' keys.
    pub fn history(
        &self,
        view: &Overlay,
        listing: &LowerListing,
        (cache, keys): (&Path, &str),
        should_stop: &dyn Fn() -> bool,
        pack: impl FnOnce(PackJob) -> anyhow::Result<()>,
    ) -> anyhow::Result<GitHistory> {
        let git = self.checkout.open(&self.environment)?;
        let refs = Refs::read(&git)?;
        let staged = install::staged_files(&git, &self.within)?;
        let mut clean = CleanBlobs::open(cache, git.commondir(), keys)?;
        let filter = TreeFilter::new(&git, &self.within, view, listing, &mut clean, should_stop);
        let mut filtered = filter.run(&refs, staged)?;
        clean.save()?;
        let setup = Setup::new(self, &git, refs, &mut filtered)?;
        let ids: String = filtered.objects.iter().map(|id| format!("{id}\n")).collect();
        let name = sha256_of(ids.as_bytes())?;
        let fill = |folder: &Path| fill_pack(&git, folder, &setup, &filtered, ids, pack);
        Ok(GitHistory { pack: CacheEntry::get_or_make(cache, &name, fill)?, setup })
    }
}

/// Leaves the objects of `filtered`, whose ids are `ids`, in `folder/objects`.
fn fill_pack(
    git: &git2::Repository,
    folder: &Path,
    setup: &Setup,
    filtered: &Filtered,
    ids: String,
    pack: impl FnOnce(PackJob) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    fs::create_dir_all(folder.join("objects/pack"))?;
    if ids.is_empty() {
        return Ok(());
    }
    let bare = folder.join("bare");
    setup.write_frame(&bare)?;
    let writer = git2::Repository::open_bare(&bare)?;
    let loose = writer.odb()?;
    filtered
        .new_trees
        .values()
        .try_for_each(|tree| loose.write(ObjectType::Tree, tree).map(drop))?;
    let objects = object_folders(git)?;
    let lines = objects.iter().map(|folder| format!("{}\n", folder.display()));
    fs::write(bare.join("objects/info/alternates"), String::from_iter(lines))?;
    // With no window, git copies the deltas that it has and looks for no better ones.
    let arguments = ["--git-dir=.", "-c", "pack.useBitmaps=false", "pack-objects", "--quiet"];
    let arguments = [&arguments[..], &["--window=0", "--compression=1", "packed/pack"]].concat();
    fs::create_dir(bare.join("packed"))?;
    pack(PackJob { folder: &bare, objects: &objects, arguments: &arguments, stdin: ids.into() })?;
    fs::rename(bare.join("packed"), folder.join("objects/pack"))?;
    Ok(fs::remove_dir_all(bare)?)
}

/// The repository's own folder of objects, and those that it borrows from.
fn object_folders(git: &git2::Repository) -> anyhow::Result<Vec<PathBuf>> {
    let mut found = BTreeSet::new();
    let mut unread = vec![git.commondir().join("objects").canonicalize()?];
    while let Some(folder) = unread.pop().filter(|_| found.len() < MAX_ALTERNATES) {
        let lines = fs::read_to_string(folder.join("info/alternates")).unwrap_or_default();
        let others = lines.lines().filter_map(|line| folder.join(line).canonicalize().ok());
        let others: Vec<PathBuf> = others.filter(|other| other.join("pack").is_dir()).collect();
        if found.insert(folder) {
            unread.extend(others);
        }
    }
    Ok(found.into_iter().collect())
}
