//! Which files a statement may use. Every path that SQL names passes through here.

use basalt_import::{Listing, Location, Places};

use super::Request;
use crate::{Error, Result, Session, sqlstate::INSUFFICIENT_PRIVILEGE, users::User};

/// What one session may do with files.
#[derive(Default)]
pub(crate) struct FileAccess(Option<(Places, User)>);

impl Session {
    pub(crate) fn file_access(&self) -> FileAccess {
        FileAccess(self.database.places().map(|places| (places, self.user.clone())))
    }
}

impl FileAccess {
    fn granted(&self) -> Result<&(Places, User)> {
        let none =
            || Error::coded(INSUFFICIENT_PRIVILEGE, "this database does not let SQL read or write files");
        self.0.as_ref().ok_or_else(none)
    }

    /// The files to be read. A mistake in an option is told before anything is fetched.
    pub(super) fn list(&self, request: &Request) -> Result<Listing> {
        let (places, _) = self.granted()?;
        if let Some(rejects) = request.options()?.rejects_file() {
            self.check_output(&Location::Path(rejects.to_owned()))?;
        }
        Ok(Listing::of(&request.locations, places)?)
    }

    pub(super) fn check_output(&self, location: &Location) -> Result<()> {
        let (places, user) = self.granted()?;
        user.check_may_write()?;
        Ok(places.check_output(location)?)
    }
}
