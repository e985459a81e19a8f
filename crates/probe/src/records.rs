//! What the probe saw. Times are nanoseconds of the monotonic clock.

use crate::marks::Marks;
use crate::wire::{Bytes, Name, Wire, structs, tagged};

/// The address of one of the host's objects, which names it until [`Record::Freed`].
pub type Address = usize;

tagged! {
    pub enum Record {
        /// The first record of a spool.
        Process(Process) = 1,
        /// Comes before the first step.
        Build(Build) = 2,
        Opened(Opened) = 3,
        /// A buffer was declared to hold weights.
        Weights(Buffer) = 4,
        /// The loading of what was last opened has ended.
        Loaded(Loaded) = 5,
        Decode(Decode) = 6,
        /// A thread's call returned, at this time.
        Returned((Address, u64)) = 7,
        Graph(Graph) = 8,
        Step(Box<Step>) = 9,
        /// This thread cleared a KV cache.
        Cleared(Address) = 10,
        /// The host says whether this context is warming up.
        Warmup((Address, bool)) = 11,
        /// A context, a scheduler or a buffer is gone.
        Freed(Address) = 12,
        Header(Header) = 13,
        Trouble(Trouble) = 14,
        Made(Made) = 15,
        Cut(Cut) = 16,
        /// The host took a token that it had sampled, at this time.
        Took(u64) = 17,
        /// A prompt was turned into this many tokens, at this time.
        Tokenized((u32, u64)) = 18,
        Renamed(Renamed) = 19,
        /// The last load is only how the probe learnt of a model that was loaded unseen.
        Adopted(()) = 20,
    }
}

tagged! {
    pub enum Trouble {
        /// A load was made to fail, as this many bytes of weights would be copied past the budget.
        Refused(u64) = 1,
        /// This file was written while it was in use.
        Changed(String) = 2,
        /// A file, and the error.
        ReadFailed((String, String)) = 3,
        NoMemory(()) = 4,
        OwnError(()) = 5,
        /// This and those below only keep experts out of the arena. It has a file, and the error.
        NoDirectReads((String, String)) = 6,
        NoQueue(String) = 7,
        NoNodeHook(()) = 8,
        UnknownCpu(()) = 9,
        Numa(()) = 10,
        AddressSpace(()) = 11,
        /// The budget, and the dense weights that it does not hold.
        TooLittle((u64, u64)) = 12,
        /// No budget can be kept in this program.
        ForeignHost(()) = 13,
    }
}

tagged! {
    pub enum Timer {
        /// The host's clock, in every step.
        Clock(()) = 0,
        Timestamps(()) = 1,
        Segments(()) = 2,
        /// Its nodes are timed only in the steps that are sampled.
        Unsampled(()) = 3,
    }
}

impl Trouble {
    /// Whether a load or a step was made to fail.
    pub fn is_fatal(&self) -> bool {
        use Trouble::{Changed, NoMemory, OwnError, ReadFailed, Refused};
        matches!(
            self,
            Refused(_) | Changed(_) | ReadFailed(_) | NoMemory(()) | OwnError(())
        )
    }
}

impl Wire for Box<Step> {
    fn put(&self, out: &mut Vec<u8>) {
        Step::put(self, out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Step::take(input).map(Box::new)
    }
}

structs! {
    pub struct Process {
        pub pid: u32,
        pub executable: Vec<u8>,
        /// As in `/proc/self/cmdline`.
        pub command: Vec<u8>,
        /// Its working directory.
        pub folder: Vec<u8>,
        pub page_bytes: u64,
    }

    pub struct Build {
        pub llama_number: Option<u32>,
        pub llama_commit: Option<Name>,
        pub ggml_version: Option<Name>,
        pub ggml_commit: Option<Name>,
        pub cpu_features: Option<Vec<Name>>,
        /// The paths of llama.cpp's and ggml's libraries.
        pub libraries: Vec<Vec<u8>>,
        pub devices: Vec<Device>,
    }

    pub struct Device {
        pub backend: Name,
        pub description: Name,
        pub memory_bytes: u64,
    }

    /// The host gave some of a file's tensors other names before it loaded them.
    pub struct Renamed {
        pub file: u32,
        /// Each new name, with the tensor's offset in the file.
        pub tensors: Vec<(String, u64)>,
    }

    /// The clock and the process's running totals.
    #[derive(Copy, Default)]
    pub struct Usage {
        pub time_ns: u64,
        pub major_faults: u64,
        pub disk_bytes: u64,
    }

    /// How a file's pages in memory differ from those at the last look, which at first is none.
    pub struct Pages {
        pub file: u32,
        /// Each run's first page, and the one after its last.
        pub arrived: Vec<(u64, u64)>,
        pub left: Vec<(u64, u64)>,
    }

    /// A GGUF file is about to be read.
    pub struct Opened {
        /// Files are numbered as they first appear. One that has changed is another.
        pub file: u32,
        pub path: Vec<u8>,
        /// `None` if the kernel does not tell this process which of the file's pages it holds.
        pub pages: Option<Pages>,
        pub usage: Usage,
    }

    /// What was read of a file, since it may be replaced before the launcher could look.
    pub struct Header {
        pub file: u32,
        pub file_len: u64,
        pub changed_ns: u64,
        pub bytes: Bytes,
    }

    pub struct Loaded {
        pub usage: Usage,
        pub pages: Vec<Pages>,
    }

    pub struct Buffer {
        pub address: Address,
        pub name: Name,
        pub bytes: u64,
        pub holds_weights: bool,
        pub on_host: bool,
        /// Whether it lies in a mapping of a model's file.
        pub mapped: bool,
    }

    /// A context was made.
    pub struct Made {
        pub context: Address,
        pub cache: Option<Address>,
        pub sequences: Option<u32>,
        pub start_ns: u64,
        pub end_ns: u64,
    }

    /// A sequence lost its tokens from a position on.
    pub struct Cut {
        pub cache: Address,
        pub sequence: u32,
        pub position: u32,
        pub time_ns: u64,
    }

    /// A thread has called llama.cpp to run a batch, which takes one step or several.
    pub struct Decode {
        pub thread: Address,
        pub context: Address,
        pub context_length: Option<u32>,
        pub time_ns: u64,
        /// Empty if the batch could not be followed.
        pub batch: Vec<Entry>,
    }

    #[derive(Copy)]
    pub struct Entry {
        /// Unless tokens are recorded, a few bits of a keyed hash, to find the entry in its step.
        pub token: Option<u32>,
        pub sequence: u32,
        pub position: Option<u32>,
        pub output: bool,
    }

    pub struct Graph {
        pub scheduler: Address,
        /// It replaces the scheduler's earlier graph in this slot.
        pub slot: u32,
        /// Those that do work.
        pub nodes: Vec<Node>,
        /// The buffers that outlive a step: weights and caches.
        pub buffers: Vec<Buffer>,
        pub compute_buffers: Vec<(Name, u64)>,
    }

    pub struct Node {
        /// Its place among all of ggml's nodes, by which other records name it.
        pub index: u32,
        pub op: Name,
        pub result: Operand,
        pub sources: Vec<Operand>,
        pub params: Vec<u32>,
        /// An index into [`Step::choices`].
        pub router: Option<u32>,
    }

    pub struct Operand {
        pub name: Name,
        pub data_type: Name,
        pub dims: [u64; 4],
        pub bytes: u64,
        /// The tensor that it is or views, if that outlives a step.
        pub stored: Option<Stored>,
    }

    pub struct Stored {
        pub name: String,
        pub dims: [u64; 4],
        pub buffer: Address,
        /// Where the view begins; 0 in a cache, where it would differ in every step.
        pub offset: u64,
    }

    pub struct Step {
        pub thread: Address,
        pub scheduler: Address,
        pub slot: u32,
        pub start: Usage,
        pub end: Usage,
        pub threads: Option<u32>,
        pub parts: Vec<Part>,
        /// The CPU's nodes as they began.
        pub marks: Marks,
        /// The nodes that were timed in another way. Those up to the next were timed with each.
        pub spans: Vec<Span>,
        /// Steps of one kind have the same nodes, of about the same sizes.
        pub kind: u64,
        /// Whether devices were at work on it and on another step at once.
        pub overlaps: bool,
        /// The row numbers given to each embedding's node, disguised as [`Entry::token`] is.
        pub lookups: Vec<(u32, Vec<u32>)>,
        pub positions: Vec<u32>,
        /// Each router's expert ids, where they could be read.
        pub choices: Vec<Option<Vec<u32>>>,
        /// Empty, or beside each of those the bits of its `f32` weights.
        pub weights: Vec<Option<Vec<u32>>>,
        /// The files that the process has mapped.
        pub mapped_files: Vec<u32>,
        pub pages_before: Vec<Pages>,
        pub pages_after: Vec<Pages>,
        pub paging: Option<Paging>,
    }

    /// What keeping a budget came to in one step.
    #[derive(Copy)]
    pub struct Paging {
        pub budget: u64,
        /// The weights that the step needed and the policy had not kept.
        pub missed_bytes: u64,
        /// For the disk, by the mean worker. It is known only for experts in the arena.
        pub waited_ns: Option<u64>,
    }

    pub struct Span {
        pub node: u32,
        pub start_ns: u64,
        pub duration_ns: u64,
    }

    /// Consecutive nodes that one back end ran. Times count from the step's start.
    pub struct Part {
        pub backend: Name,
        pub timer: Timer,
        pub first_node: u32,
        pub node_count: u32,
        pub start_ns: u64,
        pub end_ns: u64,
    }
}
