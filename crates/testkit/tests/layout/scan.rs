//! The paths that each module of a crate names, test code aside.

use std::collections::BTreeMap;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Such as `["crate", "plan", "Plan"]`. A macro's last part ends in `!`.
pub(crate) type ItemPath = Vec<String>;

#[derive(Default)]
pub(crate) struct Module {
    pub(crate) named: Vec<ItemPath>,
    /// What each name that it imports stands for.
    pub(crate) imports: BTreeMap<String, ItemPath>,
}

/// By their paths from the crate's root.
#[derive(Default)]
pub(crate) struct Modules(pub(crate) BTreeMap<ItemPath, Module>);

impl Modules {
    pub(crate) fn of_crate(name: &str) -> Self {
        let source = crate::root().join("crates").join(name).join("src");
        let mut modules = Self::default();
        for file in walkdir::WalkDir::new(&source) {
            let file = file.unwrap().into_path();
            if file.extension().is_some_and(|extension| extension == "rs") {
                let name = file.strip_prefix(&source).unwrap().with_extension("");
                let parts: Vec<_> = name.iter().map(|part| part.to_str().unwrap()).collect();
                modules.add(&parts, &std::fs::read_to_string(&file).unwrap());
            }
        }
        modules
    }

    pub(crate) fn add(&mut self, file: &[&str], source: &str) {
        if !file.contains(&"tests") {
            let parts = file.iter().filter(|part| !["lib", "mod"].contains(part));
            let path: ItemPath = parts.map(ToString::to_string).collect();
            self.read(&path, source.parse().unwrap());
        }
    }

    fn read(&mut self, path: &ItemPath, tokens: TokenStream) {
        self.0.entry(path.clone()).or_default();
        let tokens: Vec<_> = tokens.into_iter().collect();
        let mut rest = &tokens[..];
        while let [first, after @ ..] = rest {
            let module = self.0.get_mut(path).unwrap();
            rest = match (first, after) {
                (TokenTree::Group(attribute), _) if is_for_tests(attribute.stream()) => {
                    &after[after.iter().position(ends_item).map_or(0, |end| end + 1)..]
                }
                (TokenTree::Group(group), _) => {
                    self.read(path, group.stream());
                    after
                }
                (TokenTree::Ident(word), [name, TokenTree::Group(body), after @ ..])
                    if word == "mod" =>
                {
                    self.read(&[&path[..], &[name.to_string()]].concat(), body.stream());
                    after
                }
                (TokenTree::Ident(word), _) if word == "use" => module.path(&[], after, true),
                (TokenTree::Ident(_), _) => module.path(&[], rest, false),
                _ => after,
            };
        }
    }
}

impl Module {
    /// Takes the path or tree of paths at the start of `tokens`, and gives what follows.
    fn path<'a>(
        &mut self,
        prefix: &[String],
        tokens: &'a [TokenTree],
        is_import: bool,
    ) -> &'a [TokenTree] {
        let (name, after) = match tokens {
            [TokenTree::Ident(name), after @ ..] => (name.to_string(), after),
            [TokenTree::Group(list), after @ ..] if is_import => {
                let list: Vec<_> = list.stream().into_iter().collect();
                for branch in list.split(|token| is(token, ",")) {
                    self.path(prefix, branch, true);
                }
                return after;
            }
            _ => {
                self.named.push(prefix.to_vec());
                return tokens;
            }
        };
        let mut path = [prefix, &[name]].concat();
        match after {
            [one, two, after @ ..] if is(one, ":") && is(two, ":") => {
                return self.path(&path, after, is_import);
            }
            [word, alias, ..] if is_import && is(word, "as") => {
                self.imports.insert(alias.to_string(), path.clone());
            }
            [mark, TokenTree::Group(_), ..] if is(mark, "!") => path.last_mut().unwrap().push('!'),
            _ if is_import => {
                path.pop_if(|last| last == "self");
                let name = path.last().unwrap().clone();
                self.imports.insert(name, path.clone());
            }
            // A lone word is a variable, or a name whose import was seen.
            _ if prefix.is_empty() => return after,
            _ => {}
        }
        self.named.push(path);
        after
    }
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}

fn is_for_tests(attribute: TokenStream) -> bool {
    let text = attribute.to_string().replace(' ', "");
    text == "cfg(test)" || text.starts_with("cfg(all(test,")
}

fn ends_item(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(body) if body.delimiter() == Delimiter::Brace)
        || is(token, ";")
}
