//! A server on loopback that acts as an S3 bucket and as a web server, well or badly.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::thread;

use bytes::Bytes;
use parking_lot::Mutex;
use url::Url;
use xxhash_rust::xxh3::xxh3_64;

use super::command::marquetry;

/// Short, so that even a few keys take a chain of requests.
const KEYS_PER_PAGE: usize = 4;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Behaviour {
    #[default]
    Sound,
    /// Sends whole files, whatever range is asked for.
    NoRanges,
    /// Fails one request in five: with 503, with 500, or by hanging up before or during the reply.
    Flaky,
    /// Answers with this status and S3 error code, and repeats the session token as S3 does.
    Refusing(u16, &'static str),
    /// Answers with this status and a page that repeats the request's path and query.
    Echoing(u16),
}

/// What was asked of a server.
#[derive(Default)]
pub struct Traffic {
    /// The key of each request other than a listing.
    pub keys: Vec<String>,
    /// How much of its objects was sent.
    pub bytes: usize,
    pub failures: usize,
}

/// Its one bucket is `s3://bucket`.
pub struct Server {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Each one's entity tag and bytes.
    objects: BTreeMap<String, (String, Bytes)>,
    writes: u64,
    requests: u64,
    behaviour: Behaviour,
    traffic: Traffic,
    stopped: bool,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = Arc::clone(&server.state);
        thread::spawn(move || {
            for stream in listener.incoming().take_while(|_| !state.lock().stopped) {
                let state = Arc::clone(&state);
                thread::spawn(move || serve(stream?, &state));
            }
        });
        server
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    /// An object's address on the web.
    pub fn url(&self, key: &str) -> String {
        format!("{}/bucket/{key}", self.endpoint())
    }

    /// The binary, with this server as its S3 and with dummy keys.
    pub fn command(&self, home: &Path) -> Command {
        let mut command = marquetry(home);
        command.env("AWS_ENDPOINT_URL", self.endpoint()).envs([
            ("AWS_ACCESS_KEY_ID", "dummy-key"),
            ("AWS_SECRET_ACCESS_KEY", "dummy-secret"),
            ("AWS_SESSION_TOKEN", "dummy-token"),
        ]);
        command
    }

    /// A key that ends in a query, such as `get?id=1`, answers only to that query.
    pub fn put(&self, key: &str, bytes: impl Into<Bytes>) {
        let mut state = self.state.lock();
        state.writes += 1;
        let tag = format!("\"{}\"", state.writes);
        state.objects.insert(key.to_owned(), (tag, bytes.into()));
    }

    pub fn remove(&self, key: &str) {
        self.state.lock().objects.remove(key).unwrap();
    }

    pub fn behave(&self, behaviour: Behaviour) {
        self.state.lock().behaviour = behaviour;
    }

    /// The traffic since the last call.
    pub fn traffic(&self) -> Traffic {
        std::mem::take(&mut self.state.lock().traffic)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state.lock().stopped = true;
        // Wakes the thread that waits for connections.
        _ = TcpStream::connect(self.address);
    }
}

struct Request {
    url: Url,
    headers: BTreeMap<String, String>,
}

struct Reply {
    status: u16,
    headers: String,
    body: Bytes,
}

impl Reply {
    fn new(status: u16, body: impl Into<Bytes>) -> Self {
        Self { status, headers: String::new(), body: body.into() }
    }

    fn error(status: u16, code: &str, message: &str) -> Self {
        Self::new(status, format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>"))
    }
}

/// Answers one request, and hangs up.
fn serve(mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let lines: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let mut words = lines.iter().flat_map(|line| line.split(' '));
    let (Some(method), Some(target)) = (words.next(), words.next()) else { return Ok(()) };
    let headers = lines.iter().filter_map(|line| line.split_once(": "));
    let request = Request {
        url: Url::parse(&format!("http://127.0.0.1{target}")).unwrap(),
        headers: headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect(),
    };

    let mut state = state.lock();
    state.requests += 1;
    let roll = xxh3_64(&state.requests.to_le_bytes()) % 20;
    let failure = (state.behaviour == Behaviour::Flaky && roll < 4).then_some(roll);
    state.traffic.failures += usize::from(failure.is_some());
    let Reply { status, headers, body } = match (failure, state.behaviour) {
        (Some(0), _) => Reply::error(503, "SlowDown", "Please reduce your request rate."),
        (Some(1), _) => Reply::error(500, "InternalError", "Please try again."),
        (Some(2), _) => return Ok(()),
        (_, Behaviour::Refusing(status, code)) => {
            let token = request.headers.get("x-amz-security-token");
            Reply::error(status, code, token.map_or("", String::as_str))
        }
        (_, Behaviour::Echoing(status)) => Reply::new(status, format!("cannot serve {target}")),
        _ => state.answer(&request),
    };
    drop(state);

    let length = body.len();
    let head = format!("{headers}Content-Length: {length}\r\nConnection: close");
    stream.write_all(format!("HTTP/1.1 {status} Status\r\n{head}\r\n\r\n").as_bytes())?;
    match (method, failure) {
        ("HEAD", _) => Ok(()),
        (_, Some(3)) => stream.write_all(&body[..length / 2]),
        _ => stream.write_all(&body),
    }
}

impl State {
    fn answer(&mut self, Request { url, headers }: &Request) -> Reply {
        let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
        let key = match path.strip_prefix("/bucket").map(|key| key.trim_start_matches('/')) {
            None => return Reply::error(404, "NoSuchBucket", ""),
            Some("") => return self.list(url),
            Some(key) => key,
        };
        self.traffic.keys.push(key.to_owned());
        let with_query = format!("{key}?{}", url.query().unwrap_or_default());
        let Some((tag, bytes)) = self.objects.get(&with_query).or(self.objects.get(key)) else {
            return Reply::error(404, "NoSuchKey", "");
        };
        if headers.get("if-match").is_some_and(|wanted| wanted != tag) {
            return Reply::error(412, "PreconditionFailed", "");
        }
        let mut reply = Reply::new(200, bytes.clone());
        reply.headers = format!("ETag: {tag}\r\nLast-Modified: Mon, 01 Jan 2024 00:00:00 GMT\r\n");
        let range = headers.get("range").filter(|_| self.behaviour != Behaviour::NoRanges);
        let range = range.and_then(|range| range.strip_prefix("bytes=")?.split_once('-'));
        if let Some((first, last)) = range {
            let (first, last): (usize, usize) = (first.parse().unwrap(), last.parse().unwrap());
            (reply.status, reply.body) = (206, bytes.slice(first..=last));
            reply.headers += &format!("Content-Range: bytes {first}-{last}/{}\r\n", bytes.len());
        }
        self.traffic.bytes += reply.body.len();
        reply
    }

    /// A page of `ListObjectsV2`, without delimiters.
    fn list(&self, url: &Url) -> Reply {
        let setting = |name: &str| {
            let found = url.query_pairs().find(|pair| pair.0 == name);
            found.map(|pair| pair.1.into_owned()).unwrap_or_default()
        };
        let (prefix, start) = (setting("prefix"), setting("continuation-token"));
        let mut objects = self.objects.range(start..).filter(|(key, _)| key.starts_with(&prefix));
        let mut page = String::new();
        for (key, (tag, bytes)) in objects.by_ref().take(KEYS_PER_PAGE) {
            page += &format!(
                "<Contents><Key>{key}</Key><Size>{}</Size><ETag>{tag}</ETag>\
                 <LastModified>2024-01-01T00:00:00Z</LastModified></Contents>",
                bytes.len()
            );
        }
        if let Some((key, _)) = objects.next() {
            page += &format!("<NextContinuationToken>{key}</NextContinuationToken>");
        }
        Reply::new(200, format!("<ListBucketResult>{page}</ListBucketResult>"))
    }
}
