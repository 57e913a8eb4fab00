//! Text with variables in it, compiled once into literal text and holes.

mod escape;
mod node;
mod scope;
mod values;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use escape::Escape;
pub(crate) use escape::{as_scalar, in_json_string, plain_text};
pub(crate) use node::Members;
pub use node::{Node, Text};
pub use scope::Scope;
pub use values::{Gap, Values, Variable};

use crate::mistake::{Mistake, json_complaint};
use scope::Part;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Template {
    /// As its author wrote it, so without the values of environment variables.
    source: String,
    pieces: Vec<Piece>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Piece {
    Text(String),
    Hole(Hole),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Hole {
    name: String,
    variable: Variable,
    escape: Escape,
    /// In a JSON template, the keys and indices that lead to the string that it stands in.
    path: Vec<String>,
}

/// What becomes of a JSON string that is just one variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Typing {
    /// It has the JSON type of the variable's value.
    OfValues,
    /// It stays a string, as a prompt's arguments must.
    Strings,
}

impl Template {
    fn new(source: impl Into<String>) -> Self {
        Self { source: source.into(), pieces: Vec::new() }
    }

    /// JSON that is sent as it is.
    pub fn literal(json: &Value) -> Self {
        Self::verbatim(&json.to_string())
    }

    pub fn verbatim(text: &str) -> Self {
        Self { source: text.into(), pieces: vec![Piece::Text(text.into())] }
    }

    /// Plain text, in which each variable is escaped in one way.
    pub fn text(source: &Text, escape: Escape, scope: &mut Scope) -> Result<Self, Mistake> {
        let mut template = Self::new(&source.value);
        for part in scope.split(source)? {
            match part {
                Part::Literal(text) => template.push_text(&text),
                Part::Variable { name, variable, .. } => template.push_variable(name, variable, escape, &[])?,
            }
        }
        Ok(template)
    }

    /// A URL or a part of one. A variable at the very start, or in the host, stands for a piece of URL as it is.
    pub fn url(source: &Text, scope: &mut Scope) -> Result<Self, Mistake> {
        let (mut template, mut so_far) = (Self::new(&source.value), String::new());
        scope.note_url(&source.value);
        for part in scope.split(source)? {
            match part {
                Part::Literal(text) => {
                    template.push_text(&escape::literal_in_url(&text));
                    so_far += &text;
                }
                Part::Variable { name, variable, .. } => {
                    let is_in_host = so_far.split_once("://").is_some_and(|(_, rest)| !rest.contains(['/', '?']));
                    let escape = match &variable {
                        Variable::Constant(json) if so_far.is_empty() || is_in_host => {
                            so_far += &escape::plain_text(json);
                            Escape::None
                        }
                        _ if template.pieces.is_empty() => Escape::None,
                        _ if so_far.contains('?') => Escape::Query,
                        _ => Escape::Path,
                    };
                    so_far.extend((!matches!(variable, Variable::Constant(_)) || so_far.is_empty()).then_some('_'));
                    template.push_variable(name, variable, escape, &[]).map_err(|mistake| source.blame(mistake))?;
                }
            }
        }
        Ok(template)
    }

    /// A resource's URI as a JSON string. Its variables are escaped for a path, unless one is its very start.
    pub fn uri(source: &Text, scope: &mut Scope) -> Result<Self, Mistake> {
        let mut template = Self::new(&source.value);
        scope.note_url(&source.value);
        template.push_text("\"");
        for (index, part) in scope.split(source)?.into_iter().enumerate() {
            match part {
                Part::Literal(ref text) if let Some(name) = placeholder_in(text) => {
                    let cause = format!("{{{name}}} of a resource template has not been filled in");
                    return Err(
                        source.blame(Mistake::new(cause, "Write a value in its place, or a variable like ${n}."))
                    );
                }
                Part::Literal(text) => template.push_text(&escape::in_json_string(&text)),
                Part::Variable { name, variable, .. } => {
                    template.push_variable(
                        name,
                        variable,
                        if index == 0 { Escape::JsonString } else { Escape::Query },
                        &[],
                    )?;
                }
            }
        }
        template.push_text("\"");
        Ok(template)
    }

    /// Appends `name=value` to a query or a form.
    pub fn push_pair(&mut self, separator: &str, name: &str, value: &Text, scope: &mut Scope) -> Result<(), Mistake> {
        self.source += &format!("{separator}{name}={}", value.value);
        self.push_text(&format!("{separator}{}=", escape::in_query(name)));
        for part in scope.split(value)? {
            match part {
                Part::Literal(text) => self.push_text(&escape::in_query(&text)),
                Part::Variable { name, variable, .. } => self.push_variable(name, variable, Escape::Query, &[])?,
            }
        }
        Ok(())
    }

    /// JSON on one line.
    pub fn json(node: &Node, typing: Typing, scope: &mut Scope) -> Result<Self, Mistake> {
        let mut template = Self::new(node.to_string());
        template.push_node(node, typing, &mut Vec::new(), scope)?;
        Ok(template)
    }

    fn push_node(
        &mut self,
        node: &Node,
        typing: Typing,
        path: &mut Vec<String>,
        scope: &mut Scope,
    ) -> Result<(), Mistake> {
        let (brackets, members): (_, Vec<_>) = match node {
            Node::Literal(json) if typing == Typing::Strings && json != "null" => {
                return self.push_string(&json.as_str().into(), typing, path, scope);
            }
            Node::Literal(json) => {
                self.push_text(json);
                return Ok(());
            }
            Node::Text(text) => return self.push_string(text, typing, path, scope),
            Node::List(items) => (["[", "]"], items.iter().map(|item| (None, item)).collect()),
            Node::Map(members) => (["{", "}"], members.iter().map(|(key, value)| (Some(key), value)).collect()),
        };
        self.push_text(brackets[0]);
        for (index, (key, value)) in members.into_iter().enumerate() {
            self.push_text(if index == 0 { "" } else { "," });
            if let Some(key) = key {
                self.push_string(key, Typing::Strings, path, scope)?;
                self.push_text(":");
            }
            path.push(key.map_or_else(|| index.to_string(), |key| key.value.clone()));
            self.push_node(value, typing, path, scope)?;
            match (path.pop(), value) {
                (Some(key), Node::Text(text)) => scope.note_member(&key, text),
                (Some(key), Node::Literal(json)) if json.parse::<u64>().is_ok() => {
                    scope.note_member(&key, &json.as_str().into())
                }
                _ => {}
            }
        }
        self.push_text(brackets[1]);
        Ok(())
    }

    fn push_string(&mut self, text: &Text, typing: Typing, path: &[String], scope: &mut Scope) -> Result<(), Mistake> {
        let mut parts = scope.split(text)?;
        if let ([Part::Variable { name, variable, is_number }], Typing::OfValues) = (parts.as_mut_slice(), typing) {
            let escape = if *is_number { Escape::JsonScalar } else { Escape::Json };
            self.pieces.push(Piece::Hole(Hole {
                name: std::mem::take(name),
                variable: variable.clone(),
                escape,
                path: path.into(),
            }));
            return Ok(());
        }
        self.push_text("\"");
        for part in parts {
            match part {
                Part::Literal(text) => self.push_text(&escape::in_json_string(&text)),
                Part::Variable { name, variable, .. } => {
                    self.push_variable(name, variable, Escape::JsonString, path)?
                }
            }
        }
        self.push_text("\"");
        Ok(())
    }

    fn push_text(&mut self, text: &str) {
        match self.pieces.last_mut() {
            Some(Piece::Text(last)) => last.push_str(text),
            _ => self.pieces.push(Piece::Text(text.into())),
        }
    }

    fn push_variable(
        &mut self,
        name: String,
        variable: Variable,
        escape: Escape,
        path: &[String],
    ) -> Result<(), Mistake> {
        let Variable::Constant(json) = &variable else {
            self.pieces.push(Piece::Hole(Hole { name, variable, escape, path: path.into() }));
            return Ok(());
        };
        let mut escaped = Vec::new();
        if !escape.write(json, &mut escaped) {
            return Err(Mistake::new(Gap::NotForPath(name).to_string(), "Give it another value."));
        }
        self.push_text(&String::from_utf8_lossy(&escaped));
        Ok(())
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// The literal text before the first hole, if there is any.
    pub fn start_mut(&mut self) -> Option<&mut String> {
        if let Some(Piece::Text(text)) = self.pieces.first_mut() { Some(text) } else { None }
    }

    pub fn prefixed(mut self, prefix: &str) -> Self {
        self.source.insert_str(0, prefix);
        self.pieces.insert(0, Piece::Text(prefix.into()));
        self
    }

    fn holes(&self) -> impl Iterator<Item = &Hole> {
        self.pieces.iter().filter_map(|piece| if let Piece::Hole(hole) = piece { Some(hole) } else { None })
    }

    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.holes().map(|hole| &hole.variable)
    }

    /// The columns whose text becomes a number.
    pub(crate) fn columns_of_numbers(&self) -> impl Iterator<Item = usize> {
        self.holes().filter_map(|hole| match hole {
            Hole { variable: Variable::Column(column), escape: Escape::JsonScalar, .. } => Some(*column),
            _ => None,
        })
    }

    /// Where in the JSON a captured value lands, which is unknown until the run.
    pub fn paths_of_captures(&self) -> impl Iterator<Item = &[String]> {
        self.holes().filter(|hole| matches!(hole.variable, Variable::Slot { .. })).map(|hole| hole.path.as_slice())
    }

    /// The same with a 0 for each captured value.
    pub fn with_stand_ins(&self) -> Self {
        let stand_in = |piece: &Piece| match piece {
            Piece::Hole(Hole { variable: Variable::Slot { .. }, .. }) => Piece::Text("0".into()),
            other => other.clone(),
        };
        Self { source: self.source.clone(), pieces: self.pieces.iter().map(stand_in).collect() }
    }

    /// Text, such as a CSV cell or a parameter, becomes a number or a boolean where the schema asks for one.
    pub fn fit(&mut self, wants_scalar: impl Fn(&[String]) -> bool) {
        for piece in &mut self.pieces {
            if let Piece::Hole(Hole { escape: escape @ Escape::Json, path, .. }) = piece
                && wants_scalar(path)
            {
                *escape = Escape::JsonScalar;
            }
        }
    }

    /// The text of a template that is the same for every instance.
    pub fn constant(&self) -> Result<String, Mistake> {
        let mut text = Vec::new();
        match self.holes().find(|hole| !matches!(hole.variable, Variable::Constant(_))) {
            None if self.render(&Values::default(), &mut text).is_ok() => Ok(String::from_utf8_lossy(&text).into()),
            hole => Err(Mistake::new(
                format!(
                    "${{{}}} differs between instances, and this is settled before the run",
                    hole.map_or("", |hole| &hole.name)
                ),
                "Only ${run}, ${env.NAME} and parameters can stand here.",
            )),
        }
    }

    pub fn constant_json(&self) -> Result<Value, Mistake> {
        serde_json::from_str(&self.constant()?).map_err(|error| Mistake::new(json_complaint(&error), "Simplify it."))
    }

    /// Appends the text for one instance.
    pub fn render(&self, values: &Values<'_>, out: &mut Vec<u8>) -> Result<(), Gap> {
        for piece in &self.pieces {
            match piece {
                Piece::Text(text) => out.extend_from_slice(text.as_bytes()),
                Piece::Hole(Hole { name, variable, escape, .. }) => {
                    match values.with(variable, |json| escape.write(json, out)) {
                        Some(true) => {}
                        Some(false) => return Err(Gap::NotForPath(name.clone())),
                        None => return Err(Gap::NoValue(name.clone())),
                    }
                }
            }
        }
        Ok(())
    }
}

/// Like the `id` of `doc://{id}`.
fn placeholder_in(uri: &str) -> Option<&str> {
    let (name, _) = uri.split_once('{')?.1.split_once('}')?;
    Some(name).filter(|name| !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_'))
}

#[cfg(test)]
mod tests;
