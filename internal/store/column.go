package store

import (
	"fmt"
	"slices"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A column converts between a ClickHouse column and a field of the row type R. It holds both
// directions, so that what is written and what is read cannot drift apart.
type column[R any] struct {
	name string
	// appender returns the function that writes a row's value as the item with the given index, after defaults for
	// any items that were skipped. For a nil row it writes only the defaults. ok is false if the types do not match.
	appender func(to encoder) (put func(row *R, index int), ok bool)
	// scanner returns a destination for Scan, and the function that moves its value into a row.
	scanner func() (dest any, store func(*R))
	// listScanner is scanner for a column of a Nested structure, where each row of the table holds a list of R.
	listScanner func() (dest any, store func(*[]R))
}

// newColumn makes a column from its two conversions. W is the type that ch-go appends, and S the one that the driver scans.
func newColumn[R, W, S any](get func(*R) W, set func(*R, S)) column[R] {
	return column[R]{
		appender: func(to encoder) (func(*R, int), bool) {
			typed, ok := to.(interface{ Append(W) })
			items := 0
			return func(row *R, index int) {
				for ; items < index; items++ {
					typed.Append(*new(W))
				}
				if row != nil {
					typed.Append(get(row))
					items++
				}
			}, ok
		},
		scanner: func() (any, func(*R)) {
			dest := new(S)
			return dest, func(row *R) {
				set(row, *dest)
				*dest = *new(S) // The driver leaves a destination alone on NULL.
			}
		},
		listScanner: func() (any, func(*[]R)) {
			dest := new([]S)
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

// convert makes the column of a field whose Go type is T.
func convert[R, T, W, S any](f *record.Field[R], write func(*T) W, read func(S) T) column[R] {
	return newColumn(func(r *R) W { return write(f.In(r).(*T)) }, func(r *R, v S) { *f.In(r).(*T) = read(v) })
}

// verbatim makes the column of a field that needs no conversion.
func verbatim[T, R any](f *record.Field[R]) column[R] {
	return newColumn(func(r *R) T { return *f.In(r).(*T) }, func(r *R, v T) { *f.In(r).(*T) = v })
}

// array makes the column of a list. It reads an empty array as nil, so that a row equals what was written.
func array[T, R any](f *record.Field[R]) column[R] {
	return convert(f, func(items *[]T) []T { return *items }, func(items []T) []T {
		if len(items) == 0 {
			return nil
		}
		return items
	})
}

// columnOf chooses the conversions of a declared field by its Go type.
func columnOf[R any](all *record.Fields[R], f *record.Field[R]) column[R] {
	switch f.At.(type) {
	case *string:
		return verbatim[string](f)
	case *bool:
		return verbatim[bool](f)
	case *uint8:
		return verbatim[uint8](f)
	case *uint32:
		return verbatim[uint32](f)
	case *uint64:
		return verbatim[uint64](f)
	case *int64:
		return verbatim[int64](f)
	case *float32:
		return verbatim[float32](f)
	case *[]string:
		return array[string](f)
	case *[]uint64:
		return array[uint64](f)
	case *[]time.Time:
		return array[time.Time](f)
	case *record.Count:
		return convert(f, func(c *record.Count) proto.Nullable[int64] { return proto.NewNullable(c.N) }, countOf)
	case *record.Flag:
		return convert(f, func(v *record.Flag) proto.Nullable[bool] { return proto.NewNullable(*v == record.Yes) }, flagOf)
	case *record.SpanID:
		return convert(f, func(id *record.SpanID) [8]byte { return *id }, func(s string) record.SpanID { return record.SpanID([]byte(s)) })
	case *record.TraceID:
		return convert(f, func(id *record.TraceID) [16]byte { return *id }, traceIDOf)
	case *[]record.TraceID:
		return convert(f,
			func(ids *[]record.TraceID) [][16]byte {
				return mapped(*ids, func(id record.TraceID) [16]byte { return id })
			},
			func(ids []string) []record.TraceID { return mapped(ids, traceIDOf) })
	case **record.Toolset: // Only the id is stored. Store.Hydrate puts the content back.
		return convert(f, func(t **record.Toolset) string { return (*t).ID }, toolsetOf)
	case *time.Time:
		if f.Column == "duration_us" {
			return durationColumn(all, f)
		}
		return convert(f, func(t *time.Time) time.Time { return record.Later(*t, beginningOfTime) }, timeOf)
	}
	panic(fmt.Sprintf("column %s cannot hold a %T", f.Column, f.At))
}

// durationColumn stores a start as the time from it to the column "ended", which compresses better than a second
// timestamp. The end must be declared first, so that it has been read by then.
func durationColumn[R any](all *record.Fields[R], start *record.Field[R]) column[R] {
	end := &all.All[slices.IndexFunc(all.All, func(f record.Field[R]) bool { return f.Column == "ended" })]
	return newColumn(
		func(r *R) int64 { return end.In(r).(*time.Time).UnixMicro() - start.In(r).(*time.Time).UnixMicro() },
		func(r *R, us int64) {
			*start.In(r).(*time.Time) = time.UnixMicro(end.In(r).(*time.Time).UnixMicro() - us).UTC()
		})
}

func countOf(nullable *int64) record.Count {
	if nullable == nil {
		return record.Count{}
	}
	return record.Known(*nullable)
}

func flagOf(nullable *bool) record.Flag {
	if nullable == nil {
		return record.Unknown
	}
	return record.FlagOf(*nullable)
}

// timeOf reads the epoch, which is a time column's default, as the zero time.
func timeOf(t time.Time) time.Time {
	if !t.After(beginningOfTime) {
		return time.Time{}
	}
	return t.UTC()
}

func traceIDOf(fixed string) record.TraceID { return record.TraceID([]byte(fixed)) }

func toolsetOf(id string) *record.Toolset {
	if id == "" {
		return nil
	}
	return &record.Toolset{ID: id}
}

// mapped returns the result of f for each item.
func mapped[A, B any](items []A, f func(A) B) []B {
	results := make([]B, len(items))
	for i, item := range items {
		results[i] = f(item)
	}
	return results
}
