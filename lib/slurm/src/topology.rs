//! `topology.conf`: a tree of switches with hosts for leaves.

use std::collections::{BTreeMap, HashMap, btree_map::Entry};

use crate::{Diagnostic, diagnostic::quoted, host_list};

const MAX_DEPTH: usize = 32;

#[derive(Debug)]
pub struct Topology {
    /// For each switch, the names of the switches from the root down to it.
    paths: Vec<Vec<String>>,
    hosts: BTreeMap<String, usize>,
    pub warnings: Vec<Diagnostic>,
}

struct Switch {
    line: usize,
    name: String,
    hosts: Vec<String>,
    switches: Vec<String>,
}

impl Topology {
    pub fn read(text: &str) -> Result<Self, Diagnostic> {
        let (mut switches, mut names_left) = (Vec::new(), host_list::MOST_NAMES);
        for (line, text) in statements(text) {
            let switch = Switch::read(line, &text, &mut names_left);
            switches.push(switch.map_err(|it| Diagnostic::new(line, it))?);
        }
        if switches.is_empty() {
            let message = "expected a line such as SwitchName=s1 Nodes=desk[1-8]";
            return Err(Diagnostic::new(1, message));
        }
        let (mut hosts, mut warnings) = (BTreeMap::new(), Vec::new());
        for (index, switch) in switches.iter().enumerate() {
            for host in &switch.hosts {
                match hosts.entry(host.clone()) {
                    Entry::Vacant(place) => drop(place.insert(index)),
                    Entry::Occupied(place) if *place.get() == index => {}
                    Entry::Occupied(place) => {
                        let (first, second) = (&switches[*place.get()].name, &switch.name);
                        let message =
                            format!("{host} is under both {first} and {second}; {first} is used");
                        warnings.push(Diagnostic::new(switch.line, message));
                    }
                }
            }
        }
        Ok(Self { paths: paths(&switches)?, hosts, warnings })
    }

    /// Returns the hosts sorted by name, each with its switches from the root down.
    pub fn hosts(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.hosts.iter().map(|(host, &switch)| (host.as_str(), &self.paths[switch][..]))
    }
}

/// Returns each switch's path from the root. If a switch has several parents, the first is used.
fn paths(switches: &[Switch]) -> Result<Vec<Vec<String>>, Diagnostic> {
    let (mut places, mut parents) = (HashMap::new(), vec![None; switches.len()]);
    for (index, Switch { line, name, .. }) in switches.iter().enumerate() {
        if let Some(first) = places.insert(name, index) {
            let first = switches[first].line;
            let message =
                format!("expected a unique name, but line {first} already defines {name}");
            return Err(Diagnostic::new(*line, message));
        }
    }
    for (index, switch) in switches.iter().enumerate() {
        for child in &switch.switches {
            let lack =
                || Diagnostic::new(switch.line, format!("expected a line with SwitchName={child}"));
            parents[*places.get(child).ok_or_else(lack)?].get_or_insert(index);
        }
    }
    let path = |(index, switch): (usize, &Switch)| {
        let upwards =
            std::iter::successors(Some(index), |&index| parents[index]).take(MAX_DEPTH + 1);
        let mut path: Vec<_> = upwards.map(|index| switches[index].name.clone()).collect();
        path.reverse();
        let Switch { name, line, .. } = switch;
        let message = || {
            format!(
                "expected a tree, but the switches above {name} form a loop, or have more than {MAX_DEPTH} levels"
            )
        };
        (path.len() <= MAX_DEPTH).then_some(path).ok_or_else(|| Diagnostic::new(*line, message()))
    };
    switches.iter().enumerate().map(path).collect()
}

/// Returns the non-empty lines with their numbers, without comments. A line that ends in a backslash continues on the next.
fn statements(text: &str) -> Vec<(usize, String)> {
    let (mut all, mut goes_on) = (Vec::<(usize, String)>::new(), false);
    for (line, text) in (1..).zip(text.lines()) {
        let text = text.split('#').next().unwrap_or_default().trim_end();
        let own = text.trim_end_matches('\\');
        match all.last_mut() {
            Some((_, begun)) if goes_on => {
                begun.push_str(if begun.ends_with(',') { own.trim_start() } else { own });
            }
            _ => all.push((line, own.to_owned())),
        }
        goes_on = own != text;
    }
    all.retain(|(_, text)| !text.trim().is_empty());
    all
}

impl Switch {
    fn read(line: usize, text: &str, names_left: &mut usize) -> Result<Self, String> {
        let mut switch =
            Self { line, name: String::new(), hosts: Vec::new(), switches: Vec::new() };
        let mut rest = text.trim_start();
        while !rest.is_empty() {
            let (key, value);
            (key, value, rest) = setting(rest)?;
            let mut expand = |most: usize| {
                let names =
                    host_list::expand(value, *names_left).map_err(|error| error.to_string())?;
                *names_left -= names.len();
                (names.len() <= most)
                    .then_some(names)
                    .ok_or(format!("expected one name, and found {}", quoted(value)))
            };
            match &*key.to_ascii_lowercase() {
                "switchname" if switch.name.is_empty() => switch.name = expand(1)?.concat(),
                _ if switch.name.is_empty() => {
                    return Err(format!("expected SwitchName= first, and found {}", quoted(key)));
                }
                "nodes" => switch.hosts.extend(expand(usize::MAX)?),
                "switches" => switch.switches.extend(expand(usize::MAX)?),
                "linkspeed" => {}
                _ => {
                    let key = quoted(key);
                    return Err(format!(
                        "expected Nodes=, Switches= or LinkSpeed=, and found {key}"
                    ));
                }
            }
        }
        if switch.hosts.is_empty() == switch.switches.is_empty() {
            return Err(format!("expected either Nodes= or Switches= for {}", switch.name));
        }
        Ok(switch)
    }
}

/// Returns the first key, its value, and the remaining text.
fn setting(text: &str) -> Result<(&str, &str, &str), String> {
    let pair =
        text.split_once('=').filter(|(key, _)| !key.trim_end().contains(char::is_whitespace));
    let (key, rest) =
        pair.ok_or_else(|| format!("expected KEY=VALUE, and found {}", quoted(text)))?;
    let rest = rest.trim_start();
    let (value, rest) = match rest.strip_prefix('"') {
        Some(rest) => rest.split_once('"').ok_or("expected a closing \"")?,
        None => rest.split_once(char::is_whitespace).unwrap_or((rest, "")),
    };
    Ok((key.trim_end(), value, rest.trim_start()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        let topology = match Topology::read(text) {
            Ok(topology) => topology,
            Err(error) => return error.to_string(),
        };
        let hosts = topology.hosts().map(|(host, path)| format!("{}/{host}", path.join("/")));
        hosts
            .chain(topology.warnings.iter().map(Diagnostic::to_string))
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn the_first_parent_is_taken_and_a_host_under_two_switches_is_named() {
        let text = "# Two cores\nSwitchName=c2 Switches=s[1-2] # both\n\n switchname = c1\tSWITCHES=\"s1, s2\"\n\
            SwitchName=s1 Nodes=b,\\\n  a[1-2] LinkSpeed=10\nSwitchName=s2 Nodes=a[2-3]";
        assert_eq!(
            read(text),
            "c2/s1/a1 c2/s1/a2 c2/s2/a3 c2/s1/b line 7: a2 is under both s1 and s2; s1 is used"
        );
    }

    #[test]
    fn a_fault_names_its_line_and_what_was_expected() {
        let cases = [
            ("Nodes=a", "expected SwitchName= first"),
            ("Include more.conf", "expected KEY=VALUE"),
            ("SwitchName=t", "expected either Nodes= or Switches="),
            ("SwitchName=t[1-2] Nodes=b", "expected one name"),
            ("SwitchName=t Hosts=b", "expected Nodes=, Switches= or LinkSpeed="),
            ("SwitchName=s Nodes=b", "expected a unique name, but line 1 already defines s"),
            ("SwitchName=t Switches=u", "expected a line with SwitchName=u"),
            ("SwitchName=t Switches=t", "expected a tree"),
            ("SwitchName=t Nodes=b[1-4", "expected a closing ]"),
            ("SwitchName=t Nodes=b[1-1000000]", "the host list \"b[1-1000000]\" exceeds the limit"),
        ];
        for (line, expected) in cases {
            let seen = read(&format!("SwitchName=s Nodes=a\n{line}"));
            assert!(seen.starts_with(&format!("line 2: {expected}")), "{line}: {seen}");
        }
    }
}
