// SPDX-License-Identifier: GPL-2.0

//! As much of libibverbs as registering memory needs.

use std::ffi::c_int;
use std::io::{Error, Result};
use std::marker::PhantomData;
use std::ptr::{null_mut, NonNull};

/// From `<infiniband/verbs.h>`.
mod sys {
    use std::ffi::{c_int, c_void};

    pub const DMAH_MASK_PH: u32 = 1 << 1;
    pub const REG_MASK_ADDR: u64 = 1 << 1;
    pub const REG_MASK_DMAH: u64 = 1 << 4;
    pub const REREG_TRANSLATION: c_int = 1;

    #[repr(C)]
    pub struct DmahInitAttr {
        pub comp_mask: u32,
        pub cpu_id: u32,
        pub ph: u8,
        pub tph_mem_type: u8,
    }

    #[repr(C)]
    pub struct MrInitAttr {
        pub length: usize,
        pub access: c_int,
        pub comp_mask: u64,
        pub iova: u64,
        pub addr: *mut c_void,
        pub fd: c_int,
        pub fd_offset: u64,
        pub dmah: *mut c_void,
        pub buf: *mut c_void,
    }

    #[repr(C)]
    pub struct Mr {
        pub context: *mut c_void,
        pub pd: *mut c_void,
        pub addr: *mut c_void,
        pub length: usize,
        pub handle: u32,
        pub lkey: u32,
        pub rkey: u32,
    }

    extern "C" {
        pub fn ibv_get_device_list(count: *mut c_int) -> *mut *mut c_void;
        pub fn ibv_free_device_list(list: *mut *mut c_void);
        pub fn ibv_get_device_index(device: *mut c_void) -> c_int;
        pub fn ibv_open_device(device: *mut c_void) -> *mut c_void;
        pub fn ibv_close_device(context: *mut c_void) -> c_int;
        pub fn ibv_alloc_pd(context: *mut c_void) -> *mut c_void;
        pub fn ibv_dealloc_pd(pd: *mut c_void) -> c_int;
        pub fn ibv_alloc_dmah(context: *mut c_void, attr: *mut DmahInitAttr) -> *mut c_void;
        pub fn ibv_dealloc_dmah(dmah: *mut c_void) -> c_int;
        pub fn ibv_reg_mr(pd: *mut c_void, addr: *mut c_void, len: usize, access: c_int)
            -> *mut Mr;
        pub fn ibv_reg_mr_ex(pd: *mut c_void, attr: *mut MrInitAttr) -> *mut Mr;
        pub fn ibv_rereg_mr(
            mr: *mut Mr,
            flags: c_int,
            pd: *mut c_void,
            addr: *mut c_void,
            length: usize,
            access: c_int,
        ) -> c_int;
        pub fn ibv_dereg_mr(mr: *mut Mr) -> c_int;
    }
}

/// `IBV_ACCESS_LOCAL_WRITE`
pub const LOCAL_WRITE: c_int = 1;

/// A libibverbs object, and the function that releases it.
struct Owned<T = libc::c_void>(NonNull<T>, unsafe extern "C" fn(*mut T) -> c_int);

impl<T> Owned<T> {
    fn new(object: *mut T, release: unsafe extern "C" fn(*mut T) -> c_int) -> Result<Self> {
        Ok(Self(
            NonNull::new(object).ok_or_else(Error::last_os_error)?,
            release,
        ))
    }

    fn get(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: The object is ours, and what was made from it borrows it, and so is gone.
        let errno = unsafe { self.1(self.get()) };
        if errno != 0 {
            eprintln!(
                "cannot release an object: {}",
                Error::from_raw_os_error(errno)
            );
            std::process::exit(1);
        }
    }
}

/// An open device.
pub struct Device {
    context: Owned,
    /// The kernel's number for it.
    pub index: c_int,
}

impl Device {
    /// Opens the first device.
    pub fn open() -> Result<Self> {
        // SAFETY: The list ends with a null pointer, and its devices are valid until it is freed.
        unsafe {
            let list = NonNull::new(sys::ibv_get_device_list(null_mut()));
            let list = list.ok_or_else(Error::last_os_error)?;
            let device = NonNull::new(list.read()).ok_or(Error::other("no RDMA device"));
            let opened = device.and_then(|device| {
                let context = sys::ibv_open_device(device.as_ptr());
                let context = Owned::new(context, sys::ibv_close_device)?;
                Ok(Self {
                    context,
                    index: sys::ibv_get_device_index(device.as_ptr()),
                })
            });
            sys::ibv_free_device_list(list.as_ptr());
            opened
        }
    }

    /// Allocates a protection domain.
    pub fn alloc_pd(&self) -> Result<Pd<'_>> {
        // SAFETY: The context is open.
        let pd = unsafe { sys::ibv_alloc_pd(self.context.get()) };
        Ok(Pd {
            pd: Owned::new(pd, sys::ibv_dealloc_pd)?,
            device: self,
        })
    }
}

/// Anonymous memory that starts at a page.
pub struct Buffer(*mut libc::c_void, usize);

impl Buffer {
    pub fn new(bytes: usize) -> Result<Self> {
        let (rights, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE);
        // SAFETY: A new mapping overlaps nothing.
        match unsafe { libc::mmap(null_mut(), bytes, rights, kind | libc::MAP_ANON, -1, 0) } {
            libc::MAP_FAILED => Err(Error::last_os_error()),
            start => Ok(Self(start, bytes)),
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: The mapping is ours, and no reference points into it.
        unsafe { libc::munmap(self.0, self.1) };
    }
}

/// A protection domain.
pub struct Pd<'a> {
    pd: Owned,
    device: &'a Device,
}

impl Pd<'_> {
    /// Registers `buffer`. The kernel keeps its pages until the region is dropped.
    pub fn register(&self, buffer: &Buffer, access: c_int) -> Result<Region<'_>> {
        // SAFETY: The PD is live, and the buffer is mapped.
        let mr = unsafe { sys::ibv_reg_mr(self.pd.get(), buffer.0, buffer.1, access) };
        Ok(Region {
            mr: Owned::new(mr, sys::ibv_dereg_mr)?,
            _dmah: None,
            _pd: PhantomData,
        })
    }

    /// Registers `buffer` through a DMA handle with the TPH processing hint `ph`.
    pub fn register_with_hint(&self, buffer: &Buffer, access: c_int, ph: u8) -> Result<Region<'_>> {
        let mut attr = sys::DmahInitAttr {
            comp_mask: sys::DMAH_MASK_PH,
            cpu_id: 0,
            ph,
            tph_mem_type: 0,
        };
        // SAFETY: The context is open.
        let dmah = unsafe { sys::ibv_alloc_dmah(self.device.context.get(), &mut attr) };
        let dmah = Owned::new(dmah, sys::ibv_dealloc_dmah)?;
        let mut attr = sys::MrInitAttr {
            length: buffer.1,
            access,
            comp_mask: sys::REG_MASK_ADDR | sys::REG_MASK_DMAH,
            iova: 0,
            addr: buffer.0,
            fd: 0,
            fd_offset: 0,
            dmah: dmah.get(),
            buf: null_mut(),
        };
        // SAFETY: The PD and the DMA handle are live, and the buffer is mapped.
        let mr = unsafe { sys::ibv_reg_mr_ex(self.pd.get(), &mut attr) };
        Ok(Region {
            mr: Owned::new(mr, sys::ibv_dereg_mr)?,
            _dmah: Some(dmah),
            _pd: PhantomData,
        })
    }
}

/// A memory region. Dropping it deregisters it.
pub struct Region<'a> {
    mr: Owned<sys::Mr>,
    _dmah: Option<Owned>,
    _pd: PhantomData<&'a Pd<'a>>,
}

impl Region<'_> {
    /// The region's mkey.
    pub fn lkey(&self) -> u32 {
        // SAFETY: The region is live.
        unsafe { (*self.mr.get()).lkey }
    }

    /// Points the region at other memory.
    pub fn move_to(&mut self, buffer: &Buffer) -> Result<()> {
        let (mr, flags) = (self.mr.get(), sys::REREG_TRANSLATION);
        // SAFETY: The region is live, and the buffer is mapped.
        match unsafe { sys::ibv_rereg_mr(mr, flags, null_mut(), buffer.0, buffer.1, 0) } {
            0 => Ok(()),
            _ => Err(Error::last_os_error()),
        }
    }
}
