//! Laying a prefab out as text.

use bevy_lineage_format::internal::{Step, quote, write_path};

/// The fields of a node, each as the text of its entries.
#[derive(Default)]
pub(super) struct Written {
    /// Its whole text, in place of the other fields.
    pub(super) quote: Option<String>,
    pub(super) name: Option<String>,
    pub(super) before: Option<Step>,
    pub(super) base: Option<String>,
    pub(super) mixins: Vec<String>,
    pub(super) components: Vec<String>,
    pub(super) without: Vec<String>,
    pub(super) parts: Vec<Written>,
    pub(super) overrides: Vec<(Vec<Step>, Written)>,
    pub(super) without_parts: Vec<Vec<Step>>,
}

impl Written {
    pub(super) fn changes_itself(&self) -> bool {
        let lists = [&self.mixins, &self.components, &self.without];
        self.name.is_some()
            || self.base.is_some()
            || !self.parts.is_empty()
            || lists.iter().any(|list| !list.is_empty())
    }

    pub(super) fn text(&self, level: usize) -> String {
        if let Some(quote) = &self.quote {
            return quote.clone();
        }
        let mut fields = Vec::new();
        fields.extend(
            self.name
                .iter()
                .map(|name| format!("name: {}", quote(name))),
        );
        let before = |step| format!("before: {}", path_text(core::slice::from_ref(step)));
        fields.extend(self.before.iter().map(before));
        fields.extend(self.base.iter().map(|base| format!("base: {base}")));
        let changes = |(path, node): &(Vec<Step>, Self)| {
            format!("{}: {}", path_text(path), node.text(level + 2))
        };
        let lists: [(_, _, Vec<String>); 6] = [
            ("mixins", "[]", self.mixins.clone()),
            ("components", "[]", self.components.clone()),
            ("without", "[]", self.without.clone()),
            (
                "parts",
                "[]",
                self.parts.iter().map(|part| part.text(level + 2)).collect(),
            ),
            (
                "overrides",
                "{}",
                self.overrides.iter().map(changes).collect(),
            ),
            (
                "without_parts",
                "[]",
                self.without_parts
                    .iter()
                    .map(|path| path_text(path))
                    .collect(),
            ),
        ];
        for (name, brackets, items) in lists.into_iter().filter(|list| !list.2.is_empty()) {
            fields.push(format!("{name}: {}", enclose(brackets, &items, level + 1)));
        }
        enclose("()", &fields, level)
    }
}

/// On one line if they fit, and otherwise one to a line.
fn enclose(brackets: &str, items: &[String], level: usize) -> String {
    const WIDTH: usize = 80;
    let ((open, close), indent) = (brackets.split_at(1), "    ".repeat(level));
    let length: usize = items.iter().map(|item| item.len() + 2).sum();
    if items.is_empty()
        || (indent.len() + length <= WIDTH && items.iter().all(|item| !item.contains('\n')))
    {
        return format!("{open}{}{close}", items.join(", "));
    }
    let lines: String = items
        .iter()
        .map(|item| format!("{indent}    {item},\n"))
        .collect();
    format!("{open}\n{lines}{indent}{close}")
}

fn path_text(steps: &[Step]) -> String {
    let mut text = String::new();
    write_path(steps.iter(), &mut text);
    text
}
