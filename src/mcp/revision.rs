//! The revisions of the protocol.

/// Whether a revision opens with `initialize`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    Legacy,
    Modern,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revision {
    November2024,
    March2025,
    June2025,
    November2025,
    July2026,
}

impl Revision {
    /// Newest first.
    pub const ALL: [Self; 5] =
        [Self::July2026, Self::November2025, Self::June2025, Self::March2025, Self::November2024];
    pub const LATEST_LEGACY: Self = Self::November2025;
    pub const LATEST: Self = Self::July2026;

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|revision| revision.name() == name)
    }

    /// The revision for a client whose `initialize` asks for `name`, or a server that answers with it.
    pub fn of_handshake(name: Option<&str>) -> Self {
        let named = name.and_then(Self::from_name);
        named.filter(|revision| revision.era() == Era::Legacy).unwrap_or(Self::LATEST_LEGACY)
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::November2024 => "2024-11-05",
            Self::March2025 => "2025-03-26",
            Self::June2025 => "2025-06-18",
            Self::November2025 => "2025-11-25",
            Self::July2026 => "2026-07-28",
        }
    }

    pub fn era(self) -> Era {
        if self < Self::July2026 { Era::Legacy } else { Era::Modern }
    }
}
