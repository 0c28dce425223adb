//! What a run needs to know of a workflow, whichever format it is in.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lockgate_assembly::{Edition, Job};
use lockgate_record::{Given, HostPaths, Plan, RunWriter, sha256_of};
use lockgate_workspace::real;

use crate::assembly::assembly_plan;
use crate::assembly_copy::copy_assembly;
use crate::flow::{FlowJob, SOURCES_FOLDER, flow_plan};

/// The limit on `$TMP` in a flow file, which has no way to set one.
const TMP_MAX_BYTES: u64 = 1 << 30;

#[derive(Clone)]
pub(crate) enum LoadedWorkflow {
    Assembly(Arc<Job>),
    Flow(Arc<FlowJob>),
}

impl LoadedWorkflow {
    pub fn plan(&self) -> Plan {
        match self {
            Self::Assembly(job) => assembly_plan(job),
            Self::Flow(job) => flow_plan(&job.checked),
        }
    }

    /// The assembly's name, or the flow file's.
    pub fn name(&self) -> String {
        match self {
            Self::Assembly(job) => job.name.clone(),
            Self::Flow(job) => job.checked.flow.name.clone(),
        }
    }

    /// The name of the assembly's flow that runs. The assembly's own agent and a flow file have none.
    pub fn flow_name(&self) -> Option<String> {
        match self {
            Self::Assembly(job) => job.flow_name(job.flow),
            Self::Flow(_) => None,
        }
    }

    pub fn hash(&self) -> String {
        match self {
            Self::Assembly(job) => job.assembly.snapshot.hash(),
            Self::Flow(job) => {
                let lines = job.sources().map(|(path, bytes)| {
                    format!("{path}:{}\n", sha256_of(bytes).unwrap_or_default())
                });
                sha256_of(lines.collect::<String>().as_bytes()).unwrap_or_default()
            }
        }
    }

    pub fn edition(&self) -> Edition {
        match self {
            Self::Assembly(job) => job.edition,
            Self::Flow(job) => job.edition,
        }
    }

    /// The workflow's files, each by the path that its author knows.
    pub fn files(&self) -> Vec<(String, &[u8])> {
        match self {
            Self::Assembly(job) => {
                let files = job.assembly.snapshot.files();
                files.map(|(path, file)| (path.into(), &*file.bytes)).collect()
            }
            Self::Flow(job) => job.sources().collect(),
        }
    }

    pub fn workspace(&self) -> Option<&Path> {
        match self {
            Self::Assembly(job) => job.workspace.as_deref(),
            Self::Flow(job) => job.workspace.as_deref(),
        }
    }

    pub fn asks(&self) -> bool {
        let Self::Flow(job) = self else { return false };
        job.checked
            .nodes()
            .iter()
            .any(|(node, _)| matches!(node.kind, lockgate_flowfile::Kind::Ask(_)))
    }

    pub fn tmp_max_bytes(&self) -> u64 {
        match self {
            Self::Assembly(job) => job.assembly.tmp_max_bytes,
            Self::Flow(_) => TMP_MAX_BYTES,
        }
    }

    /// What the operator gave, less the grants.
    pub fn given(&self) -> Given {
        let given = Given { workspace: self.workspace().is_some(), ..Given::default() };
        match self {
            Self::Assembly(job) => {
                let inside = |top: &Path| {
                    Some(real(&job.root).strip_prefix(real(top)).ok()?.to_str()?.to_owned())
                };
                Given {
                    options: job.overrides.by_name(),
                    home_options: job.config.defaults.by_name(),
                    only_intelligence: job.only_intelligence.clone(),
                    assembly_in_workspace: self
                        .workspace()
                        .and_then(inside)
                        .filter(|path| !path.is_empty()),
                    ..given
                }
            }
            Self::Flow(job) => Given {
                options: job.settings.by_name(),
                only_intelligence: job.model.clone(),
                base: job.base.clone(),
                ..given
            },
        }
    }

    /// The folder in a run's directory that has its copy of the workflow.
    pub fn sources_folder(&self) -> &'static str {
        match self {
            Self::Assembly(_) => "assembly",
            Self::Flow(_) => SOURCES_FOLDER,
        }
    }

    pub fn keep_sources(&self, writer: &RunWriter) -> std::io::Result<()> {
        match self {
            Self::Assembly(job) => {
                copy_assembly(&job.assembly.snapshot, writer.folder(), self.sources_folder())
            }
            Self::Flow(job) => job.sources().try_for_each(|(path, bytes)| {
                writer.keep(&format!("{SOURCES_FOLDER}/{path}"), bytes).map(drop)
            }),
        }
    }

    /// Notes the host's paths, apart from the record.
    pub fn keep_host_paths(
        &self,
        writer: &RunWriter,
        exec_read: &[PathBuf],
    ) -> std::io::Result<()> {
        let real = |path: &Path| real(path).to_string_lossy().into_owned();
        let (assembly, slots) = match self {
            Self::Assembly(job) => (
                real(&job.root),
                job.slots.iter().map(|(slot, path)| (slot.name.clone(), real(path))).collect(),
            ),
            Self::Flow(job) => (real(job.checked.flow.file.as_ref()), Default::default()),
        };
        writer.append_to(
            HostPaths::FILE,
            &HostPaths {
                assembly,
                workspace: self.workspace().map(real),
                slots,
                exec_read: exec_read.iter().map(|path| real(path)).collect(),
            },
        )
    }
}
