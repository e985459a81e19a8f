//! A GPU's name, as people and drivers write it, taken apart so that two can be compared.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Maker {
    Nvidia,
    Amd,
    Intel,
    Apple,
}

const BRANDS: [(&str, Maker); 8] = [
    ("nvidia", Maker::Nvidia),
    ("geforce", Maker::Nvidia),
    ("tesla", Maker::Nvidia),
    ("amd", Maker::Amd),
    ("radeon", Maker::Amd),
    ("instinct", Maker::Amd),
    ("intel", Maker::Intel),
    ("apple", Maker::Apple),
];
const SERIES: [&str; 4] = ["gtx", "rtx", "rx", "arc"];
/// Words that tell no part from another.
const FILLERS: &str = "blackwell design desktop edition fe founders generation gpu graphics lhr \
                       oam oc vram with workstation ws";
/// How drivers begin the remarks that they put in brackets, and the table its own.
const REMARKS: [&str; 6] = ["r)", "tm)", "radv", "dg2", "bmg", "one die"];

#[derive(Debug, Default)]
pub(super) struct Name {
    /// All that is nothing else, run together: `4070tisuper`. An unknown word stays here, so that
    /// an unknown part is not taken for a known one.
    pub(super) model: String,
    pub(super) maker: Option<Maker>,
    pub(super) gibibytes: Option<u64>,
    series: Option<String>,
    is_laptop: bool,
    socket: Option<String>,
    cores: Option<u64>,
    memory_type: Option<String>,
    transfers: Option<u64>,
}

impl Name {
    pub(super) fn parse(text: &str) -> Self {
        let words = words(text);
        let words = Vec::from_iter(words.iter().map(String::as_str));
        let (mut name, mut rest) = (Self::default(), &words[..]);
        while !rest.is_empty() {
            rest = &rest[name.take(rest)..];
        }
        name
    }

    /// Takes in the first of `words` and those that go with it, and gives their number.
    fn take(&mut self, words: &[&str]) -> usize {
        let number = words[0].parse().ok();
        // The G of an A10G is no unit.
        let follows_model = self.model.contains(|it: char| it.is_ascii_digit());
        match *words {
            [_, "gb" | "gib", ..] if number.is_some() => self.gibibytes = number,
            [_, "g", ..] if number.is_some() && follows_model => self.gibibytes = number,
            [_, "core" | "cores" | "c", "cpu", ..] if number.is_some() => return 3,
            [_, "core" | "cores" | "c", ..] if number.is_some() => self.cores = number,
            ["sxm", generation, ..] if generation.len() == 1 => self.socket = Some("sxm".into()),
            ["gddr" | "hbm" | "ddr" | "lpddr", _, ..] => return self.take_memory_type(words),
            _ => {
                self.take_word(words[0]);
                return 1;
            }
        }
        2
    }

    /// Such as `GDDR6X` or `DDR5-5600`.
    fn take_memory_type(&mut self, words: &[&str]) -> usize {
        let count = 2 + usize::from(matches!(words.get(2), Some(&("x" | "e"))));
        self.memory_type = Some(words[..count].concat());
        let transfers = words.get(count).filter(|word| word.len() == 4);
        self.transfers = transfers.and_then(|word| word.parse().ok());
        count + usize::from(self.transfers.is_some())
    }

    fn take_word(&mut self, word: &str) {
        if let Some((_, maker)) = BRANDS.iter().find(|(brand, _)| *brand == word) {
            self.maker = Some(*maker);
        } else if SERIES.contains(&word) {
            self.series = Some(word.to_owned());
        } else if matches!(word, "laptop" | "mobile" | "notebook") {
            self.is_laptop = true;
        } else if matches!(word, "sxm" | "pcie" | "nvl") {
            self.socket = Some(word.to_owned());
        } else if !FILLERS.split(' ').any(|filler| filler == word) {
            self.model += word;
        }
    }

    /// Whether this can mean the part whose full name is `part`, whatever their sizes.
    pub(super) fn fits(&self, part: &Self) -> bool {
        fn agree<T: PartialEq>(given: &Option<T>, own: &Option<T>) -> bool {
            given.is_none() || own.is_none() || given == own
        }
        (&self.model, self.is_laptop) == (&part.model, part.is_laptop)
            && agree(&self.maker, &part.maker)
            && (self.series.is_none() || self.series == part.series)
            && agree(&self.socket, &part.socket)
            && agree(&self.cores, &part.cores)
            && agree(&self.memory_type, &part.memory_type)
            && agree(&self.transfers, &part.transfers)
    }

    /// Another name of the same part, which need only say what differs.
    pub(super) fn alias(label: &str, text: &str) -> Self {
        let (full, alias) = (Self::parse(label), Self::parse(text));
        Self {
            model: alias.model,
            is_laptop: alias.is_laptop,
            ..full
        }
    }
}

/// The runs of letters and of digits, in lower case.
fn words(text: &str) -> Vec<String> {
    let text = text.to_lowercase();
    let mut pieces = text.split('(');
    let mut kept = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_remark = REMARKS.iter().any(|remark| piece.starts_with(remark));
        let after = piece.split_once(')').filter(|_| is_remark);
        kept = format!("{kept} {}", after.map_or(piece, |(_, after)| after));
    }
    let characters = Vec::from_iter(kept.chars());
    let kind = |character: &char| (character.is_alphabetic(), character.is_numeric());
    let runs = characters.chunk_by(|a, b| kind(a) == kind(b));
    let runs = runs.filter(|run| run[0].is_alphanumeric());
    runs.flat_map(|run| apart(String::from_iter(run))).collect()
}

/// Parts a series from what is written onto it, as in `rtxa6000` and `arcb580`.
fn apart(word: String) -> Vec<String> {
    let mut starts = SERIES.iter().filter(|series| word.len() > series.len());
    match starts.find(|series| word.starts_with(**series)) {
        Some(series) => vec![(*series).to_owned(), word[series.len()..].to_owned()],
        None => vec![word],
    }
}
