//! An HTTP server on loopback, which answers as a test tells it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gets a request's number, from 0, and its head in lower case.
    pub fn new(answer: impl Fn(usize, &str) -> Vec<u8> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for (number, mut stream) in listener.incoming().flatten().enumerate() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let head = lines.map(|line| line.to_ascii_lowercase() + "\n").collect::<String>();
                let response = answer(number, &head);
                requests.lock().unwrap().push(head);
                let _ = stream.write_all(&response);
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

pub fn response(status: u16, headers: &str, body: &[u8]) -> Vec<u8> {
    [
        format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n", body.len())
            .as_bytes(),
        body,
    ]
    .concat()
}

/// Honours `Range` and `If-Range` for a file whose ETag is `version`.
pub fn ranged(head: &str, version: &str, body: &[u8]) -> Vec<u8> {
    let header = |name: &str| head.lines().find_map(|line| line.strip_prefix(name));
    let tag = format!("ETag: \"{version}\"\r\n");
    match header("range: bytes=")
        .filter(|_| header("if-range: ").is_none_or(|wanted| wanted.trim_matches('"') == version))
    {
        None => response(200, &tag, body),
        Some(range) => {
            let start: usize = range.trim_end_matches('-').parse().unwrap();
            response(
                206,
                &format!("{tag}Content-Range: bytes {start}-{}/{}\r\n", body.len() - 1, body.len()),
                &body[start..],
            )
        }
    }
}
