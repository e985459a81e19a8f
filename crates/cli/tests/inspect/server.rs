//! A web server on loopback that records what it is asked, and misbehaves on request.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) method: String,
    pub(crate) path: String,
    /// With names in lower case.
    pub(crate) headers: HashMap<String, String>,
    /// The number of earlier requests for this path.
    pub(crate) repeat: usize,
    /// The bytes of the reply's body that the connection has taken.
    pub(crate) sent: usize,
}

pub(crate) enum Reply {
    /// The range asked for, or 404.
    File,
    /// The whole file, whatever the range.
    Whole,
    /// The range, with the connection closed after this many bytes of it.
    Cut(usize),
    /// A status and its header lines, without a body.
    Status(u16, String),
    /// As `File`, with one more header line.
    Tagged(String),
    Silence,
}

pub(crate) struct Server {
    pub(crate) url: String,
    log: Arc<Mutex<Vec<Request>>>,
}

struct Site<F> {
    files: HashMap<String, Vec<u8>>,
    decide: F,
    log: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// The names of `files` lack the leading slash.
    pub(crate) fn start(
        files: impl IntoIterator<Item = (String, Vec<u8>)>,
        decide: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (files, log) = (files.into_iter().collect(), Arc::<Mutex<_>>::default());
        let site = Arc::new(Site {
            files,
            decide,
            log: log.clone(),
        });
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let site = site.clone();
                thread::spawn(move || site.serve(&stream));
            }
        });
        Self { url, log }
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.log.lock().unwrap().clone()
    }

    pub(crate) fn bytes_sent(&self) -> usize {
        self.requests().iter().map(|request| request.sent).sum()
    }
}

impl<F: Fn(&Request) -> Reply> Site<F> {
    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
        while let Some(first) = lines.next() {
            let (at, request) =
                self.record(&first, lines.by_ref().take_while(|line| !line.is_empty()));
            let file = self.files.get(&request.path[1..]);
            let (head, body, limit) = match ((self.decide)(&request), file) {
                (Reply::Silence, _) => continue,
                // As a proxy, it is also the far end of the tunnel.
                _ if request.method == "CONNECT" => {
                    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                    continue;
                }
                (Reply::Status(status, headers), _) => {
                    (format!("{status} X\r\n{headers}"), &[][..], 0)
                }
                (_, None) => ("404 X".to_owned(), &[][..], 0),
                (Reply::Whole, Some(file)) => ("200 X".to_owned(), &file[..], usize::MAX),
                (reply, Some(file)) => {
                    let (head, body) = range(file, request.headers.get("range"));
                    match reply {
                        Reply::Cut(limit) => (head, body, limit),
                        Reply::Tagged(line) => (format!("{head}\r\n{line}"), body, usize::MAX),
                        _ => (head, body, usize::MAX),
                    }
                }
            };
            let head = format!(
                "HTTP/1.1 {}\r\nContent-Length: {}\r\n\r\n",
                head.trim_end(),
                body.len()
            );
            stream.write_all(head.as_bytes())?;
            // A range counts in full, though the client may hang up before its end.
            let piece_bytes = if head.contains("206 X") {
                usize::MAX
            } else {
                64 << 10
            };
            for piece in body[..limit.min(body.len())].chunks(piece_bytes) {
                self.log.lock().unwrap()[at].sent += piece.len();
                stream.write_all(piece)?;
            }
            if limit < body.len() {
                break;
            }
        }
        Ok(())
    }

    fn record(&self, first_line: &str, headers: impl Iterator<Item = String>) -> (usize, Request) {
        let header = |line: String| {
            let (name, value) = line.split_once(": ").unwrap();
            (name.to_lowercase(), value.to_owned())
        };
        let headers = headers.map(header).collect();
        let words: Vec<_> = first_line.split([' ', '?']).collect();
        let mut log = self.log.lock().unwrap();
        let request = Request {
            method: words[0].to_owned(),
            path: words[1].to_owned(),
            headers,
            repeat: log
                .iter()
                .filter(|earlier| earlier.path == words[1])
                .count(),
            sent: 0,
        };
        log.push(request.clone());
        (log.len() - 1, request)
    }
}

fn range<'a>(file: &'a [u8], asked: Option<&String>) -> (String, &'a [u8]) {
    let Some((first, last)) = asked.and_then(|asked| asked.strip_prefix("bytes=")?.split_once('-'))
    else {
        return ("200 X".to_owned(), file);
    };
    let [first, last] = [first, last].map(|number| number.parse::<usize>().unwrap());
    let len = file.len();
    if first >= len {
        return (format!("416 X\r\nContent-Range: bytes */{len}"), &[]);
    }
    let last = last.min(len - 1);
    (
        format!("206 X\r\nContent-Range: bytes {first}-{last}/{len}"),
        &file[first..=last],
    )
}
