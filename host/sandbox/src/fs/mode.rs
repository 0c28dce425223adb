//! A file's permission bits, and what a guest may make of them.

/// What is recorded for a new file. The user's umask is taken from it when it is applied.
pub const NEW_FILE_MODE: u32 = 0o666;
pub(crate) const FOLDER_MODE: u32 = 0o755;

/// The umask that guests seem to have.
const UMASK: u32 = 0o022;
const OWNERS_ACCESS: u32 = 0o600;
const OTHERS_ACCESS: u32 = 0o066;

#[derive(Clone, Copy)]
pub(super) enum Mode {
    /// A guest made the file and gave it no mode. WASI has no modes, so a guest that writes a
    /// copy of a user's file and renames it over that file cannot keep one by itself.
    Unset,
    Chosen(u32),
    /// The file is the user's, or has taken the place of one that was.
    Users {
        was: u32,
        now: u32,
    },
}

impl Mode {
    pub fn of_user(bits: u32) -> Self {
        Self::Users { was: bits & 0o777, now: bits & 0o777 }
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Unset => NEW_FILE_MODE,
            Self::Chosen(now) | Self::Users { now, .. } => now,
        }
    }

    pub fn shown(self) -> u32 {
        if let Self::Unset = self { NEW_FILE_MODE & !UMASK } else { self.bits() }
    }

    /// The mode after a guest's `chmod`, if it may make that change.
    pub fn changed_to(self, bits: u32) -> Option<Self> {
        let is_allowed = match self {
            // A diff shows only the executable bit, so nothing unseen may harm the owner.
            Self::Users { was, .. } => {
                bits & OTHERS_ACCESS & !was == 0 && was & OWNERS_ACCESS & !bits == 0
            }
            Self::Unset | Self::Chosen(_) => true,
        };
        (is_allowed && bits <= 0o777).then(|| self.set_to(bits))
    }

    pub fn set_to(self, bits: u32) -> Self {
        match self {
            Self::Users { was, .. } => Self::Users { was, now: bits & 0o777 },
            Self::Unset | Self::Chosen(_) => Self::Chosen(bits & 0o777),
        }
    }

    pub fn without(self, bits: u32) -> Self {
        if bits == 0 { self } else { Self::of_user(self.shown() & !bits) }
    }

    /// The mode of a file that takes the place of a user's, which had the bits `was`.
    pub fn in_place_of(self, was: u32) -> Self {
        let own = match self {
            Self::Unset => return Self::of_user(was),
            Self::Chosen(now) | Self::Users { now, .. } => now,
        };
        let now = own & 0o111 | own & was & OTHERS_ACCESS | (own | was) & OWNERS_ACCESS;
        match self {
            Self::Users { was: own, .. } => Self::Users { was: was & (own | OWNERS_ACCESS), now },
            _ => Self::Users { was, now },
        }
    }
}
