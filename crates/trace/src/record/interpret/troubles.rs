//! What the pager could not do, in words.

use tokenroof_probe::records::Trouble;
use tokenroof_units::size;

const STOPPED: &str = "The step was stopped, so no wrong token came of it";

pub(super) fn sentence(trouble: &Trouble) -> String {
    let slower = |cause: &str, remedy: &str| {
        format!("{cause}, so experts go through the page cache, which is slower; {remedy}")
    };
    match trouble {
        Trouble::Refused(bytes) => format!(
            "the model was not loaded: llama.cpp was about to copy {} of weights into memory of its own, which is more than the budget. If a script passes --no-mmap, --direct-io or --load-mode, remove that, and if the program has a use_mmap option, set it. Otherwise use a build that maps its model",
            size(*bytes)
        ),
        Trouble::Changed(path) => format!(
            "{path} was changed while llama.cpp was using it. {STOPPED}; start the command again when the file is complete"
        ),
        Trouble::ReadFailed((path, error)) => {
            format!(
                "cannot read {path}: {error}. {STOPPED}; check the disk, or copy the model to another"
            )
        }
        Trouble::NoMemory(()) => format!(
            "the system gave no memory for the experts. {STOPPED}; raise the limit on memory, or use a shorter context"
        ),
        Trouble::OwnError(()) => format!(
            "tokenroof met an error of its own, and keeps no budget from here on. {STOPPED}; start the command again"
        ),
        Trouble::TooLittle((budget, dense)) => format!(
            "a budget of {} does not hold the {} of weights that every token reads, so most of those come from disk each time; free some memory, raise --ram or the limit on memory, or shorten the context",
            size(*budget),
            size(*dense)
        ),
        Trouble::ForeignHost(()) => "no budget is kept, since this program does not load and run its model as llama.cpp does. For Ollama, use release 0.30 or later; for another program, use `tokenroof trace`".to_owned(),
        Trouble::NoDirectReads((path, error)) => slower(
            &format!("{path} cannot be read past the page cache ({error})"),
            "move it to a local disk with ext4, XFS or Btrfs",
        ),
        Trouble::NoQueue(error) => slower(
            &format!("Linux refuses asynchronous reads here ({error})"),
            "let the container call io_setup, or raise fs.aio-max-nr",
        ),
        Trouble::NoNodeHook(()) => slower(
            "this ggml does not let the probe see its operators",
            "use a build that was linked without -Bsymbolic-functions, such as a release of llama.cpp's",
        ),
        Trouble::UnknownCpu(()) => slower(
            "this ggml's CPU back end lacks a function that the probe calls",
            "use a release of llama.cpp's",
        ),
        Trouble::Numa(()) => slower(
            "llama.cpp pins its threads to NUMA nodes",
            "try it without --numa",
        ),
        Trouble::AddressSpace(()) => slower(
            "`ulimit -v` leaves no room beside the mapped model",
            "limit memory with `ulimit -d` instead",
        ),
    }
}
