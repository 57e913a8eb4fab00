//! A TCP relay between a controller and an agent, which a test can break or have tamper with what it carries.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub(crate) struct Relay {
    /// The flag that names the agent behind it.
    pub(crate) flag: String,
    streams: Arc<Mutex<Vec<TcpStream>>>,
}

impl Relay {
    /// `tamper` is given each piece that the agent sends.
    pub(crate) fn new(agent_flag: &str, tamper: fn(&mut [u8])) -> Self {
        let (listener, agent) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), agent_flag.replace("--agent", "").trim().to_owned());
        let relay = Self { flag: format!("--agent {}", listener.local_addr().unwrap()), streams: Arc::default() };
        let streams = relay.streams.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(&agent) else { continue };
                for (from, to, tamper) in [(&near, &far, (|_| {}) as fn(&mut [u8])), (&far, &near, tamper)] {
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    to.set_nodelay(true).unwrap();
                    std::thread::spawn(move || pass_on(from, to, tamper));
                }
                streams.lock().unwrap().extend([near, far]);
            }
        });
        relay
    }

    pub(crate) fn cut(&self) {
        self.streams.lock().unwrap().drain(..).for_each(|stream| _ = stream.shutdown(Shutdown::Both));
    }
}

fn pass_on(mut from: TcpStream, mut to: TcpStream, tamper: fn(&mut [u8])) {
    let mut buffer = [0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        tamper(&mut buffer[..length]);
        if to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    _ = to.shutdown(Shutdown::Both);
}
