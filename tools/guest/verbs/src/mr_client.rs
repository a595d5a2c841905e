// SPDX-License-Identifier: GPL-2.0

//! The client of the tests and the benchmark. It answers each line of its input with one line:
//! `ok`, a number, or `error ERRNO`. Numbers are decimal, but those of a key.
//!
//! ```text
//! pin VENDOR:BLOCKS:ACCESS:ATS COUNT   as `rdma` does
//! reg BYTES ACCESS [PH]                register a region and keep it; answers its mkey
//! move BYTES                           point the newest region at new memory; answers its mkey
//! release                              deregister all regions
//! write FILE TEXT                      write to a file, such as a module's parameter
//! fail-nth N LINE                      do LINE with its Nth allocation failing; answers `unreached`
//!                                      if there is no Nth
//! time-mr BYTES COUNT AT_ONCE          mean ns to register and deregister, AT_ONCE at a time
//! time-pd COUNT                        median ns of ibv_alloc_pd
//! ```

mod netlink;

use anyhow::{bail, Context, Result};
use netlink::{Key, Netlink};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::Instant;
use verbs::{Buffer, Device, Pd, Region, LOCAL_WRITE};

fn parse_key(text: &str) -> Result<Key> {
    let numbers = text
        .split(':')
        .map(|number| u64::from_str_radix(number, 16));
    match numbers.collect::<Result<Vec<_>, _>>()?[..] {
        [vendor, blocks, access, ats] => {
            Ok(Key(vendor, blocks, access.try_into()?, ats.try_into()?))
        }
        _ => bail!("a key has four parts"),
    }
}

struct Client<'a> {
    device: &'a Device,
    pd: &'a Pd<'a>,
    netlink: Netlink,
    regions: Vec<Region<'a>>,
}

impl Client<'_> {
    fn register(&mut self, bytes: usize, access: i32, ph: Option<u8>) -> Result<String> {
        let buffer = Buffer::new(bytes)?;
        let region = match ph {
            Some(ph) => self.pd.register_with_hint(&buffer, access, ph)?,
            None => self.pd.register(&buffer, access)?,
        };
        let lkey = region.lkey();
        self.regions.push(region);
        Ok(lkey.to_string())
    }

    fn time_mr(&mut self, bytes: usize, count: u32, at_once: usize) -> Result<String> {
        let buffer = Buffer::new(bytes)?;
        // This faults the pages in. It stays registered, so that its key cannot serve another.
        self.regions.push(self.pd.register(&buffer, LOCAL_WRITE)?);
        let mut regions = Vec::new();
        let start = Instant::now();
        for _ in 0..count {
            regions.push(self.pd.register(&buffer, LOCAL_WRITE)?);
            if regions.len() == at_once {
                regions.clear();
            }
        }
        drop(regions);
        let mean = start.elapsed().checked_div(count).context("COUNT is 0")?;
        Ok(mean.as_nanos().to_string())
    }

    fn time_pd(&self, count: usize) -> Result<String> {
        let time = |_| {
            let start = Instant::now();
            self.device.alloc_pd().map(|_pd| start.elapsed())
        };
        let mut times = (0..count).map(time).collect::<io::Result<Vec<_>>>()?;
        times.sort();
        Ok(times
            .get(count / 2)
            .context("COUNT is 0")?
            .as_nanos()
            .to_string())
    }

    fn fail_nth(&mut self, n: &str, line: &[&str]) -> Result<String> {
        let file = File::options()
            .read(true)
            .write(true)
            .open("/proc/thread-self/fail-nth")?;
        let mut left = [0];
        file.write_at(n.as_bytes(), 0)?;
        let result = self.run(line);
        file.read_at(&mut left, 0)?;
        file.write_at(b"0", 0)?;
        if left == *b"0" {
            result
        } else {
            Ok("unreached".into())
        }
    }

    fn run(&mut self, line: &[&str]) -> Result<String> {
        match *line {
            ["pin", key, count] => {
                self.netlink
                    .pin(self.device.index, parse_key(key)?, count.parse()?)?
            }
            ["reg", bytes, access] => return self.register(bytes.parse()?, access.parse()?, None),
            ["reg", bytes, access, ph] => {
                return self.register(bytes.parse()?, access.parse()?, Some(ph.parse()?))
            }
            ["move", bytes] => {
                let region = self.regions.last_mut().context("there is no region")?;
                region.move_to(&Buffer::new(bytes.parse()?)?)?;
                return Ok(region.lkey().to_string());
            }
            ["release"] => self.regions.clear(),
            ["write", file, text] => std::fs::write(file, text)?,
            ["fail-nth", n, ref line @ ..] => return self.fail_nth(n, line),
            ["time-mr", bytes, count, at_once] => {
                return self.time_mr(bytes.parse()?, count.parse()?, at_once.parse()?)
            }
            ["time-pd", count] => return self.time_pd(count.parse()?),
            _ => bail!("no such command"),
        }
        Ok("ok".into())
    }
}

fn main() -> Result<()> {
    let device = &Device::open()?;
    let pd = &device.alloc_pd()?;
    let mut client = Client {
        device,
        pd,
        netlink: Netlink::open()?,
        regions: Vec::new(),
    };
    for line in io::stdin().lines() {
        let line = line?;
        let answer = client
            .run(&line.split_whitespace().collect::<Vec<_>>())
            .or_else(
                |error| match error.downcast_ref().and_then(io::Error::raw_os_error) {
                    Some(errno) => Ok(format!("error {errno}")),
                    None => Err(error.context(line.clone())),
                },
            );
        println!("{}", answer?);
    }
    Ok(())
}
