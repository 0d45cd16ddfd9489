package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/stats"
)

// Minute counts minutes since 1970.
type Minute int64

// Lengths of time.
const (
	Hour Minute = 60
	Day         = 24 * Hour
)

// MinuteOf returns the minute in which t lies.
func MinuteOf(t time.Time) Minute { return Minute(t.Unix()).Floor(60) / 60 }

// Time returns the start of the minute.
func (m Minute) Time() time.Time { return time.Unix(int64(m)*60, 0).UTC() }

// Floor rounds down to a multiple of step.
func (m Minute) Floor(step Minute) Minute { return m - (m%step+step)%step }

// Period runs from the start of From to the start of To.
type Period struct {
	From Minute `json:"from"`
	To   Minute `json:"to"`
}

// Overlaps reports whether the periods share a minute.
func (p Period) Overlaps(q Period) bool { return p.From < q.To && q.From < p.To }

// Tally sums weighted observations. It is made of integers, so taking an
// observation back leaves no trace.
type Tally struct {
	Weight, WeightSquare, Sum, Square int64
}

// Observe returns the tally of one observation.
func Observe(weight, value int64) Tally {
	return Tally{weight, weight * weight, weight * value, weight * value * value}
}

// Negated returns the tally that takes t back.
func (t Tally) Negated() Tally { return Tally{-t.Weight, -t.WeightSquare, -t.Sum, -t.Square} }

func (t *Tally) add(u Tally) {
	t.Weight += u.Weight
	t.WeightSquare += u.WeightSquare
	t.Sum += u.Sum
	t.Square += u.Square
}

// N is Kish's effective number of observations: their count if all weigh the same. A sampled task counts as one
// observation, whatever its weight.
func (t Tally) N() float64 {
	if t.WeightSquare <= 0 {
		return 0
	}
	return max(1, float64(t.Weight)*float64(t.Weight)/float64(t.WeightSquare))
}

// Sample summarises the observations, whose values are in units of 1/scale.
func (t Tally) Sample(scale float64) stats.Sample {
	if t.Weight <= 0 {
		return stats.Sample{}
	}
	per := 1 / (float64(t.Weight) * scale)
	return stats.Sample{N: t.N(), Mean: float64(t.Sum) * per, Square: float64(t.Square) * per / scale}
}

// Series identifies one thing that is tallied. Zero is always empty.
type Series int32

// Sums holds the tallies of a period by series. It is sparse for a single minute or hour (a bucket), and dense for a
// sum of buckets.
type Sums struct {
	// At is the start of a bucket.
	At Minute
	// series is sorted, and nil if tallies is indexed by series.
	series  []Series
	tallies []Tally
}

// Of returns the tally of one series.
func (s *Sums) Of(series Series) Tally {
	i, ok := int(series), int(series) < len(s.tallies)
	if s.series != nil {
		i, ok = slices.BinarySearch(s.series, series)
	}
	if !ok {
		return Tally{}
	}
	return s.tallies[i]
}

// Copy makes dense sums equal to others, reusing their memory.
func (s *Sums) Copy(from *Sums) { s.tallies = append(s.tallies[:0], from.tallies...) }

// Include adds a bucket to dense sums.
func (s *Sums) Include(bucket *Sums) {
	if n := len(bucket.series); n > 0 && int(bucket.series[n-1]) >= len(s.tallies) {
		s.tallies = append(s.tallies, make([]Tally, int(bucket.series[n-1])+1-len(s.tallies))...)
	}
	for i, series := range bucket.series {
		s.tallies[series].add(bucket.tallies[i])
	}
}

// buckets is a sequence of sparse sums in order of time. None is empty.
type buckets []*Sums

func (b buckets) search(at Minute) (int, bool) {
	// Nearly everything happens in the newest bucket.
	if n := len(b); n > 0 && b[n-1].At == at {
		return n - 1, true
	}
	return slices.BinarySearchFunc(b, at, func(s *Sums, at Minute) int { return cmp.Compare(s.At, at) })
}

func (b buckets) within(p Period) []*Sums {
	from, _ := b.search(p.From)
	to, _ := b.search(p.To)
	return b[from:max(from, to)]
}

func (b *buckets) add(at Minute, series Series, t Tally) {
	i, ok := b.search(at)
	if !ok {
		if t.Weight < 0 {
			return
		}
		*b = slices.Insert(*b, i, &Sums{At: at})
	}
	s := (*b)[i]
	j, ok := slices.BinarySearch(s.series, series)
	if !ok {
		if t.Weight > 0 {
			s.series, s.tallies = slices.Insert(s.series, j, series), slices.Insert(s.tallies, j, t)
		}
		return
	}
	if s.tallies[j].add(t); s.tallies[j].Weight > 0 {
		return
	}
	s.series, s.tallies = slices.Delete(s.series, j, j+1), slices.Delete(s.tallies, j, j+1)
	if len(s.series) == 0 {
		*b = slices.Delete(*b, i, i+1)
	}
}

func (b *buckets) dropBefore(at Minute) bool {
	if len(*b) == 0 || (*b)[0].At >= at {
		return false
	}
	i, _ := b.search(at)
	*b = slices.Delete(*b, 0, i)
	return true
}
