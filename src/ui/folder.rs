//! What the working folder has for the page to choose from.

use std::fs;
use std::path::{Path, PathBuf};

use mcpramp::engine::settings::is_scenario_file;
use mcpramp::engine::{Parameter, host_config, scenario_parameters};

const DEEPEST: usize = 3;
const MOST_ENTRIES_A_FOLDER: usize = 2000;
const LARGEST_BYTES: u64 = 1 << 20;
const NOT_SEARCHED: [&str; 3] = ["node_modules", "target", "venv"];
/// One of these at its top level tells a scenario from other files, even if it has a mistake to be shown.
const TELLING_KEYS: [&str; 9] =
    ["steps", "workflows", "tool", "prompt", "resource", "probe", "url", "spawn", "arrival_rate"];

/// These come from the command line, and never from the page.
pub(crate) struct Folder {
    pub(crate) config: Option<PathBuf>,
    pub(crate) fleet_tls: Option<PathBuf>,
}

fn looks_like_scenario(path: &Path) -> bool {
    let text = mcpramp::engine::files::read_text(path).unwrap_or_default();
    match serde_json::from_str::<serde_json::Value>(&text) {
        Ok(json) => json.get("format").is_none() && TELLING_KEYS.iter().any(|key| json.get(key).is_some()),
        Err(_) => text.lines().filter_map(|line| line.split_once(':')).any(|(key, _)| TELLING_KEYS.contains(&key)),
    }
}

/// Links are not followed, since one may lead out of the folder. With `sought`, only the way to that path is taken.
fn find_scenarios(prefix: &str, depth: usize, sought: Option<&str>, found: &mut Vec<String>) {
    for entry in fs::read_dir(Path::new(".").join(prefix)).into_iter().flatten().flatten().take(MOST_ENTRIES_A_FOLDER) {
        let (Ok(name), Ok(metadata)) = (entry.file_name().into_string(), entry.metadata()) else { continue };
        let path = format!("{prefix}{name}");
        if name.starts_with('.')
            || NOT_SEARCHED.contains(&name.as_str())
            || sought.is_some_and(|sought| !sought.starts_with(&path))
        {
            continue;
        }
        if metadata.is_dir() && depth < DEEPEST {
            find_scenarios(&format!("{path}/"), depth + 1, sought, found);
        } else if metadata.is_file()
            && metadata.len() <= LARGEST_BYTES
            && is_scenario_file(&path)
            && looks_like_scenario(path.as_ref())
        {
            found.push(path);
        }
    }
}

impl Folder {
    pub(super) fn scenarios(&self) -> Vec<String> {
        let mut found = Vec::new();
        find_scenarios("", 0, None, &mut found);
        found.sort();
        found
    }

    pub(super) fn has_scenario(&self, path: &str) -> bool {
        let mut found = Vec::new();
        find_scenarios("", 0, Some(path), &mut found);
        found.iter().any(|known| known == path)
    }

    pub(super) fn config_path(&self) -> &Path {
        self.config.as_deref().unwrap_or(Path::new(host_config::USUAL_FILE))
    }

    /// Their names, or why there are none.
    pub(super) fn servers(&self) -> Result<Vec<String>, String> {
        match self.config_path() {
            path if path.exists() => host_config::names(path).map_err(|error| error.to_string()),
            path => {
                Err(format!("There is no {}. Start `mcpramp ui` beside one, or with --config FILE.", path.display()))
            }
        }
    }

    pub(super) fn parameters(&self, scenario: Option<&str>) -> Vec<Parameter> {
        scenario
            .filter(|path| self.has_scenario(path))
            .and_then(|path| scenario_parameters(path.as_ref()).ok())
            .unwrap_or_default()
    }
}
