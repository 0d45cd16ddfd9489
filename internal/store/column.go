package store

import (
	"math"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A column ties a ClickHouse column to a field of the row type R, in both
// directions, so that what is written and what is read cannot drift apart.
type column[R any] struct {
	name string
	put  func(*vector, *R)
	// length is set for a column of a Nested structure.
	length func(*R) int
	// scanner returns a destination for Scan, and the function that moves its value into a row.
	scanner func() (dest any, store func(*R))
}

// A field is a column that can also lie in a Nested structure, where each row
// holds a list of R.
type field[R any] struct {
	column[R]
	listScanner func() (dest any, store func(*[]R))
}

// define makes a field from its two conversions. V is the type that the driver scans.
func define[R, V any](name string, put func(*vector, *R), set func(*R, V)) field[R] {
	return field[R]{
		column: column[R]{
			name: name,
			put:  put,
			scanner: func() (any, func(*R)) {
				dest := new(V)
				return dest, func(row *R) {
					set(row, *dest)
					*dest = *new(V) // The driver leaves a destination alone on NULL.
				}
			},
		},
		listScanner: func() (any, func(*[]R)) {
			dest := new([]V)
			return dest, func(list *[]R) {
				if len(*list) != len(*dest) {
					*list = make([]R, len(*dest))
				}
				for i, v := range *dest {
					set(&(*list)[i], v)
				}
			}
		},
	}
}

func flat[R any](fields ...field[R]) []column[R] {
	columns := make([]column[R], len(fields))
	for i, f := range fields {
		columns[i] = f.column
	}
	return columns
}

func nested[R, E any](name string, list func(*R) *[]E, fields ...field[E]) []column[R] {
	columns := make([]column[R], len(fields))
	for i, f := range fields {
		columns[i] = column[R]{
			name: name + "." + f.name,
			put: func(v *vector, row *R) {
				items := *list(row)
				for i := range items {
					f.put(v, &items[i])
				}
			},
			length: func(row *R) int { return len(*list(row)) },
			scanner: func() (any, func(*R)) {
				dest, store := f.listScanner()
				return dest, func(row *R) { store(list(row)) }
			},
		}
	}
	return columns
}

func plain[R any, V bool | uint8 | uint64 | float32](name string, at func(*R) *V) field[R] {
	var put func(*vector, *R)
	switch at := any(at).(type) {
	case func(*R) *bool:
		put = func(v *vector, r *R) { v.putNumber(oneIf(*at(r))) }
	case func(*R) *uint8:
		put = func(v *vector, r *R) { v.putNumber(uint64(*at(r))) }
	case func(*R) *uint64:
		put = func(v *vector, r *R) { v.putNumber(*at(r)) }
	case func(*R) *float32:
		put = func(v *vector, r *R) { v.putNumber(uint64(math.Float32bits(*at(r)))) }
	}
	return define(name, put, func(r *R, v V) { *at(r) = v })
}

func text[R any, T ~string](name string, at func(*R) *T) field[R] {
	return define(name, func(v *vector, r *R) { v.putString(string(*at(r))) }, func(r *R, v string) { *at(r) = T(v) })
}

// list reads an empty array as nil, so that a row equals what was written.
func list[R any, V string | uint64](name string, at func(*R) *[]V) field[R] {
	return define(name,
		func(v *vector, r *R) {
			items := *at(r)
			v.beginList(len(items))
			for i := range items {
				switch item := any(&items[i]).(type) {
				case *string:
					v.putString(*item)
				case *uint64:
					v.putNumber(*item)
				}
			}
		},
		func(r *R, v []V) {
			if len(v) > 0 {
				*at(r) = v
			}
		})
}

func count[R any](name string, at func(*R) *record.Count) field[R] {
	return define(name,
		func(v *vector, r *R) {
			c := at(r)
			v.putNullable(uint64(c.N), c.Known)
		},
		func(r *R, v *int64) { *at(r) = countOf(v) })
}

func countOf(nullable *int64) record.Count {
	if nullable == nil {
		return record.Count{}
	}
	return record.Known(*nullable)
}

func flag[R any](name string, at func(*R) *record.Flag) field[R] {
	return define(name,
		func(v *vector, r *R) {
			f := *at(r)
			v.putNullable(oneIf(f == record.Yes), f != record.Unknown)
		},
		func(r *R, v *bool) {
			if v != nil {
				*at(r) = record.FlagOf(*v)
			}
		})
}

// instant stores the zero time as the epoch.
func instant[R any](name string, at func(*R) *time.Time) field[R] {
	return define(name,
		func(v *vector, r *R) { v.putTime(*at(r)) },
		func(r *R, v time.Time) {
			if v.After(beginningOfTime) {
				*at(r) = v.UTC()
			}
		})
}

// period stores an end and a duration, which compresses better than two times.
func period[R any](start, end func(*R) *time.Time) []field[R] {
	return []field[R]{
		instant("ended", end),
		define("duration_us",
			func(v *vector, r *R) { v.putNumber(uint64(end(r).UnixMicro() - start(r).UnixMicro())) },
			func(r *R, v int64) { *start(r) = time.UnixMicro(end(r).UnixMicro() - v).UTC() }),
	}
}

func traceID[R any](name string, at func(*R) *record.TraceID) field[R] {
	return define(name, func(v *vector, r *R) { v.putID(at(r)[:]) }, func(r *R, v string) { copy(at(r)[:], v) })
}

func spanID[R any](name string, at func(*R) *record.SpanID) field[R] {
	return define(name, func(v *vector, r *R) { v.putID(at(r)[:]) }, func(r *R, v string) { copy(at(r)[:], v) })
}

func traceIDs[R any](name string, at func(*R) *[]record.TraceID) field[R] {
	return define(name,
		func(v *vector, r *R) {
			ids := *at(r)
			v.beginList(len(ids))
			for i := range ids {
				v.putID(ids[i][:])
			}
		},
		func(r *R, v []string) {
			*at(r) = make([]record.TraceID, len(v))
			for i, id := range v {
				copy((*at(r))[i][:], id)
			}
		})
}

func ref[R any](prefix string, at func(*R) *record.Ref) []field[R] {
	return []field[R]{
		traceID(prefix+"trace_id", func(r *R) *record.TraceID { return &at(r).Trace }),
		spanID(prefix+"span_id", func(r *R) *record.SpanID { return &at(r).Span }),
	}
}

// toolset stores only the id. Store.Hydrate puts the content back.
func toolset[R any](at func(*R) **record.Toolset) field[R] {
	return define("toolset",
		func(v *vector, r *R) {
			id := ""
			if t := *at(r); t != nil {
				id = t.ID
			}
			v.putString(id)
		},
		func(r *R, id string) {
			if id != "" {
				*at(r) = &record.Toolset{ID: id}
			}
		})
}
