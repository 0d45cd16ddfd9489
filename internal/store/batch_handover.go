package store

import (
	"context"
	"sync"
	"time"
)

const (
	handoverBytes = 12 << 20
	// handoverPatience is how long a deriver may go without listing batches before it counts as gone.
	handoverPatience = 30 * time.Second
	// handoverLife is how long packs may wait before they are dropped to make space. Nobody takes those whose log entry was
	// lost, or was processed by another instance.
	handoverLife = 2 * time.Minute
)

// A handover passes packed spans in memory to a derive.Deriver in the same process, so that they need not be
// written to raw_batches.
type handover struct {
	mu    sync.Mutex // guards the fields below
	asked time.Time
	packs map[uint64]handed
	bytes int
	// freed, if somebody waits, is closed by the next take.
	freed chan struct{}
}

type handed struct {
	packs   [][]byte
	offered time.Time
}

// expect records that a deriver in this process is reading the log, and so will take what is offered.
func (h *handover) expect() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.asked = time.Now()
}

// offer reports whether the packs were accepted. If the buffer is full, it waits for up to half the time that the write
// has left. Under overload that keeps the backlog in the durable queue, and leaves the CPU to the deriver.
func (h *handover) offer(ctx context.Context, id uint64, packs [][]byte) bool {
	var wait time.Duration
	if deadline, ok := ctx.Deadline(); ok {
		wait = time.Until(deadline) / 2
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for {
		taken, freed := h.try(id, packs)
		if freed == nil {
			return taken
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return false
		}
	}
}

// try buffers the packs if a deriver is active. If the buffer is full, it returns a channel that the next take closes.
func (h *handover) try(id uint64, packs [][]byte) (taken bool, freed <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.bytes >= handoverBytes {
		h.dropOld()
	}
	switch {
	case time.Since(h.asked) > handoverPatience:
		h.packs, h.bytes = nil, 0
		return false, nil
	case h.bytes >= handoverBytes:
		if h.freed == nil {
			h.freed = make(chan struct{})
		}
		return false, h.freed
	case h.packs == nil:
		h.packs = map[uint64]handed{}
	}
	h.packs[id], h.bytes = handed{packs, time.Now()}, h.bytes+sizeOf(packs)
	return true, nil
}

// dropOld discards packs older than handoverLife. The deriver then reads those batches from the raw tables.
func (h *handover) dropOld() {
	for id, old := range h.packs {
		if time.Since(old.offered) > handoverLife {
			delete(h.packs, id)
			h.bytes -= sizeOf(old.packs)
		}
	}
}

func (h *handover) take(id uint64) [][]byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	packs := h.packs[id].packs
	delete(h.packs, id)
	if h.bytes -= sizeOf(packs); h.freed != nil {
		close(h.freed)
		h.freed = nil
	}
	return packs
}

func sizeOf(packs [][]byte) (bytes int) {
	for _, p := range packs {
		bytes += len(p)
	}
	return bytes
}
