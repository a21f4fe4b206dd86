//! A real redis-server that runs the real script, on the test's clock.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use ritenta::Micros;
use ritenta::limits::fleet::SCRIPT;

const KEY: &str = "fleet";
/// Goes before the script, and answers its one reading of the clock from a second argument.
const CLOCK: &str = r#"local redis = { call = function(command, ...)
  if command == "TIME" then return { math.floor(ARGV[2] / 1e6), ARGV[2] % 1e6 } end
  return redis.call(command, ...)
end } "#;

pub struct Store {
    server: Child,
    connection: redis::Connection,
    digest: String,
    /// How many times the script has run since the store was last emptied.
    pub trips: u64,
    ids: u64,
}

impl Store {
    pub fn start() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut server = Command::new("redis-server")
            .args(["--port", &port.to_string(), "--bind", "127.0.0.1", "--save", ""])
            .stdout(Stdio::null())
            .spawn()
            .expect("redis-server is installed");
        let client = redis::Client::open(("127.0.0.1", port)).unwrap();
        let mut connection = loop {
            assert!(server.try_wait().unwrap().is_none(), "redis-server has stopped");
            match client.get_connection() {
                Ok(connection) => break connection,
                Err(_) => std::thread::sleep(Duration::from_millis(10)),
            }
        };
        let script = format!("{CLOCK}{SCRIPT}");
        let digest = redis::cmd("SCRIPT").arg("LOAD").arg(script).query(&mut connection).unwrap();
        Self { server, connection, digest, trips: 0, ids: 0 }
    }

    /// `copy` is the key of an object's copy.
    pub fn ask(&mut self, copy: Option<usize>, question: &str, now: Micros) -> String {
        self.trips += 1;
        let key = copy.map_or(KEY.into(), |copy| format!("{KEY}:{copy}"));
        self.query(redis::cmd("EVALSHA").arg(self.digest.clone()).arg(1).arg(key).arg(question).arg(now))
    }

    /// The first of so many numbers that no instance has had.
    pub fn new_ids(&mut self, count: usize) -> u64 {
        self.ids += count as u64;
        self.ids - count as u64
    }

    pub fn empty(&mut self) {
        self.trips = 0;
        self.query(&redis::cmd("FLUSHALL"))
    }

    pub fn state(&mut self) -> String {
        self.query(redis::cmd("GET").arg(KEY))
    }

    pub fn set_state(&mut self, text: &str) {
        self.query(redis::cmd("SET").arg(KEY).arg(text))
    }

    pub fn seconds_to_live(&mut self) -> i64 {
        self.query(redis::cmd("TTL").arg(KEY))
    }

    fn query<T: redis::FromRedisValue>(&mut self, command: &redis::Cmd) -> T {
        command.query(&mut self.connection).unwrap()
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
