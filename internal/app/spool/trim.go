package spool

import (
	"math"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// trimTarget is the size down to which a full spool is trimmed, so that the next span does not need another trim.
func trimTarget(limit int64) int64 { return limit - limit/10 }

// diskUsage rounds a file's size up to whole disk blocks.
func diskUsage(size int64) int64 {
	const block = 4 << 10
	return (size + block - 1) / block * block
}

// trim drops spans from a folder that is over its limit: the lowest rank first, and within a rank the oldest.
func (s *Spool) trim() {
	// One guard trims at a time, or each would free the same room.
	folder := &segment{path: s.Dir}
	if !folder.claim() {
		return
	}
	defer folder.release()
	for floor, limit := rankContext, s.Limit; floor <= rankLoss; floor, limit = floor+1, trimTarget(s.Limit) {
		segments, total := list(s.Dir), int64(0)
		for _, file := range segments {
			total += diskUsage(file.size)
		}
		if total <= limit {
			return
		}
		for _, file := range segments {
			if file.floor < floor {
				total -= s.dropBelow(file, floor)
			}
			if total <= trimTarget(s.Limit) {
				return
			}
		}
	}
}

// dropBelow rewrites a file without its spans ranked below floor, and returns the bytes freed. A locked file
// counts as freed entirely, so that its routine spans do not cause higher ranks to be dropped from other files.
func (s *Spool) dropBelow(file *segment, floor rank) (freed int64) {
	entries, damage, ok := file.read()
	if !ok {
		return diskUsage(file.size)
	}
	kept, dropped := dropOldest(entries, floor, math.MaxInt64)
	if len(dropped)+len(damage) == 0 || write(s.Dir, name{file.begun, file.collectorID, floor}, kept) != nil {
		file.release()
		return 0
	}
	file.remove()
	s.report(file.collectorID, append(damage, overflowed(dropped)...))
	return diskUsage(file.size) - diskUsage(totalSize(kept))
}

// dropOldest drops the oldest entries below a rank until it has freed the given number of bytes.
func dropOldest(entries []entry, floor rank, bytes int64) (kept, dropped []entry) {
	for _, e := range entries {
		if e.rank < floor && bytes > 0 {
			dropped, bytes = append(dropped, e), bytes-e.size()
		} else {
			kept = append(kept, e)
		}
	}
	return kept, dropped
}

func overflowed(dropped []entry) (losses []loss) {
	for _, e := range dropped {
		losses = append(losses, loss{e.spans().GetResource(), record.LossOverflow, 1})
	}
	return losses
}
