//! Owners for what the driver hands out. All work goes in order through one stream.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::rc::Rc;
use std::time::Duration;
use std::{mem, ptr};

use cudarc::driver::sys::CUresult;
use cudarc::driver::{DriverError, result, sys};

use super::device::Device;
use super::program::{Boxes, Launch};
use crate::backend::Failure;

pub(super) struct Context {
    device: sys::CUdevice,
    handle: sys::CUcontext,
    stream: sys::CUstream,
}

impl Context {
    pub(super) fn open(device: &Device) -> Result<Rc<Self>, Failure> {
        let doing = format!("open {}", device.name);
        // SAFETY: the handle is the driver's own.
        let handle = unsafe { result::primary_ctx::retain(device.handle) };
        let mut context = Self {
            device: device.handle,
            handle: handle.map_err(|error| failure(&doing, error))?,
            stream: ptr::null_mut(),
        };
        context.stream = context.call(&doing, || {
            result::stream::create(result::stream::StreamKind::NonBlocking)
        })?;
        Ok(Rc::new(context))
    }

    /// Makes this context the thread's own first, since several GPUs may be taking turns.
    fn call<R>(
        &self,
        doing: &str,
        call: impl FnOnce() -> Result<R, DriverError>,
    ) -> Result<R, Failure> {
        // SAFETY: the context is live until it is dropped.
        unsafe { result::ctx::set_current(self.handle) }
            .and_then(|()| call())
            .map_err(|error| failure(doing, error))
    }

    /// Waits for all work so far. A kernel's fault shows here.
    pub(super) fn finish(&self, doing: &str) -> Result<(), Failure> {
        // SAFETY: the stream is live.
        self.call(doing, || unsafe {
            result::stream::synchronize(self.stream)
        })
    }

    pub(super) fn free_bytes(&self) -> Result<usize, Failure> {
        Ok(self.call("read the free memory", result::mem_get_info)?.0)
    }

    /// Hands something back once no work can be using it. Nothing could be done about an error.
    fn release(&self, release: impl FnOnce() -> Result<(), DriverError>) {
        let _ = self.finish("finish");
        let _ = self.call("release", release);
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: whatever used the stream or the context held on to this.
        unsafe {
            if !self.stream.is_null() {
                self.release(|| result::stream::destroy(self.stream));
            }
            let _ = result::primary_ctx::release(self.device);
        }
    }
}

fn failure(doing: &str, DriverError(error): DriverError) -> Failure {
    let fix = match error {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
            "free some GPU memory, or choose a smaller shape with --set"
        }
        CUresult::CUDA_ERROR_ILLEGAL_ADDRESS
        | CUresult::CUDA_ERROR_MISALIGNED_ADDRESS
        | CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION
        | CUresult::CUDA_ERROR_LAUNCH_FAILED => {
            "after a kernel's fault every case fails, so run again without the first one that did"
        }
        _ => "check that nvidia-smi shows the GPU as healthy and not reserved",
    };
    Failure(format!("CUDA could not {doing} ({error:?}); {fix}"))
}

/// Device memory.
pub(super) struct Buffer {
    context: Rc<Context>,
    address: sys::CUdeviceptr,
    len: usize,
}

impl Buffer {
    /// `len` bytes, each of them `byte`.
    pub(super) fn filled(context: &Rc<Context>, len: usize, byte: u8) -> Result<Self, Failure> {
        let doing = format!("allocate {}", tokenroof_units::size(len as u64));
        // SAFETY: the memory is set before anything reads it, since the stream keeps order.
        unsafe {
            let address = context.call(&doing, || result::malloc_sync(len))?;
            let buffer = Self {
                context: context.clone(),
                address,
                len,
            };
            context.call(&doing, || {
                result::memset_d8_async(address, byte, len, context.stream)
            })?;
            Ok(buffer)
        }
    }

    pub(super) fn upload(&self, bytes: &[u8]) -> Result<(), Failure> {
        assert_eq!(bytes.len(), self.len);
        let (context, doing) = (&self.context, "copy to the GPU");
        // SAFETY: the lengths agree, and the copy ends before the borrow does.
        context.call(doing, || unsafe {
            result::memcpy_htod_async(self.address, bytes, context.stream)
        })?;
        context.finish(doing)
    }

    pub(super) fn download(&self, bytes: &mut [u8]) -> Result<(), Failure> {
        assert_eq!(bytes.len(), self.len);
        let (context, doing) = (&self.context, "copy from the GPU");
        // SAFETY: the lengths agree, and the copy ends before the borrow does.
        context.call(doing, || unsafe {
            result::memcpy_dtoh_async(bytes, self.address, context.stream)
        })?;
        context.finish(doing)
    }

    fn tensor_map(&self, boxes: Boxes) -> Result<sys::CUtensorMap, Failure> {
        let mut map = sys::CUtensorMap { opaque: [0; 16] };
        let shape = [boxes.row_bytes, self.len / boxes.row_bytes].map(|size| size as u64);
        // SAFETY: each array has an entry for each of the two dimensions, and the strides for one.
        self.context.call("describe a matrix", || unsafe {
            sys::cuTensorMapEncodeTiled(
                &raw mut map,
                sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT8,
                2,
                self.address as *mut _,
                shape.as_ptr(),
                [shape[0]].as_ptr(),
                boxes.size.as_ptr(),
                [1, 1].as_ptr(),
                sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
                sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_128B,
                sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            )
            .result()
        })?;
        Ok(map)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: every call that names the buffer held on to it.
        self.context
            .release(|| unsafe { result::free_sync(self.address) });
    }
}

/// A launch whose code is on the device.
pub(super) struct Kernel {
    context: Rc<Context>,
    module: sys::CUmodule,
    function: sys::CUfunction,
    pub(super) launch: Launch,
}

impl Kernel {
    /// `image` is what NVRTC made of the launch's program.
    pub(super) fn load(
        context: &Rc<Context>,
        launch: &Launch,
        image: &[u8],
    ) -> Result<Self, Failure> {
        const MOST_SHARED: sys::CUfunction_attribute =
            sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        let doing = format!("load the kernel {}", launch.kernel);
        let name = CString::new(launch.kernel).expect("a kernel's name has no zero byte");
        // SAFETY: the image is whole, and the function is used only while its module is loaded.
        unsafe {
            let mut kernel = Self {
                context: context.clone(),
                module: context
                    .call(&doing, || result::module::load_data(image.as_ptr().cast()))?,
                function: ptr::null_mut(),
                launch: launch.clone(),
            };
            kernel.function =
                context.call(&doing, || result::module::get_function(kernel.module, name))?;
            if launch.shared_bytes > 0 {
                let bytes = launch.shared_bytes as i32;
                context.call(&doing, || {
                    result::function::set_function_attribute(kernel.function, MOST_SHARED, bytes)
                })?;
            }
            Ok(kernel)
        }
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        // SAFETY: every call of the kernel held on to it.
        self.context
            .release(|| unsafe { result::module::unload(self.module) });
    }
}

/// A kernel with the buffers that its launch names.
#[derive(Clone)]
pub(super) struct BoundKernel {
    pub(super) kernel: Rc<Kernel>,
    pub(super) buffers: Vec<Rc<Buffer>>,
}

impl BoundKernel {
    fn start(&self) -> Result<(), Failure> {
        let Kernel {
            context,
            function,
            launch,
            ..
        } = &*self.kernel;
        let mut addresses: Vec<_> = self.buffers.iter().map(|buffer| buffer.address).collect();
        let mut arguments: Vec<_> = addresses
            .iter_mut()
            .map(|address| ptr::from_mut(address).cast())
            .collect();
        let map = launch.boxes.map(|boxes| self.buffers[0].tensor_map(boxes));
        let mut map = map.transpose()?;
        if let Some(map) = &mut map {
            arguments[0] = ptr::from_mut(map).cast();
        }
        // SAFETY: all zeros are an attribute that is ignored.
        let mut early: sys::CUlaunchAttribute = unsafe { mem::zeroed() };
        early.id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        early.value.programmaticStreamSerializationAllowed = 1;
        let config = sys::CUlaunchConfig {
            // The driver refuses a grid of 2^31 blocks or more.
            gridDimX: u32::try_from(launch.blocks).unwrap_or(u32::MAX),
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: launch.program.threads as u32,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: launch.shared_bytes as u32,
            hStream: context.stream,
            attrs: &raw mut early,
            numAttrs: launch.starts_early.into(),
        };
        // SAFETY: the plan gives the kernel its arguments, and was made for buffers of these sizes.
        context.call(&format!("launch {}", launch.kernel), || unsafe {
            let arguments = arguments.as_mut_ptr();
            sys::cuLaunchKernelEx(&raw const config, *function, arguments, ptr::null_mut()).result()
        })
    }

    /// Waits for it, so that a fault is put down to the right kernel.
    pub(super) fn run(&self) -> Result<(), Failure> {
        self.start()?;
        self.kernel
            .context
            .finish(&format!("run {}", self.kernel.launch.kernel))
    }
}

/// Calls with an event before and after the timed ones, in one graph: the device then needs
/// nothing from the host between the events.
pub(super) struct TimedGraph {
    context: Rc<Context>,
    events: Vec<sys::CUevent>,
    graph: sys::CUgraphExec,
    calls: Vec<BoundKernel>,
}

impl TimedGraph {
    pub(super) fn record(
        context: &Rc<Context>,
        untimed: &[BoundKernel],
        timed: &[BoundKernel],
    ) -> Result<Self, Failure> {
        const DOING: &str = "record a graph";
        // Without this flag a captured event only orders streams, and takes no time stamp.
        const AS_NODE: u32 = sys::CUevent_record_flags::CU_EVENT_RECORD_EXTERNAL as u32;
        let mut recorded = Self {
            context: context.clone(),
            events: Vec::new(),
            graph: ptr::null_mut(),
            calls: [untimed, timed].concat(),
        };
        for _ in 0..2 {
            let event = context.call(DOING, || {
                result::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT)
            })?;
            recorded.events.push(event);
        }
        let stream = context.stream;
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        // SAFETY: the capture always ends, and `recorded` holds on to all that the graph names.
        unsafe {
            context.call(DOING, || result::stream::begin_capture(stream, mode))?;
            let mut parts = <[_; 2]>::from(recorded.calls.split_at(untimed.len()))
                .into_iter()
                .zip(&recorded.events);
            let captured = parts.try_for_each(|(calls, &event)| {
                calls.iter().try_for_each(BoundKernel::start)?;
                context.call(DOING, || {
                    sys::cuEventRecordWithFlags(event, stream, AS_NODE).result()
                })
            });
            let graph = context.call(DOING, || result::stream::end_capture(stream));
            let instantiated = graph.and_then(|graph| {
                context.call(DOING, || {
                    let status =
                        sys::cuGraphInstantiateWithFlags(&raw mut recorded.graph, graph, 0);
                    result::graph::destroy(graph).and(status.result())
                })
            });
            captured.and(instantiated)?;
        }
        Ok(recorded)
    }

    /// Does not wait for it.
    pub(super) fn start(&self) -> Result<(), Failure> {
        // SAFETY: the graph and all that it names are live.
        self.context.call("launch a graph", || unsafe {
            result::graph::launch(self.graph, self.context.stream)
        })
    }

    pub(super) fn time(&self) -> Result<Duration, Failure> {
        self.start()?;
        self.context.finish("run a graph")?;
        // SAFETY: the events are live, and have both happened.
        let milliseconds = self.context.call("read the time", || unsafe {
            result::event::elapsed(self.events[0], self.events[1])
        })?;
        Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3)
            .ok()
            .filter(|time| !time.is_zero())
            .ok_or_else(|| Failure(format!("CUDA's events gave a time of {milliseconds} ms; choose a larger shape with --set")))
    }
}

impl Drop for TimedGraph {
    fn drop(&mut self) {
        // SAFETY: nothing else has these handles.
        self.context.release(|| unsafe {
            if !self.graph.is_null() {
                result::graph::exec_destroy(self.graph)?;
            }
            self.events
                .iter()
                .try_for_each(|&event| result::event::destroy(event))
        });
    }
}
