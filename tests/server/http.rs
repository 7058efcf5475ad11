//! HTTP/1.1 by hand, so that a test decides what is sent and when anything is read.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use serde_json::Value as Json;

use super::PATIENCE;

/// The port of a test's own server.
#[derive(Clone, Copy)]
pub(super) struct Address(pub u16);

pub(super) struct Response {
    pub status: u16,
    /// In lower case.
    pub headers: String,
    pub socket: BufReader<TcpStream>,
    /// What is left of the body or of its current chunk; `None` after the last chunk.
    unread: Option<usize>,
}

impl Address {
    pub(super) fn connect(self) -> io::Result<TcpStream> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.0))?;
        socket.set_read_timeout(Some(PATIENCE))?;
        Ok(socket)
    }

    /// Sends `METHOD path`. It adds Host and Content-Length unless `headers` stand in for them.
    pub(super) fn request(self, line: &str, headers: &[&str], body: &str) -> io::Result<Response> {
        let has = |name: &str| headers.iter().any(|header| header.starts_with(name));
        let mut lines = vec![format!("{line} HTTP/1.1")];
        lines.extend(headers.iter().map(ToString::to_string));
        lines.extend((!has("Host")).then(|| format!("Host: 127.0.0.1:{}", self.0)));
        let has_length = has("Content-Length") || has("Transfer-Encoding");
        lines.extend((!has_length).then(|| format!("Content-Length: {}", body.len())));
        let mut socket = self.connect()?;
        socket.write_all(format!("{}\r\n\r\n{body}", lines.join("\r\n")).as_bytes())?;

        let (mut socket, mut head) = (BufReader::new(socket), String::new());
        while !head.ends_with("\r\n\r\n") {
            if socket.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let headers = head.to_lowercase();
        let length =
            headers.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let status = head["HTTP/1.1 ".len()..][..3].parse().unwrap();
        Ok(Response { status, headers, socket, unread: length.or(Some(0)) })
    }

    /// Asks for a WebSocket that runs `sql`.
    pub(super) fn upgrade(self, sql: &str, more_headers: &[&str]) -> Response {
        let request = serde_json::json!({"ksql": sql}).to_string();
        let encoded: String = request.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let key = "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==";
        let headers =
            ["Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", key];
        let headers = [&headers, more_headers].concat();
        self.request(&format!("GET /ws/query?request={encoded}"), &headers, "").unwrap()
    }
}

impl Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread == Some(0) && self.headers.contains("transfer-encoding: chunked") {
            let mut size = String::new();
            while size.trim().is_empty() && self.socket.read_line(&mut size)? > 0 {}
            let size = usize::from_str_radix(size.trim(), 16).map_err(io::Error::other)?;
            self.unread = Some(size).filter(|size| *size > 0);
        }
        let Some(unread) = &mut self.unread else { return Ok(0) };
        let count = (&mut self.socket).take(*unread as u64).read(buffer)?;
        *unread -= count;
        Ok(count)
    }
}

impl Response {
    /// The next line with its newline, or nothing at the end.
    pub(super) fn line(&mut self) -> String {
        BufReader::with_capacity(1, self)
            .lines()
            .next()
            .map_or(String::new(), |line| line.unwrap() + "\n")
    }

    pub(super) fn json_line(&mut self) -> Json {
        serde_json::from_str(&self.line()).unwrap()
    }

    #[track_caller]
    pub(super) fn text(self, status: u16) -> String {
        let (actual, text) = (self.status, io::read_to_string(self).unwrap());
        assert_eq!(actual, status, "{text}");
        text
    }

    #[track_caller]
    pub(super) fn json(self, status: u16) -> Json {
        serde_json::from_str(&self.text(status)).unwrap()
    }

    #[track_caller]
    pub(super) fn json_lines(self) -> Vec<Json> {
        self.text(200).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The message of a refusal that must have `code`.
    #[track_caller]
    pub(super) fn refusal(self, code: u16) -> String {
        let error = self.json(code / 100);
        assert_eq!(error["error_code"], code, "{error}");
        error["message"].as_str().unwrap().to_owned()
    }

    /// The next WebSocket message, or `None` if the server closes the socket.
    pub(super) fn message(&mut self) -> Option<Json> {
        const CLOSE: u8 = 0x88;
        let mut take = |count: usize| {
            let mut bytes = vec![0; count];
            self.socket.read_exact(&mut bytes).unwrap();
            bytes
        };
        let head = take(2);
        let length = if head[1] == 126 { take(2) } else { vec![head[1]] };
        let payload = take(length.iter().fold(0, |length, byte| length << 8 | usize::from(*byte)));
        (head[0] != CLOSE).then(|| serde_json::from_slice(&payload).unwrap())
    }
}
