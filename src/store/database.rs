//! Opening the SQLite database, and running statements on it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{
    Connection, ErrorCode, OpenFlags, Params, Row, ToSql, Transaction, TransactionBehavior,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{StoreError, home};

pub(super) struct Database {
    connection: Connection,
    path: PathBuf,
}

impl Database {
    /// Makes the database unless it exists. It appears whole or not at all, so an empty file is damage.
    /// The caller keeps other processes from doing the same.
    pub fn create(path: &Path) -> Result<(), StoreError> {
        if path.try_exists().map_err(StoreError::io(path))? {
            return Ok(());
        }
        // The log of a database that was moved aside must not be replayed into the new one.
        for leftover in ["-wal", "-shm"] {
            let _ = fs::remove_file(beside(path, leftover));
        }
        let staged = home::stage(path, b"").map_err(StoreError::io(path))?.into_temp_path();
        let script = format!(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; BEGIN; {SCHEMA}
             PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}; COMMIT;
             PRAGMA journal_mode = WAL;"
        );
        Connection::open(&staged)
            .and_then(|connection| connection.execute_batch(&script))
            .map_err(|cause| StoreError::database(path, cause))?;
        staged.persist(path).map_err(|failed| StoreError::io(path)(failed.error))
    }

    pub fn open(path: &Path) -> Result<Self, StoreError> {
        check_header(path)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags)
            .map_err(|cause| StoreError::database(path, cause))?;
        let database = Self { connection, path: path.to_owned() };
        database.run(|db| db.busy_timeout(LOCK_WAIT))?;
        // Otherwise some statements are planned again for each value that is bound to them.
        database.run(|db| db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true))?;
        database.check_version()?;
        if database.log_bytes() == 0 {
            // SQLite syncs the header of a log, lest frames of an older log be taken for its own.
            // An empty log has none, so it is started here without, and the first pins wait for no disk.
            let start =
                format!("PRAGMA synchronous = OFF; PRAGMA application_id = {APPLICATION_ID}");
            database.run(|db| db.execute_batch(&start))?;
        }
        database
            .run(|db| db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -512"))?;
        Ok(database)
    }

    pub fn in_memory() -> Result<Self, StoreError> {
        let path = PathBuf::from(":memory:");
        let connection =
            Connection::open_in_memory().map_err(|cause| StoreError::database(&path, cause))?;
        let database = Self { connection, path };
        database
            .run(|db| db.execute_batch(&format!("{SCHEMA} PRAGMA user_version = {VERSION};")))?;
        Ok(database)
    }

    /// Also run when the state changes, since a newer Ravelin may upgrade the database under this one.
    pub fn check_version(&self) -> Result<(), StoreError> {
        let path = self.path.clone();
        match self.run(|db| db.pragma_query_value(None, "user_version", |row| row.get(0)))? {
            VERSION => Ok(()),
            found if found > VERSION => Err(StoreError::Newer { path, found, known: VERSION }),
            _ => Err(StoreError::Damaged { path, cause: "it has no schema version".into() }),
        }
    }

    /// Reads every page, for `doctor`.
    pub fn check_integrity(&self) -> Result<(), StoreError> {
        match self
            .run(|db| db.pragma_query_value(None, "quick_check", |row| row.get::<_, String>(0)))?
        {
            verdict if verdict == "ok" => Ok(()),
            cause => Err(StoreError::Damaged { path: self.path.clone(), cause }),
        }
    }

    /// Drops what is cached of a file that someone else has written to.
    pub fn reread(&self) -> Result<(), StoreError> {
        check_header(&self.path)?;
        self.run(Connection::release_memory)
    }

    /// Runs statements that each stand alone.
    pub fn run<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        work(&self.connection).map_err(|cause| StoreError::database(&self.path, cause))
    }

    /// Runs queries that all see one moment.
    pub fn read<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        self.transaction(TransactionBehavior::Deferred, work)
    }

    /// A transaction that survives a crash of the process, though perhaps not one of the machine.
    pub fn write<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        self.transaction(TransactionBehavior::Immediate, work)
    }

    /// A transaction that is on the disk when this returns, as a person's decision must be.
    pub fn write_durably<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        self.run(|db| db.execute_batch("PRAGMA synchronous = FULL"))?;
        let written = self.write(work);
        self.run(|db| db.execute_batch("PRAGMA synchronous = NORMAL")).and(written)
    }

    fn transaction<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        self.run(|db| {
            let transaction = Transaction::new_unchecked(db, behavior)?;
            let outcome = work(&transaction)?;
            transaction.commit().map(|()| outcome)
        })
    }

    fn log_bytes(&self) -> u64 {
        fs::metadata(beside(&self.path, "-wal")).map_or(0, |log| log.len())
    }
}

impl Drop for Database {
    /// Folding the log into the database takes two syncs, more than all the rest of a `hook` process.
    /// So a short log is left for the next process to go on with.
    fn drop(&mut self) {
        let keep_log = self.log_bytes() < KEPT_LOG_BYTES;
        let _ = self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keep_log);
    }
}

/// Looks at the main file alone, whose damage the log could hide. It is read through SQLite, because
/// closing any other descriptor of it would release the locks of this process's connections.
fn check_header(path: &Path) -> Result<(), StoreError> {
    if fs::metadata(path).map_err(StoreError::io(path))?.len() == 0 {
        return Err(StoreError::Damaged {
            path: path.to_owned(),
            cause: "the file is empty".into(),
        });
    }
    let Ok(url) = url::Url::from_file_path(path) else { return Ok(()) };
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let read = Connection::open_with_flags(format!("{url}?immutable=1"), flags)
        .and_then(|main_file| main_file.pragma_query_value(None, "user_version", |_| Ok(())));
    match read {
        Err(cause) if cause.sqlite_error_code() == Some(ErrorCode::NotADatabase) => {
            Err(StoreError::database(path, cause))
        }
        // Without locks, any other failure may be only another process's write in progress.
        _ => Ok(()),
    }
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Cached statements.
pub(super) trait Statements {
    /// Gives the number of rows changed.
    fn change(&self, sql: &str, params: impl Params) -> rusqlite::Result<usize>;

    fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Vec<T>>;

    /// The first column of the first row.
    fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> rusqlite::Result<Option<T>> {
        Ok(self.rows(sql, params, |row| row.get(0))?.into_iter().next())
    }

    /// The first column of each row, which holds JSON.
    fn bodies<T: DeserializeOwned>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> rusqlite::Result<Vec<T>> {
        self.rows(sql, params, |row| row.get(0).map(|Body(body)| body))
    }
}

impl Statements for Connection {
    fn change(&self, sql: &str, params: impl Params) -> rusqlite::Result<usize> {
        self.prepare_cached(sql)?.execute(params)
    }

    fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Vec<T>> {
        self.prepare_cached(sql)?.query_map(params, read)?.collect()
    }
}

/// A value kept as JSON text.
pub(super) struct Body<T>(pub T);

impl<T: Serialize> ToSql for Body<T> {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        let text = serde_json::to_string(&self.0);
        text.map_err(|cause| rusqlite::Error::ToSqlConversionFailure(cause.into()))?.into_sql(slot)
    }
}

impl<T: DeserializeOwned> FromSql for Body<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}

const SCHEMA: &str = include_str!("schema.sql");
const VERSION: i32 = 1;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"RVLN");
/// How long to wait for another process's transaction before failing closed.
const LOCK_WAIT: Duration = Duration::from_secs(5);
/// The first process to open the database reads the whole log, so it may not stay long.
const KEPT_LOG_BYTES: u64 = 512 << 10;
