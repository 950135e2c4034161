//! Stands between the binary and MinIO, and breaks a write at a chosen request.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use crate::support::place::s3_endpoint;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// The request is carried out, and the process killed before it hears so.
    Kill,
    /// The request is carried out, and its reply lost.
    LostReply,
    /// This request and all later ones are denied.
    Denied,
}

/// Runs `command` with `fault` at its `step`th request that changes the store. Gives whether it
/// succeeded, or `None` if it made fewer requests than that.
pub fn run_with_fault(command: &mut Command, fault: Fault, step: usize) -> Option<bool> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    command.env("AWS_ENDPOINT_URL", format!("http://{}", listener.local_addr().unwrap()));
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    let (steps, must_die) = (AtomicUsize::new(0), AtomicBool::new(false));

    let relay = |mut client: TcpStream| -> io::Result<()> {
        client.set_nonblocking(false)?;
        let request = read_request(&client)?;
        let is_change = !request.starts_with(b"GET") && !request.starts_with(b"HEAD");
        let before = steps.fetch_add(usize::from(is_change), SeqCst);
        if fault != Fault::LostReply
            && before + usize::from(is_change && fault == Fault::Denied) > step
        {
            return match fault {
                Fault::Denied => {
                    client.write_all(b"HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n")
                }
                _ => Ok(()),
            };
        }
        let mut server = TcpStream::connect(&s3_endpoint()["http://".len()..])?;
        server.write_all(&request)?;
        let mut reply = Vec::new();
        server.read_to_end(&mut reply)?;
        match is_change && before == step {
            true => must_die.store(fault == Fault::Kill, SeqCst),
            false => client.write_all(&reply)?,
        }
        Ok(())
    };
    let status = thread::scope(|scope| {
        loop {
            if must_die.load(SeqCst) {
                child.kill().unwrap();
            }
            match (child.try_wait().unwrap(), listener.accept()) {
                (Some(status), _) => break status,
                (None, Ok((client, _))) => _ = scope.spawn(|| relay(client)),
                (None, Err(_)) => thread::sleep(Duration::from_millis(2)),
            }
        }
    });
    child.wait().unwrap();
    (steps.load(SeqCst) > step).then_some(status.success())
}

/// One request, changed so that the server hangs up after its reply.
fn read_request(client: &TcpStream) -> io::Result<Vec<u8>> {
    let mut client = BufReader::new(client);
    let head: Vec<String> =
        client.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    if head.is_empty() {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    client.read_exact(&mut body)?;
    Ok([format!("{}\r\nconnection: close\r\n\r\n", head.join("\r\n")).into_bytes(), body].concat())
}
