//! This process as one rank of a job that torchrun, mpirun or Slurm's srun started.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use tokenroof_ops::case::Case;
use tokenroof_ops::params::{ParamError, require};
use tokenroof_results::ranks::shift_share;
use tokenroof_results::record::Rank;

use crate::backend::torch::Group;
use crate::backend::{Failure, Options, Target};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    pub rank: Rank,
    /// The ranks on this machine, this one included.
    pub(crate) neighbours: usize,
    /// The host and port where the ranks meet.
    meeting_point: Option<(String, String)>,
    /// The cores that the launcher gave this rank, if it says.
    cores: Option<usize>,
    /// The kinds of device of which the launcher shows this rank only one.
    bound: Vec<&'static str>,
}

type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Job {
    /// `None` without a launcher, and for a job of one rank.
    pub fn current() -> Result<Option<Self>, ParamError> {
        Self::from_environment(&|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    }

    fn from_environment(get: Environment) -> Result<Option<Self>, ParamError> {
        // Each of these may have been started by the next.
        let mut launchers = [Self::of_torchrun, Self::of_mpirun, Self::of_srun].into_iter();
        let job = launchers.find_map(|of| of(get).transpose()).transpose()?;
        Ok(job.filter(|job| job.rank.world_size > 1))
    }

    fn of_torchrun(get: Environment) -> Result<Option<Self>, ParamError> {
        let Some(rank) = rank(get, ["RANK", "WORLD_SIZE", "LOCAL_RANK"])? else {
            return Ok(None);
        };
        Ok(Some(Self {
            rank,
            neighbours: number(get, "LOCAL_WORLD_SIZE")?.unwrap_or(1).max(1),
            meeting_point: get("MASTER_ADDR").zip(get("MASTER_PORT")),
            cores: None,
            bound: Vec::new(),
        }))
    }

    fn of_mpirun(get: Environment) -> Result<Option<Self>, ParamError> {
        const OPEN_MPI: [&str; 4] = [
            "OMPI_COMM_WORLD_RANK",
            "OMPI_COMM_WORLD_SIZE",
            "OMPI_COMM_WORLD_LOCAL_RANK",
            "OMPI_COMM_WORLD_LOCAL_SIZE",
        ];
        // Also Intel's MPI. srun sets the first two as well.
        const MPICH: [&str; 4] = ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"];
        let Some([own, size, local, local_size]) = [OPEN_MPI, MPICH]
            .into_iter()
            .find(|it| get(it[2]).is_some())
        else {
            return Ok(None);
        };
        let neighbours = number(get, local_size)?.unwrap_or(1).max(1);
        Ok(rank(get, [own, size, local])?.map(|rank| {
            let host = get("MASTER_ADDR")
                .or((neighbours == rank.world_size).then(|| "127.0.0.1".to_owned()));
            Self {
                meeting_point: host.map(|host| {
                    (
                        host,
                        get("MASTER_PORT").unwrap_or_else(|| "29500".to_owned()),
                    )
                }),
                // A rank may be bound to its own share already, or to none.
                cores: tokenroof_machine::host::installed_cpus().map(|all| all / neighbours),
                bound: Vec::new(),
                rank,
                neighbours,
            }
        }))
    }

    fn of_srun(get: Environment) -> Result<Option<Self>, ParamError> {
        let of_step = |step, job| if get(step).is_some() { step } else { job };
        let size = of_step("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS");
        let Some(rank) = rank(get, ["SLURM_PROCID", size, "SLURM_LOCALID"])? else {
            return Ok(None);
        };
        // A batch script has the variables of task 0, though it runs alone.
        let in_step = size == "SLURM_STEP_NUM_TASKS" || get("SLURM_STEP_ID").is_some();
        if !in_step && rank.number == 0 && get("SLURM_JOB_ID").is_some() {
            return Ok(None);
        }
        let nodes = get(of_step("SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST"));
        let port = get("MASTER_PORT").unwrap_or_else(|| {
            let [job, step] = ["SLURM_JOB_ID", "SLURM_STEP_ID"]
                .map(|name| number(get, name).ok().flatten().unwrap_or(0) % 10_000);
            // Below the ports that Linux hands out, and apart from other jobs' on the node.
            (20_000 + (job * 37 + step) % 10_000).to_string()
        });
        let node_count = number(get, of_step("SLURM_STEP_NUM_NODES", "SLURM_NNODES"))?;
        let host = get("MASTER_ADDR").or(nodes.as_deref().map(first_node));
        let shows_one = |name: &&str| get(name).is_some_and(|list| !list.contains(','));
        Ok(Some(Self {
            neighbours: rank.world_size.div_ceil(node_count.unwrap_or(1).max(1)),
            rank,
            meeting_point: host.map(|host| (host, port)),
            cores: Some(number(get, "SLURM_CPUS_PER_TASK")?.unwrap_or(usize::MAX)),
            bound: Target::all()
                .filter(|target| target.kind.visibility.iter().any(shows_one))
                .map(|target| target.kind.name)
                .collect(),
        }))
    }

    /// `cuda` becomes `cuda:N`, this rank's own. A name with a number stays as it is.
    pub fn own_device(&self, mut target: Target) -> Target {
        if !target.kind.visibility.is_empty() && !self.bound.contains(&target.kind.name) {
            target.number.get_or_insert(self.rank.local as u32);
        }
        target
    }

    /// Returns once every rank has called it. `target` is one of PyTorch's devices.
    pub fn join(&self, target: Target, options: &Options) -> Result<Group, Failure> {
        let place = self.meeting_point.as_ref().ok_or_else(|| {
            Failure("the launcher names no place for the ranks to meet; set MASTER_ADDR and MASTER_PORT".to_owned())
        })?;
        Group::join(target, options, &self.rank, place)
    }

    /// Slurm binds a task to its cores. Under torchrun the machine's ranks share them.
    pub fn own_threads(&self) -> usize {
        let all = tokenroof_machine::host::logical_cpus().unwrap_or(1);
        self.cores.unwrap_or(all / self.neighbours).clamp(1, all)
    }

    /// `run.jsonl` becomes `run.rank3.jsonl`.
    pub fn own_file(&self, path: &Path) -> PathBuf {
        let is_stream = path.metadata().is_ok_and(|about| !about.is_file());
        let Some(stem) = path.file_stem().filter(|_| !is_stream) else {
            return path.to_owned();
        };
        let mut name = OsString::from(stem);
        name.push(format!(".rank{}", self.rank.number));
        if let Some(extension) = path.extension() {
            name.extend([".".as_ref(), extension]);
        }
        path.with_file_name(name)
    }

    /// A collective grows to the whole job.
    pub fn on_all_ranks(&self, case: Case) -> Result<Case, ParamError> {
        if !tokenroof_ops::operators::is_collective(case.operator.name) {
            return Ok(case);
        }
        let mut arguments = case.arguments;
        arguments["world_size"] = self.rank.world_size.into();
        Case::new(case.operator, &arguments)
    }

    /// An MoE case moves on to this rank's experts. Any other is the same on all ranks.
    pub fn own_share(&self, case: Case) -> Result<Case, ParamError> {
        let mut arguments = case.arguments.clone();
        if shift_share(&mut arguments, self.rank.number as i128) {
            Case::new(case.operator, &arguments)
        } else {
            Ok(case)
        }
    }
}

fn number(get: Environment, name: &str) -> Result<Option<usize>, ParamError> {
    let parse = |text: String| {
        text.trim().parse().map_err(|_| {
            ParamError(format!(
                "the variable {name} is `{text}`, where a launcher would put a whole number; unset it"
            ))
        })
    };
    get(name).map(parse).transpose()
}

fn rank(get: Environment, [own, size, local]: [&str; 3]) -> Result<Option<Rank>, ParamError> {
    if get(own).is_none() || get(size).is_none() {
        return Ok(None);
    }
    let rank = Rank {
        number: number(get, own)?.unwrap_or(0),
        world_size: number(get, size)?.unwrap_or(0),
        local: number(get, local)?.unwrap_or(0),
        host: tokenroof_machine::host::name(),
    };
    require(
        rank.number < rank.world_size,
        &format!("the variable {own} must be below {size}; unset them to run alone"),
    )?;
    Ok(Some(rank))
}

/// Of a list such as `gpu[07-09,12],login1`.
fn first_node(list: &str) -> String {
    let mut name = String::new();
    let mut characters = list.chars();
    while let Some(character) = characters.next().filter(|&character| character != ',') {
        if character == '[' {
            let range: String = characters.by_ref().take_while(|&it| it != ']').collect();
            name.extend(range.chars().take_while(char::is_ascii_digit));
        } else {
            name.push(character);
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use tokenroof_results::ranks::shared_file;

    use super::*;

    fn job(variables: &str) -> Option<Job> {
        let get = |name: &str| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            Some(pairs.find(|(key, _)| *key == name)?.1.to_owned())
        };
        Job::from_environment(&get).unwrap()
    }

    fn own_device(job: &Job, name: &str) -> String {
        job.own_device(name.parse().unwrap()).to_string()
    }

    const STEP: &str = "SLURM_JOB_ID=9 SLURM_STEP_ID=0 SLURM_PROCID=5 SLURM_LOCALID=1 \
                        SLURM_NTASKS=16 SLURM_STEP_NUM_TASKS=8 SLURM_STEP_NUM_NODES=2 \
                        SLURM_STEP_NODELIST=r[2-3]gpu[07,09],login";

    #[test]
    fn a_slurm_task_takes_its_own_device_and_meets_on_the_first_node() {
        let task = job(STEP).unwrap();
        assert_eq!((task.rank.number, task.rank.world_size), (5, 8));
        assert_eq!(task.neighbours, 4);
        assert_eq!(task.meeting_point.clone().unwrap().0, "r2gpu07");
        assert_eq!(
            ["cuda", "Torch:HPU", "torch:cuda:0", "torch:cpu"].map(|name| own_device(&task, name)),
            ["cuda:1", "torch:hpu:1", "torch:cuda:0", "torch:cpu"]
        );
        let bound = job(&format!("{STEP} CUDA_VISIBLE_DEVICES=3")).unwrap();
        assert_eq!(own_device(&bound, "torch:cuda"), "torch:cuda");
    }

    #[test]
    fn torchrun_counts_before_slurm_and_a_batch_script_is_no_rank() {
        let inner = job(&format!("{STEP} RANK=2 WORLD_SIZE=3 LOCAL_RANK=2")).unwrap();
        assert_eq!((inner.rank.number, inner.rank.world_size), (2, 3));
        assert_eq!(job("SLURM_JOB_ID=9 SLURM_PROCID=0 SLURM_NTASKS=8"), None);
        assert_eq!(job("RANK=0 WORLD_SIZE=1"), None);
        assert_eq!(job("RANK=captain"), None);
    }

    #[test]
    fn mpirun_counts_before_the_slurm_step_that_started_it() {
        let open_mpi = "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_RANK=3 OMPI_COMM_WORLD_LOCAL_SIZE=4";
        let rank = job(&format!("{STEP} {open_mpi}")).unwrap();
        assert_eq!((rank.rank.number, rank.rank.world_size), (3, 4));
        assert_eq!(own_device(&rank, "torch:hpu"), "torch:hpu:3");
        assert_eq!(rank.meeting_point.unwrap().0, "127.0.0.1");
        let on_two_hosts =
            job("PMI_RANK=2 PMI_SIZE=4 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=2").unwrap();
        assert_eq!(
            (on_two_hosts.rank.number, on_two_hosts.meeting_point),
            (2, None)
        );
        assert_eq!(
            job(&format!("{STEP} PMI_RANK=0 PMI_SIZE=2"))
                .unwrap()
                .rank
                .number,
            5
        );
    }

    #[test]
    fn a_ranks_file_leads_back_to_the_name_that_was_given() {
        for given in ["out/run.jsonl", "run", "a.rank.b.jsonl"].map(Path::new) {
            let own = job(STEP).unwrap().own_file(given);
            assert_eq!(shared_file(&own).unwrap(), given);
            assert_eq!(shared_file(given), None);
        }
    }
}
