package queueextension

import (
	"path/filepath"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// releasePages asks the kernel to page out the files that are mapped from a folder. The queue reads its file through a mapping, so the
// process's resident size would otherwise grow by the whole backlog. Errors are ignored, since nothing depends on it.
func releasePages(dir string) {
	if abs, err := filepath.Abs(dir); err == nil {
		dir, _ = filepath.EvalSymlinks(abs)
	}
	self, err := procfs.Self()
	if err != nil {
		return
	}
	mappings, _ := self.ProcMaps()
	for _, m := range mappings {
		if filepath.Dir(m.Pathname) == dir {
			// Unlike MADV_DONTNEED, this harms nothing if the address has meanwhile been put to another use.
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, unix.MADV_PAGEOUT)
		}
	}
}
