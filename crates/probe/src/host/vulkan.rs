//! The little of Vulkan that timestamps need. ggml asks the loader for each function by name.

use std::ffi::{CStr, c_char};
use std::mem::transmute;
use std::sync::{Mutex, OnceLock, PoisonError};

use super::link::Hooked;
use crate::records::Address;

const SUCCESS: i32 = 0;
const QUERY_POOL_CREATE_INFO: u32 = 11;
const QUERY_TYPE_TIMESTAMP: u32 = 2;
const QUERY_RESULT_64: u32 = 1;
/// A timestamp at this stage is taken when all earlier commands have finished.
const BOTTOM_OF_PIPE: u32 = 0x2000;
/// Every device counts at least this many bits.
const VALID_BITS: u32 = 36;
/// In `VkPhysicalDeviceProperties`, as 32-bit words.
const HAS_TIMESTAMPS_AT: usize = 179;
const NS_A_TICK_AT: usize = 180;

#[repr(C)]
struct PoolSettings {
    kind: u32,
    next: Address,
    flags: u32,
    query_type: u32,
    queries: u32,
    statistics: u32,
}

macro_rules! functions {
    ($($field:ident = $name:literal: fn($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// The loader's, which serve every instance.
        pub(crate) struct Vulkan {
            $(pub(crate) $field: extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Vulkan {
            fn find(ask: impl Fn(&CStr) -> Address) -> Option<Self> {
                // SAFETY: the types are those of Vulkan's header.
                Some(Self { $($field: unsafe {
                    transmute::<Address, Option<extern "C" fn($($argument),*) $(-> $result)?>>(ask($name))
                }?,)* })
            }
        }
    };
}

functions! {
    dispatch = c"vkCmdDispatch": fn(Address, u32, u32, u32);
    end_commands = c"vkEndCommandBuffer": fn(Address) -> i32;
    create_device = c"vkCreateDevice": fn(Address, Address, Address, &mut Address) -> i32;
    properties = c"vkGetPhysicalDeviceProperties": fn(Address, &mut [u64; 128]);
    create_pool = c"vkCreateQueryPool": fn(Address, Address, Address, &mut u64) -> i32;
    destroy_pool = c"vkDestroyQueryPool": fn(Address, u64, Address);
    reset_pool = c"vkCmdResetQueryPool": fn(Address, u64, u32, u32);
    write_timestamp = c"vkCmdWriteTimestamp": fn(Address, u32, u64, u32);
    results = c"vkGetQueryPoolResults": fn(Address, u64, u32, u32, usize, *mut u64, u64, u32) -> i32;
}

static VULKAN: OnceLock<Vulkan> = OnceLock::new();
/// Those that have timestamps.
static DEVICES: Mutex<Vec<Device>> = Mutex::new(Vec::new());

#[derive(Clone, Copy)]
struct Device {
    handle: Address,
    owner: Address,
    ns_a_tick: f32,
}

/// `None` unless the host got its functions through [`stand_in`].
pub(crate) fn functions() -> Option<&'static Vulkan> {
    VULKAN.get()
}

pub(crate) fn has_timestamps() -> bool {
    !DEVICES
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .is_empty()
}

/// A device and its command buffers begin with the same word, by which the loader tells devices apart.
fn owner_of(handle: Address) -> Address {
    // SAFETY: the handle is one that the host is using.
    unsafe { *(handle as *const Address) }
}

/// Answers `vkGetInstanceProcAddr`, with the given functions in place of two of the loader's.
pub(crate) fn stand_in(
    call: &Hooked,
    dispatch: extern "C" fn(Address, u32, u32, u32),
    end_commands: extern "C" fn(Address) -> i32,
) -> Address {
    let ([instance, name, ..], real) = (call.arguments, call.pass_on());
    if instance == 0 || real == 0 {
        return real;
    }
    let ask = |name: &CStr| call.pass_on_with([instance, name.as_ptr() as Address, 0, 0, 0]);
    let known =
        || functions().or_else(|| Vulkan::find(ask).map(|found| VULKAN.get_or_init(|| found)));
    // SAFETY: the loader has just found a function of this name.
    let pair = match unsafe { CStr::from_ptr(name as *const c_char) }.to_bytes() {
        b"vkCmdDispatch" => known().map(|it| (it.dispatch as Address, dispatch as Address)),
        b"vkEndCommandBuffer" => {
            known().map(|it| (it.end_commands as Address, end_commands as Address))
        }
        b"vkCreateDevice" => known().map(|it| {
            (
                it.create_device as Address,
                create_device as *const () as Address,
            )
        }),
        _ => None,
    };
    pair.filter(|&(known, _)| known == real)
        .map_or(real, |(_, ours)| ours)
}

extern "C" fn create_device(
    physical: Address,
    settings: Address,
    allocator: Address,
    handle: &mut Address,
) -> i32 {
    let vulkan = VULKAN.wait();
    let status = (vulkan.create_device)(physical, settings, allocator, handle);
    if status == SUCCESS {
        let mut properties = [0; _];
        (vulkan.properties)(physical, &mut properties);
        let word = |at: usize| (properties[at / 2] >> (at % 2 * 32)) as u32;
        let device = Device {
            handle: *handle,
            owner: owner_of(*handle),
            ns_a_tick: f32::from_bits(word(NS_A_TICK_AT)),
        };
        let mut devices = DEVICES.lock().unwrap_or_else(PoisonError::into_inner);
        devices.retain(|other| other.owner != device.owner);
        devices.extend((word(HAS_TIMESTAMPS_AT) == 1 && device.ns_a_tick > 0.0).then_some(device));
    }
    status
}

/// Room for timestamps on one device. If it is dropped unread it is leaked, as the device may still write.
pub(crate) struct Pool {
    device: Device,
    handle: u64,
    capacity: u32,
    len: u32,
}

impl Pool {
    pub(crate) fn new(commands: Address, capacity: u32) -> Option<Self> {
        let devices = DEVICES.lock().unwrap_or_else(PoisonError::into_inner);
        let device = *devices.iter().find(|it| it.owner == owner_of(commands))?;
        let settings = PoolSettings {
            kind: QUERY_POOL_CREATE_INFO,
            next: 0,
            flags: 0,
            query_type: QUERY_TYPE_TIMESTAMP,
            queries: capacity,
            statistics: 0,
        };
        let (vulkan, mut handle) = (functions()?, 0);
        let status = (vulkan.create_pool)(
            device.handle,
            &raw const settings as Address,
            0,
            &mut handle,
        );
        (status == SUCCESS).then(|| (vulkan.reset_pool)(commands, handle, 0, capacity))?;
        Some(Self {
            device,
            handle,
            capacity,
            len: 0,
        })
    }

    pub(crate) fn serves(&self, commands: Address) -> bool {
        self.device.owner == owner_of(commands)
    }

    /// Gives the timestamp's number.
    pub(crate) fn write(&mut self, commands: Address) -> Option<usize> {
        let vulkan = functions().filter(|_| self.len < self.capacity)?;
        (vulkan.write_timestamp)(commands, BOTTOM_OF_PIPE, self.handle, self.len);
        self.len += 1;
        Some(self.len as usize - 1)
    }

    /// In nanoseconds since the first. The device must have finished.
    pub(crate) fn read(self) -> Option<Vec<u64>> {
        let (vulkan, device) = (functions()?, self.device);
        let mut ticks = vec![0_u64; self.len as usize];
        let (bytes, place) = (size_of_val(&ticks[..]), ticks.as_mut_ptr());
        let status = (vulkan.results)(
            device.handle,
            self.handle,
            0,
            self.len,
            bytes,
            place,
            8,
            QUERY_RESULT_64,
        );
        (status == SUCCESS).then(|| (vulkan.destroy_pool)(device.handle, self.handle, 0))?;
        let (mut last, mut elapsed) = (*ticks.first()?, 0);
        let since_first = |&now: &u64| {
            // Work that overlaps may be stamped a little out of order.
            let more = now.wrapping_sub(last) % (1 << VALID_BITS);
            if more < (1 << VALID_BITS) - (1 << 24) {
                (last, elapsed) = (now, elapsed + more);
            }
            (elapsed as f64 * f64::from(device.ns_a_tick)) as u64
        };
        Some(ticks.iter().map(since_first).collect())
    }
}
