//! The encryption of stored credentials.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use aes_gcm::aead::{Aead, Payload};
use aes_gcm::{Aes256Gcm, KeyInit};
use lakemoor_core::{Error, Result, SecretString, environment};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

const VARIABLE: &str = "LAKEMOOR_STATE_KEY";
const MIN_KEY_CHARS: usize = 32;
const NONCE_BYTES: usize = 12;

pub struct Key {
    given: Option<SecretString>,
    file: PathBuf,
}

impl Key {
    /// Reads no file.
    pub fn of(home: &Path) -> Result<Self> {
        let given = environment(&[VARIABLE]).map(SecretString::from);
        if given.as_ref().is_some_and(|key| key.expose().trim().len() < MIN_KEY_CHARS) {
            return Err(Error::invalid(format!("{VARIABLE} has fewer than {MIN_KEY_CHARS} characters"))
                .hint("Make one with: openssl rand -hex 32"));
        }
        Ok(Self { given, file: home.join("state.key") })
    }

    fn cipher(&self) -> Result<Aes256Gcm> {
        let read = || std::fs::read_to_string(&self.file).map(SecretString::from);
        let text = self.given.clone().map_or_else(read, Ok).map_err(|error| self.unusable(&error))?;
        if text.expose().trim().len() < MIN_KEY_CHARS {
            return Err(self.unusable(&"it is too short"));
        }
        Ok(Aes256Gcm::new(&Sha256::digest(text.expose().trim())))
    }

    fn unusable(&self, cause: &dyn std::fmt::Display) -> Error {
        Error::invalid(format!("cannot use the key {}: {cause}", self.file.display()))
    }

    /// Whole or not at all, and on disk before anything depends on it. Only its owner can read a temporary file.
    fn create_file(&self) -> io::Result<()> {
        let folder = self.file.parent().unwrap_or(Path::new("."));
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(file, "{}", hex::encode(rand::random::<[u8; 32]>()))?;
        file.as_file().sync_all()?;
        file.persist_noclobber(&self.file)?;
        if cfg!(unix) { std::fs::File::open(folder)?.sync_all() } else { Ok(()) }
    }

    /// It opens only together with the same `context`.
    pub fn seal(&self, secret: &[u8], context: &str) -> Result<Vec<u8>> {
        if self.given.is_none() && !self.file.exists() {
            self.create_file().map_err(|error| self.unusable(&error))?;
        }
        let nonce = rand::random::<[u8; NONCE_BYTES]>();
        let sealed = self.cipher()?.encrypt(&nonce.into(), Payload { msg: secret, aad: context.as_bytes() });
        Ok([&nonce[..], &sealed.map_err(Error::internal)?].concat())
    }

    pub fn open(&self, sealed: &[u8], context: &str) -> Result<Zeroizing<Vec<u8>>> {
        let mismatch = || Error::invalid("they were encrypted with another key, or the state has been altered");
        let (nonce, msg) = sealed.split_first_chunk::<NONCE_BYTES>().ok_or_else(mismatch)?;
        let opened = self.cipher()?.decrypt(nonce.into(), Payload { msg, aad: context.as_bytes() });
        opened.map(Zeroizing::new).map_err(|_| mismatch())
    }
}
